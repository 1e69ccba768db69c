"""The commands that configure, export, list and download models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from studio.cli.options import AsJson
from studio.cli.output import open_terminal_job, print_result
from studio.dataset.names import resolve_path
from studio.errors import StudioError

if TYPE_CHECKING:
    from studio.dataset.database.project import Project
    from studio.models.registry import Model

ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="starter, a weights or ONNX file, or a run's name.")
]
RunProjectDirectory = Annotated[
    Path, typer.Option("--project", metavar="PROJECT", help="The project that contains the run.")
]


@contextmanager
def open_model(name: str, project_directory: Path) -> Iterator[tuple["Project | None", "Model"]]:
    """Yield (project, model) for the model `name`. The project is None if `name` does not need one."""
    from studio.dataset.database.project import DATABASE_NAME, Project
    from studio.models.registry import find_model

    if project_directory == Path() and (Path(name).is_file() or not Path(DATABASE_NAME).is_file()):
        yield None, find_model(None, name)
    else:
        with Project(project_directory) as project:
            yield project, find_model(project, name)


def write_onnx(
    model_name: ModelName,
    output_path: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The file to write.")],
    project_directory: RunProjectDirectory = Path(),
    as_json: AsJson = False,
) -> None:
    """Export a detector's networks as ONNX. `simd3 bundle` exports them with the code that runs them."""
    from studio.inference.files import export_onnx
    from studio.models.metadata import read_metadata

    with open_model(model_name, project_directory) as (project, model), open_terminal_job() as job:
        path = export_onnx(model, output_path, job, project)
    thresholds = read_metadata(path).get_thresholds()
    text = (
        f"Wrote {path}. Thresholds: {thresholds}.\n"
        "`simd3 detect` gives the same detections from it as from the weights. Other programs run only its "
        "main network, at one scale, which is less accurate; `simd3 bundle` exports the whole pipeline."
    )
    print_result(as_json, {"file": path, "thresholds": thresholds.by_class}, text)


def write_bundle(
    model_name: ModelName,
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty directory.")],
    project_directory: RunProjectDirectory = Path(),
    as_json: AsJson = False,
) -> None:
    """Export a detector and the tracking pipeline, to run without torch or Qt."""
    from studio.inference.bundle import export_bundle

    with open_model(model_name, project_directory) as (project, model), open_terminal_job() as job:
        directory = export_bundle(model, output_directory, job, project)
    text = f"Wrote {directory}. In it, run `pip install -r requirements.txt` and `python example.py SOURCE`."
    print_result(as_json, {"directory": directory}, text)


def list_architectures(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAMES]...", help="Architectures to measure.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the architectures, and compare the sizes of the named ones with the paper's."""
    from studio.evaluation.reports.elements import Report
    from studio.evaluation.reports.studies import C3B_VARIANT_NOTES, build_size_table
    from studio.models.architectures import FAMILY_NOTES
    from studio.models.sizes import measure_architectures

    with open_terminal_job() as job:
        sizes = measure_architectures(names, job)
    print_result(
        as_json, sizes, Report("", [build_size_table(sizes)], [*C3B_VARIANT_NOTES, *FAMILY_NOTES]).to_text()
    )


def download_weights(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="convnext or resnet18; by default both.")
    ] = None,
    local_path: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Copy this local file instead of downloading."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Download ImageNet weights from huggingface.co, for the convnext and resnet18 models."""
    from studio.models.pretrained import download_backbones

    with open_terminal_job() as job:
        paths = download_backbones(name, local_path, job)
    print_result(as_json, {"file": paths[0], "files": paths}, f"The weights are in {paths[0].parent}.")


def manage_thresholds(
    model_name: ModelName,
    assignments: Annotated[
        list[str] | None, typer.Argument(metavar="[CLASS=C]...", help="New thresholds, as in drone=0.4.")
    ] = None,
    reset: Annotated[
        bool,
        typer.Option(
            "--reset", help="Recompute a run's on its validation images, or remove another model's overrides."
        ),
    ] = False,
    project_directory: RunProjectDirectory = Path(),
    as_json: AsJson = False,
) -> None:
    """Show or change a model's confidence threshold for each class."""
    from studio.evaluation.calibration import list_thresholds, reset_thresholds, set_thresholds
    from studio.models.registry import Model

    changes = dict(map(_parse_assignment, assignments or []))
    if changes and reset:
        raise StudioError("Give either CLASS=C or --reset, not both.")
    if (path := resolve_path(model_name)).is_file() and Model(model_name, path).is_run_file:
        project_directory = path.parents[2]  # so that the run's stored metrics are updated
    with open_model(model_name, project_directory) as (project, model), open_terminal_job() as job:
        if changes:
            thresholds = set_thresholds(project, model, changes, job)
        else:
            thresholds = reset_thresholds(project, model, job) if reset else list_thresholds(model, job)
    text = f"{model.name} counts detections from {thresholds}."
    if changes and not model.is_run_file:
        text += f"\nIts file is unchanged. The thresholds are in {model.override_path}"
    print_result(
        as_json, {"model": model.name, "thresholds": thresholds.by_class, "source": thresholds.source}, text
    )


def _parse_assignment(assignment: str) -> tuple[str, float]:
    name, _, value = assignment.rpartition("=")
    try:
        if name:
            return name.strip(), float(value)
    except ValueError:
        pass
    raise StudioError(f"'{assignment}' is not a threshold. Write CLASS=C, as in drone=0.4.")
