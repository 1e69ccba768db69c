from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from studio.dataset.database.predictions import get_predicted_image_ids
from studio.dataset.database.statistics import compute_statistics
from studio.dataset.records import BIRD, DRONE
from studio.dataset.snapshots import load_snapshot
from studio.errors import StudioError
from studio.inference.cache import get_detector_key
from studio.inference.video.records import Track, TrackBox
from studio.models.registry import get_starter_model
from studio.review.clips import is_video
from studio.review.editor import Editor
from studio.workflows import prelabelling
from studio.workflows.prelabelling import prelabel_images
from tests.clips import add_clip, make_bird, make_drone, make_frame_boxes, shift_box, store_detections


def test_proposals_need_acceptance_and_rejected_ones_are_not_proposed_again(project):
    images, editor = (
        add_clip(project, "a", make_frame_boxes(3), [[]] * 3, status="unlabelled"),
        Editor(project),
    )
    store_detections(project, images, make_frame_boxes(3), confidence=0.7)
    assert prelabel_images(project, get_starter_model(), confidence=0.8).proposal_count == 0
    assert prelabel_images(project, get_starter_model()).proposal_count == 6
    assert (compute_statistics(project).boxes, compute_statistics(project).proposals) == (
        {"drone": 0, "bird": 0},
        6,
    )

    drone, bird = project.list_proposals(images[0])
    editor.accept([bird.id])
    with pytest.raises(StudioError, match="no images to export"):  # its drone would count as background
        load_snapshot(project, None, "export")
    editor.delete([drone.id])
    [label] = project.boxes(images[0])
    assert (label.corners, label.origin) == (make_bird(0).corners, "model")
    assert project.get_image(images[0]).status == "accepted"
    editor.journal.undo()
    assert project.list_proposals(images[0]) == [drone]
    editor.delete([proposal.id for proposal in project.list_proposals(images[1])])
    assert prelabel_images(project, get_starter_model()).image_count == 1 and not project.list_proposals(
        images[1]
    )


def test_accepting_an_image_drops_a_proposal_that_duplicates_a_drawn_box(project):
    [image], editor = add_clip(project, "a", make_frame_boxes(1), [[]], status="unlabelled"), Editor(project)
    store_detections(project, [image], make_frame_boxes(1))
    prelabel_images(project, get_starter_model())
    editor.add_box(image, BIRD, shift_box(make_bird(0), 1, 1).corners)
    editor.set_status(image, "accepted")
    assert [(box.class_id, box.origin) for box in project.boxes(image)] == [
        (BIRD, "person"),
        (DRONE, "model"),
    ]


def test_prelabelling_skips_missing_and_damaged_files(project):
    images = add_clip(project, "a", make_frame_boxes(3), [[]] * 3, status="unlabelled")
    missing_path, _, damaged_path = (project.file_of(image) for image in project.images())
    missing_path.unlink()
    damaged_path.write_bytes(bytes(damaged_path.stat().st_size))
    report = prelabel_images(project, get_starter_model())
    assert (report.image_count, report.unreadable_count) == (1, 2)
    assert get_predicted_image_ids(project, get_detector_key(get_starter_model())) == {images[1]}


def test_detections_on_a_sparse_clip_are_linked_into_tracks(project):
    images = add_clip(project, "a", make_frame_boxes(8), [[]] * 8, status="unlabelled", time_s=0)
    store_detections(project, images, make_frame_boxes(8), confidence=0.99)
    for _ in range(2):
        report = prelabel_images(project, get_starter_model())
        assert (report.track_count, report.proposal_count) == (2, 16)
        assert {(box.class_id, box.track) for image in images for box in project.list_proposals(image)} == {
            (DRONE, "1"),
            (BIRD, "2"),
        }


def test_dense_clip_is_tracked_despite_a_damaged_frame(project, monkeypatch):
    class StubClient(nullcontext):
        """Reports one track with a box on each submitted frame."""

        class_names = ("drone", "bird")

        def __enter__(self):
            return self

        def iterate_results(self, frames):
            boxes = tuple(TrackBox(index, time_s, make_drone(index).corners) for index, time_s, _ in frames)
            assert [box.time_s for box in boxes[:3]] == pytest.approx([0, 1 / 3, 2 / 3])
            yield SimpleNamespace(ended_tracks=[Track(1, "drone", 0.9, 0, boxes[-1].time_s, boxes)])

    monkeypatch.setattr(prelabelling, "TrackingClient", lambda *_: StubClient())
    images = add_clip(project, "a", make_frame_boxes(9), [[]] * 9, status="unlabelled")
    with project.transaction():
        project.db.execute("UPDATE images SET time_s = step / 3.0")
    project.file_of(project.get_image(images[5])).write_bytes(b"damaged")
    assert prelabel_images(project, get_starter_model()).track_count == 1
    assert [[(box.track, box.corners) for box in project.list_proposals(image)] for image in images] == [
        [("1", make_drone(step).corners)] * (step != 5) for step in range(9)
    ]


def test_only_similar_images_without_times_count_as_a_video(project):
    scenery = [make_bird(step) for step in range(0, 80, 8)]
    add_clip(project, "frames", [[make_drone(step), *scenery] for step in range(8)])
    add_clip(project, "photographs", [[shift_box(make_drone(0), 35 * step, 0)] for step in range(8)])
    assert [is_video(project, images) for images in (project.images()[:8], project.images()[8:])] == [
        True,
        False,
    ]
