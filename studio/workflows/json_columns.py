"""The type of each JSON column in the database, other than the journal's. Several layers own them."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, TypeAdapter

from studio.capture.airsim.setup import AirSimSetup, FoundSites
from studio.capture.campaigns.frame_sampler import SequenceCursor
from studio.capture.scene.scenario import Scenario
from studio.dataset.database.checks import JsonColumn, make_setting_column
from studio.dataset.database.selection import Selection
from studio.dataset.records import Corners
from studio.review.label_issues.findings import Correction


class _SourceDetails(BaseModel):
    mapping: dict[str, str | None] = {}
    options: dict[str, Any] = {}
    plan: dict[str, Any] = {}
    seed: int = 0


class _StoredFinding(BaseModel):
    kind: str
    reason: str
    score: float
    place: Corners | None
    box_id: int | None
    remedy: Correction | None
    class_id: int | None
    corners: Corners | None


class _RunSettings(BaseModel):
    model: str
    selection: dict[str, Any]


class _ClassScores(BaseModel):
    precision: float | None
    recall: float | None
    map50: float | None
    map50_95: float | None


class _RunScores(_ClassScores):
    classes: dict[str, _ClassScores]


def _make_validator(expected_type: Any) -> Callable[[str], object]:
    return TypeAdapter(expected_type).validate_json


def _validate_run_settings(text: str) -> None:
    Selection.from_dict(_RunSettings.model_validate_json(text).selection)


_validate_object = _make_validator(dict[str, Any])
JSON_COLUMNS = (
    JsonColumn("sources", "details", _SourceDetails.model_validate_json),
    JsonColumn("sequences", "scenario", Scenario.model_validate_json),
    JsonColumn("sequences", "cursor", SequenceCursor.model_validate_json),
    JsonColumn("sequences", "measured", _validate_object),
    JsonColumn("images", "camera_pose", _make_validator(list[Any])),
    JsonColumn("predictions", "detections", _make_validator(list[tuple[str, float, Corners]])),
    JsonColumn("suspects", "findings", _make_validator(list[_StoredFinding])),
    JsonColumn("merges", "deferred_images", _make_validator(dict[int, int])),
    JsonColumn("runs", "settings", _validate_run_settings),
    JsonColumn("runs", "curve", _make_validator(list[dict[str, float | None]])),
    JsonColumn("runs", "scores", _make_validator(_RunScores | None)),
    make_setting_column("airsim", AirSimSetup.model_validate_json),
    make_setting_column("airsim found sites", FoundSites.model_validate_json),
    make_setting_column("preset *", Scenario.model_validate_json),
    make_setting_column("live cameras", _validate_object),
)
