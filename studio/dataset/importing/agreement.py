"""Comparing two label files that describe one image."""

from studio.dataset.boxes import box_iou
from studio.dataset.formats.parsing import ImageAnnotations, ParsedBox, UnnamedClass
from studio.dataset.names import normalize_class_name

_TOLERANCE_PX = 2  # converters truncate to integers, and use a pixel origin of 0 or 1
_MIN_IOU = 0.9
_MAX_BOX_PAIRS = 1_000_000


def find_disagreement(primary: ImageAnnotations, secondary: ImageAnnotations) -> str | None:
    """Return a description of how the boxes of `primary` and `secondary` differ, or None if they agree.

    Both must be in pixel coordinates. An ignored box needs no counterpart.
    """
    unmatched_secondary, unmatched_primary = sorted(secondary.boxes, key=_get_sort_key), []
    remaining_pair_count = _MAX_BOX_PAIRS
    for box in sorted(primary.boxes, key=_get_sort_key):
        index = next(
            (
                candidate_index
                for candidate_index, candidate in enumerate(unmatched_secondary)
                if _is_same_box(box, candidate)
            ),
            None,
        )
        if (
            remaining_pair_count := remaining_pair_count
            - (len(unmatched_secondary) if index is None else index)
        ) < 0:
            return f"its boxes differ from those of {secondary.label_path}"
        if index is not None:
            del unmatched_secondary[index]
        elif not box.ignored:
            unmatched_primary.append(box)
    if extra_box := next((box for box in unmatched_secondary if not box.ignored), None):
        return f"it lacks the {_format_box(extra_box)} that {secondary.label_path} has"
    unreadable_row_count = sum(not problem.harmless for problem in secondary.problems)
    if len(unmatched_primary) > unreadable_row_count:
        return f"it has a {_format_box(unmatched_primary[0])} that {secondary.label_path} lacks"
    if len(unmatched_primary) < unreadable_row_count:
        return f"it has fewer boxes than {secondary.label_path}"
    return None


def _get_sort_key(box: ParsedBox) -> tuple:
    return box.ignored, box.corners


def _is_same_box(first: ParsedBox, second: ParsedBox) -> bool:
    offset_px = max(
        abs(first_value - second_value)
        for first_value, second_value in zip(first.corners, second.corners, strict=True)
    )
    return (offset_px <= _TOLERANCE_PX or box_iou(first.corners, second.corners) >= _MIN_IOU) and (
        isinstance(first.class_name, UnnamedClass)
        or isinstance(second.class_name, UnnamedClass)
        or normalize_class_name(first.class_name) == normalize_class_name(second.class_name)
    )


def _format_box(box: ParsedBox) -> str:
    return f"{box.class_name} box at {', '.join(f'{value:.0f}' for value in box.corners)}"
