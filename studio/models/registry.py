"""Resolution of a model name to the starter, a run's weights or a file."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from studio.dataset.database.project import DATABASE_NAME, Project
from studio.dataset.files import write_atomic
from studio.dataset.names import resolve_path
from studio.errors import StudioError
from studio.models.architectures import STARTER
from studio.models.metadata import ModelMetadata, compute_model_digest, read_metadata, write_metadata
from studio.models.runs import ACTIVE_STATUSES, ONNX_NAME, WEIGHTS_NAME, Run, get_trained_image_ids, list_runs
from studio.models.thresholds import Thresholds
from studio.models.training_data import TrainingData, describe_training_data
from studio.resource_files import get_resource

OVERRIDES_VARIABLE = "SIMD3_THRESHOLDS"


@dataclass(frozen=True)
class Model:
    """A weights or ONNX file, and the project's run that it comes from, if any."""

    name: str
    path: Path
    run: Run | None = None

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the network, which does not depend on the thresholds."""
        return compute_model_digest(self.path)

    @cached_property
    def metadata(self) -> ModelMetadata:
        return read_metadata(self.path)

    @property
    def is_run_file(self) -> bool:
        """Whether the file is in a project's `runs` directory. The studio modifies only such files."""
        runs_directory = self.path.parent.parent
        in_project = runs_directory.name == "runs" and (runs_directory.parent / DATABASE_NAME).is_file()
        return in_project and self.path.name in (WEIGHTS_NAME, ONNX_NAME)

    @property
    def override_path(self) -> Path:
        """The file that stores the user's thresholds for a model that is not a run file."""
        default_directory = platformdirs.user_data_path("simd3-studio") / "thresholds"
        key = hashlib.sha256(json.dumps([self.digest, self.metadata.thresholds]).encode()).hexdigest()
        return Path(os.environ.get(OVERRIDES_VARIABLE) or default_directory) / f"{key[:32]}.json"

    @cached_property
    def thresholds(self) -> Thresholds:
        if self.is_run_file or not (path := self.override_path).is_file():
            class_names = self.run.current_class_names if self.run else {}
            return replace(self.metadata.get_thresholds(), current_class_names=class_names)
        try:
            return Thresholds(TypeAdapter(dict[str, float]).validate_json(path.read_bytes()), source="user")
        except (ValueError, StudioError) as error:
            raise StudioError(
                f"{path}, with the thresholds of {self.name}, is damaged. Delete it."
            ) from error


def load_training_data(project: Project | None, model: Model) -> TrainingData:
    """Return the training record in the model's file.

    For a run of database formats 1 to 4, it is rebuilt from the run's dataset snapshots in `project`.
    """
    if model.metadata.training_data:
        return model.metadata.training_data
    if not (project and model.run):
        return TrainingData()
    image_ids = list(get_trained_image_ids(project, model.run))
    return describe_training_data(project, project.list_images_by_id(image_ids))


def build_metadata(project: Project | None, model: Model, thresholds: Thresholds) -> ModelMetadata:
    training_data = load_training_data(project, model) if model.run else model.metadata.training_data
    return ModelMetadata(dict(thresholds.by_class), thresholds.source, training_data)


def store_thresholds(project: Project | None, model: Model, thresholds: Thresholds) -> None:
    """Store `thresholds` as the thresholds of `model`.

    If `model.is_run_file`, write them to the run's weights and ONNX export. Otherwise write them to
    `model.override_path`.
    """
    if model.is_run_file:
        metadata = build_metadata(project, model, thresholds)
        for path in {model.path, model.path.with_name(ONNX_NAME)}:
            if path.is_file():
                write_metadata(path, metadata)
    else:
        model.override_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(model.override_path, json.dumps(thresholds.by_class).encode())


def get_starter_model() -> Model:
    return Model(STARTER, Path(str(get_resource("starter", "starter.pt"))))


def list_usable_models(project: Project) -> list[Model]:
    """Return the inactive runs that have weights, newest first, followed by the starter."""
    all_runs = list_runs(project, compare_labels=False)
    runs = (run for run in all_runs if run.status not in ACTIVE_STATUSES and run.weights.is_file())
    return [*(Model(run.name, run.weights, run) for run in runs), get_starter_model()]


def find_model(project: Project | None, name: str | Path, *other_names: str) -> Model:
    """Return the `Model` for `name`, which is the starter's name, a run's name or a file path.

    A copy of a run's weights is linked to that run. If nothing matches, raise `StudioError`, whose message
    lists `other_names` as further valid choices.
    """
    if name == STARTER:
        return get_starter_model()
    runs = list_runs(project) if project else []
    path = resolve_path(name)
    if run := next(
        (run for run in runs if name in (run.name, run.key) or path in (run.weights, run.directory)), None
    ):
        if not run.weights.is_file():
            remedy = "Resume it first." if run.is_resumable else "Train again."
            raise StudioError(f"Run {run.name} has no weights: {run.weights} does not exist. {remedy}")
        return Model(run.name, run.weights, run)
    if path.is_file():
        external_model = Model(str(name), path)
        source_runs = (
            model.run
            for model in (list_usable_models(project) if project else [])
            if model.run and (path == model.run.onnx_path or model.digest == external_model.digest)
        )
        return replace(external_model, run=next(source_runs, None))
    # A database that was restored from a backup lacks the runs made since.
    if (
        project
        and name == path.name
        and (weights_path := project.directory / "runs" / name / WEIGHTS_NAME).is_file()
    ):
        return Model(str(name), weights_path)
    names = ", ".join([STARTER, *other_names, *(run.name for run in runs)])
    remedy = f"Give a weights file (.pt), or one of: {names}." + (
        "" if project else " A run needs --project."
    )
    raise StudioError(f"There is no model '{name}'. {remedy}")
