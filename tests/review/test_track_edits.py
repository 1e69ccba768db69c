from dataclasses import replace

import pytest

from studio.dataset.linking import Frame, link_whole_tracks
from studio.dataset.records import BIRD, DRONE, Box, Detection, Proposal
from studio.errors import StudioError
from studio.review.editor import Editor
from studio.review.model_tracks import store_tracks
from studio.review.proposals import store_proposals
from studio.review.track_edits import accept_proposals, find_nearest_fragment, merge_tracks, split_track
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, shift_box, snapshot_labels


def list_track_names(project):
    return [[box.track for box in boxes] for _, boxes in snapshot_labels(project)]


def link_positions(positions_by_number):
    """Return the track lengths for frames that have 20 px boxes at the given x positions."""
    frames = [
        Frame(
            number,
            number,
            640,
            "unreviewed",
            [Box(DRONE, x, 0, x + 20, 20, id=1000 * number + x) for x in xs],
        )
        for number, xs in positions_by_number.items()
    ]
    return sorted(map(len, link_whole_tracks(frames)))


def test_one_object_is_one_track_despite_missing_labels_and_irregular_sampling():
    assert link_positions({number: [4 * number] * (number % 10 < 4) for number in range(120)}) == [48]
    bursts = {
        100 * burst + offset: [300 * (burst % 2) + offset] for burst in range(12) for offset in range(3)
    }
    assert link_positions(bursts) == [36]


def test_ambiguous_fragments_and_photographs_are_not_joined():
    crossing = {number: [100, 130] if number < 5 else [] if number < 12 else [115] for number in range(17)}
    assert link_positions(crossing) == [5, 5, 5]
    assert link_positions({10 * index: [index * 230 % 600] for index in range(8)}) == [1] * 8


def test_split_of_an_unnamed_track_lasts_and_merge_reverts_it(project):
    images, editor = add_clip(project, "a", [[make_drone(step)] for step in range(5)]), Editor(project)
    before = snapshot_labels(project)
    assert split_track(editor, project.boxes(images[2])[0].id) == (2, 3)
    assert list_track_names(project) == [["1"]] * 2 + [["2"]] * 3
    with pytest.raises(StudioError, match="starts on this frame"):
        split_track(editor, project.boxes(images[2])[0].id)
    [box] = project.boxes(images[4])
    assert (
        merge_tracks(editor, box.id, [find_nearest_fragment(project, project.get_image(images[4]), box).id])
        == 5
    )
    assert list_track_names(project) == [["2"]] * 5
    editor.journal.undo()
    editor.journal.undo()
    assert snapshot_labels(project) == before


def test_merge_removes_duplicates_and_refuses_two_objects(project):
    frames = [[make_drone(step, track="a")] * (step < 3) for step in range(5)]
    for step in range(5):
        frames[step] += [replace(make_drone(step, track="b"), class_id=BIRD)] * (step >= 2)
        frames[step].append(make_bird(step, track="c"))
    images, editor = add_clip(project, "a", frames), Editor(project)
    first, bird = project.boxes(images[0])
    with pytest.raises(StudioError, match="different objects"):
        merge_tracks(editor, first.id, [bird.id])
    assert merge_tracks(editor, first.id, [project.boxes(images[4])[0].id]) == 5
    assert list_track_names(project) == [["a", "c"]] * 5
    assert {project.boxes(image)[0].class_id for image in images} == {DRONE}


def test_nested_detections_give_one_proposal(project):
    [image] = add_clip(project, "a", make_frame_boxes(1), [[]], status="unlabelled")
    corners = [(100, 50, 160, 80), (115, 55, 140, 75), (85, 35, 185, 100), (150, 52, 155, 56)]
    detections = [Detection("drone", 0.9 - 0.1 * index, box) for index, box in enumerate(corners)]
    store_proposals(project, project.get_image(image), detections, "model", 0)
    assert [box.corners for box in project.list_proposals(image)] == [corners[0], corners[3]]


def test_model_track_never_adds_a_second_box_to_an_object(project):
    images = add_clip(project, "a", make_frame_boxes(6), [[]] * 6, status="unlabelled")
    track = {image: Proposal(DRONE, *make_drone(step).corners) for step, image in enumerate(images)}
    nested_track = {image: replace(track[image], x1=track[image].x1 + 14) for image in images[:4]}
    assert store_tracks(project, project.images(), [nested_track, track]) == (1, 6)
    editor = Editor(project)
    editor.add_box(images[2], DRONE, shift_box(make_drone(2), 1, 0).corners)
    accept_proposals(editor, [project.list_proposals(image)[0].id for image in images])
    assert [(status, len(boxes)) for status, boxes in snapshot_labels(project)] == [("unreviewed", 1)] * 6
