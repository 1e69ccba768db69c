"""Creation, queueing and supervision of training runs."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from filelock import Timeout

from studio import __version__
from studio.dataset.database.project import Project
from studio.dataset.database.runs import TrainingCurve, get_stored_status
from studio.dataset.splits.assignment import ensure_validation_split
from studio.errors import JobStoppedError, StudioError
from studio.evaluation.evaluator import FINAL_EVALUATION_IMAGE_COUNT, evaluate_run
from studio.jobs import Job
from studio.models.architectures import ARCHITECTURES, COMMON_MODELS, STARTER
from studio.models.pretrained import require_backbone
from studio.models.process import (
    OUT_OF_MEMORY_MESSAGE,
    create_temporary_directory,
    is_out_of_memory_message,
    start_ultralytics_process,
)
from studio.models.registry import Model, find_model, get_starter_model
from studio.models.runs import (
    Run,
    add_run,
    create_activity_lock,
    find_run,
    list_runs,
    update_run,
)
from studio.models.training_options import TrainingOptions
from studio.processes import WorkerResult
from studio.train.channel import BatchFinished, TrainerChannel, TrainerEvent, TrainingStarted, WeightsSaved
from studio.train.snapshot import select_image_ids
from studio.train.spec import build_training_request

STOP_GRACE_S = 20  # time without events after a stop request, before the process is terminated
_TRAINER_ENTRY_POINT = "studio.train.network.trainer:run_trainer"
_LOG_TAIL_BYTES = 20_000


def train_detector(
    project: Project,
    options: TrainingOptions | None = None,
    job: Job | None = None,
    final_evaluation: bool = True,
) -> Run:
    """Create a run with `options`, train it immediately, and return it. Stopping `job` pauses the run."""
    job = job or Job()
    job.report_progress("Selecting images")
    return train_run(
        project, create_run(project, options or TrainingOptions(), "paused", job).name, job, final_evaluation
    )


def create_run(
    project: Project, options: TrainingOptions, status: str = "queued", job: Job | None = None
) -> Run:
    """Validate `options`, then store and return a run with a snapshot of its image ids.

    Raise `StudioError` if `options` are invalid.
    """
    options = replace(options.apply_preset(), selection=options.selection.resolve_names(project.db))
    settings = options.to_settings() | {"software": __version__}
    if initial_model := _find_initial_model(project, options):
        settings |= {
            "parent": initial_model.run and initial_model.run.key,
            "start": STARTER if initial_model == get_starter_model() else str(initial_model.path),
            "start_sha256": initial_model.digest,
        }
    for name in ARCHITECTURES[options.model].backbone_names if options.model in ARCHITECTURES else ():
        require_backbone(name)
    if split_note := ensure_validation_split(project, job):
        settings["split_note"] = split_note
        (job or Job()).warn(split_note)
    image_ids = select_image_ids(project, options)
    return add_run(project, image_ids["train"] + image_ids["val"], settings, status)


def _find_initial_model(project: Project, options: TrainingOptions) -> Model | None:
    if options.start_from and options.model not in ARCHITECTURES:
        raise StudioError("--start-from needs an architecture as the model, such as yolov5m.")
    if options.model in ARCHITECTURES:
        return find_model(project, options.start_from) if options.start_from else None
    return find_model(project, options.model, *COMMON_MODELS)


def resume_training(project: Project, job: Job) -> list[Run]:
    """Resume the newest paused or interrupted run, then train the queued runs. Return the trained runs."""
    resumable_runs = [run for run in list_runs(project) if run.is_resumable and run.status != "failed"]
    if not resumable_runs:
        raise StudioError("No run is paused, interrupted or queued. `simd3 runs` lists them.")
    if interrupted_runs := [run for run in resumable_runs if run.status != "queued"]:
        queue_run(
            project, min(interrupted_runs, key=lambda run: (not run.checkpoint_path.is_file(), -run.id)).name
        )
    return train_queue(project, job)


def queue_run(project: Project, name: str) -> None:
    """Put a paused, interrupted or failed run back in the queue."""
    with project.transaction():
        update_run(project, _find_resumable_run(project, name), status="queued")


def _find_resumable_run(project: Project, name: str) -> Run:
    run = find_run(project, name)
    if not run.is_resumable:
        remedy = (
            f" To continue from its weights, fine-tune it: --model {name}." if run.weights.is_file() else ""
        )
        raise StudioError(f"{name} is {run.status}, and cannot be resumed.{remedy}")
    return run


def train_queue(project: Project, job: Job) -> list[Run]:
    """Train the queued runs, oldest first, until one is paused, and return them.

    A failed run does not stop the queue. One `StudioError` for all failures is raised at the end.
    """
    trained_runs: list[Run] = []
    failures = []
    while not job.is_stopping and (
        queued_runs := [run for run in list_runs(project) if run.status == "queued"]
    ):
        try:
            trained_runs.append(train_run(project, queued_runs[-1].name, job))
        except StudioError as error:
            failures.append(f"{queued_runs[-1].name}: {error}")
            if get_stored_status(project, queued_runs[-1].id) == "queued":
                break
        else:
            if trained_runs[-1].status == "paused":
                break
    if failures:
        raise StudioError("\n".join(failures))
    return trained_runs


def train_run(project: Project, name: str, job: Job, final_evaluation: bool = True) -> Run:
    """Start or resume the run `name`, and return its updated record.

    If `final_evaluation` is true, evaluate the run when it finishes.
    """
    run = _find_resumable_run(project, name)
    run.directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = create_activity_lock(run.directory).acquire()
    except Timeout:
        raise StudioError(f"{name} is being trained by another program.") from None
    with lock:
        status = "failed"
        update_run(project, run, status="training", scores=None)
        try:
            if _Supervisor(project, run, job).supervise_training():
                status = "finished"
            else:
                status = "stopped" if get_stored_status(project, run.id) == "stopping" else "paused"
            if status != "paused":
                run.checkpoint_path.unlink(missing_ok=True)
        except KeyboardInterrupt:
            status = "paused"
            raise
        finally:
            update_run(project, run, status=status)
    if status == "finished" and final_evaluation and not job.is_stopping:
        with suppress(JobStoppedError):
            evaluate_run(project, find_run(project, name), FINAL_EVALUATION_IMAGE_COUNT, job)
    return find_run(project, name)


class _Supervisor:
    """Starts the training process, stores its events in the database and forwards stop requests."""

    def __init__(self, project: Project, run: Run, job: Job) -> None:
        self._project, self._run, self._job = project, run, job
        self._settings, self._curve = dict(run.settings), list(run.curve)
        self._has_started = self._is_complete = False
        self._max_batch_s, self._last_event_at = 0.0, time.monotonic()

    def supervise_training(self) -> bool:
        """Run the training process until it exits. Return whether it reached its epoch or time limit."""
        self._job.report_progress("Starting the trainer")
        request = build_training_request(self._project, self._run)
        log_path = self._run.directory / "training.log"
        with create_temporary_directory() as directory:
            channel = TrainerChannel(directory)
            channel.create_files()
            process = start_ultralytics_process(
                "training", _TRAINER_ENTRY_POINT, request, log_path=log_path, directory=directory
            )
            try:
                with process as (processes, _):
                    has_exited = False
                    while not has_exited and not (channel.is_stop_requested and self._can_terminate()):
                        if self._is_stop_requested():
                            channel.request_stop()
                        has_exited = isinstance(processes.receive()[1], WorkerResult)
                        for event in channel.read_events():
                            self._handle_event(event)
            except RuntimeError as error:
                # With several GPUs, the cause appears only in the workers' output.
                log_tail = log_path.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
                if is_out_of_memory_message(log_tail):
                    raise StudioError(OUT_OF_MEMORY_MESSAGE.format(task_name="training")) from error
                if str(error).startswith("CalledProcessError"):
                    raise StudioError(
                        f"Training on several GPUs failed. The cause is in {log_path}"
                    ) from error
                raise
        return self._is_complete

    def _is_stop_requested(self) -> bool:
        return self._job.is_stopping or get_stored_status(self._project, self._run.id) != "training"

    def _can_terminate(self) -> bool:
        """Return whether the training process may be terminated after a stop request.

        That is so if training has not started, or if no event has arrived within the timeout.
        """
        idle_s = time.monotonic() - self._last_event_at
        return not self._has_started or idle_s > STOP_GRACE_S + 3 * self._max_batch_s

    def _handle_event(self, event: TrainerEvent) -> None:
        interval_s, self._last_event_at = time.monotonic() - self._last_event_at, time.monotonic()
        match event:
            case TrainingStarted(settings, first_epoch):
                self._has_started = True
                if warning := settings["device_warning"]:
                    self._job.warn(warning)
                self._save_progress(
                    settings, [point for point in self._curve if point["epoch"] < first_epoch]
                )
            case BatchFinished(progress_fraction, epoch):
                self._max_batch_s = max(self._max_batch_s, interval_s)
                map50_text = f", mAP50 {self._curve[-1]['map50']:.2f} on its curve" if self._curve else ""
                note = f"{self._run.name}, epoch {epoch}{map50_text}"
                self._job.report_progress("Training", progress_fraction, 1, note)
            case WeightsSaved(curve_points, settings, is_complete):
                self._is_complete = is_complete
                self._save_progress(settings, self._curve + curve_points)

    def _save_progress(self, settings: dict[str, Any], curve: TrainingCurve) -> None:
        self._settings, self._curve = self._settings | settings, curve
        update_run(self._project, self._run, settings=self._settings, curve=curve)
