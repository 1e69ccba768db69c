"""A survey of a video: every object that the tracking pipeline follows, whether or not it is confirmed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scipy.special import expit, logit

from studio.dataset.boxes import box_centre, box_max_side
from studio.dataset.media.images import ImageArray
from studio.dataset.records import Corners
from studio.inference.detector import Detector
from studio.inference.video.pipeline import TrackingPipeline
from studio.inference.video.records import Polygon
from studio.inference.video.tracklet import Tracklet
from studio.models.thresholds import Thresholds

FIRST_SNAPSHOT_INTERVAL_S, MAX_SNAPSHOT_COUNT = 0.25, 4
SNAPSHOT_CONTEXT_RATIO, MIN_SNAPSHOT_PX = 3, 128


@dataclass(frozen=True)
class Snapshot:
    """A BGR crop around an object. `origin` is its top left corner in the frame, as `box` is in the frame."""

    time_s: float
    origin: tuple[int, int]
    box: Corners
    image: ImageArray


@dataclass
class SurveyedObject:
    """One tracklet, with a box for each frame in which it was localized.

    `confidences` has the highest confidence with which it was decided to be a drone, and a bird; a threshold
    up to that value confirms it. `isolated_fraction` is the fraction of its boxes on a smooth background.
    """

    times_s: list[float] = field(default_factory=list)
    boxes: list[Corners] = field(default_factory=list)
    confidences: dict[str, float] = field(default_factory=lambda: {"drone": 0.0, "bird": 0.0})
    snapshots: list[Snapshot] = field(default_factory=list)
    class_name: str = "drone"
    has_moved: bool = False
    isolated_fraction: float = 0

    @property
    def confidence(self) -> float:
        return self.confidences[self.class_name]

    def is_confirmed(self, thresholds: Thresholds) -> bool:
        return self.confidence >= thresholds.get_threshold(self.class_name)

    def add_box(self, time_s: float, box: Corners, image: ImageArray) -> None:
        """Append `box`, and take a snapshot whenever the object's age has doubled."""
        self.times_s.append(time_s)
        self.boxes.append(box)
        if self.snapshots:
            previous_s = self.snapshots[-1].time_s
            if time_s - previous_s < max(previous_s - self.times_s[0], FIRST_SNAPSHOT_INTERVAL_S):
                return
        radius = round(max(SNAPSHOT_CONTEXT_RATIO * box_max_side(box), MIN_SNAPSHOT_PX) / 2)
        x, y = round(box_centre(box).real), round(box_centre(box).imag)
        left, top = max(x - radius, 0), max(y - radius, 0)
        snapshot = Snapshot(time_s, (left, top), box, image[top : y + radius, left : x + radius].copy())
        self.snapshots = [*self.snapshots, snapshot][-MAX_SNAPSHOT_COUNT:]


class VideoSurvey:
    """Collects the objects of consecutive frames. `detector` must have the classes drone and bird."""

    def __init__(
        self, detector: Detector, thresholds: Thresholds, ignore_regions: Sequence[Polygon] = ()
    ) -> None:
        self._pipeline = TrackingPipeline(detector, thresholds, ignore_regions)
        self._thresholds = thresholds
        self._live_objects: dict[Tracklet, SurveyedObject] = {}
        self._objects: list[SurveyedObject] = []
        self._frame_count = 0

    def add_frame(self, time_s: float, image: ImageArray) -> None:
        self._pipeline.process(self._frame_count, time_s, image)
        self._frame_count += 1
        previous_objects, self._live_objects = self._live_objects, {}
        for tracklet in self._pipeline.tracklets:
            is_new = tracklet not in previous_objects
            surveyed = previous_objects.pop(tracklet, None) or SurveyedObject()
            if is_new:
                self._objects.append(surveyed)
            if is_new or tracklet.measured_s == time_s:
                surveyed.add_box(time_s, tracklet.complete_box(tracklet.measurement.box), image)
            self._live_objects[tracklet] = surveyed
        self._record_decisions(previous_objects | self._live_objects)

    def finish(self) -> list[SurveyedObject]:
        self._pipeline.finish()
        self._record_decisions(self._live_objects)
        return self._objects

    def _record_decisions(self, objects: dict[Tracklet, SurveyedObject]) -> None:
        for tracklet, surveyed in objects.items():
            surveyed.has_moved, surveyed.isolated_fraction = tracklet.has_moved, tracklet.isolated_share
            if tracklet.margin == 0:  # it has not been decided yet
                continue
            class_name = "bird" if tracklet.is_bird else "drone"
            confidence = float(expit(logit(self._thresholds.get_threshold(class_name)) + tracklet.margin))
            # As for a track, the class is that of the last decision that reached the threshold.
            if tracklet.margin > 0 or not surveyed.is_confirmed(self._thresholds):
                surveyed.class_name = class_name
            surveyed.confidences[class_name] = max(surveyed.confidences[class_name], confidence)
