"""Finding label issues, optionally with a model's detections."""

from pathlib import Path

from studio.dataset.database.predictions import get_predicted_image_ids
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.inference.cache import detect_readable_images, get_detector_key
from studio.jobs import Job, Progress
from studio.models.registry import Model
from studio.processes import ParentConnection, ProcessGroup, WorkerResult, lower_priority
from studio.review.label_issues.findings import MIN_LISTED_SCORE, query_ranked_image_ids
from studio.review.label_issues.ranking import apply_default_statuses, rank_label_issues


def find_label_issues(
    project: Project,
    selection: Selection | None = None,
    model: Model | None = None,
    job: Job | None = None,
    min_score: float = MIN_LISTED_SCORE,
) -> list[int]:
    """Find the label issues in `selection`, and return the ids of the affected images by descending score.

    The new findings replace the stored ones. If `model` is given, its detections are used too. Images
    that score below `min_score` are stored but not returned.
    """
    job, selection = (
        job or Job(),
        apply_default_statuses((selection or Selection()).resolve_names(project.db)),
    )
    detector_key = get_detector_key(model) if model else None
    if model and detector_key:
        cached_ids = get_predicted_image_ids(project, detector_key)
        uncached_images = [image for image in project.images(selection) if image.id not in cached_ids]
        for _ in detect_readable_images(project, model, uncached_images, job):
            pass
    job.report_progress("Finding label issues")
    # In a child process, because a thread would hold the GIL and delay the window's key handling.
    with ProcessGroup("label issue") as processes:
        processes.start(f"{__name__}:run_ranking_worker", project.directory, selection, detector_key)
        while not isinstance(message := processes.receive()[1], WorkerResult):
            job.raise_if_stopping("The search was stopped. The label issues found so far are stored.")
            if isinstance(message, Progress):
                job.report_progress(message.stage, message.done, message.total, message.note)
    return query_ranked_image_ids(project, selection, min_score).tolist()


def run_ranking_worker(
    parent: ParentConnection, project_directory: Path, selection: Selection, detector_key: str | None
) -> None:
    lower_priority()
    with Project(project_directory) as project:
        rank_label_issues(project, selection, detector_key, Job(parent.send))
