"""The stable Python API, documented in docs/python.md."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from studio.capture.campaigns.campaign import CampaignReport, capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.capture.simulator_selection import SimulatorSelection
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import ExportReport, export_dataset
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.importing.report import ImportReport
from studio.dataset.names import resolve_path
from studio.dataset.records import BIRD, DRONE
from studio.errors import StudioError
from studio.evaluation import evaluator
from studio.inference.bundle import export_bundle
from studio.inference.files import DetectionOptions, detect_in_files
from studio.inference.streams.masks import MaskSelection
from studio.inference.streams.sources import parse_source
from studio.inference.watching import watch_sources
from studio.jobs import Job
from studio.models.registry import find_model
from studio.models.runs import Run
from studio.models.training_options import TrainingOptions
from studio.review.editor import Editor
from studio.train.supervisor import train_detector
from studio.workflows.adaptation.result import AdaptationResult, adapt_with_verdicts

__all__ = [
    "BIRD",
    "DRONE",
    "Editor",
    "Job",
    "Project",
    "StudioError",
    "adapt",
    "bundle",
    "capture",
    "detect",
    "evaluate",
    "export",
    "import_",
    "select",
    "train",
    "watch",
]

Names = str | Iterable[str] | None  # one name, or several
Rectangles = Iterable[Sequence[float]]  # each is (x1, y1, x2, y2)


def capture(
    project: Project,
    plan: str | Path = "default",
    *,
    images: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    simulator: SimulatorSelection = "builtin",
    ray: str | None = None,
    job: Job | None = None,
) -> CampaignReport:
    """Start, resume or extend the campaign of `plan` until it has `images` images. Return its report."""
    loaded_plan = load_plan(plan, project.directory)
    return capture_campaign(project, loaded_plan, images, seed, workers, simulator, job, ray=ray)


def import_(
    project: Project,
    source: str | Path,
    *,
    name: str | None = None,
    split: str | None = None,
    mapping: Mapping[str, str] | None = None,
    link: bool | None = None,
    missing: str | None = None,
    stride: int | None = None,
    job: Job | None = None,
) -> ImportReport:
    """Import the dataset, images or videos at `source` into `project`, and return the import report.

    An option that is None keeps its value from the previous import of `source`.
    """
    options = ImportOptions(
        name=name, split=split, mapping=mapping or {}, link=link, missing=missing, stride=stride
    )
    return import_dataset(project, source, options, job)


def select(
    project: Project,
    *,
    classes: Names = (),
    payloads: Names = (),
    min_size: float | None = None,
    max_size: float | None = None,
    subsets: Names = (),
    environments: Names = (),
    weathers: Names = (),
    compositions: Names = (),
    sources: Names = (),
    splits: Names = (),
    statuses: Names = (),
    marks: Names = (),
) -> Selection:
    """Return a `Selection` of the images that match the given filters.

    Raise `StudioError` if a filter contains a name that `project` does not have.
    """
    selection = Selection(
        classes=_to_tuple(classes),
        payloads=_to_tuple(payloads),
        min_size=min_size,
        max_size=max_size,
        subsets=_to_tuple(subsets),
        environments=_to_tuple(environments),
        weathers=_to_tuple(weathers),
        compositions=_to_tuple(compositions),
        sources=_to_tuple(sources),
        splits=_to_tuple(splits),
        statuses=_to_tuple(statuses),
        marks=_to_tuple(marks),
    )
    return selection.resolve_names(project.db)


def _to_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def export(
    project: Project,
    folder: str | Path,
    *,
    format: str = "yolo",
    selection: Selection | None = None,
    link: bool = False,
    drone_only: bool = False,
    payload_class: bool = False,
    crop_px: int | None = None,
    real_share: float | None = None,
    keep_partial: bool = False,
    seed: int = 0,
    job: Job | None = None,
) -> ExportReport:
    """Write the selected images and their labels to the directory `folder`. Return the export report."""
    options = ExportOptions(
        format=format,
        selection=selection or Selection(),
        link=link,
        drone_only=drone_only,
        payload_class=payload_class,
        crop_px=crop_px,
        real_share=real_share,
        keep_partial=keep_partial,
        seed=seed,
    )
    return export_dataset(project, folder, options, job)


def train(
    project: Project,
    *,
    model: str = "auto",
    preset: str = "default",
    epochs: int | None = None,
    minutes: float | None = None,
    patience: int | None = None,
    selection: Selection | None = None,
    real_share: float | None = None,
    start_from: str | None = None,
    window_px: int | None = None,
    batch: int | None = None,
    device: str | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> Run:
    """Train a detector on the selected images, evaluate it on the val split, and return its `Run`."""
    options = TrainingOptions(
        model=model,
        preset=preset,
        epochs=epochs,
        minutes=minutes,
        patience=patience,
        selection=selection or Selection(),
        real_share=real_share,
        start_from=start_from,
        window_px=window_px,
        batch=batch,
        device=device,
        seed=seed,
    )
    return train_detector(project, options, job)


def evaluate(
    project: Project,
    model: str | Path,
    *,
    split: str = "val",
    selection: Selection | None = None,
    confidence: float | None = None,
    blend: bool = False,
    job: Job | None = None,
) -> dict[str, Any]:
    """Evaluate `model` on `split`, and return the metrics that `simd3 evaluate --json` prints."""
    return evaluator.evaluate_model(project, model, split, selection, job, blend, confidence).to_dict()


def detect(
    model: str | Path,
    files: str | Path | Sequence[str | Path],
    *,
    confidence: float | None = None,
    stride: int = 1,
    per_frame: bool = False,
    draw: str | Path | None = None,
    ignore: Rectangles = (),
    masks: str | Path | None = None,
    job: Job | None = None,
) -> list[dict[str, Any]]:
    """Run `model` on `files`, and return the detections and tracks that `simd3 detect --json` prints.

    Raise `StudioError` if a file is unreadable. A video that is only partly readable gives a warning.
    """
    paths, job = [str(path) for path in ([files] if isinstance(files, str | Path) else files)], job or Job()
    options = DetectionOptions(
        confidence, stride, _to_path(draw), per_frame, MaskSelection(tuple(ignore), _to_path(masks))
    )
    results = detect_in_files(find_model(None, model), paths, options, job)
    if any(result.error and not result.image_count for result in results.files):
        raise StudioError("\n".join(results.problems))
    for problem in results.problems:
        job.warn(problem)
    return results.to_records()


def watch(
    model: str | Path,
    sources: str | Path | int | Sequence[str | Path | int],
    *,
    confidence: float | None = None,
    clips: str | Path | None = None,
    ignore: Rectangles = (),
    masks: str | Path | None = None,
    wait: bool = False,
    job: Job | None = None,
) -> Generator[dict[str, Any], None, None]:
    """Yield the events that `simd3 watch` prints, until every source has ended or `job` is stopped."""
    source_list = [sources] if isinstance(sources, str | Path | int) else sources
    mask_selection = MaskSelection(tuple(ignore), _to_path(masks))
    return watch_sources(
        find_model(None, model), source_list, confidence, mask_selection, _to_path(clips), wait, job
    )


def adapt(
    project: Project,
    videos: str | Path | int | Sequence[str | Path | int],
    *,
    horizon: float | None = None,
    fov: float | None = None,
    confirm: Mapping[int, str] | None = None,
    job: Job | None = None,
) -> AdaptationResult:
    """Start or resume the adaptation of the starter to the camera of `videos`, and return its result."""
    sources = [*map(parse_source, [videos] if isinstance(videos, str | Path | int) else videos)]
    return adapt_with_verdicts(project, sources, horizon, fov, confirm or {}, job or Job())


def bundle(model: str | Path, output_directory: str | Path, *, job: Job | None = None) -> Path:
    """Export `model` with the tracking pipeline to `output_directory`, and return that directory."""
    return export_bundle(find_model(None, model), Path(output_directory), job)


def _to_path(path: str | Path | None) -> Path | None:
    return None if path is None else resolve_path(path)
