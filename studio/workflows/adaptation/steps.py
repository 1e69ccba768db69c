"""The steps of an adaptation after the analysis. Each stores its result, and skips stored work."""

from collections.abc import Sequence
from typing import get_args

from studio.capture.footage.campaign import capture_footage
from studio.capture.footage.records import Segment
from studio.capture.frozen_model import hash_values
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source
from studio.jobs import Job
from studio.models.registry import Model, get_starter_model
from studio.models.runs import list_runs
from studio.workflows.adaptation.comparison import HeldBackFootage
from studio.workflows.adaptation.doubts import Doubt, Sighting, exclude_objects, list_doubts
from studio.workflows.adaptation.false_alarms import KnownObject
from studio.workflows.adaptation.footage import load_footage
from studio.workflows.adaptation.images import CropStore, store_scenery
from studio.workflows.adaptation.progress import start_step
from studio.workflows.adaptation.records import Adaptation, AdaptationReport, Step, Verdict
from studio.workflows.adaptation.scenery import SceneryTest
from studio.workflows.adaptation.scoring import build_report
from studio.workflows.adaptation.store import get_adaptation_directory, load_adaptation, update_adaptation
from studio.workflows.adaptation.survey import load_surveys
from studio.workflows.adaptation.training import (
    TrainingSet,
    add_adapted_run,
    fine_tune_starter,
    load_training_set,
)
from studio.workflows.monitoring.feedback import list_false_alarm_sources

VALIDATION_FRACTION = 0.1  # of the number of train images


class AdaptationRunner:
    """Runs the adaptation `name`, whose lock the caller holds."""

    def __init__(self, project: Project, name: str, job: Job) -> None:
        self._project, self._job = project, job
        self._adaptation = load_adaptation(project, name)
        self._directory = get_adaptation_directory(project, name)
        self._footage = load_footage(self._directory)
        self._training_segments, self._held_back = self._footage.select_segments()
        self._segments = self._training_segments + self._held_back
        self._scenery_test = SceneryTest(self._segments, job)
        self._starter = get_starter_model()
        self._sightings: list[Sighting] = []
        self._doubts: list[Doubt] = []

    def run_steps(self) -> Adaptation:
        self._survey_footage()
        synthetic_sources, scenery_source = self._capture_images()
        job = start_step(self._job, Step.TRAINING)
        # The verdicts are read as late as possible, since the user may give them during the earlier steps.
        tracks = load_adaptation(self._project, self._adaptation.name).doubtful_tracks
        self._adaptation = adaptation = self._adaptation.replace(doubtful_tracks=tracks)
        training_set = self._load_training_set(synthetic_sources, scenery_source)
        labels = [(image.id, training_set.snapshot.boxes[image.id]) for image in training_set.images]
        key = hash_values(self._starter.digest, adaptation.settings, labels, tracks)
        report = adaptation.report
        if not (report and adaptation.report_key == key and list_runs(self._project, report.run_name)):
            weights_path = self._directory / f"weights-{key}.pt"
            for path in self._directory.glob("weights-*"):
                if path.stem != weights_path.stem:
                    path.unlink()
            fine_tune_starter(self._project, training_set, adaptation.settings, weights_path, job)
            report = self._compare_models(Model(adaptation.name, weights_path), training_set)

        def store_report(stored: Adaptation) -> Adaptation:
            is_outdated = (stored.view, stored.doubtful_tracks) != (adaptation.view, tracks)
            return stored.replace(report=report, report_key=key, is_outdated=is_outdated)

        finished = update_adaptation(self._project, adaptation.name, store_report)
        (self._directory / f"weights-{key}.pt").unlink(missing_ok=True)
        return finished

    def _survey_footage(self) -> None:
        job = start_step(self._job, Step.TRACKING)
        surveys = load_surveys(
            self._directory, self._footage, self._segments, self._starter, self._scenery_test, job
        )
        self._sightings = [
            (segment, item) for segment, items in zip(self._segments, surveys, strict=True) for item in items
        ]
        self._doubts = list_doubts(self._footage, self._sightings)

        def store_doubts(stored: Adaptation) -> Adaptation:
            verdicts = {track.crops: track.verdict for track in stored.doubtful_tracks}
            tracks = [doubt.track.replace(verdict=verdicts.get(doubt.track.crops)) for doubt in self._doubts]
            return stored.replace(doubtful_tracks=tracks)

        self._adaptation = update_adaptation(self._project, self._adaptation.name, store_doubts)

    def _prepare_segments(self, segments: Sequence[Segment]) -> list[Segment]:
        assert self._adaptation.view
        return [
            self._footage.prepare_segment(exclude_objects(segment, self._sightings), self._adaptation.view)
            for segment in segments
        ]

    def _capture_images(self) -> tuple[list[Source], Source]:
        name, settings = self._adaptation.name, self._adaptation.settings
        training_segments = self._prepare_segments(self._training_segments)
        job = start_step(self._job, Step.CAPTURE, 0, 0.05)
        scenery_source = store_scenery(self._project, self._adaptation, training_segments, job)
        val_count = max(round(VALIDATION_FRACTION * settings.image_count), 1)
        sources = []
        for split, segments, image_count, progress_range in (
            ("train", training_segments, settings.image_count, (0.05, 0.9)),
            ("val", self._prepare_segments(self._held_back), val_count, (0.9, 1)),
        ):
            job = start_step(self._job, Step.CAPTURE, *progress_range)
            report = capture_footage(
                self._project, segments, image_count, settings.seed, job, name=f"{name}-{split}", split=split
            )
            job.raise_if_stopping()
            sources.append(report.source)
        return sources, scenery_source

    def _list_sightings(self, verdict: Verdict) -> list[Sighting]:
        pairs = zip(self._doubts, self._adaptation.doubtful_tracks, strict=True)
        return [
            sighting for doubt, track in pairs if track.verdict == verdict for sighting in doubt.sightings
        ]

    def _load_training_set(self, synthetic_sources: list[Source], scenery_source: Source) -> TrainingSet:
        store = CropStore(self._project, self._adaptation, self._directory, self._sightings)
        scenery = [
            (segment, item)
            for segment, item in self._sightings
            if item.is_scenery and item.crops and any(segment is other for other in self._training_segments)
        ]
        false_alarms = store.replace_crops("false-alarms", scenery + self._list_sightings("neither"), None)
        confirmed = [
            store.replace_crops(f"{verdict}s", self._list_sightings(verdict), verdict)
            for verdict in ("drone", "bird")
        ]
        return load_training_set(
            self._project,
            synthetic_sources,
            scenery_source,
            [source for source in confirmed if source],
            [source for source in (false_alarms, *list_false_alarm_sources(self._project)) if source],
            self._footage.views,
        )

    def _list_known_objects(self, segment: Segment) -> list[KnownObject]:
        verdicts = {
            id(item): verdict for verdict in get_args(Verdict) for _, item in self._list_sightings(verdict)
        }
        return [
            KnownObject(item, verdicts.get(id(item))) for other, item in self._sightings if other is segment
        ]

    def _compare_models(self, model: Model, training_set: TrainingSet) -> AdaptationReport:
        segments = self._prepare_segments(self._held_back)
        known_objects = dict(zip(segments, map(self._list_known_objects, self._held_back), strict=True))
        before, after = HeldBackFootage(self._footage, known_objects, self._scenery_test).measure_models(
            self._project.directory, self._starter, model, self._adaptation.settings, self._job
        )
        initial_thresholds = self._starter.metadata.thresholds
        thresholds = after.choose_thresholds(initial_thresholds)
        run = add_adapted_run(self._project, self._adaptation, training_set, model, thresholds)
        return build_report(run.key, before, initial_thresholds, after, thresholds)
