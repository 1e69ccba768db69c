import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from studio.dataset.media.images import encode_jpeg
from studio.inference.streams.masks import MASKS_VARIABLE
from tests.marker_tracking import render_markers, use_marker_tracking
from tests.samples import make_small_plan
from tests.ui.detect.sources import HEIGHT, PASSWORD, WIDTH
from tests.videos import write_video


@pytest.fixture(autouse=True)
def marker_tracking(monkeypatch, tmp_path):
    use_marker_tracking(monkeypatch)
    monkeypatch.setenv(MASKS_VARIABLE, str(tmp_path / "masks.json"))


@pytest.fixture
def detect_tab(open_window, project):
    user, window = open_window(project, make_small_plan(), "Detect")
    return user, window.detect_tab


@pytest.fixture
def video_path(tmp_path):
    """Return a video of 4 s, with a drone at the top from 0.5 to 2 s and a bird at the bottom from 2.5 s."""
    images = [
        render_markers(
            WIDTH,
            HEIGHT,
            drone=(4 * index, 40) if 5 <= index <= 20 else None,
            bird=(6 * index, 200) if index >= 25 else None,
        )
        for index in range(40)
    ]
    return write_video(tmp_path / "<b>gate.mp4", images)


@pytest.fixture
def camera_server():
    """Yield a Motion JPEG server on the loopback address, which requires `PASSWORD` and shows one drone."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_authorized = base64.b64encode(f"admin:{PASSWORD}".encode()).decode() in str(self.headers)
            self.send_response(200 if is_authorized else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for index in count() if is_authorized else ():
                    jpeg = encode_jpeg(render_markers(WIDTH, HEIGHT, drone=(index % 50, 40)), 95)
                    header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(header.encode() + jpeg + b"\r\n")
                    time.sleep(0.1)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
