"""Resolving one set of annotations for each image, from the parsed label files of a dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from studio.dataset.formats.parsing import (
    ImageAnnotations,
    ImportProblem,
    ParsedBox,
    ParsedLabels,
    is_probably_normalised,
)
from studio.dataset.importing.agreement import find_disagreement
from studio.dataset.importing.reading import UNREADABLE_FORMAT
from studio.dataset.media.normalization import ImageMetadata, apply_exif_orientation

OVERHANG_TOLERANCE_PX = 1.5  # tools differ by one pixel in their image bounds
_MIN_CLIPPED_SIDE_PX = 0.01


class AnnotationIndex:
    """The annotations in `results`, indexed by image.

    The first annotations found for an image are its primary ones, and any others are secondary. Parser
    problems are appended to `problems`.
    """

    def __init__(self, results: Iterable[ParsedLabels], problems: list[ImportProblem]) -> None:
        self.primary_by_image: dict[str, ImageAnnotations] = {}
        self.label_paths_by_image: dict[str, set[str]] = defaultdict(set)  # for images in several files
        self._secondary_by_image: dict[str, list[ImageAnnotations]] = defaultdict(list)
        self.format_counts: Counter[str] = Counter()
        self.class_names: dict[str, None] = {}
        self.has_unreadable_file = False
        self.orphan_files: list[str] = []
        for parsed_labels in results:
            problems += parsed_labels.problems
            self.orphan_files += parsed_labels.orphan_files
            self.has_unreadable_file |= parsed_labels.format == UNREADABLE_FORMAT and bool(
                parsed_labels.problems
            )
            if used_count := parsed_labels.attached_video_count + sum(
                self._add_annotations(annotations) for annotations in parsed_labels.annotations
            ):
                self.format_counts[parsed_labels.format] += used_count
                self.class_names |= dict.fromkeys(parsed_labels.class_names)
            if unmatched_annotations := [
                annotations for annotations in parsed_labels.annotations if not annotations.candidate_images
            ]:
                self.orphan_files += [
                    annotations.label_path
                    for annotations in unmatched_annotations
                    if not annotations.is_multi_image_file
                ]
                remainder = (
                    f" and {len(unmatched_annotations) - 1:,} more that it lists are"
                    if unmatched_annotations[1:]
                    else " is"
                )
                cause = f"the image {unmatched_annotations[0].image_reference}{remainder} not here"
                problems.append(ImportProblem(unmatched_annotations[0].label_path, "", cause, harmless=True))
        del self.format_counts[UNREADABLE_FORMAT]

    def _add_annotations(self, annotations: ImageAnnotations) -> bool:
        """Add `annotations` to the index, and return whether they are the first found for any image."""
        if len(annotations.candidate_images) > 1:
            annotations.boxes = []
            annotations.add_problem(
                "", f"its labels could be for {' or '.join(annotations.candidate_images[:3])}"
            )
        is_primary = False
        for image in annotations.candidate_images:
            if (primary_annotations := self.primary_by_image.setdefault(image, annotations)) is annotations:
                is_primary = True
                continue
            self.label_paths_by_image[image] |= {
                source.label_path
                for source in (primary_annotations, annotations)
                if source.is_multi_image_file
            }
            self._secondary_by_image[image].append(annotations)
        return is_primary

    def resolve_annotations(self, image: str, metadata: ImageMetadata) -> ImageAnnotations | None:
        """Return the primary annotations of `image` in pixel coordinates, or None if it has none.

        A problem is added to them for each other label file that disagrees.
        """
        if (annotations := self.primary_by_image.get(image)) is None:
            return None
        convert_to_image_pixels(annotations, metadata)
        for secondary_annotations in self._secondary_by_image.get(image, ()):
            convert_to_image_pixels(secondary_annotations, metadata)
            if not secondary_annotations.boxes and (
                file_problem := next(
                    (problem for problem in secondary_annotations.problems if not problem.location), None
                )
            ):
                annotations.problems.append(replace(file_problem, harmless=True))
            elif disagreement := find_disagreement(annotations, secondary_annotations):
                annotations.add_problem("", disagreement)
        return annotations


def convert_to_image_pixels(annotations: ImageAnnotations, metadata: ImageMetadata) -> None:
    """Convert `annotations.boxes`, in place, to pixel coordinates of the image after EXIF rotation.

    Invalid boxes are removed and recorded in `annotations.problems`.
    """
    width, height = metadata.width, metadata.height
    is_transposed = (
        metadata.orientation > 4 and width != height and annotations.declared_size == (height, width)
    )
    if annotations.declared_size not in (None, (width, height)) and not (
        is_transposed or annotations.is_normalised
    ):
        declared_size = "{:g}×{:g}".format(*annotations.declared_size)
        annotations.add_problem(
            "",
            f"it says that {annotations.candidate_images[0]} is {declared_size}, but it is {width}×{height}",
        )
    boxes, annotations.boxes = annotations.boxes, []
    for class_name, (x1, y1, x2, y2), location, ignored, track, payload, range_m in boxes:
        if annotations.pixel_origin:
            x1, y1 = x1 - annotations.pixel_origin, y1 - annotations.pixel_origin
        if not (annotations.is_normalised or annotations.is_studio_export) and is_probably_normalised(
            (x1, y1, x2, y2)
        ):
            annotations.add_problem(location, "its coordinates look like fractions of the image, not pixels")
            continue
        if annotations.is_normalised:
            x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
        elif is_transposed:
            x1, y1, x2, y2 = apply_exif_orientation((x1, y1, x2, y2), metadata)
        if not (x1 <= x2 and y1 <= y2):
            annotations.add_problem(location, "its width or height is negative")
            continue
        if x1 == x2 or y1 == y2:
            annotations.add_problem(location, "its box has no area", harmless=True)
            continue
        if x1 < 0 or y1 < 0 or x2 > width or y2 > height:
            overhang = max(-x1, -y1, x2 - width, y2 - height)
            x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
            if min(x2 - x1, y2 - y1) < _MIN_CLIPPED_SIDE_PX:
                annotations.add_problem(location, f"its box lies outside the image of {width}×{height}")
                continue
            if overhang > OVERHANG_TOLERANCE_PX:
                annotations.add_problem(
                    location, f"its box reaches {overhang:.0f} px outside the image, and is clipped", True
                )
        annotations.boxes.append(
            ParsedBox(class_name, (x1, y1, x2, y2), location, ignored, track, payload, range_m)
        )
    annotations.is_normalised, annotations.declared_size, annotations.pixel_origin = False, None, 0
