"""Starting and resuming an adaptation."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import count

from studio.dataset.database.project import Project
from studio.dataset.records import get_timestamp
from studio.errors import JobStoppedError, StudioError
from studio.inference.streams.sources import VideoSource
from studio.jobs import Job
from studio.workflows.adaptation.footage import compute_footage_key, prepare_footage
from studio.workflows.adaptation.records import Adaptation, AdaptationSettings
from studio.workflows.adaptation.steps import AdaptationRunner
from studio.workflows.adaptation.store import (
    RECORD_NAME,
    check_view,
    get_adaptation_directory,
    list_adaptations,
    load_adaptation,
    lock_adaptation,
    save_adaptation,
    set_view,
    update_adaptation,
)


def adapt_to_footage(
    project: Project,
    sources: Sequence[VideoSource],
    job: Job,
    settings: AdaptationSettings | None = None,
    horizon: float | None = None,
    field_of_view_deg: float | None = None,
    on_start: Callable[[str], object] = lambda name: None,
) -> Adaptation:
    """Adapt the starter to the camera of `sources`, and return the finished record.

    An adaptation to the same footage is resumed. `on_start` gets the record's name as soon as it exists.
    Stopping `job` raises `JobStoppedError`.
    """
    check_view(horizon, field_of_view_deg)
    project.require_writable()
    adaptation = find_adaptation(project, sources)
    # A stream has new footage every time, so it is recorded again unless its last adaptation has work left.
    has_correction = horizon is not None or field_of_view_deg is not None
    is_live = any(source.is_live for source in sources)
    if not adaptation or (is_live and adaptation.is_finished and not has_correction):
        adaptation = _create_adaptation(project, sources, settings or AdaptationSettings(), job)
    elif settings:
        update_adaptation(project, adaptation.name, lambda stored: stored.replace(settings=settings))
    set_view(project, adaptation.name, horizon, field_of_view_deg)
    on_start(adaptation.name)
    return resume_adaptation(project, adaptation.name, job)


def find_adaptation(project: Project, sources: Sequence[VideoSource]) -> Adaptation | None:
    """Return the newest adaptation to `sources`."""
    key = compute_footage_key(sources)
    return next((item for item in list_adaptations(project) if item.footage_key == key), None)


def resume_adaptation(project: Project, name: str, job: Job) -> Adaptation:
    """Run the steps of the adaptation `name` that are incomplete or outdated, and return its record."""
    load_adaptation(project, name)
    with lock_adaptation(project, name):
        try:
            return AdaptationRunner(project, name, job).run_steps()
        except JobStoppedError:
            raise JobStoppedError("Adapting was stopped. Start it again to resume it.") from None


def _create_adaptation(
    project: Project, sources: Sequence[VideoSource], settings: AdaptationSettings, job: Job
) -> Adaptation:
    """Analyze `sources`, and store and return a new record. A failure leaves nothing behind."""
    footage_key, (name, lock) = compute_footage_key(sources), _reserve_name(project)
    directory = get_adaptation_directory(project, name)
    with lock:
        shutil.rmtree(directory, ignore_errors=True)  # of an analysis that was killed
        directory.mkdir()
        try:
            view = prepare_footage(sources, directory, settings.stream_duration_s, job)
            adaptation = Adaptation(
                name=name,
                created=get_timestamp(),
                video_names=[source.name for source in sources],
                footage_key=footage_key,
                settings=settings,
                view=view,
            )
            save_adaptation(project, adaptation)
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
    return adaptation


def _reserve_name(project: Project) -> tuple[str, AbstractContextManager[object]]:
    """Return the first name that has no record and is not being analyzed, with its acquired lock."""
    numbers = count(1)
    while True:
        name = f"camera{next(numbers)}"
        if not (get_adaptation_directory(project, name) / RECORD_NAME).exists():
            with suppress(StudioError):
                return name, lock_adaptation(project, name)
