"""One progress report for all the steps of an adaptation."""

from itertools import takewhile

from studio.jobs import Job, Progress
from studio.workflows.adaptation.records import Step

STAGE = "Adapting"
# Each step's percentage of the time, for a few minutes of full-HD footage.
STEP_WEIGHTS = {Step.ANALYSIS: 3, Step.TRACKING: 20, Step.CAPTURE: 17, Step.TRAINING: 35, Step.EVALUATION: 25}


def start_step(job: Job, step: Step, start: float = 0, end: float = 1) -> Job:
    """Return a subjob of `job` whose progress is the part of `step` from the fraction `start` to `end`."""
    previous_weight = sum(STEP_WEIGHTS[other] for other in takewhile(lambda other: other != step, Step))

    def report_progress(progress: Progress) -> None:
        fraction = start + (end - start) * (min(progress.done / progress.total, 1) if progress.total else 0)
        note = f"{step}: {progress.note}" if progress.note else str(step)
        done = previous_weight + fraction * STEP_WEIGHTS[step]
        job.report_progress(STAGE, done, sum(STEP_WEIGHTS.values()), note, step)

    job.raise_if_stopping()
    report_progress(Progress(STAGE))
    return job.create_subjob(report_progress)


def start_recording(job: Job) -> Job:
    """Return a subjob of `job` for recording a stream. It is a stage of its own, since it takes real time."""
    return job.create_subjob(
        lambda progress: job.report_progress(
            progress.stage, progress.done, progress.total, progress.note, Step.ANALYSIS
        )
    )
