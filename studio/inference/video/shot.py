"""Frame analysis within one shot: association, discovery, scoring and decisions, in that order."""

import math
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from studio.dataset.boxes import box_centre, box_iou, box_max_side, clip_corners
from studio.dataset.media.images import ImageArray, convert_to_grey
from studio.dataset.records import Corners
from studio.inference.video.association import assign_measurements, is_same_object
from studio.inference.video.camera_motion import CameraMotionEstimator
from studio.inference.video.decision import TrackContext, TrackDecider, compute_margin
from studio.inference.video.discovery import ObjectFinder
from studio.inference.video.history import FrameHistory
from studio.inference.video.localization import Measurement
from studio.inference.video.scheduling import Scheduler
from studio.inference.video.scoring import CropScorer
from studio.inference.video.sweep import Sweep
from studio.inference.video.tracklet import Tracklet
from studio.inference.video.tracks import TrackReporter

MIN_FRAME_INTERVAL_S = 0.021  # so that video at 50 or 60 frames/s is analyzed at half its rate
BUSY_TRACKLET_COUNT = 32
MIN_DECISION_SCORE = 0.15
WINDOW_COST = 4000  # of the track classifier, in the units of the network budget
CLUTTER_TIME_S = 3.0
DETECTION_SCORE = 0.6  # the relative score from which a network's box is trusted
CORRECTION_IOU, MIN_WHOLE_SIZE_PX, REACQUISITION_MARGIN_PX = 0.5, 16, 8


class Shot:
    """The state that lasts from one cut to the next. `image` is the shot's first frame."""

    def __init__(self, scorer: CropScorer, reporter: TrackReporter, time_s: float, image: ImageArray) -> None:
        height, width = image.shape[:2]
        self.size = width, height
        self.tracklets: list[Tracklet] = []
        self._scorer, self._reporter = scorer, reporter
        self._deciders: WeakKeyDictionary[Tracklet, TrackDecider] = WeakKeyDictionary()
        self._scheduler = Scheduler(reporter.is_confirmed)
        self._history = FrameHistory(time_s, convert_to_grey(image))
        self._camera = CameraMotionEstimator(width, height)
        self._camera.estimate_motion(time_s, self._history.grey)
        self._clutter_rate = 0.0
        self.finder = ObjectFinder(self._history, Sweep(scorer, width, height))

    def advance(self, time_s: float, image: ImageArray, work_fraction: float = 1) -> bool:
        """Analyze `image` unless it follows the last one too closely. Return False at a cut."""
        elapsed_s = time_s - self._history.time_s
        if elapsed_s < MIN_FRAME_INTERVAL_S:
            return True
        grey = convert_to_grey(image)
        motion = self._camera.estimate_motion(time_s, grey)
        if motion.status == "cut":
            return False
        self._history.advance(time_s, grey, motion)
        self.finder.apply_camera_motion(motion)
        for tracklet in self.tracklets:
            tracklet.apply_camera_motion(motion.transform)
        self._clutter_rate *= math.exp(-elapsed_s / CLUTTER_TIME_S)
        self.analyze_frame(image, work_fraction * elapsed_s)
        return True

    def analyze_frame(self, image: ImageArray, elapsed_s: float) -> None:
        """Analyze `image`, the newest frame, with the work that `elapsed_s` seconds of video allow."""
        self._update_tracklets(elapsed_s)
        for box, relative_score in self.finder.find_detections(image, elapsed_s):
            if measurement := self._build_measurement(box):
                self._start_tracklet(measurement, relative_score)
        for tracklet in self._scheduler.select_scorings(self.tracklets, self._history.time_s):
            if self._scorer.budget > 0:
                self._score_tracklet(image, tracklet)
        self._remove_tracklets()

    def end_tracklets(self, tracklets: Sequence[Tracklet]) -> None:
        for tracklet in list(tracklets):
            self._decide_class(tracklet)
            self._reporter.end_track(tracklet)
            self.tracklets.remove(tracklet)

    def _update_tracklets(self, elapsed_s: float) -> None:
        history = self._history
        searched = self._scheduler.select_searches(self.tracklets, history.time_s, elapsed_s)
        candidates = {tracklet: tracklet.find_candidates(history) for tracklet in searched}
        occupied = [own[0].box for own in candidates.values() if own] + [
            tracklet.predict_box(history.time_s) for tracklet in self.tracklets if tracklet not in candidates
        ]
        max_count = self._scheduler.compute_proposal_limit(self.tracklets)
        proposals = self.finder.find_blobs(occupied, max_count, len(self.tracklets) >= BUSY_TRACKLET_COUNT)
        assigned, new = assign_measurements(candidates, proposals, history.time_s)
        for tracklet in searched:
            if not (measurement := assigned.get(tracklet)):
                tracklet.miss_count += 1
            elif self.finder.is_ignored(measurement.box):
                self.end_tracklets([tracklet])
            else:
                tracklet.add_measurement(history, measurement)
        for measurement in new:
            self._start_tracklet(measurement)

    def _start_tracklet(self, measurement: Measurement, relative_score: float | None = None) -> None:
        if not self.finder.is_ignored(measurement.box) and not self._is_followed(measurement, self.tracklets):
            self.tracklets.append(Tracklet(self._history, measurement, relative_score))

    def _is_followed(self, measurement: Measurement, tracklets: Iterable[Tracklet]) -> bool:
        """Return whether one of `tracklets` is on the object of `measurement`, and not just on a part."""
        boxes = (
            tracklet.predict_box(self._history.time_s) for tracklet in tracklets if not tracklet.miss_count
        )
        return any(
            is_same_object(box, measurement.box) and box_max_side(box) > measurement.size / 2 for box in boxes
        )

    def _build_measurement(self, box: Corners) -> Measurement | None:
        """Return the measurement for a network's `box`, or None if it is out of view or ignored."""
        clipped = clip_corners(box, *self.size)
        if not clipped or self.finder.is_ignored(clipped):
            return None
        return Measurement(clipped, box_centre(clipped), "network")

    def _score_tracklet(self, image: ImageArray, tracklet: Tracklet) -> None:
        """Run a network on the crop of `tracklet`. A new one must first pass the cheaper proposer."""
        time_s, size = self._history.time_s, tracklet.size
        radius = (
            min(tracklet.compute_radius(time_s), size + REACQUISITION_MARGIN_PX) if tracklet.miss_count else 0
        )
        centre = box_centre(tracklet.predict_box(time_s))
        if tracklet.relative_score is None and self._scorer.has_proposer:
            result = self._scorer.screen_target(image, centre, size)
            tracklet.relative_score, tracklet.is_bird = result.relative_score, result.is_bird
            if tracklet.relative_score < DETECTION_SCORE:
                return
        result = self._scorer.score_target(image, centre, size, radius, tracklet.score_count)
        tracklet.scored_s = time_s
        detection = self._build_measurement(result.box) if result.relative_score >= DETECTION_SCORE else None
        if tracklet.miss_count:
            if not detection or self._is_followed(
                detection, filter(self._reporter.is_confirmed, self.tracklets)
            ):
                return
            tracklet.add_measurement(self._history, detection)
        elif detection:
            is_on_part = detection.size > max(2 * size, MIN_WHOLE_SIZE_PX)
            is_off = box_iou(detection.box, tracklet.measurement.box) < CORRECTION_IOU
            if is_on_part or (is_off and not tracklet.is_isolated):
                tracklet.correct_box(self._history, detection)
            # A bird has no faint parts, and the shape of its box changes with every frame.
            if not result.is_bird:
                tracklet.add_detection(detection.box)
        tracklet.add_scores(time_s, result.scores, result.relative_score)
        self._decide_class(tracklet)

    def _decide_class(self, tracklet: Tracklet) -> None:
        if not tracklet.score_count or (tracklet.relative_score or 0) < MIN_DECISION_SCORE:
            return
        class_names, thresholds = self._scorer.class_names, self._scorer.thresholds
        decider = self._deciders.setdefault(tracklet, TrackDecider(class_names))
        evidence = tracklet.build_evidence()
        if decider.add_window(evidence):
            self._scorer.budget -= WINDOW_COST
        context = TrackContext(
            tracklet.isolated_share, tracklet.has_moved, self._clutter_rate, tracklet.score_sizes
        )
        class_id, confidence = decider.decide_class(evidence, context)
        tracklet.is_bird = self._scorer.is_bird[class_id]
        tracklet.margin = compute_margin(confidence, thresholds[class_id])
        if confidence >= thresholds[class_id]:
            self._reporter.set_class(tracklet, class_names[class_id], confidence)

    def _remove_tracklets(self) -> None:
        time_s, scheduler = self._history.time_s, self._scheduler
        for tracklet in list(self.tracklets):
            if scheduler.is_background(tracklet, time_s):
                self.finder.add_scenery(tracklet.predict_box(time_s))
                tracklet.drop_unverified_boxes()
            elif not scheduler.is_lost(tracklet, time_s):
                continue
            if tracklet.has_moved and tracklet.is_isolated and not self._reporter.is_confirmed(tracklet):
                self._clutter_rate += 1 / CLUTTER_TIME_S
            self.end_tracklets([tracklet])
        for tracklet in scheduler.select_duplicates(self.tracklets, time_s):
            self.tracklets.remove(tracklet)
        self.end_tracklets(scheduler.select_excess(self.tracklets))
