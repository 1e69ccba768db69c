"""Re-rendering or rejecting images whose files are missing or damaged."""

from collections.abc import Iterable
from dataclasses import replace

from studio.capture.rerendering import RerenderedImage, rerender_images
from studio.dataset.check import CheckReport
from studio.dataset.database.project import Project
from studio.dataset.database.sources import replace_image_file
from studio.dataset.records import Box
from studio.jobs import Job
from studio.review.changes import Change
from studio.review.history import read_original_boxes
from studio.review.journal import Journal
from studio.workflows.diagnosis import check_whole_project

NO_SCENARIO_REASON = "the built-in simulator did not make it, or no longer has its site and actors"
LABEL_MISMATCH_REASON = "rendering it again gave other labels"


def repair_project(project: Project, job: Job | None = None) -> CheckReport:
    """Check `project`, re-render its missing or damaged images, and return the updated report.

    A re-rendered image is stored only if its labels match the original's.
    """
    job = job or Job()
    report = check_whole_project(project, job)
    if not report.file_problems:
        return report
    project.require_writable()
    reasons = dict.fromkeys(report.file_problems, NO_SCENARIO_REASON)
    for rerendered_image in rerender_images(project, project.list_images_by_id([*report.file_problems]), job):
        if _matches_original(project, rerendered_image):
            replace_image_file(project, rerendered_image.original, rerendered_image.replacement.jpeg)
            del reasons[rerendered_image.original.id]
        else:
            reasons[rerendered_image.original.id] = LABEL_MISMATCH_REASON
    remaining_problems = {
        image_id: f"{report.file_problems[image_id]}; {reason}" for image_id, reason in reasons.items()
    }
    return replace(
        report,
        file_problems=remaining_problems,
        repaired_count=len(report.file_problems) - len(remaining_problems),
    )


def reject_lost_images(project: Project, report: CheckReport) -> CheckReport:
    """Reject the images in `report.file_problems` as one undo step, and return the updated report.

    The labels of the rejected images are kept.
    """
    with project.transaction():
        images = project.list_images_by_id([*report.file_problems])
        changes = [Change(image.id, None, image.status, "rejected") for image in images]
        return replace(
            report,
            file_problems={},
            rejected_count=Journal(project).record_changes("reject lost images", changes),
        )


def _matches_original(project: Project, rerendered: RerenderedImage) -> bool:
    original_image, replacement = rerendered.original, rerendered.replacement.image
    is_same_view = (original_image.background_key, original_image.width, original_image.height) == (
        replacement.background_key,
        replacement.width,
        replacement.height,
    )
    return is_same_view and _list_label_keys(
        read_original_boxes(project, original_image.id)
    ) == _list_label_keys(rerendered.replacement.boxes)


def _list_label_keys(boxes: Iterable[Box]) -> list[tuple]:
    return sorted((box.track or "", box.class_id, box.corners, box.ignored) for box in boxes)
