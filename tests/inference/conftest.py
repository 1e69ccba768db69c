import pytest

from tests.streaming import FRAME_RATE, render_flight, write_red_detector
from tests.videos import write_video


@pytest.fixture(autouse=True)
def isolated_masks_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMD3_MASKS", str(tmp_path / "masks.json"))


@pytest.fixture(scope="session")
def red_detector_path(tmp_path_factory):
    return write_red_detector(tmp_path_factory.mktemp("model") / "red.onnx")


@pytest.fixture(scope="session")
def flight_path(tmp_path_factory):
    """Return a 3 s MP4 video whose target is visible throughout."""
    return write_video(
        tmp_path_factory.mktemp("video") / "flight.mp4", render_flight(60), frame_rate=FRAME_RATE
    )


@pytest.fixture(scope="session")
def flight_transport_stream(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("video") / "flight.ts", render_flight(60), frame_rate=FRAME_RATE
    ).read_bytes()
