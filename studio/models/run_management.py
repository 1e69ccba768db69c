"""Renaming and deleting runs."""

import re
import shutil

from studio.dataset.database.project import Project
from studio.dataset.database.runs import delete_run_row
from studio.dataset.names import fold_case, require_slug
from studio.errors import StudioError
from studio.models.architectures import ARCHITECTURES, AUTO, STARTER
from studio.models.registry import list_usable_models, store_thresholds
from studio.models.runs import ACTIVE_STATUSES, Run, find_run, list_runs, update_run


def rename_run(project: Project, name: str, new_name: str) -> Run:
    """Rename the run `name` to the slug of `new_name`, and return it. Its key and directory do not change."""
    slug = require_slug(new_name)
    folded_slug = fold_case(slug)
    with project.transaction():
        run = _find_inactive_run(project, name)
        is_key = re.fullmatch(r"run\d+", folded_slug)
        if folded_slug in (STARTER, AUTO, *ARCHITECTURES) or (is_key and slug != run.key):
            raise StudioError(f"The name {slug} is reserved for another model or run. Choose another name.")
        other_runs = (other for other in list_runs(project, compare_labels=False) if other.id != run.id)
        if any(fold_case(other_run.name) == folded_slug for other_run in other_runs):
            raise StudioError(f"Another run is named {slug}. Choose another name.")
        update_run(project, run, name=slug)
    return find_run(project, run.key)


def delete_run(project: Project, name: str) -> Run:
    """Permanently delete the run `name` and its directory, and return its former record.

    Raise `StudioError` if it is training, or if another run has yet to start from its weights.
    """
    with project.transaction():
        run = _find_inactive_run(project, name)
        for child in list_runs(project, compare_labels=False):
            may_start = child.status in ACTIVE_STATUSES or (child.is_resumable and child.status != "failed")
            if child.parent_name == run.name and may_start and not child.checkpoint_path.is_file():
                raise StudioError(
                    f"{child.name} starts from the weights of {run.name}. "
                    f"Finish, stop or delete {child.name} first."
                )
        _store_training_records(project, run)
        delete_run_row(project, run.id, run.snapshot_id)
    shutil.rmtree(run.directory, ignore_errors=True)
    return run


def _find_inactive_run(project: Project, name: str) -> Run:
    if (run := find_run(project, name)).status in ACTIVE_STATUSES:
        raise StudioError(f"{run.name} is {run.status}. Pause or stop it, and try again when it has ended.")
    return run


def _store_training_records(project: Project, deleted_run: Run) -> None:
    """Write the training record into the weights of each descendant of `deleted_run` that lacks one.

    For a run of database formats 1 to 4, that record is otherwise rebuilt from its ancestors' snapshots.
    """
    ancestor_keys = {deleted_run.key}
    for model in reversed(list_usable_models(project)):
        if (run := model.run) and (run.settings.get("parent") or run.settings["model"]) in ancestor_keys:
            ancestor_keys.add(run.key)
            if not model.metadata.training_data:
                store_thresholds(project, model, model.thresholds)
