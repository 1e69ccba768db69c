"""Merges into a project whose boxes or images changed id or content after the hand-over."""

from dataclasses import replace

import pytest

from studio.dataset.database.project import Project
from studio.dataset.database.rows import get_box_row
from studio.dataset.database.sources import get_source_by_name
from studio.dataset.records import BIRD, DRONE
from studio.dataset.trash import delete_source
from studio.review.collaboration.conflicts import list_open_conflicts, resolve_conflicts
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, shift_box

IMAGE_ID, DRONE_ID = 1, 1
DRONE_BOX, BIRD_BOX = make_drone(0), make_bird(0)


@pytest.fixture
def annotator(project, tmp_path):
    add_clip(project, "clip", make_frame_boxes(2))
    create_handover(project, tmp_path / "batch", annotator="annotator")
    with Project(tmp_path / "batch") as handover:
        yield Editor(handover)


def replace_boxes(project, *boxes):
    """Replace the boxes of `IMAGE_ID` with `boxes` under new ids, as a re-import did before format 5."""
    with project.transaction():
        project.db.execute("DELETE FROM boxes WHERE image_id = ?", [IMAGE_ID])
        for box in boxes:
            project.insert_row("boxes", get_box_row(box) | {"id": None, "image_id": IMAGE_ID})


def list_labels(project, image_id=IMAGE_ID):
    return sorted((box.class_id, box.corners) for box in project.boxes(image_id))


def take_theirs(project):
    return resolve_conflicts(Editor(project).journal, list_open_conflicts(project), take_theirs=True)


@pytest.mark.parametrize(
    "edit",
    [
        lambda editor: editor.delete([DRONE_ID]),
        lambda editor: editor.reclassify([DRONE_ID], BIRD),
        lambda editor: editor.place_box(DRONE_ID, (100, 100, 120, 120)),
        lambda editor: (editor.delete([DRONE_ID]), editor.add_box(IMAGE_ID, DRONE, DRONE_BOX.corners)),
    ],
)
def test_an_edit_applies_to_a_box_with_a_new_id(project, annotator, edit):
    edit(annotator)
    replace_boxes(project, BIRD_BOX, DRONE_BOX)
    assert merge_handover(project, annotator.project.directory).conflict_count == 0
    assert list_labels(project) == list_labels(annotator.project)


def test_a_second_merge_finds_the_box_again(project, annotator):
    replace_boxes(project, DRONE_BOX, BIRD_BOX)
    annotator.place_box(DRONE_ID, (100, 100, 120, 120))
    merge_handover(project, annotator.project.directory)
    annotator.delete([DRONE_ID])
    assert merge_handover(project, annotator.project.directory).conflict_count == 0
    assert list_labels(project) == [(BIRD, BIRD_BOX.corners)]


@pytest.mark.parametrize("offset_px", [2, 18])
def test_deleting_a_box_that_the_import_moved_is_a_conflict(project, annotator, offset_px):
    annotator.delete([DRONE_ID])
    replace_boxes(project, shift_box(DRONE_BOX, offset_px, 0), BIRD_BOX)
    assert (
        merge_handover(project, annotator.project.directory).conflict_count == 1
        and len(list_labels(project)) == 2
    )
    assert take_theirs(project) == 1 and list_labels(project) == [(BIRD, BIRD_BOX.corners)]


def test_deleting_a_duplicate_that_the_import_also_dropped_keeps_the_other_box(project, tmp_path):
    add_clip(project, "clip", [[DRONE_BOX, DRONE_BOX]])
    create_handover(project, tmp_path / "batch")
    with Project(tmp_path / "batch") as handover:
        Editor(handover).delete([DRONE_ID])
    replace_boxes(project, DRONE_BOX)
    merge_handover(project, tmp_path / "batch")
    assert list_labels(project) == [(DRONE, DRONE_BOX.corners)]


def test_a_box_redrawn_on_both_sides_is_kept_once(project, annotator):
    for editor in (annotator, Editor(project)):
        editor.delete([DRONE_ID])
        editor.add_box(IMAGE_ID, DRONE, shift_box(DRONE_BOX, 1, 0).corners)
    assert merge_handover(project, annotator.project.directory).conflict_count == 0
    assert list_labels(project) == list_labels(annotator.project)


@pytest.mark.parametrize(("assignment", "conflict_count"), [("name = 'new.jpg'", 0), ("fingerprint = 1", 2)])
def test_edits_reach_a_renamed_image_and_conflict_on_a_modified_one(
    project, annotator, assignment, conflict_count
):
    annotator.delete([DRONE_ID])
    annotator.set_status(IMAGE_ID, "accepted")
    with project.transaction():
        project.db.execute(f"UPDATE images SET {assignment} WHERE id = ?", [IMAGE_ID])
    report = merge_handover(project, annotator.project.directory)
    assert (report.conflict_count, report.deferred_names) == (conflict_count, [])
    take_theirs(project)
    assert (
        list_labels(project) == [(BIRD, BIRD_BOX.corners)]
        and project.get_image(IMAGE_ID).status == "accepted"
    )


def test_edits_of_a_missing_image_are_merged_once_it_is_imported_again(project, tmp_path):
    add_clip(project, "clip", make_frame_boxes(1))
    [other_id] = add_clip(project, "other", [[replace(make_bird(9), class_id=DRONE)]])
    create_handover(project, tmp_path / "batch")
    with Project(tmp_path / "batch") as handover:
        Editor(handover).delete([DRONE_ID])
        Editor(handover).set_status(other_id, "accepted")
    name = project.get_image(IMAGE_ID).name
    delete_source(project, get_source_by_name(project, "clip"))
    report = merge_handover(project, tmp_path / "batch")
    assert (report.change_count, report.deferred_names) == (1, [name])
    assert merge_handover(project, tmp_path / "batch").deferred_names == [name]

    [new_id] = add_clip(project, "clip again", make_frame_boxes(1))
    report = merge_handover(project, tmp_path / "batch")
    assert (report.change_count, report.deferred_names) == (1, [])
    assert list_labels(project, new_id) == [(BIRD, BIRD_BOX.corners)]
    assert merge_handover(project, tmp_path / "batch").change_count == 0
