import numpy as np
import pytest

from studio.capture.footage.analysis import analyze_footage
from studio.capture.footage.backgrounds import FrameWindow
from studio.capture.footage.campaign import capture_footage
from studio.capture.footage.compression import compress_changes
from studio.capture.footage.probes import ProbeDrone, ProbeRequest, render_probes
from studio.capture.footage.records import ExcludedRegion, Segment, TargetConfig
from studio.capture.footage.tiles import find_tile
from studio.capture.scene.layered_image import Rect
from studio.dataset.boxes import box_centre, box_intersection, box_ioa
from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image
from studio.dataset.records import BIRD, DRONE
from studio.dataset.splits.assignment import finalize_splits
from studio.jobs import Job
from tests.capture.footage.scenes import (
    FRAME_RATE,
    HEIGHT,
    SKYLINE_ROW,
    WIDTH,
    count_target_pixels,
    draw_target,
    render_landscape,
    write_footage,
)

HOVERING_CORNERS = 280, 20, 290, 30
WHOLE_FRAME = Rect(0, 0, WIDTH, HEIGHT)
TARGETS = TargetConfig(size_px=(2.5, 30), drone_count=5, bird_count=3, distractor_count=1, large_fraction=0)


def render_frame(index):
    """Return a frame with a hovering target and a crossing one, and the corners of the latter."""
    return draw_target(draw_target(render_landscape(), *HOVERING_CORNERS[:2])[0], 10 * index, 90)


@pytest.fixture(scope="module")
def segment(tmp_path_factory):
    path = write_footage(
        tmp_path_factory.mktemp("footage") / "gate.mp4", lambda index: render_frame(index)[0]
    )
    regions = [ExcludedRegion(n / FRAME_RATE, n / FRAME_RATE, render_frame(n)[1]) for n in range(30)]
    regions.append(ExcludedRegion(0, 6, HOVERING_CORNERS))
    return Segment(view=analyze_footage([path])[0], start_s=0, end_s=6, excluded=regions)


@pytest.fixture(scope="module")
def captured(segment, tmp_path_factory):
    with Project(tmp_path_factory.mktemp("project"), create=True) as project:
        report = capture_footage(project, [segment], 18, seed=3, split="val", targets=TARGETS)
        assert report.image_count == 18
        yield project


def test_targets_cover_the_sizes_the_classes_and_the_view(captured, segment):
    images = captured.images()
    labels = [box for image in images for box in captured.boxes(image.id) if not box.ignored]
    assert len(labels) > 5 * len(images)
    assert {box.class_id for box in labels} == {DRONE, BIRD}
    assert min(box.size for box in labels) < 4 and 22 < max(box.size for box in labels) < 45
    assert 0.3 < np.mean([box.y1 > SKYLINE_ROW - 8 for box in labels]) < 0.7
    assert find_tile([segment.view], images[0]) == (segment.view, WHOLE_FRAME)


def test_drones_are_both_darker_and_lighter_than_the_sky(captured):
    background, extremes = render_landscape().mean(axis=2), []
    for image in captured.images():
        difference = read_image(captured.file_of(image)).mean(axis=2) - background
        for box in captured.boxes(image.id):
            if box.class_id == DRONE and not box.ignored and box.size > 10 and box.y2 < SKYLINE_ROW:
                region = difference[int(box.y1) : int(box.y2) + 1, int(box.x1) : int(box.x2) + 1]
                extremes += [region.min(), region.max()]
    assert min(extremes) < -90 and max(extremes) > 60


def test_a_real_target_is_replaced_or_ignored(captured):
    for image in captured.images():
        pixels, boxes = read_image(captured.file_of(image)), captured.boxes(image.id)
        unsure_boxes = [box for box in boxes if box.unsure]
        assert [(box.class_id, box.ignored) for box in unsure_boxes] == [(DRONE, True), (BIRD, True)]
        assert box_ioa(HOVERING_CORNERS, unsure_boxes[0].corners) == 1
        assert not any(box_intersection(box.corners, HOVERING_CORNERS) for box in boxes if not box.unsure)
        assert count_target_pixels(pixels[40:]) == 0


def test_a_target_that_hovers_outside_its_excluded_time_is_not_taken_for_background(segment):
    partial = segment.replace(excluded=[ExcludedRegion(0, 1, HOVERING_CORNERS)])
    [rect] = FrameWindow(partial).get_frame(0, WHOLE_FRAME).excluded
    assert box_ioa(HOVERING_CORNERS, rect) == 1


def test_a_window_without_frames_uses_its_segment(segment):
    assert len(FrameWindow(segment.replace(start_s=1.05, end_s=1.15), segment)) == 9


def test_the_split_is_fixed_and_the_project_is_valid(captured, simd3):
    finalize_splits(captured)
    assert {image.split for image in captured.images()} == {"val"}
    simd3("check", captured.directory)


def test_a_stopped_capture_resumes_to_the_same_images(captured, segment, project):
    job = Job(lambda progress: progress.done and job.stop())
    stopped = capture_footage(project, [segment], 18, 3, job, split="val", targets=TARGETS)
    assert 0 < stopped.image_count < 18
    resumed = capture_footage(project, [segment], 18, 3, split="val", targets=TARGETS)
    assert resumed.source == stopped.source
    assert [image.fingerprint for image in project.images()] == [
        image.fingerprint for image in captured.images()
    ]


def test_compression_changes_only_the_surround_of_a_target(segment):
    background = FrameWindow(segment).middle_frame
    composite, _ = draw_target(background, 150, 195)
    pixels = compress_changes(background, composite, 28)
    assert count_target_pixels(pixels[180:]) > 50
    assert np.abs(pixels.astype(int) - composite)[190:210, 145:165].max() > 5
    is_changed = np.abs(pixels.astype(int) - background).max(axis=2) > 1
    is_changed[170:230, 125:185] = False
    assert is_changed.mean() < 0.005


def test_probe_drones_have_the_requested_sizes_and_fly_through_their_positions(segment, project):
    drones = [ProbeDrone(60, 50, 8), ProbeDrone(200, 200, 24)]
    requests = [ProbeRequest(segment, drones, 5), ProbeRequest(segment, drones[:1], seed=1)]
    frames = list(render_probes(project.directory, requests))
    assert [frame.request_index for frame in frames] == [0] * 5 + [1]
    assert np.diff([frame.time_s for frame in frames[:5]]) == pytest.approx(1 / FRAME_RATE)
    for index, drone in enumerate(drones):
        boxes = [next(box for box in frame.boxes if box.track == str(index)) for frame in frames[:5]]
        assert boxes[2].size == pytest.approx(drone.size_px, rel=0.2)
        assert abs(box_centre(boxes[2].corners) - complex(drone.x, drone.y)) < 0.2 * drone.size_px
        assert abs(box_centre(boxes[4].corners) - box_centre(boxes[0].corners)) > 8
