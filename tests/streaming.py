"""A tiny ONNX detector of red squares, videos of one, and an HTTP server that streams them on loopback."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import onnx
import onnx.parser

WIDTH, HEIGHT, SIDE_PX, FRAME_RATE = 192, 128, 12, 20
# One candidate per image: the centroid and area of the red pixels.
_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
detector (float[1, 3, height, width] images) => (float[1, 6, 1] output) <
    float[1, 3, 1, 1] kernel = {1, -1, 0}, float threshold = {0.3}, float one = {1}, float half = {0.5},
    float max_score = {0.9}, float min_area = {8}, int64 x_axis = {3}, int64 y_axis = {2},
    int64[3] shape = {1, 6, 1}, int64[3] axes = {1, 2, 3}
> {
    redness = Conv(images, kernel)
    is_red = Greater(redness, threshold)
    mask = Cast<to = 1>(is_red)
    zeros = Sub(mask, mask)
    ones = Add(zeros, one)
    columns = CumSum(ones, x_axis)
    rows = CumSum(ones, y_axis)
    area = ReduceSum(mask, axes)
    divisor = Max(area, one)
    x_terms = Mul(columns, mask)
    y_terms = Mul(rows, mask)
    x_sum = ReduceSum(x_terms, axes)
    y_sum = ReduceSum(y_terms, axes)
    x_mean = Div(x_sum, divisor)
    y_mean = Div(y_sum, divisor)
    x = Sub(x_mean, half)
    y = Sub(y_mean, half)
    side = Sqrt(area)
    ratio = Div(area, min_area)
    score = Min(ratio, max_score)
    zero = Sub(score, score)
    values = Concat<axis = 1>(x, y, side, side, score, zero)
    output = Reshape(values, shape)
}
"""


def write_red_detector(path):
    model = onnx.parser.parse_model(_GRAPH)
    onnx.helper.set_model_props(model, {"stride": "32", "names": "{0: 'kite', 1: 'balloon'}"})
    onnx.save(model, path)
    return path


def get_target_box(frame_index):
    x = 20 + 2 * abs((frame_index + 70) % 140 - 70)
    return x, 40, x + SIDE_PX, 40 + SIDE_PX


def render_flight(frame_count, visible_frames=None):
    """Return images of a red square that moves back and forth over a textured background."""
    texture = np.random.default_rng(0).integers(150, 200, (HEIGHT // 8, WIDTH // 8), np.uint8)
    images = np.tile(cv2.resize(texture, (WIDTH, HEIGHT))[None, :, :, None], (frame_count, 1, 1, 3))
    for index in visible_frames or range(frame_count):
        x1, y1, x2, y2 = get_target_box(index)
        images[index, y1:y2, x1:x2] = (0, 0, 230)
    return list(images)


@contextmanager
def serve_http(respond):
    """Yield the URL of a server that calls `respond(handler, request_index)` for each GET request."""
    request_indices = iter(range(10**9))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                respond(self, next(request_indices))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def send_content(handler, content, has_length=False):
    handler.send_response(200)
    if has_length:
        handler.send_header("Content-Length", str(len(content)))
    handler.end_headers()
    handler.wfile.write(content)


def send_mjpeg(handler, images, frame_rate=FRAME_RATE):
    """Send `images` in real time as a multipart stream, which has no timestamps."""
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    handler.end_headers()
    for image in images:
        jpeg = cv2.imencode(".jpg", image)[1].tobytes()
        handler.wfile.write(
            b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
        )
        time.sleep(1 / frame_rate)
