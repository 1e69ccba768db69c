import gc
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from studio.dataset.boxes import box_centre
from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.splits import get_layout_keys_by_sequence
from studio.dataset.media.images import read_image
from studio.dataset.records import BIRD, DRONE
from studio.dataset.snapshots import load_snapshot
from studio.errors import StudioError
from studio.inference.streams.messages import FrameResult, SourceEnded
from studio.inference.streams.sources import parse_source
from studio.inference.video.records import TrackEvent, TrackingUpdate
from studio.jobs import Job
from studio.models.registry import get_starter_model
from studio.train.data.samples import MASK_STRIDE_PX, LabelledImage, TrainingSample
from studio.workflows.monitoring.archive import MAX_FRAME_COUNT, FrameArchive
from studio.workflows.monitoring.events import TRAIL_DURATION_S, EventLog, TrackedFrame
from studio.workflows.monitoring.feedback import (
    retract_submission,
    store_false_alarm,
    store_track_for_review,
)
from studio.workflows.monitoring.file_monitor import FileMonitor
from studio.workflows.monitoring.stream_monitor import StreamMonitor
from tests.marker_tracking import MarkerPipeline, find_marker, render_markers
from tests.videos import write_video


def track_markers(positions, event_log=None, size=(640, 360)):
    """Track one frame per item of `positions` at 10 frames/s. Return the event log and the frames."""
    pipeline, event_log, frames = MarkerPipeline(), event_log or EventLog(), []
    for index, position_by_class in enumerate(positions):
        image, time_s = render_markers(*size, **position_by_class), index / 10
        event_log.apply_update(time_s, pipeline.process(index, time_s, image))
        frames.append(TrackedFrame(time_s, image, event_log.list_tracks(time_s)))
    return event_log, frames


def load_training_images(project: Project):
    snapshot = load_snapshot(project, Selection(splits=("train",)), "train on")
    return [
        LabelledImage.read(
            TrainingSample(
                project.file_of(image), snapshot.boxes[image.id], snapshot.get_annotated_classes(image)
            )
        )
        for image in snapshot.images
    ]


def test_event_log_interpolates_boxes_and_limits_trails():
    event_log, _ = track_markers([{"drone": (2 * index, 20)} for index in range(60)], size=(160, 40))
    [track] = event_log.list_tracks(5.05)
    assert track.corners == pytest.approx((101, 20, 109, 28))
    assert box_centre(track.corners).real - track.trail[0].real == pytest.approx(20 * TRAIL_DURATION_S, abs=2)
    assert event_log.list_tracks(6.5) == []


def test_many_birds_do_not_evict_a_drone():
    positions = [{"drone": (8, 8)}, *[{}, {"bird": (8, 8)}] * 20]
    event_log, _ = track_markers(positions, EventLog(max_event_count=5), size=(32, 32))
    assert [event.id for event in event_log.list_events()] == [1, 18, 19, 20, 21]


def test_archive_keeps_few_frames_over_the_whole_event_and_deletes_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    event_log, frames = track_markers([{"drone": (8, 8), "bird": (20, 20)}] * 300, size=(32, 32))
    archive, event = FrameArchive(), event_log.list_events()[0]
    for frame in frames:
        archive.add_frame(frame)
    times_s = [frame.time_s for frame in archive.list_frames(event)]
    assert len(times_s) == len(list(tmp_path.glob("*/*.jpg"))) <= MAX_FRAME_COUNT
    assert times_s[0] == 0 and times_s[-1] > 25
    archive.retain_events([])
    assert not list(tmp_path.glob("*/*.jpg"))
    del archive
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_live", [False, True])
def test_track_that_is_confirmed_after_it_ends_has_a_thumbnail_and_frames(is_live, tmp_path, monkeypatch):
    images = [render_markers(160, 120, drone=(10 * index, 50) if index < 8 else None) for index in range(16)]
    pipeline = MarkerPipeline()
    updates = [pipeline.process(index, index / 10, image) for index, image in enumerate(images)]
    late_events = tuple(TrackEvent(state, updates[8].events[0].track) for state in ("confirmed", "ended"))
    messages = [
        FrameResult(frame_index=index, time_s=index / 10, size=(160, 120), image=image)
        for index, image in enumerate(images)
    ]
    messages[-1] = replace(messages[-1], update=TrackingUpdate(events=late_events))
    client = Mock(poll_message=Mock(side_effect=[*messages, SourceEnded()]))
    monkeypatch.setattr(
        "studio.workflows.monitoring.monitor.TrackingClient", lambda *_, **__: nullcontext(client)
    )
    source = parse_source(0 if is_live else write_video(tmp_path / "gate.mp4", images))
    monitor = (StreamMonitor if is_live else FileMonitor)(source, print)
    monitor.run_tracking(get_starter_model(), Job())
    [event] = monitor.event_log.list_events()
    assert find_marker(cv2.imdecode(np.frombuffer(event.thumbnail, np.uint8), cv2.IMREAD_COLOR), "drone")
    frames = list(monitor.read_event_frames(event, 8))
    assert len(frames) >= 3
    for frame in frames:
        assert frame.find_box(event.id) == pytest.approx(find_marker(frame.image, "drone"), abs=1)


def test_false_alarm_is_background_only_for_its_class_and_omits_other_targets(project):
    positions = [{"drone": (100 + index, 100), "bird": (110 + 60 * index, 130)} for index in range(6)]
    event_log, frames = track_markers(positions)
    submission = store_false_alarm(project, "gate.mp4", event_log.list_events()[0], frames, Job())
    samples = load_training_images(project)
    assert 0 < len(samples) == len(submission.image_ids) < len(frames)
    for sample in samples:
        assert find_marker(sample.image, "drone") and not find_marker(sample.image, "bird")
        loss_mask = sample.build_loss_mask(2)
        assert loss_mask[DRONE].all() and not loss_mask[BIRD].any() and not len(sample.labels)
    report = check_project(project)
    assert not (report.database_problems or report.file_problems or report.stray_files)


def test_target_that_stays_beside_a_false_alarm_is_excluded_from_the_loss(project):
    event_log, frames = track_markers([{"drone": (2, 2), "bird": (60, 40)}])
    store_false_alarm(project, "gate.mp4", event_log.list_events()[0], frames, Job())
    [sample] = load_training_images(project)
    loss_mask = sample.build_loss_mask(2)
    assert loss_mask[DRONE, 1, 1] and not loss_mask[:, 44 // MASK_STRIDE_PX, 64 // MASK_STRIDE_PX].any()


def test_false_alarm_is_stored_once_and_can_be_retracted(project):
    event_log, frames = track_markers([{"drone": (2 + index, 2)} for index in range(3)])
    arguments = project, "gate.mp4", event_log.list_events()[0], frames, Job()
    submission = store_false_alarm(*arguments)
    assert store_false_alarm(*arguments).image_ids == [] and len(project.images()) == 3
    retract_submission(project, submission)
    with pytest.raises(StudioError, match="no images to train on"):
        load_training_images(project)
    assert len(store_false_alarm(*arguments).image_ids) == len(load_training_images(project)) == 3


def test_tracks_for_review_are_proposals_and_one_video_has_one_layout(project):
    positions = [
        {"drone": (10 * index, 50)} if index < 3 else {"bird": (10 * index, 90)} for index in range(6)
    ]
    event_log, frames = track_markers(positions)
    for event, event_frames in zip(event_log.list_events(), (frames[:3], frames[3:]), strict=True):
        store_track_for_review(project, "gate.mp4", event, event_frames, "starter", Job())
    images = project.images()
    assert {image.status for image in images} == {"unlabelled"} and len(images) == 6
    for image, (class_id, class_name, track) in zip(
        images, [(DRONE, "drone", "1")] * 3 + [(BIRD, "bird", "2")] * 3, strict=True
    ):
        [proposal] = project.list_proposals(image.id)
        assert (proposal.class_id, proposal.track) == (class_id, track)
        assert proposal.corners == pytest.approx(
            find_marker(read_image(project.file_of(image)), class_name), abs=1
        )
    layout_keys = get_layout_keys_by_sequence(project)
    assert len(layout_keys) == 2 and len(set(layout_keys.values())) == 1
