"""Copying an image's corrections to its weather variants."""

from dataclasses import replace

from studio.dataset.database.review import find_weather_variants
from studio.dataset.records import Box, Image
from studio.review.changes import Change, copy_field_groups, diff_field_groups, read_current_states
from studio.review.editor import Editor
from studio.review.geometry import is_same_object
from studio.review.history import read_label_changes


def build_variant_corrections(editor: Editor, image: Image) -> list[Change]:
    """Return the changes that copy the label edits of `image` to its weather variants.

    Fields that were not edited keep each variant's own values.
    """
    project = editor.project
    edits = read_label_changes(project, image.id)
    variants = find_weather_variants(project, image) if edits else []
    current_states = (
        read_current_states(project, ((image.id, box_id) for box_id in edits)) if variants else {}
    )
    new_ids, changes = editor.generate_box_ids(), []
    for variant in variants:
        variant_boxes = project.boxes(variant.id)
        for box_id, steps in edits.items():
            versions = [box for step in steps for box in (step.before, step.after) if isinstance(box, Box)]
            current_box, is_drawn = current_states[image.id, box_id], steps[0].before is None
            match = next((box for box in variant_boxes if _is_version_of(box, versions, is_drawn)), None)
            if match and isinstance(current_box, Box):
                edited_groups = set().union(
                    *(diff_field_groups(versions[0], version) for version in versions)
                )
                changes.append(
                    Change(variant.id, match.id, match, copy_field_groups(match, current_box, edited_groups))
                )
            elif match:
                changes.append(Change(variant.id, match.id, match, None))
            elif is_drawn and isinstance(current_box, Box):
                copy = replace(current_box, id=next(new_ids), checked=False)
                changes.append(Change(variant.id, copy.id, None, copy))
            if match:
                variant_boxes.remove(match)
    return [change for change in changes if change.before != change.after]


def _is_version_of(box: Box, versions: list[Box], is_drawn: bool) -> bool:
    """Return whether `box` marks the same object as `versions`, the successive states of an edited box.

    If a user drew that box (`is_drawn`), a simulator box never matches.
    """
    if is_drawn:
        return box.origin != "simulator" and any(is_same_object(box, version) for version in versions)
    return box.track == versions[0].track and is_same_object(box, versions[0])


def correct_weather_variants(editor: Editor, image: Image) -> int:
    """Copy the label edits of `image` to its weather variants as one undo step.

    Return the number of images changed.
    """
    with editor.project.transaction():
        changes = build_variant_corrections(editor, image)
        editor.record_changes("correct weather variants", changes)
    return len({change.image_id for change in changes})
