"""Surveying the segments with a model. The starter's results are stored, so that they are made only once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from studio.capture.footage.backgrounds import read_view_pixels
from studio.capture.footage.decoding import read_segment_frames
from studio.capture.footage.records import Segment
from studio.capture.frozen_model import FrozenModel
from studio.dataset.boxes import box_max_side, translate_corners
from studio.dataset.files import write_atomic
from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import Corners
from studio.inference.survey_client import SurveyClient, start_survey_client
from studio.inference.video.survey import SurveyedObject
from studio.jobs import Job
from studio.models.registry import Model
from studio.models.thresholds import Thresholds
from studio.workflows.adaptation.footage import Footage
from studio.workflows.adaptation.scenery import SceneryTest, is_isolated
from studio.workflows.adaptation.store import read_record, write_record

SURVEY_DIRECTORY_NAME = "survey"
KEYFRAME_INTERVAL_S = 0.1
MAX_DOUBTFUL_COUNT, MAX_SCENERY_COUNT = 24, 16  # per segment, of the objects whose crops are stored
MIN_OFFERED_SCORE, MIN_OFFERED_DURATION_S = 0.6, 1.5
CROP_JPEG_QUALITY = 97


class ObjectCrop(FrozenModel):
    """The file `image_name`, which shows `region` of the frame at `time_s`. `box` is in the crop."""

    image_name: str
    time_s: float
    region: tuple[int, int, int, int]
    box: Corners


class FootageObject(FrozenModel):
    """A tracklet. Unless it `is_scenery`, it may be a real target. Only the most useful ones have `crops`.

    `score` is `confidence` divided by the threshold, so it is at least 1 for a confirmed track.
    """

    times_s: tuple[float, ...]
    boxes: tuple[Corners, ...]
    class_name: str
    confidence: float
    score: float
    has_moved: bool
    is_isolated: bool
    is_scenery: bool
    crops: tuple[ObjectCrop, ...] = ()

    @property
    def duration_s(self) -> float:
        return self.times_s[-1] - self.times_s[0]

    @property
    def size(self) -> float:
        return float(np.median([box_max_side(box) for box in self.boxes]))

    @property
    def priority(self) -> float:
        """How much an answer about this object is worth. It is 0 if it is not worth a question."""
        is_conspicuous = self.is_isolated and self.duration_s >= MIN_OFFERED_DURATION_S
        if self.score < MIN_OFFERED_SCORE and not is_conspicuous:
            return 0
        return 2 * (self.score >= 1) + self.score + is_conspicuous * (0.1 + self.has_moved)


class SegmentSurvey(FrozenModel):
    objects: tuple[FootageObject, ...]


def describe_object(
    surveyed: SurveyedObject, thresholds: Thresholds, is_scenery: bool = False
) -> FootageObject:
    intervals = (np.subtract(surveyed.times_s, surveyed.times_s[0]) + 1e-3) // KEYFRAME_INTERVAL_S
    indices = sorted({*np.unique(intervals, return_index=True)[1].tolist(), len(intervals) - 1})
    return FootageObject(
        times_s=[surveyed.times_s[index] for index in indices],
        boxes=np.round([surveyed.boxes[index] for index in indices], 2).tolist(),
        class_name=surveyed.class_name,
        confidence=surveyed.confidence,
        score=surveyed.confidence / thresholds.get_threshold(surveyed.class_name),
        has_moved=surveyed.has_moved,
        is_isolated=is_isolated(surveyed),
        is_scenery=is_scenery,
    )


def survey_segment(
    client: SurveyClient, footage: Footage, segment: Segment, report_time: Callable[[float], None]
) -> list[SurveyedObject]:
    """Return the objects of `segment`. `report_time` gets the seconds of it that are done."""
    masks = footage.get_video(segment.view).masks
    with closing(read_segment_frames(segment)) as frames:
        for frame in frames:
            client.add_frame(frame.time_s, read_view_pixels(segment.view, frame.to_bgr()), masks)
            report_time(frame.time_s - segment.start_s)
    return client.finish_video()


def load_surveys(
    directory: Path,
    footage: Footage,
    segments: Sequence[Segment],
    model: Model,
    scenery: SceneryTest,
    job: Job,
) -> Iterator[tuple[FootageObject, ...]]:
    """Yield the objects of each of `segments`, and first survey those that `directory` lacks."""
    (directory / SURVEY_DIRECTORY_NAME).mkdir(exist_ok=True)
    paths = [directory / SURVEY_DIRECTORY_NAME / f"{index}.json" for index in range(len(segments))]
    if missing_indices := [index for index, path in enumerate(paths) if not path.is_file()]:
        # A user's own thresholds for the starter must not decide what is learnt as background.
        thresholds, durations_s = model.metadata.get_thresholds(), [item.duration_s for item in segments]
        with start_survey_client(model, thresholds, job) as client:
            for index in missing_indices:

                def report_time(time_s: float, done_s: float = sum(durations_s[:index])) -> None:
                    note = f"{done_s + time_s:.0f} of {sum(durations_s):.0f} s"
                    job.report_progress("Tracking", done_s + time_s, sum(durations_s), note)

                surveyed = survey_segment(client, footage, segments[index], report_time)
                objects = [
                    describe_object(item, thresholds, scenery.is_scenery(item, segments[index], thresholds))
                    for item in surveyed
                ]
                for number in _select_useful(objects):
                    crops = _write_crops(directory, f"{index}-{number}", surveyed[number])
                    objects[number] = objects[number].replace(crops=crops)
                write_record(paths[index], SegmentSurvey(objects=objects))
    for path in paths:
        yield read_record(path, SegmentSurvey).objects


def _select_useful(objects: Sequence[FootageObject]) -> list[int]:
    """Return the indices of the doubtful objects that are worth a question, and of the hardest scenery."""
    indices = sorted(range(len(objects)), key=lambda index: (-objects[index].priority, -objects[index].score))
    doubtful = [index for index in indices if objects[index].priority and not objects[index].is_scenery]
    scenery = [index for index in indices if objects[index].is_scenery and objects[index].score]
    return doubtful[:MAX_DOUBTFUL_COUNT] + scenery[:MAX_SCENERY_COUNT]


def _write_crops(directory: Path, stem: str, surveyed: SurveyedObject) -> list[ObjectCrop]:
    crops = []
    for index, snapshot in enumerate(surveyed.snapshots):
        name, (x, y), (height, width) = (
            f"{SURVEY_DIRECTORY_NAME}/{stem}-{index}.jpg",
            snapshot.origin,
            snapshot.image.shape[:2],
        )
        write_atomic(directory / name, encode_jpeg(snapshot.image, CROP_JPEG_QUALITY))
        region, box = (x, y, x + width, y + height), translate_corners(snapshot.box, -x, -y, width, height)
        crops.append(ObjectCrop(image_name=name, time_s=snapshot.time_s, region=region, box=box))
    return crops
