"""Measuring the starter and the adapted model on held-back footage, as it is and with synthetic drones."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from studio.capture.footage.records import Segment
from studio.inference.survey_client import SurveyClient, start_survey_client
from studio.jobs import Job
from studio.models.registry import Model
from studio.models.thresholds import Thresholds
from studio.workflows.adaptation.false_alarms import KnownObject, list_false_alarms, list_real_confidences
from studio.workflows.adaptation.footage import Footage
from studio.workflows.adaptation.probing import measure_probes
from studio.workflows.adaptation.progress import start_step
from studio.workflows.adaptation.records import AdaptationSettings, Step
from studio.workflows.adaptation.scenery import SceneryTest
from studio.workflows.adaptation.scoring import SiteMeasurement
from studio.workflows.adaptation.survey import FootageObject, describe_object, survey_segment

TRACKING_FRACTION = 0.2  # of the step's time


@dataclass(frozen=True)
class HeldBackFootage:
    """`known_objects` has the objects that the starter followed in each held-back segment of `footage`."""

    footage: Footage
    known_objects: Mapping[Segment, Sequence[KnownObject]]
    scenery_test: SceneryTest

    def measure_models(
        self, project_directory: Path, starter: Model, adapted: Model, settings: AdaptationSettings, job: Job
    ) -> list[SiteMeasurement]:
        """Return the measurements of `starter` and `adapted`, which both run at the starter's thresholds."""
        thresholds, view = starter.metadata.get_thresholds(), self.footage.views[0]
        with ExitStack() as stack:
            subjob = start_step(job, Step.EVALUATION, 0, TRACKING_FRACTION)
            clients = [
                stack.enter_context(start_survey_client(model, thresholds, job))
                for model in (starter, adapted)
            ]
            adapted_lists = self._survey_segments(clients[1], thresholds, subjob)
            probes = measure_probes(
                project_directory,
                clients,
                [segment for segment in self.known_objects if segment.view.key == view.key],
                self.footage.get_video(view).masks,
                settings,
                start_step(job, Step.EVALUATION, TRACKING_FRACTION, 1),
            )
        starter_lists = [[known.item for known in objects] for objects in self.known_objects.values()]
        duration_s, measurements = sum(segment.duration_s for segment in self.known_objects), []
        for item_lists, probe_confidences in zip((starter_lists, adapted_lists), probes, strict=True):
            false_alarms, real_confidences = [], []
            for items, (segment, known) in zip(item_lists, self.known_objects.items(), strict=True):
                false_alarms += list_false_alarms(items, known, segment.duration_s)
                real_confidences += list_real_confidences(items, known)
            measurements.append(
                SiteMeasurement(
                    duration_s,
                    false_alarms,
                    real_confidences,
                    probe_confidences,
                    sorted(settings.drone_sizes_px),
                )
            )
        return measurements

    def _survey_segments(
        self, client: SurveyClient, thresholds: Thresholds, job: Job
    ) -> list[list[FootageObject]]:
        item_lists = []
        for index, segment in enumerate(self.known_objects):
            job.report_progress("Tracking", index, len(self.known_objects), "tracking the held-back footage")
            item_lists.append(
                [
                    describe_object(item, thresholds, self.scenery_test.is_scenery(item, segment, thresholds))
                    for item in survey_segment(client, self.footage, segment, lambda _: None)
                    if item.confidence
                ]
            )
        return item_lists
