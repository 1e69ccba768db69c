"""The tracking pipeline on drawn scenes, with a network that scores red as class 0 and green as class 1."""

import gc
import sys
from dataclasses import dataclass, field
from types import FunctionType, ModuleType

import cv2
import numpy as np
import pytest

from studio.dataset.boxes import box_centre, box_iou
from studio.inference.detector import Detector
from studio.inference.video.camera_motion import CameraMotionEstimator
from studio.inference.video.pipeline import TrackingPipeline
from studio.inference.video.scoring import BUDGET_PER_S, CALL_COST
from studio.models.inference_config import INFERENCE_CONFIGS
from studio.models.thresholds import Thresholds

WIDTH, HEIGHT, HORIZON = 320, 240, 140
RED, GREEN, WHITE = (0, 0, 110), (0, 70, 0), (255, 255, 255)
THRESHOLDS = Thresholds(default=0.5)


@dataclass(eq=False)
class ColourNetwork:
    score: float
    stride: int = 32
    input_areas: list = field(default_factory=list)

    def predict(self, images):
        [image] = images
        assert image.shape[0] % self.stride == image.shape[1] % self.stride == 0
        self.input_areas.append(image.shape[0] * image.shape[1])
        anchors = [[0, 0, 1, 1, 0, 0]]
        for class_id in (0, 1):
            mask = cv2.subtract(image[..., class_id], image[..., 2]) > 40
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]:
                anchors.append(
                    [x + width / 2, y + height / 2, width, height, *np.eye(2)[class_id] * self.score]
                )
        return np.array(anchors, np.float32).T[None]


def build_detector(score=0.9, config="cascade", names=("drone", "bird")):
    network = ColourNetwork(score)
    proposer = ColourNetwork(score) if config == "cascade" else network
    return Detector(proposer, network, dict(enumerate(names)), INFERENCE_CONFIGS[config])


def build_backdrop(seed=0, horizon=HORIZON, width=WIDTH):
    """Return a plain sky above grey texture."""
    texture = np.random.default_rng(seed).integers(70, 220, (HEIGHT // 4, width // 4), np.uint8)
    grey = cv2.resize(texture, (width, HEIGHT))
    grey[:horizon] = 170
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


BACKDROP = build_backdrop()


def get_box(centre, side):
    x, y = round(centre.real - side / 2), round(centre.imag - side / 2)
    return x, y, x + side, y + side


def draw_target(image, centre, side=8, colour=RED):
    x1, y1, x2, y2 = get_box(centre, side)
    return cv2.rectangle(image.copy(), (x1, y1), (x2 - 1, y2 - 1), colour, -1)


def circle(time_s):
    return 160 + 70j + 45 * np.exp(2j * time_s)


def run_pipeline(render, duration_s=3, frame_rate=30, detector=None, **options):
    """Return the ended tracks for the frames `render(time_s)`, and check the order of the events."""
    pipeline = TrackingPipeline(detector or build_detector(), THRESHOLDS, **options)
    updates = [
        pipeline.process(index, index / frame_rate, render(index / frame_rate))
        for index in range(round(duration_s * frame_rate))
    ]
    live_ids, tracks = set(), []
    for update in [*updates, pipeline.finish()]:
        for event in update.events:
            assert (event.track.id in live_ids) == (event.state == "ended")
            live_ids ^= {event.track.id}
            tracks += [event.track] * (event.state == "ended")
        assert {box.track_id for box in update.boxes} <= live_ids
    assert not live_ids
    return tracks


def compute_max_error(track, path, start_s=0):
    return max(abs(box_centre(box.box) - path(box.time_s)) for box in track.boxes if box.time_s >= start_s)


@pytest.mark.parametrize("config", INFERENCE_CONFIGS)
def test_track_has_a_tight_box_on_every_frame(config):
    detector = build_detector(config=config, names=("kite", "balloon"))
    [track] = run_pipeline(lambda time_s: draw_target(BACKDROP, circle(time_s)), 2, detector=detector)
    assert (track.id, track.class_name) == (1, "kite")
    assert [box.frame_index for box in track.boxes] == list(range(60))
    assert all(box.box == get_box(circle(box.time_s), 8) for box in track.boxes)


def test_box_includes_faint_parts_that_the_network_sees():
    def render(time_s):
        return draw_target(draw_target(BACKDROP, circle(time_s), 18, (150, 155, 215)), circle(time_s), 12)

    [track] = run_pipeline(render, 1)
    assert all(box_iou(box.box, get_box(circle(box.time_s), 18)) > 0.8 for box in track.boxes)


@pytest.mark.parametrize("frame_rate", [2, 5, 12.5, 60])
def test_any_frame_rate_gives_one_track(frame_rate):
    def path(time_s):
        return circle(time_s / 2)

    [track] = run_pipeline(lambda time_s: draw_target(BACKDROP, path(time_s)), 4, frame_rate)
    assert len(track.boxes) >= 4 * frame_rate - 1
    assert compute_max_error(track, path) < 2


def test_small_target_that_jumps_by_twice_its_size_is_followed():
    def path(time_s):
        return 10 + 60j + 300 * time_s

    [track] = run_pipeline(lambda time_s: draw_target(BACKDROP, path(time_s), 5), 1)
    assert len(track.boxes) == 30
    assert compute_max_error(track, path) < 1


def test_drone_that_descends_and_hovers_before_texture_stays_tracked():
    def path(time_s):
        return 100 + 60j + (40 + 90j) * min(time_s, 1.5)

    [track] = run_pipeline(lambda time_s: draw_target(BACKDROP, path(time_s), 12), 6)
    assert track.end_s > 5.9
    assert compute_max_error(track, path) < 4
    assert box_iou(track.boxes[-1].box, get_box(path(6), 12)) > 0.6


@pytest.mark.parametrize(("centre", "side"), [(200 + 50j, 6), (200 + 190j, 14), (150 + 130j, 120)])
def test_drone_that_hovers_from_the_start_is_found(centre, side):
    image = draw_target(BACKDROP, centre, side)
    [track] = run_pipeline(lambda _: image, 2)
    assert track.start_s < 0.5
    assert box_iou(track.boxes[-1].box, get_box(centre, side)) > 0.7


@pytest.mark.parametrize(
    ("path", "score", "expected_count"),
    [
        pytest.param(lambda _: 200 + 190j, 0.6, 0, id="lamp"),
        pytest.param(lambda time_s: 100 + 60j + 15 * time_s, 0.5, 0, id="aircraft"),
        pytest.param(circle, 0.35, 1, id="faint drone"),
        pytest.param(circle, 0.1, 0, id="litter"),
    ],
)
@pytest.mark.parametrize("shake_px", [0, 12])
def test_trajectory_shifts_the_confidence_and_camera_shake_does_not(path, score, expected_count, shake_px):
    def render(time_s):
        shift = shake_px * np.sin([[2.5 * time_s], [1.5 * time_s]])
        image, matrix = draw_target(BACKDROP, path(time_s)), np.hstack([np.eye(2), shift])
        return cv2.warpAffine(image, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)

    tracks = run_pipeline(render, 4, 15, build_detector(score))
    assert len(tracks) == expected_count
    assert all(track.confidence >= THRESHOLDS.default for track in tracks)


def test_drone_is_followed_during_a_pan():
    panorama = build_backdrop(horizon=0, width=800)

    def path(time_s):
        return 160 + 120j + 30 * np.exp(2j * time_s)

    [track] = run_pipeline(
        lambda time_s: draw_target(panorama[:, round(150 * time_s) :][:, :WIDTH], path(time_s), 12)
    )
    assert len(track.boxes) > 85
    # Until the target has cleared its position in the first frame, motion shows only part of it.
    assert compute_max_error(track, path, start_s=0.2) < 3


def test_camera_motion_ignores_a_target_on_a_plain_sky():
    estimator, sky = CameraMotionEstimator(WIDTH, HEIGHT), build_backdrop(horizon=HEIGHT)
    estimator.estimate_motion(0, draw_target(sky, 100 + 100j, 40)[..., 0].copy())
    for index in range(1, 5):
        grey = draw_target(sky, 100 + 100j + 20 * index, 40)[..., 0].copy()
        motion = estimator.estimate_motion(index / 30, grey)
        assert (motion.status, motion.transform.shift) == ("featureless", 0)


def test_crossing_targets_keep_their_ids_and_classes():
    paths = {"drone": lambda time_s: 40 + 70j + 80 * time_s, "bird": lambda time_s: 280 + 72j - 80 * time_s}

    def render(time_s):
        return draw_target(draw_target(BACKDROP, paths["drone"](time_s)), paths["bird"](time_s), 8, GREEN)

    tracks = run_pipeline(render)
    assert sorted(track.class_name for track in tracks) == ["bird", "drone"]
    assert all(compute_max_error(track, paths[track.class_name]) < 8 for track in tracks)


def test_short_occlusion_is_interpolated_and_disappearance_ends_the_track():
    def path(time_s):
        return 30 + 70j + 60 * time_s

    [track] = run_pipeline(
        lambda time_s: BACKDROP if 1 < time_s < 1.7 or time_s > 3 else draw_target(BACKDROP, path(time_s)), 5
    )
    assert (track.start_s, track.end_s, len(track.boxes)) == (0, 3, 91)
    assert compute_max_error(track, path) < 1


def test_track_does_not_stay_on_scenery_where_its_target_vanished():
    backdrop = draw_target(BACKDROP, 152 + 70j, 8, (35, 35, 35))

    def render(time_s):
        return draw_target(backdrop, 30 + 70j + 60 * time_s) if time_s < 1.9 else backdrop

    [track] = run_pipeline(render, 12, 5)
    assert track.end_s < 2.5


def test_cut_ends_every_track():
    backdrops = build_backdrop(1, 0), build_backdrop(2, 0)
    tracks = run_pipeline(lambda time_s: draw_target(backdrops[time_s >= 1.5], circle(time_s), 12))
    assert [(track.id, track.end_s < 1.5) for track in tracks] == [(1, True), (2, False)]


def test_ignore_region_hides_a_target():
    left_half = [(0, 0), (160, 0), (160, HEIGHT), (0, HEIGHT)]
    [track] = run_pipeline(
        lambda time_s: draw_target(BACKDROP, 40 + 70j + 80 * time_s), ignore_regions=[left_half]
    )
    assert 160 < box_centre(track.boxes[0].box).real < 175


def test_snow_neither_hides_a_drone_nor_exceeds_the_budget():
    flakes = np.random.default_rng(0).random((80, 3))

    def render(time_s):
        image = draw_target(BACKDROP, circle(time_s), 10)
        for x, y, speed in flakes:
            cv2.circle(
                image, (int(x * WIDTH), int((y * HEIGHT + (60 + 90 * speed) * time_s) % HEIGHT)), 1, WHITE, -1
            )
        return image

    detector = build_detector(config="refined")
    [track] = run_pipeline(render, detector=detector)
    assert len(track.boxes) > 80
    assert sum(CALL_COST + area for area in detector.main_network.input_areas) < 4.5 * BUDGET_PER_S
    assert run_pipeline(render, detector=build_detector(config="refined")) == [track]


def measure_size(root):
    """Return the bytes of the objects that `root` refers to, apart from code and the networks."""
    sizes, pending = {}, [root]
    while pending:
        item = pending.pop()
        if id(item) not in sizes and not isinstance(item, (type, FunctionType, ModuleType, ColourNetwork)):
            sizes[id(item)] = sys.getsizeof(item)
            pending += gc.get_referents(item)
    return sum(sizes.values())


def test_memory_is_flat_while_a_track_lasts():
    pipeline = TrackingPipeline(build_detector(), THRESHOLDS, history_s=2)
    sizes = []
    for index in range(800):
        pipeline.process(index, index / 5, draw_target(BACKDROP[:120, 100:220], circle(index / 20) - 100))
        if index in (399, 799):
            sizes.append(measure_size(pipeline))
    [event] = pipeline.finish().events
    assert sizes[1] - sizes[0] < 10_000
    assert event.track.start_s == 0
    assert 10 <= len(event.track.boxes) <= 11


def test_odd_sizes_and_timestamps_are_accepted():
    random = np.random.default_rng(0)
    pipeline = TrackingPipeline(build_detector(), Thresholds(default=0))
    events = []
    for height, width in [(1, 1), (2, 700), (700, 3), (17, 23), (65, 49)]:
        for index, time_s in enumerate([0, 0, 0.1, 0.2, 0.5, 1.5, 0.3, 0.4, 100]):
            image = random.integers(0, 256, (height, width, 3), np.uint8)
            image.flags.writeable = False
            events += pipeline.process(index, time_s, image).events
    events += pipeline.finish().events
    assert events
    for event in events:
        assert all(0 <= x1 < x2 and 0 <= y1 < y2 for _, _, (x1, y1, x2, y2) in event.track.boxes)
