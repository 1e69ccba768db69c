"""Clips are found among a split's images, and their tracks are scored."""

from dataclasses import replace

import pytest

from studio.dataset.records import DRONE, Box, Image
from studio.evaluation.clips import find_clips, select_clips
from studio.evaluation.evaluator import evaluate_model, load_evaluation_snapshot
from studio.evaluation.metrics.tracks import ConfirmedTrack, TrackCounts
from studio.evaluation.reports.evaluation import build_evaluation_report, format_metrics
from studio.inference.video.records import Track, TrackBox
from tests.videos import render_ramp, write_video

CLIP_PLAN = """
environments = "RuralAustralia"
clips = { frames = 24, frame_rate = 12, crf = 15 }
rig = { cameras = 1, width = 160, height = 96, fov_deg = 20, tilt_deg = 30 }
drones = { count = 1, models = "heavy-octo", radius_m = 18, speed_m_s = 1 }
birds = { count = 0 }
conditions = { weather = { clear = 1 }, hour = 12, cloud = 0 }
"""
TIMES_S = [index / 10 for index in range(60)]


def get_corners(frame_index, y, side=6):
    return 3 * frame_index - side / 2, y - side / 2, 3 * frame_index + side / 2, y + side / 2


def create_boxes(*targets):
    """Return each frame's boxes. A target is (name, y, frame indices, ignored)."""
    return [
        [
            Box(DRONE, *get_corners(index, y), track=name, ignored=ignored)
            for name, y, frame_indices, ignored in targets
            if index in frame_indices
        ]
        for index in range(len(TIMES_S))
    ]


def create_track(track_id, y, frame_indices, confirmed_s=0, side=12):
    boxes = tuple(TrackBox(index, TIMES_S[index], get_corners(index, y, side)) for index in frame_indices)
    return ConfirmedTrack(
        Track(track_id, "drone", 0.9, boxes[0].time_s, boxes[-1].time_s, boxes), confirmed_s
    )


def score_tracks(boxes, *tracks):
    counts = TrackCounts()
    counts.add_clip(TIMES_S, boxes, tracks)
    return counts.to_dict()


def test_f1_counts_missed_labels_and_the_boxes_of_false_tracks():
    counts = TrackCounts()
    tracks = [create_track(1, 50, range(30)), create_track(2, 250, range(10))]
    counts.add_clip(TIMES_S, create_boxes(("target", 50, range(60), False)), tracks)
    assert counts.f1 == pytest.approx(2 * 30 / (40 + 60))


def test_found_missed_fragmented_and_false_tracks_are_counted():
    metrics = score_tracks(
        create_boxes(("found", 50, range(10, 60), False), ("missed", 150, range(50), False)),
        create_track(1, 53, range(12, 30), confirmed_s=1.7),
        create_track(2, 48, range(38, 60), confirmed_s=4.2),
        create_track(3, 250, range(20)),
    )
    assert metrics == pytest.approx(
        {
            "targets": 2,
            "targets_found": 1,
            "time_to_first_detection_s": 0.7,
            "tracked_fraction": 0.4,
            "false_tracks": 1,
            "false_tracks_per_hour": 600,
            "track_switches": 1,
        }
    )


def test_ignored_and_brief_targets_are_neither_missed_nor_false():
    boxes = create_boxes(("faint", 50, range(60), True), ("brief", 150, range(3), False))
    metrics = score_tracks(boxes, create_track(1, 50, range(60)), create_track(2, 150, range(4)))
    assert (metrics["targets"], metrics["false_tracks"]) == (0, 0)
    assert metrics["tracked_fraction"] is metrics["time_to_first_detection_s"] is None


def test_a_nearer_duplicate_track_is_not_a_switch():
    boxes = create_boxes(("one", 50, range(60), False))
    metrics = score_tracks(boxes, create_track(1, 54, range(60)), create_track(2, 50, range(20, 40)))
    assert (metrics["track_switches"], metrics["tracked_fraction"]) == (0, 1)


def test_one_track_finds_only_one_of_two_adjacent_targets():
    boxes = create_boxes(("upper", 50, range(60), False), ("lower", 55, range(60), False))
    assert score_tracks(boxes, create_track(1, 51, range(60)))["targets_found"] == 1


@pytest.mark.parametrize("track", [create_track(1, 50, range(60)), create_track(1, 50, range(10), side=200)])
def test_a_track_that_only_passes_or_encloses_a_target_is_false(track):
    metrics = score_tracks(create_boxes(("one", 50, range(10), False)), track)
    assert (metrics["targets_found"], metrics["false_tracks"]) == (0, 1)


def test_clips_are_runs_of_one_camera_at_video_rate():
    def create_images(sequence_id, camera, times_s):
        return [Image(64, 64, camera, time_s=time_s, sequence_id=sequence_id) for time_s in times_s]

    images = [
        *create_images(1, 0, reversed(TIMES_S)),
        *create_images(1, 1, TIMES_S[:20] + TIMES_S[22:30] + TIMES_S[40:]),  # two dropped frames, then a gap
        *create_images(2, 0, TIMES_S[::3]),
        *create_images(3, 0, TIMES_S[:5]),
        *create_images(4, 0, [None] * 60),
    ]
    clips = find_clips(images)
    assert [(clip.times_s[0], len(clip.images)) for clip in clips] == [(0, 60), (0, 28), (4, 20)]
    assert [image.time_s for image in clips[0].images] == TIMES_S


@pytest.mark.parametrize(
    ("stride", "track_id", "expected_note"),
    [(1, "7", None), (1, None, "no track ids"), (10, "7", "--stride 1")],
)
def test_an_imported_video_is_a_clip_or_has_a_note(project, simd3, tmp_path, stride, track_id, expected_note):
    (directory := tmp_path / "videos").mkdir()
    write_video(directory / "flight.mp4", render_ramp(30), frame_rate=20)
    rows = "".join(f"{index},7,drone,{index},10,{index + 9},20\n" for index in range(30))
    (directory / "flight.csv").write_text("frame,track_id,class,x1,y1,x2,y2\n" + rows)
    simd3("import", project.directory, directory, "--split", "test", "--stride", stride)
    snapshot = load_evaluation_snapshot(project, "test")
    for boxes in snapshot.boxes.values():  # an import links boxes into tracks, so they are removed here
        boxes[:] = [replace(box, track=track_id) for box in boxes]
    clips, notes = select_clips(snapshot, snapshot.images)
    assert [len(clip.images) for clip in clips] == ([] if expected_note else [30])
    assert [expected_note in note for note in notes] == ([True] if expected_note else [])


def test_a_captured_clip_is_scored_with_the_starter(project, simd3, tmp_path):
    (tmp_path / "clip.toml").write_text(CLIP_PLAN)
    simd3("capture", project.directory, "--plan", "clip.toml", "--images", 24)
    simd3("split", project.directory, "clip-seed0", "test")
    evaluation = evaluate_model(project, "starter", "test")
    metrics = evaluation.to_dict()
    assert (metrics["images"], metrics["clips"]["count"]) == (24, 1)
    assert metrics["clips"]["duration_s"] == pytest.approx(2)
    drone_metrics = metrics["clips"]["classes"]["drone"]
    assert (drone_metrics["targets_found"], drone_metrics["targets"], drone_metrics["false_tracks"]) == (
        1,
        1,
        0,
    )
    assert 0 < drone_metrics["time_to_first_detection_s"] < 2
    for text in (format_metrics(metrics), build_evaluation_report(project, evaluation).to_text()):
        assert "Tracks in 1 synthetic test clip, 2 s in all" in text and "1 of 1" in text
