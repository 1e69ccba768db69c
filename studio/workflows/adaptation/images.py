"""The real images of an adaptation, as sources: scenery, false alarms and confirmed targets."""

from collections.abc import Sequence
from pathlib import Path

from studio.capture.footage.backgrounds import FrameWindow, find_excluded_rects, get_window_duration_s
from studio.capture.footage.records import Segment
from studio.capture.scene.layered_image import Rect
from studio.dataset.database.project import Project
from studio.dataset.database.sources import NewImage, Source, add_source, find_source_by_key
from studio.dataset.fingerprints import compute_fingerprint
from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import BIRD, DRONE, IMPORTED_SUBSET, Box, Image
from studio.jobs import Job
from studio.review.editor import Editor
from studio.workflows.adaptation.doubts import Sighting, exclude_objects
from studio.workflows.adaptation.records import Adaptation
from studio.workflows.adaptation.survey import CROP_JPEG_QUALITY, ObjectCrop
from studio.workflows.monitoring.feedback import get_ids_by_fingerprint, store_new_images

CLASS_IDS = {"drone": DRONE, "bird": BIRD}


def _get_source_key(adaptation: Adaptation, role: str) -> str:
    return f"adaptation:{adaptation.name}:{adaptation.created}:{role}"


def _add_source(project: Project, adaptation: Adaptation, role: str) -> Source:
    return add_source(
        project, "import", f"{adaptation.name}-{role}", {}, key=_get_source_key(adaptation, role)
    )


def _build_ignored_boxes(rects: Sequence[Rect]) -> list[Box]:
    return [Box(DRONE, *rect, origin="model", ignored=True, unsure=True) for rect in rects]


def store_scenery(project: Project, adaptation: Adaptation, segments: Sequence[Segment], job: Job) -> Source:
    """Store a still of each of `segments`, without moving objects and with the excluded regions ignored."""
    source = _add_source(project, adaptation, "scenery")
    if get_ids_by_fingerprint(project, source):
        return source
    images = []
    for segment in segments:
        job.raise_if_stopping()
        view = segment.view
        window = segment.replace(end_s=min(segment.end_s, segment.start_s + get_window_duration_s(view)))
        still = FrameWindow(window).get_still(Rect(0, 0, view.width, view.height))
        image = Image(view.width, view.height, subset=IMPORTED_SUBSET)
        content = encode_jpeg(still.pixels, CROP_JPEG_QUALITY)
        images.append(NewImage(image, content, _build_ignored_boxes(still.excluded)))
    store_new_images(project, source, adaptation.name, "train", images)
    return source


class CropStore:
    """Stores the crops of objects. `sightings` are all those of the footage, which may be in a crop too."""

    def __init__(
        self, project: Project, adaptation: Adaptation, directory: Path, sightings: Sequence[Sighting]
    ):
        self._project, self._adaptation = project, adaptation
        self._directory, self._sightings = directory, sightings

    def replace_crops(self, role: str, chosen: Sequence[Sighting], class_name: str | None) -> Source | None:
        """Make the source of `role` hold the crops of `chosen`, labelled as `class_name`, if that is given.

        Its other images are from verdicts that were changed, and are rejected.
        """
        project = self._project
        if not chosen and not find_source_by_key(project, _get_source_key(self._adaptation, role)):
            return None
        chosen_ids = {id(item) for _, item in chosen}
        others = [sighting for sighting in self._sightings if id(sighting[1]) not in chosen_ids]
        segments = {id(segment): segment for segment, _ in chosen}
        segments = {key: exclude_objects(segment, others) for key, segment in segments.items()}
        images = [
            self._build_image(crop, segments[id(segment)], class_name)
            for segment, item in chosen
            for crop in item.crops
        ]
        source = _add_source(project, self._adaptation, role)
        fingerprints = {compute_fingerprint(image.jpeg) for image in images}
        stored_ids = get_ids_by_fingerprint(project, source)
        if stale_ids := [image_id for key, image_id in stored_ids.items() if key not in fingerprints]:
            Editor(project).set_statuses(stale_ids, "rejected")
        store_new_images(project, source, self._adaptation.name, "train", images)
        return source

    def _build_image(self, crop: ObjectCrop, segment: Segment, class_name: str | None) -> NewImage:
        region = Rect(*crop.region)
        boxes = _build_ignored_boxes(find_excluded_rects(segment.excluded, crop.time_s, region))
        if class_name:
            boxes.append(Box(CLASS_IDS[class_name], *crop.box, origin="model"))
        image = Image(region.width, region.height, time_s=round(crop.time_s, 6), subset=IMPORTED_SUBSET)
        return NewImage(image, (self._directory / crop.image_name).read_bytes(), boxes)
