"""Tests of `detect`, `watch` and `bundle` on video, and of the tracking client."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import studio
from studio import api
from studio.dataset.media.video import open_video, read_frames
from studio.inference import watching
from studio.inference.streams.client import TrackingClient
from studio.inference.streams.masks import save_masks
from studio.inference.streams.messages import FrameResult, SourceEnded, SourceOptions
from studio.inference.streams.sources import parse_source
from studio.models.registry import find_model
from tests.streaming import FRAME_RATE, get_target_box, render_flight, send_content, send_mjpeg, serve_http
from tests.videos import write_video

EVENT_KEYS = {"source", "track", "state", "class", "confidence", "start_s", "end_s", "box"}


def send_endless_flight(handler, _):
    send_mjpeg(handler, itertools.cycle(render_flight(140)))


def test_detect_gives_tracks_draws_them_and_keeps_those_of_a_truncated_video(
    simd3, red_detector_path, flight_path
):
    times_ms = [50 * index + 20 * (index % 2) for index in range(60)]
    write_video("variable.mkv", render_flight(60), times_ms=times_ms)
    content = write_video(Path("cut.avi"), render_flight(80), "mjpeg", FRAME_RATE).read_bytes()
    Path("cut.avi").write_bytes(content[: len(content) * 3 // 4])
    Path("empty.mp4").touch()
    Path("masked.video").write_bytes(flight_path.read_bytes())
    save_masks(parse_source("masked.video"), [(0, 0, 1, 0.6)])
    paths = "./variable.mkv", "empty.mp4", "cut.avi", "masked.video"
    records = simd3("detect", red_detector_path, *paths, "--draw", ".", "--json")

    assert {(record["image"], record["track"]) for record in records} == {
        ("./variable.mkv", 1),
        ("cut.avi", 1),
    }
    assert "Skipped empty.mp4: it is empty" in simd3.errors
    assert "Read only part of cut.avi: it ends after" in simd3.errors
    records = [record for record in records if record["image"] == "./variable.mkv"]
    assert [record["frame"] for record in records] == list(
        range(records[0]["frame"], records[-1]["frame"] + 1)
    )
    assert len(records) > 40
    for record in records:
        assert record["time_s"] == pytest.approx(times_ms[record["frame"]] / 1000)
        assert record["box"] == pytest.approx(get_target_box(record["frame"]), abs=5)

    with open_video("variable.mp4") as video:
        frames = list(video)
    assert [frame.time_s for frame in frames] == pytest.approx([time_ms / 1000 for time_ms in times_ms])
    is_drawn = np.abs(frames[30].to_bgr().astype(int) - render_flight(31)[30]).max(axis=2) > 60
    assert is_drawn[20:60].sum() > 100 and not is_drawn[70:].any()
    assert len(list(read_frames("masked.mp4", 1))) == 60


def test_detect_with_stride_and_per_frame(simd3, red_detector_path, flight_path):
    text = simd3("detect", red_detector_path, flight_path, "--stride", 2)
    assert "flight.mp4, track 1: kite" in text and "Tracks: 1. Frames: 30." in text
    records = api.detect(red_detector_path, flight_path, stride=20, per_frame=True, draw="drawn")
    assert sorted(path.stem[-2:] for path in Path("drawn").glob("flight-*.jpg")) == ["00", "20", "40"]
    assert [(record["frame"], record["time_s"]) for record in records] == [(0, 0), (20, 1), (40, 2)]
    assert not any("track" in record for record in records)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["detect", "starter", "rtsp://me:secret@camera.test/a"], "`simd3 watch` reads streams"),
        (["detect", "starter", __file__, "--ignore", "0,0,1,1"], "only to tracks"),
        (["watch", "starter", __file__, "--ignore", "5,5,1"], "is not a mask"),
        (["watch", "starter", __file__, "--masks", "none.json"], "none.json"),
        (["watch", "starter", "none.mp4"], "none.mp4 does not exist"),
        (["watch", "rtsp://me:secret@camera.test/a", "starter"], "no model 'rtsp://camera.test/a"),
        (["wach", "rtsp://me:secret@camera.test/a"], "Did you mean `simd3 watch`"),
        (["rtsp://me:secret@camera.test/a", "starter"], "is not a command"),
        (["bundle", "starter", Path(__file__).parent], "already exists"),
    ],
)
def test_invalid_arguments_give_a_user_error(simd3, arguments, expected_text):
    text = simd3(*arguments, status=1)
    assert expected_text in text and "secret" not in text


def test_watch_reports_every_source_and_then_the_failed_ones(
    simd3, red_detector_path, flight_path, flight_transport_stream, monkeypatch
):
    def respond(handler, _):
        if "token" in handler.path:
            send_content(handler, flight_transport_stream, has_length=True)
        else:
            handler.send_error(int(handler.path[1:]))

    monkeypatch.setattr(watching, "CONNECTION_TIMEOUT_S", 0)
    with serve_http(respond) as url:
        secret_url = url.replace("//", "//me:secret@")
        urls = [f"{secret_url}/{path}" for path in ("?token=secret1", "?token=secret2", "401", "404")]
        text = simd3("watch", red_detector_path, flight_path, *urls, "--clips", "clips", status=1)
    events = [json.loads(line) for line in text.removesuffix(simd3.errors).splitlines()]
    names = str(flight_path), f"{url}/?token=***", f"{url}/?token=*** (2)"
    assert sorted((event["source"], event["state"]) for event in events) == sorted(
        itertools.product(names, ("confirmed", "ended"))
    )
    assert all(event.keys() >= EVENT_KEYS for event in events)
    assert {Path(event["clip"]) for event in events} == set(Path("clips").resolve().iterdir())
    assert f"{url}/401: the server refused" in simd3.errors and "use --wait" in simd3.errors
    assert "secret" not in text


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_live_tracks(red_detector_path, signal_number):
    with serve_http(send_endless_flight) as url:
        command = [sys.executable, "-m", "studio", "watch", red_detector_path, "env:CAMERA_URL"]
        environment = os.environ | {"CAMERA_URL": f"{url}/?token=secret"}
        environment.pop("PYTHONUNBUFFERED", None)
        with psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
        ) as watcher:
            assert json.loads(watcher.stdout.readline())["state"] == "confirmed"
            for process in (*watcher.children(), watcher):  # as a service manager does
                assert "secret" not in str(process.cmdline())
                process.send_signal(signal_number)
            output, errors = watcher.communicate(timeout=30)
    assert [json.loads(line)["state"] for line in output.splitlines()] == ["ended"]
    assert watcher.returncode == 0 and b"Traceback" not in errors


def test_a_crash_of_the_tracking_process_ends_the_live_tracks(red_detector_path):
    with serve_http(send_endless_flight) as url:
        events = api.watch(red_detector_path, url)
        assert next(events)["state"] == "confirmed"
        psutil.Process().children()[0].kill()
        assert next(events)["state"] == "ended"
        with pytest.raises(api.StudioError, match="ended unexpectedly"):
            next(events)


def test_client_tracks_submitted_frames_and_limits_images(red_detector_path, flight_path, tmp_path):
    frames = [(index, index / FRAME_RATE, image) for index, image in enumerate(render_flight(40))]
    with TrackingClient(find_model(None, red_detector_path), api.Job()) as client:
        [track] = client.track_frames(frames)
        for frame in frames:
            client.submit("open", *frame)
            client.submit("masked", *frame)
            client.set_masks("masked", [(0, 0, 190, 100)])
        client.submit("open", 40, 2, tmp_path / "missing.jpg")
        client.finish("open")
        client.finish("masked")
        client.submit("open", *frames[0])
        messages = [client.poll_message(30) for _ in range(84)]
        assert [(message.key, ended) for message in messages for ended in message.ended_tracks] == [
            ("open", track)
        ]
        *_, unreadable, ended, restarted = (message for message in messages if message.key == "open")
        assert (
            "missing" in unreadable.warning and isinstance(ended, SourceEnded) and restarted.frame_index == 0
        )

        for frame in frames:
            client.submit("short", *frame, history_s=0.5)
        client.finish("short")
        [short_track] = [client.poll_message(30) for _ in range(41)][-1].ended_tracks
        assert short_track.start_s == track.start_s and len(short_track.boxes) <= 11 < len(track.boxes)

        results = client.track_sources([(parse_source(flight_path), SourceOptions(images="events"))])
        with_images = [
            result for result in results if isinstance(result, FrameResult) and result.image is not None
        ]
        assert [result.has_confirmation for result in with_images] == [True]


def test_bundle_runs_the_same_modules_and_gives_the_same_tracks(simd3, red_detector_path, flight_path):
    directory = Path(simd3("bundle", red_detector_path, "bundle", "--json")["directory"])
    requirements = [line.partition("==")[0] for line in (directory / "requirements.txt").read_text().split()]
    assert requirements == ["av", "numpy", "onnxruntime", "opencv-python-headless", "scipy"]
    pipeline_path = Path("studio/inference/video/pipeline.py")
    assert (directory / pipeline_path).read_bytes() == (
        Path(studio.__file__).parents[1] / pipeline_path
    ).read_bytes()

    # With -S, the studio's own installation cannot supply a module that the bundle lacks.
    script = (
        "import sys; sys.path.append(sys.argv[2]); __file__ = 'example.py'; exec(open(__file__).read());"
        "print(json.dumps(model.detect_in_video(sys.argv[1])))"
    )
    command = [sys.executable, "-S", "-E", "-c", script, flight_path, Path(np.__file__).parents[1]]
    *events, records = map(json.loads, subprocess.check_output(command, cwd=directory).splitlines())
    assert records == simd3("detect", red_detector_path, flight_path, "--json") != []
    assert [(event["state"], event["track"]) for event in events] == [("confirmed", 1), ("ended", 1)]
    assert events[1]["box"] == records[-1]["box"]
