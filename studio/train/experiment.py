"""The paper's experiment: a YOLOv5 baseline and its C3b variants, trained with the same settings."""

from dataclasses import replace

from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.records import IMPORTED_SUBSET
from studio.dataset.snapshots import load_snapshot
from studio.errors import JobStoppedError, StudioError
from studio.evaluation.studies.comparison import Experiment, compare_models
from studio.jobs import Job
from studio.models.architectures import ARCHITECTURES, AUTO, C3B_VARIANTS
from studio.models.runs import Run, find_run, list_runs, update_run
from studio.models.training_options import PAPER_MODEL, TrainingOptions
from studio.train.supervisor import create_run, train_run


def run_experiment(project: Project, options: TrainingOptions, job: Job | None = None) -> Experiment:
    """Train the baseline `options.model` and its C3b variants, and return their comparison.

    An unfinished experiment with the same `options` is resumed.
    """
    job, baseline = job or Job(), PAPER_MODEL if options.model == AUTO else options.model
    if f"{baseline}-c3b-a" not in ARCHITECTURES:
        raise StudioError(
            f"C3b belongs in a YOLOv5, such as yolov5m, yolov5n or yolov5m-p6, not in '{baseline}'."
        )
    options = replace(
        options, model=baseline, selection=options.selection.resolve_names(project.db)
    ).apply_preset()
    if options.minutes:
        raise StudioError(
            "Give the experiment epochs, not minutes: in equal time a faster model takes more steps."
        )
    runs = _find_unfinished_runs(project, options) or _create_runs(project, options)
    for run in runs:
        if run.status != "finished" and train_run(project, run.name, job).status != "finished":
            raise JobStoppedError(
                f"{run.name} was interrupted. Start the same experiment again to resume it."
            )
    runs = [find_run(project, run.name) for run in runs]
    comparisons = {
        name: compare_models(project, [run.name for run in runs], split, selection, job)
        for name, (split, selection) in _list_test_sets(project).items()
    }
    for run in runs:
        update_run(project, run, settings=run.settings | {"experiment_reported": True})
    return Experiment(runs, comparisons)


def _create_runs(project: Project, options: TrainingOptions) -> list[Run]:
    baseline_run = create_run(project, options, "paused")
    variant_runs = [
        create_run(project, replace(options, model=f"{options.model}-c3b-{variant}"), "paused")
        for variant in C3B_VARIANTS
    ]
    for run in (baseline_run, *variant_runs):
        # The runs share one snapshot, so that a concurrent capture cannot give them different images.
        update_run(
            project,
            run,
            snapshot_id=baseline_run.snapshot_id,
            settings=run.settings | {"experiment": baseline_run.key},
        )
    return [baseline_run, *variant_runs]


def _find_unfinished_runs(project: Project, options: TrainingOptions) -> list[Run]:
    all_runs = list_runs(project)
    for baseline_run in all_runs:
        runs = [run for run in reversed(all_runs) if run.settings.get("experiment") == baseline_run.key]
        # A run stores its crop size when it starts.
        stored_options = replace(
            TrainingOptions.from_settings(baseline_run.settings), window_px=options.window_px
        )
        can_continue = all(run.status == "finished" or run.is_resumable for run in runs)
        if (
            runs
            and stored_options == options
            and can_continue
            and "experiment_reported" not in baseline_run.settings
        ):
            return runs
    return []


def _list_test_sets(project: Project) -> dict[str, tuple[str, Selection]]:
    """Return (split, selection) by title: one test set for the captured images and one per import.

    The split is "test", or "val" if the test split has no labels. Sets without labels are omitted.
    """
    snapshot = load_snapshot(project, None, "test on")
    split = "test" if any(map(snapshot.get_labels, snapshot.get_split_images("test"))) else "val"
    images = snapshot.get_split_images(split)
    sources = {snapshot.sources[image.sequence_id].name: image.subset == IMPORTED_SUBSET for image in images}
    labelled_sources = {
        snapshot.sources[image.sequence_id].name for image in images if snapshot.get_labels(image)
    }
    groups = {
        "Captured": tuple(name for name, is_imported in sources.items() if not is_imported),
        **{f"Import {name}": (name,) for name, is_imported in sources.items() if is_imported},
    }
    return {
        title: (split, Selection(sources=names))
        for title, names in groups.items()
        if labelled_sources & {*names}
    }
