"""A tracking process whose pipeline follows coloured squares, so that tests do not depend on a model."""

from itertools import count
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from studio.inference.streams import client, runner, worker
from studio.inference.video.records import LiveBox, Track, TrackBox, TrackEvent, TrackingUpdate

MARKER_COLOURS = {"drone": (0, 0, 255), "bird": (0, 255, 0)}
MARKER_SIDE_PX = 8


def render_markers(width, height, **positions):
    """Return a grey image with a square for each class in `positions`, which maps names to (x, y) or None."""
    image = np.full((height, width, 3), 128, np.uint8)
    for class_name, position in positions.items():
        if position:
            x, y = position
            image[y : y + MARKER_SIDE_PX, x : x + MARKER_SIDE_PX] = MARKER_COLOURS[class_name]
    return image


def find_marker(image, class_name):
    """Return the corners of the square of `class_name` in `image`, or None."""
    colour = np.array(MARKER_COLOURS[class_name])
    x, y, width, height = cv2.boundingRect(cv2.inRange(image, colour - 70, colour + 70))
    return (x, y, x + width, y + height) if width else None


class MarkerPipeline:
    def __init__(self, *_, **__):
        self._regions, self._tracks, self._ids = [], {}, count(1)

    def set_ignore_regions(self, regions):
        self._regions = [np.array(region, np.float32) for region in regions]

    def process(self, frame_index, time_s, image, work_fraction=1):
        boxes, events = [], []
        for class_name in MARKER_COLOURS:
            box = find_marker(image, class_name)
            if box and all(cv2.pointPolygonTest(region, box[:2], False) < 0 for region in self._regions):
                if is_new := class_name not in self._tracks:
                    self._tracks[class_name] = next(self._ids), []
                track_id, history = self._tracks[class_name]
                history.append(TrackBox(frame_index, time_s, box))
                events += [self._build_event("confirmed", class_name)] * is_new
                boxes.append(LiveBox(track_id, class_name, 0.9, box))
            elif class_name in self._tracks:
                events.append(self._build_event("ended", class_name))
                del self._tracks[class_name]
        return TrackingUpdate(tuple(boxes), tuple(events))

    def finish(self):
        events = tuple(self._build_event("ended", class_name) for class_name in self._tracks)
        self._tracks = {}
        return TrackingUpdate(events=events)

    def _build_event(self, state, class_name):
        track_id, boxes = self._tracks[class_name]
        return TrackEvent(
            state, Track(track_id, class_name, 0.9, boxes[0].time_s, boxes[-1].time_s, tuple(boxes))
        )


def serve_requests(*arguments):
    runner.TrackingPipeline = MarkerPipeline
    worker.load_detector = lambda *_, **__: (SimpleNamespace(class_names=dict(enumerate(MARKER_COLOURS))), 1)
    worker.serve_requests(*arguments)


def use_marker_tracking(monkeypatch):
    """Make every `TrackingClient` start a process that runs `MarkerPipeline`."""
    start_process = client.start_model_process
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent.parent))
    monkeypatch.setattr(
        client,
        "start_model_process",
        lambda name, _, *arguments, **options: start_process(
            name, f"{__name__}:serve_requests", *arguments, **options
        ),
    )
