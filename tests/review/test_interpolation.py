from dataclasses import replace

import numpy as np
import pytest

from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.exporting.export import export_dataset
from studio.dataset.records import BIRD, DRONE, Detection
from studio.dataset.snapshots import load_snapshot
from studio.errors import StudioError
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from studio.review.interpolation import interpolate_track
from studio.review.proposals import store_proposals
from studio.review.track_edits import accept_proposals, find_proposed_ids, reject_proposals
from studio.review.tracks import find_track_box_ids
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, shift_box, snapshot_labels
from tests.samples import add_layout


def find_gap_ids(editor, boxes):
    return find_proposed_ids(editor.project, editor.project.get_image(editor.get_box(boxes[0].id)[0]), boxes)


def accept_gaps(editor, boxes):
    return accept_proposals(editor, find_gap_ids(editor, boxes))


def reject_gaps(editor, boxes):
    return reject_proposals(editor, find_gap_ids(editor, boxes))


def list_proposals(project, image_ids):
    return [proposal for image_id in image_ids for proposal in project.list_proposals(image_id)]


def list_drones(project, image_ids):
    return [box for image_id in image_ids for box in project.boxes(image_id) if box.class_id == DRONE]


def draw_keyframes(editor, image_ids, *indices):
    return [editor.add_box(image_ids[index], DRONE, make_drone(index).corners) for index in indices]


@pytest.fixture
def editor(project):
    return Editor(project)


@pytest.fixture
def image_ids(project):
    """Add a clip of 12 frames in which only the bird is labelled, and return its image ids."""
    return add_clip(project, "clip", make_frame_boxes(12), [[make_bird(step)] for step in range(12)])


def test_interpolation_needs_a_second_keyframe(editor, image_ids):
    [first_keyframe] = draw_keyframes(editor, image_ids, 1)
    with pytest.raises(StudioError, match="no corrected box"):
        interpolate_track(editor, first_keyframe.id)


def test_interpolation_adds_proposals_and_no_labels_in_one_undo_step(project, editor, image_ids):
    _, last_keyframe = draw_keyframes(editor, image_ids, 1, 10)
    labels = snapshot_labels(project)
    assert interpolate_track(editor, last_keyframe.id) == 8
    corners = [proposal.corners for proposal in list_proposals(project, image_ids)]
    assert np.allclose(corners, [make_drone(step).corners for step in range(2, 10)])
    assert snapshot_labels(project) == labels and check_project(project).ok
    assert interpolate_track(editor, last_keyframe.id) == 0
    editor.journal.undo()
    assert not list_proposals(project, image_ids)
    editor.journal.redo()
    assert len(list_proposals(project, image_ids)) == 8


def test_unlabelled_frames_are_counted_once_and_stay_unlabelled_until_accepted(project, editor):
    image_ids = add_clip(project, "clip", make_frame_boxes(5), [[]] * 5, status="unlabelled")
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 4)
    assert interpolate_track(editor, first_keyframe.id) == 3
    assert [project.get_image(image_id).status for image_id in image_ids[1:4]] == ["unlabelled"] * 3
    assert accept_gaps(editor, [first_keyframe]) == 3
    assert {image.status for image in project.images()} == {"unreviewed"}


def test_frames_with_an_open_proposal_are_excluded_from_exports_and_training(
    project, editor, image_ids, tmp_path
):
    add_layout(project, "other", 2)
    first_keyframe, _ = draw_keyframes(editor, image_ids, 1, 5)
    interpolate_track(editor, first_keyframe.id)
    editor.accept([project.list_proposals(image_ids[2])[0].id])
    editor.delete([project.list_proposals(image_ids[3])[0].id])
    usable_ids = {image.id for image in load_snapshot(project, None, "train on").images}
    assert set(image_ids) - usable_ids == {image_ids[4]}
    report = export_dataset(project, tmp_path / "export")
    assert report.images == 13 and any("interpolated" in note for note in report.notes)


@pytest.mark.parametrize(("resolve_gaps", "drone_count"), [(accept_gaps, 7), (reject_gaps, 3)])
def test_one_gap_is_resolved_in_one_undo_step(project, editor, image_ids, resolve_gaps, drone_count):
    _, middle, _ = draw_keyframes(editor, image_ids, 0, 5, 11)
    assert interpolate_track(editor, middle.id) == 9
    original_state = snapshot_labels(project), list_proposals(project, image_ids)
    assert resolve_gaps(editor, project.list_proposals(image_ids[2])) == 4
    assert len(list_drones(project, image_ids)) == drone_count
    assert list_proposals(project, image_ids) == original_state[1][4:]
    editor.journal.undo()
    assert (snapshot_labels(project), list_proposals(project, image_ids)) == original_state


def test_an_existing_label_moves_only_when_its_proposal_is_accepted(project, editor):
    labels = [[shift_box(make_drone(step, payload="box"), 3, 3)] for step in range(6)]
    image_ids = add_clip(project, "clip", make_frame_boxes(6), labels)
    box_ids = [box.id for box in list_drones(project, image_ids)]
    editor.reclassify(box_ids, BIRD)  # this makes no keyframes
    for step in (0, 5):
        editor.place_box(box_ids[step], make_drone(step).corners)
    assert interpolate_track(editor, box_ids[0]) == 4
    assert project.boxes(image_ids[2])[0].corners == labels[2][0].corners
    editor.reclassify(box_ids, DRONE)
    editor.place_box(box_ids[1], (1, 1, 9, 9))
    editor.delete([box_ids[3]])
    assert [proposal.target_box_id for proposal in list_proposals(project, image_ids)] == box_ids[2::2]
    editor.set_status(image_ids[2], "accepted")
    [box] = project.boxes(image_ids[2])
    assert (box.id, box.class_id, box.payload) == (box_ids[2], DRONE, "box")
    assert box.corners == pytest.approx(make_drone(2).corners)


def test_interpolating_again_from_moved_proposals_replaces_the_outdated_ones(project, editor):
    image_ids = add_clip(project, "clip", make_frame_boxes(24), [[]] * 24)
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 23)
    interpolate_track(editor, first_keyframe.id)
    moved_ids = [
        editor.place_box(
            project.list_proposals(image_ids[step])[0].id, shift_box(make_drone(step), 0, 90).corners
        )
        for step in (6, 12, 18)
    ]
    assert interpolate_track(editor, moved_ids[1]) == 10
    assert len(list_proposals(project, image_ids)) == 19
    assert project.list_proposals(image_ids[9])[0].corners == pytest.approx(
        shift_box(make_drone(9), 0, 90).corners
    )


def test_two_objects_have_separate_gaps(project, editor):
    image_ids = add_clip(project, "clip", make_frame_boxes(5), [[]] * 5)
    drone, _ = draw_keyframes(editor, image_ids, 0, 4)
    bird, _ = (editor.add_box(image_ids[step], BIRD, make_bird(step).corners) for step in (0, 4))
    assert [interpolate_track(editor, box.id) for box in (drone, bird)] == [3, 3]
    assert reject_gaps(editor, [drone]) == 3
    assert [proposal.class_id for proposal in list_proposals(project, image_ids)] == [BIRD] * 3


def test_drawing_a_box_on_the_object_deletes_its_proposal(project, editor, image_ids):
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 2)
    interpolate_track(editor, first_keyframe.id)
    editor.add_box(image_ids[1], DRONE, shift_box(make_drone(1), 1, 1).corners)
    assert not project.list_proposals(image_ids[1])


def test_accepting_the_labels_does_not_accept_an_image_with_an_open_proposal(project, editor, image_ids):
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 2)
    interpolate_track(editor, first_keyframe.id)
    editor.accept([project.boxes(image_ids[1])[0].id])
    assert project.get_image(image_ids[1]).status == "unreviewed"


@pytest.mark.parametrize("track", [None, "drone-1"])
def test_track_edits_include_the_proposals(project, editor, track):
    keyframes = [replace(make_drone(step), track=track, checked=True) for step in (0, 7)]
    image_ids = add_clip(project, "clip", make_frame_boxes(8), [keyframes[:1], *[[]] * 6, keyframes[1:]])
    first_keyframe, _ = list_drones(project, image_ids)
    interpolate_track(editor, first_keyframe.id)
    editor.delete(find_track_box_ids(project, project.get_image(image_ids[0]), first_keyframe))
    assert not list_drones(project, image_ids) and not list_proposals(project, image_ids)


def test_a_model_proposal_on_the_same_object_gives_one_label(project, editor):
    image_ids = add_clip(project, "clip", make_frame_boxes(3), [[]] * 3, status="unlabelled")
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 2)
    interpolate_track(editor, first_keyframe.id)
    detection = Detection("drone", 0.9, shift_box(make_drone(1), 1, 0).corners)
    assert store_proposals(project, project.get_image(image_ids[1]), [detection], "model", 0.5) == 1
    assert len(project.list_proposals(image_ids[1])) == 2
    editor.set_status(image_ids[1], "accepted")
    assert [box.corners for box in project.boxes(image_ids[1])] == [detection.corners]
    assert not project.list_proposals(image_ids[1])


def test_the_interpolated_mark_selects_labels_that_nobody_has_checked(project, editor, image_ids):
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 3)
    interpolate_track(editor, first_keyframe.id)
    assert project.list_image_ids(Selection(marks=("proposed",))) == image_ids[1:3]
    editor.accept([project.list_proposals(image_ids[1])[0].id])
    accept_gaps(editor, [first_keyframe])
    assert project.list_image_ids(Selection(marks=("interpolated",))) == image_ids[2:3]


def test_a_merge_propagates_accepted_rejected_and_new_proposals(project, editor, image_ids, tmp_path):
    first_keyframe, _ = draw_keyframes(editor, image_ids, 0, 4)
    interpolate_track(editor, first_keyframe.id)
    create_handover(project, tmp_path / "batch", annotator="annotator")
    with Project(tmp_path / "batch") as handover:
        annotator = Editor(handover)
        annotator.accept([handover.list_proposals(image_ids[1])[0].id])
        annotator.delete([handover.list_proposals(image_ids[2])[0].id])
        [last_keyframe] = draw_keyframes(annotator, image_ids, 11)
        interpolate_track(annotator, last_keyframe.id)
        for _ in range(2):
            assert merge_handover(project, handover.directory).conflict_count == 0
            assert snapshot_labels(project) == snapshot_labels(handover)
            assert list_proposals(project, image_ids) == list_proposals(handover, image_ids)
            reject_gaps(annotator, [last_keyframe])
    assert len(list_proposals(project, image_ids)) == 1
