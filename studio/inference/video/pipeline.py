"""The tracking pipeline of one camera: frames in, live boxes and track events out."""

import math
from collections.abc import Sequence

from studio.dataset.media.images import ImageArray
from studio.inference.detector import Detector
from studio.inference.video.records import Polygon, TrackingUpdate
from studio.inference.video.scoring import CropScorer
from studio.inference.video.shot import Shot
from studio.inference.video.tracklet import Tracklet
from studio.inference.video.tracks import TrackReporter
from studio.models.thresholds import Thresholds

MAX_FRAME_INTERVAL_S = 5.0
FIRST_FRAME_SHARE_S = 0.5  # a shot's first frame has no motion, and gets the sweep of this much video


class TrackingPipeline:
    """Tracks the targets of one camera. Several pipelines may share `detector`.

    A target whose centre is inside one of `ignore_regions` is not reported. A track keeps the boxes of its
    last `history_s` seconds; give a finite value for an endless source.
    """

    def __init__(
        self,
        detector: Detector,
        thresholds: Thresholds,
        ignore_regions: Sequence[Polygon] = (),
        history_s: float = math.inf,
    ) -> None:
        self._reporter = TrackReporter(history_s)
        self._scorer = CropScorer(detector, thresholds)
        self._shot: Shot | None = None
        self._time_s = -math.inf
        self.set_ignore_regions(ignore_regions)

    @property
    def tracklets(self) -> Sequence[Tracklet]:
        """Every object that is being followed, including the unconfirmed ones."""
        return self._shot.tracklets if self._shot else ()

    def set_ignore_regions(self, ignore_regions: Sequence[Polygon]) -> None:
        self._ignore_regions = ignore_regions
        if self._shot:
            self._shot.finder.set_ignore_regions(ignore_regions)

    def process(
        self, frame_index: int, time_s: float, image: ImageArray, work_fraction: float = 1
    ) -> TrackingUpdate:
        """Advance to the BGR `image`. `frame_index` and `time_s` should increase, and may skip frames.

        If `time_s` goes back or jumps ahead, or the size of `image` changes, all tracks end as at a cut.
        `work_fraction` scales the budget of networks and searches that the time since the last frame earns.
        """
        height, width = image.shape[:2]
        elapsed_s, self._time_s = time_s - self._time_s, time_s
        if self._shot and not (0 <= elapsed_s <= MAX_FRAME_INTERVAL_S and self._shot.size == (width, height)):
            self._end_shot()
        self._scorer.accrue_budget(work_fraction * max(elapsed_s, 0))
        if not self._shot:
            self._reporter.clear_frames()
        self._reporter.add_frame(frame_index, time_s, self._shot.tracklets if self._shot else [])
        if self._shot and not self._shot.advance(time_s, image, work_fraction):
            self._end_shot()
        if not self._shot:
            self._shot = Shot(self._scorer, self._reporter, time_s, image)
            self._shot.finder.set_ignore_regions(self._ignore_regions)
            self._shot.analyze_frame(image, FIRST_FRAME_SHARE_S)
        return self._reporter.take_update(time_s)

    def finish(self) -> TrackingUpdate:
        """End every track. The pipeline can then process further frames, and track ids continue."""
        self._end_shot()
        return self._reporter.take_update(self._time_s)

    def _end_shot(self) -> None:
        if self._shot:
            self._shot.end_tracklets(self._shot.tracklets)
        self._shot = None
