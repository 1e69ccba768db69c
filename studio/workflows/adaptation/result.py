"""An adaptation as the command line and the Python API run and report it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast, get_args

from studio.dataset.database.project import Project
from studio.errors import StudioError
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job
from studio.models.registry import find_model
from studio.models.thresholds import format_thresholds
from studio.workflows.adaptation.records import AdaptationReport, DoubtfulTrack, SiteScore, Verdict
from studio.workflows.adaptation.store import get_adaptation_directory, set_verdict
from studio.workflows.adaptation.workflow import adapt_to_footage, find_adaptation


@dataclass(frozen=True)
class AdaptationResult:
    """`weights` is the recommended model: the starter's file, or else that of the run in `report`."""

    directory: Path
    weights: Path
    report: AdaptationReport
    doubtful_tracks: tuple[DoubtfulTrack, ...]

    @property
    def run(self) -> str:
        return self.report.run_name

    def to_dict(self) -> dict[str, Any]:
        report = self.report
        return {
            "run": self.run,
            "weights": str(self.weights),
            "before": report.before.model_dump(mode="json"),
            "after": report.after.model_dump(mode="json"),
            "starter_kept": report.is_starter_kept,
            "reason": report.reason,
            "held_back_s": report.held_back_s,
            "doubtful_tracks": [
                {
                    "id": track.id,
                    "video": track.video_name,
                    "start_s": track.start_s,
                    "end_s": track.end_s,
                    "class": track.class_name,
                    "confidence": track.confidence,
                    "crops": [str(self.directory / crop.image_name) for crop in track.crops],
                    "verdict": track.verdict,
                }
                for track in self.doubtful_tracks
            ],
        }

    @property
    def summary(self) -> str:
        report = self.report
        columns = (
            _format_score("Before: starter", report.before),
            _format_score(f"After: {report.run_name}", report.after),
        )
        width = max(map(len, columns[0])) + 4
        lines = [report.reason, "", f"On {report.held_back_s:g} s of held-back footage:"]
        lines += [f"{before:<{width}}{after}" for before, after in zip_longest(*columns)]
        if tracks := [track for track in self.doubtful_tracks if not track.verdict]:
            lines += [
                "",
                "Left out as possibly real. To use one, run again with --confirm ID=drone|bird|neither:",
            ]
            lines += [
                f"{track.id:>3}  {track.video_name}, {track.start_s:.1f} to {track.end_s:.1f} s: "
                f"{self.directory / track.crops[-1].image_name}"
                for track in tracks
            ]
        return "\n".join([*lines, "", f"Use the model {report.model_name}: {self.weights}"])


def _format_score(title: str, score: SiteScore) -> list[str]:
    return [
        title,
        f"False alarms an hour: {score.false_alarms_per_hour:,.0f}",
        format_thresholds(score.thresholds).capitalize(),
        "Smallest drone found across the view, px:",
        *(
            "".join("    -" if size is None else f"{size:5g}" for size in row)
            for row in score.smallest_drones_px
        ),
    ]


def parse_verdicts(answers: Iterable[str]) -> dict[int, str]:
    """Return the verdicts in `answers`, each of which is "ID=VERDICT", by track id."""
    verdicts = {}
    for answer in answers:
        track_id, _, verdict = answer.partition("=")
        if not (track_id.isascii() and track_id.isdigit() and len(track_id) < 9):
            raise StudioError(f"'{answer}' does not start with a track's id. Write it as in 3=bird.")
        verdicts[int(track_id)] = verdict
    return verdicts


def adapt_with_verdicts(
    project: Project,
    sources: Sequence[VideoSource],
    horizon: float | None,
    field_of_view_deg: float | None,
    verdicts: Mapping[int, str],
    job: Job,
) -> AdaptationResult:
    """Store `verdicts` in the last adaptation to `sources`, then start or resume it."""
    if invalid := [verdict for verdict in verdicts.values() if verdict not in get_args(Verdict)]:
        raise StudioError(f"A track is a drone, a bird or neither, not '{invalid[0]}'.")
    for track_id, verdict in verdicts.items():
        if not (previous := find_adaptation(project, sources)):
            raise StudioError("These videos have no doubtful tracks to confirm yet. Adapt to them first.")
        set_verdict(project, previous.name, track_id, cast(Verdict, verdict))
    adaptation = adapt_to_footage(project, sources, job, None, horizon, field_of_view_deg)
    assert adaptation.report
    return AdaptationResult(
        get_adaptation_directory(project, adaptation.name),
        find_model(project, adaptation.report.model_name).path,
        adaptation.report,
        adaptation.doubtful_tracks,
    )
