"""Tests of `SourceTracker` on streams and cameras, in this process."""

import itertools
import shutil
import threading
import time
from contextlib import closing

import cv2
import pytest

from benchmarks.support.streaming import PASSWORD, PROGRAM, LoopPublisher, RtspServer
from studio.dataset.media.video import probe_video, read_frames
from studio.inference.onnx_runtime import build_onnx_detector
from studio.inference.streams import clips, readers
from studio.inference.streams.messages import FrameResult, SourceEnded, SourceOptions, SourceStatus
from studio.inference.streams.runner import SourceTracker
from studio.inference.streams.sources import parse_source
from studio.models.thresholds import Thresholds
from tests.streaming import FRAME_RATE, HEIGHT, WIDTH, render_flight, send_content, send_mjpeg, serve_http
from tests.videos import write_video

TIMEOUT_S = 60


@pytest.fixture
def track_until(red_detector_path):
    """Return a function that tracks a source until `should_stop(message)`, and returns all its messages."""
    detector = build_onnx_detector(red_detector_path.read_bytes())

    def track(source, should_stop=lambda message: False, **options):
        tracker = SourceTracker(detector, Thresholds(), parse_source(source), SourceOptions(**options))
        messages, deadline = [], time.monotonic() + TIMEOUT_S
        with closing(tracker.generate_messages()) as generator:
            for message in generator:
                messages.append(message)
                assert time.monotonic() < deadline
                if not isinstance(message, SourceEnded) and should_stop(message):
                    tracker.stop()
        return messages

    return track


def list_events(messages):
    return [(event.track.id, event.state) for message in messages for event in message.update.events]


def list_results(messages):
    return [message for message in messages if isinstance(message, FrameResult)]


def is_reconnecting(message):
    return isinstance(message, SourceStatus) and message.state == "reconnecting"


def test_reconnection_ends_the_tracks_and_continues_ids_and_time(
    track_until, flight_transport_stream, tmp_path
):
    def respond(handler, request_index):
        handler.send_error(503) if request_index == 1 else send_content(handler, flight_transport_stream)

    with serve_http(respond) as url:
        messages = track_until(
            url, lambda message: (2, "confirmed") in list_events([message]), clip_directory=tmp_path
        )
    assert list_events(messages) == [(1, "confirmed"), (1, "ended"), (2, "confirmed"), (2, "ended")]
    states = [message.state for message in messages if isinstance(message, SourceStatus)]
    assert states == ["connecting", "connected", "reconnecting", "reconnecting", "connected"]
    results = list_results(messages)
    assert all(a.time_s < b.time_s and a.frame_index < b.frame_index for a, b in itertools.pairwise(results))
    clip_paths = {track_id: path for message in messages for track_id, path in message.clip_paths.items()}
    assert len(list(read_frames(clip_paths[1], 1))) == 60
    assert probe_video(clip_paths[2]).width == WIDTH


def test_a_video_file_over_http_is_read_once_and_whole(track_until, flight_transport_stream):
    with serve_http(
        lambda handler, _: send_content(handler, flight_transport_stream, has_length=True)
    ) as url:
        messages = track_until(url)
    assert [result.frame_index for result in list_results(messages)] == list(range(60))
    assert messages[-1].error is None


def test_a_slow_consumer_drops_frames_and_stays_current(track_until, monkeypatch, tmp_path):
    monkeypatch.setattr(readers, "MAX_FRAME_DELAY_S", 0.1)

    def process_slowly(message):
        time.sleep(0.1)
        return is_reconnecting(message)

    with serve_http(lambda handler, _: send_mjpeg(handler, render_flight(100), 100)) as url:
        results = list_results(track_until(url, process_slowly))
    assert len(results) < 50 and results[-1].dropped_count > 30
    assert results[-1].frame_index > 50


def test_decoding_resumes_at_a_keyframe_after_a_long_delay(track_until, flight_transport_stream, monkeypatch):
    monkeypatch.setattr(readers, "MAX_DECODING_DELAY_S", 0.2)

    def block_once(message):
        if isinstance(message, FrameResult) and message.frame_index == 0:
            time.sleep(0.9)
        return is_reconnecting(message)

    with serve_http(lambda handler, _: send_content(handler, flight_transport_stream)) as url:
        results = list_results(track_until(url, block_once))
    assert results[-1].dropped_count > 10 and len(results) + results[-1].dropped_count == 60
    assert results[-1].time_s == pytest.approx(59 / FRAME_RATE)


def test_a_stalled_mjpeg_stream_times_out_and_ends_its_track(track_until, monkeypatch, tmp_path):
    monkeypatch.setattr(readers, "NETWORK_TIMEOUT_S", 1)
    is_finished = threading.Event()

    def respond(handler, _):
        send_mjpeg(handler, render_flight(40))
        is_finished.wait()

    with serve_http(respond) as url:
        messages = track_until(url, is_reconnecting, clip_directory=tmp_path)
        is_finished.set()
    assert list_events(messages) == [(1, "confirmed"), (1, "ended")]
    assert "timeout" in messages[-2].cause
    assert list_results(messages)[-1].time_s > 1.7  # FFmpeg would assume 25 frames/s, and give 1.56
    assert probe_video(messages[-2].clip_paths[1]).duration_s > 1


@pytest.mark.parametrize(
    ("respond", "expected_cause"),
    [
        (lambda handler, _: handler.send_error(404), "404"),
        (lambda handler, _: send_content(handler, b"<html>" * 100, True), "not a video stream"),
        (lambda handler, _: send_content(handler, b""), "broken connection"),
    ],
)
def test_a_failed_connection_names_its_cause(track_until, respond, expected_cause):
    with serve_http(respond) as url:
        messages = track_until(f"{url}/?key=secret", is_reconnecting)
    assert expected_cause in messages[1].cause and "secret" not in repr(messages)


def test_a_remote_playlist_cannot_read_local_files(track_until, tmp_path, flight_transport_stream):
    (path := tmp_path / "local.ts").write_bytes(flight_transport_stream)
    for segment_name, frame_count in ((f"file:{path}", 0), ("remote.ts", 60)):
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{segment_name}\n#EXT-X-ENDLIST\n".encode()

        def respond(handler, _, playlist=playlist):
            send_content(handler, playlist if handler.path == "/a.m3u8" else flight_transport_stream, True)

        with serve_http(respond) as url:
            assert len(list_results(track_until(f"{url}/a.m3u8", is_reconnecting))) == frame_count


def test_an_unplugged_camera_ends_its_track_and_clip(track_until, monkeypatch, tmp_path):
    class FakeCapture:
        def __init__(self, number):
            assert number == 3
            self._images = iter(render_flight(40))

        def read(self):
            time.sleep(1 / FRAME_RATE)
            return True, next(self._images, None)

        isOpened = set = release = lambda *_: True

    monkeypatch.setattr(cv2, "VideoCapture", FakeCapture)
    messages = track_until(3, is_reconnecting, clip_directory=tmp_path)
    assert list_events(messages) == [(1, "confirmed"), (1, "ended")]
    assert messages[-2].cause == "the camera was disconnected"
    assert [image.shape for _, image in read_frames(messages[-2].clip_paths[1], 1)] == 40 * [
        (HEIGHT, WIDTH, 3)
    ]


def test_a_clip_spans_its_track_and_a_short_lead(track_until, tmp_path, monkeypatch):
    monkeypatch.setattr(clips, "PRE_ROLL_S", 0.5)
    path = write_video(tmp_path / "a.mkv", render_flight(240, range(75, 115)), frame_rate=FRAME_RATE)
    [clip_path] = {
        path for message in track_until(path, clip_directory=tmp_path) for path in message.clip_paths.values()
    }
    is_visible = [(image[..., 0] < 60).any() for _, image in read_frames(clip_path, 1)]
    assert sum(is_visible) == 40 and 10 <= is_visible.index(True) <= 40 and len(is_visible) < 180


def test_an_unwritable_clip_is_a_warning(track_until, flight_path, tmp_path):
    messages = track_until(flight_path, clip_directory=tmp_path / "missing")
    assert list_events(messages) == [(1, "confirmed"), (1, "ended")]
    assert any("A clip cannot be written" in (message.warning or "") for message in messages)


@pytest.mark.skipif(not shutil.which(PROGRAM), reason=f"{PROGRAM} is not installed")
def test_rtsp_authentication_and_server_restart(track_until, flight_path, tmp_path):
    def restart_server_once(message):
        if list_events([message]) == [(1, "confirmed")]:
            server.kill()
            server.start()
        return (2, "confirmed") in list_events([message])

    with RtspServer(tmp_path) as server, LoopPublisher(flight_path, server.public_url):
        messages = track_until(server.url, restart_server_once, clip_directory=tmp_path)
        refused_messages = track_until(server.url.replace(PASSWORD, "wrong"))
    assert list_events(messages) == [(1, "confirmed"), (1, "ended"), (2, "confirmed"), (2, "ended")]
    assert probe_video(messages[-1].clip_paths[2]).frame_rate == pytest.approx(FRAME_RATE, rel=0.2)
    assert PASSWORD not in repr(messages)
    assert refused_messages[-1].error == "the server refused the user name or password"
