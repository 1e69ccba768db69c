import os
import socket
from contextlib import suppress

import av
import cv2
import numpy as np
import pytest

from studio.dataset.media.video import VideoInfo, open_video, probe_video, read_frames
from studio.errors import ParseError
from tests.fuzzing import corrupt_bytes, generate_seeded_rngs
from tests.videos import render_ramp, write_video

CONTAINERS = [
    ("a.mp4", "libx264"),
    ("a.mkv", "libx264"),
    ("a.avi", "libx264"),
    ("a.avi", "mjpeg"),
    ("a.avi", "mpeg4"),
    ("a.mts", "libx264"),
    ("a.flv", "libx264"),
    ("a.wmv", "wmv2"),
    ("a.h264", "libx264"),
]


def read_times(path):
    with open_video(path) as video:
        return [frame.time_s for frame in video]


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_frames_are_numbered_and_timed_from_zero(tmp_path, name, codec):
    path = write_video(tmp_path / name, render_ramp(30), codec)
    assert read_times(path) == pytest.approx([index / 10 for index in range(30)], abs=1e-3)
    frames = list(read_frames(path, 7))
    assert [index for index, _ in frames] == [0, 7, 14, 21, 28]
    assert [image.mean() for _, image in frames] == pytest.approx([8, 43, 78, 113, 148], abs=2.5)
    with open_video(path) as video:
        frames = list(video.iterate_from(1.7))
    assert [frame.index for frame in frames] == list(range(17, 30))
    assert (frames[0].time_s, frames[0].to_bgr().mean()) == (pytest.approx(1.7), pytest.approx(93, abs=2.5))


def test_pixels_equal_those_of_opencv_so_that_a_reimport_finds_its_frames(tmp_path):
    images = list(np.random.default_rng(0).integers(256, size=(3, 50, 70, 3), dtype=np.uint8))
    capture = cv2.VideoCapture(str(path := write_video(tmp_path / "a.mp4", images)))
    for _, image in read_frames(path, 1):
        assert image.flags.c_contiguous
        assert np.array_equal(image, capture.read()[1])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_variable_frame_rate_keeps_its_timestamps(tmp_path, name):
    times_ms = [0, 33, 70, 500, 533, 20_000, 20_040]
    path = write_video(tmp_path / name, render_ramp(7), times_ms=times_ms)
    assert read_times(path) == pytest.approx([time_ms / 1000 for time_ms in times_ms])


def test_time_increases_across_concatenated_recordings(tmp_path):
    path = write_video(tmp_path / "a.ts", render_ramp(10))
    path.write_bytes(2 * path.read_bytes())
    assert read_times(path) == pytest.approx([index / 10 for index in range(20)])


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotation_metadata_is_applied(tmp_path, rotation):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255
    [(_, decoded)] = read_frames(write_video(tmp_path / "a.mp4", [image], rotation=rotation), 1)
    assert np.array_equal(decoded > 128, np.rot90(image, rotation // 90) > 128)
    assert probe_video(tmp_path / "a.mp4") == VideoInfo(*decoded.shape[1::-1], 10, 0.1, 1)


def test_frames_hidden_by_an_edit_list_are_not_missing(tmp_path):
    source_path, path = write_video(tmp_path / "source.mp4", render_ramp(20)), tmp_path / "trimmed.mp4"
    with av.open(source_path) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            offset = round(1.5 / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - offset, packet.dts - offset, stream
            output.mux(packet)
    assert read_times(path) == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert next(read_frames(path, 1))[1].mean() == pytest.approx(84, abs=2.5)


def test_audio_that_outlasts_the_video_is_no_truncation(tmp_path):
    with av.open(path := tmp_path / "a.mkv", "w") as container:
        video = container.add_stream("mpeg4", 10, width=64, height=48)
        audio = container.add_stream("pcm_s16le", 8000, layout="mono")
        for image in render_ramp(5):
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(video.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.int16), layout="mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(audio.encode(silence))
    assert len(read_times(path)) == 5


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_truncated_video_yields_its_frames_and_then_raises(tmp_path, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, render_ramp(40, 160, 120), "mjpeg", **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = []
    with pytest.raises(ParseError, match=r"it ends after \d+ of its 40 frames"):
        frames.extend(read_frames(path, 1))
    assert 5 < len(frames) < 40


def test_decoding_continues_after_a_damaged_frame(tmp_path):
    path = write_video(tmp_path / "a.mp4", render_ramp(10), "mjpeg")
    with av.open(path) as container:
        position, size = [(packet.pos, packet.size) for packet in container.demux()][4]
    content = path.read_bytes()
    path.write_bytes(content[:position] + bytes(size) + content[position + size :])
    times_s = []
    with pytest.raises(ParseError, match="damaged, and only 9"), open_video(path) as video:
        times_s.extend(frame.time_s for frame in video)
    assert times_s[3:6] == [0.3, 0.5, 0.6]


@pytest.mark.parametrize(("name", "codec"), CONTAINERS)
def test_corrupt_videos_decode_or_raise_parse_error(tmp_path, name, codec):
    content = (path := write_video(tmp_path / name, render_ramp(12), codec)).read_bytes()
    for rng in generate_seeded_rngs(name + codec, 15):
        path.write_bytes(corrupt_bytes(content, rng))
        times_s = []
        with suppress(ParseError), open_video(path) as video:
            for frame in video:
                assert frame.to_bgr().shape == (*frame.size[::-1], 3)
                times_s.append(frame.time_s)
        assert times_s == sorted(set(times_s))


def test_16_bit_grey_is_stretched_without_flicker(tmp_path):
    images = [np.tile(np.arange(51_500, 51_564, dtype=np.uint16), (48, 1)) for _ in range(3)]
    for index, image in enumerate(images):
        image[20:23, 10:16] = 51_900 + 100 * index
        image[0, 0] = 0
    decoded = [image for _, image in read_frames(write_video(tmp_path / "a.mkv", images, "ffv1"), 1)]
    assert all(int(image[21, 12, 0]) - image[40, 12, 0] > 150 for image in decoded)
    assert np.array_equal(decoded[0][30:], decoded[2][30:])


def test_playlist_opens_neither_files_nor_connections(tmp_path):
    write_video(tmp_path / "other.ts", render_ramp(3))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlists = [
            "ffconcat version 1.0\nfile other.ts\n",
            *(
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{name}\n#EXT-X-ENDLIST\n"
                for name in ("other.ts", url)
            ),
        ]
        for playlist in playlists:
            for path in (tmp_path / "a.mp4", tmp_path / "a.m3u8"):
                path.write_text(playlist)
                with pytest.raises(ParseError, match="not a video"):
                    read_times(path)
        with pytest.raises(ParseError, match="cannot be read"):
            read_times(url)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.skipif(os.name == "nt", reason="these names and file types are POSIX only")
def test_unusual_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("12:30 %d.mp4", os.fsdecode(b"caf\xc3\xa9.mp4")):
        assert len(read_times(write_video(tmp_path / "a.mp4", render_ramp(2)).rename(name))) == 2
    os.mkfifo("pipe.mp4")
    (tmp_path / "empty.mp4").touch()
    for name, message in (
        ("pipe.mp4", "not a regular file"),
        ("empty.mp4", "empty"),
        ("none.mp4", "No such"),
    ):
        with pytest.raises(ParseError, match=message):
            read_times(name)
