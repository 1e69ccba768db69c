"""Copying a selection into a separate project, in which every image and box keeps its id."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from studio.dataset.database.handovers import copy_image_rows, insert_handover, set_image_path
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.files import copy_file, replace_directory_atomic, require_free_space
from studio.dataset.names import resolve_path
from studio.dataset.records import Image
from studio.errors import StudioError
from studio.jobs import Job
from studio.review.journal import ANNOTATOR_SETTING

KEY_SETTING = "hand-over"
# Box ids reserved for each hand-over, so that boxes drawn there keep their ids when merged.
RESERVED_ID_COUNT = 10_000_000


@dataclass(frozen=True)
class HandoverReport:
    directory: Path
    image_count: int
    missing_files: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"folder": self.directory, "images": self.image_count, "missing_files": self.missing_files}

    @property
    def summary(self) -> str:
        lines = [
            f"The hand-over is in {self.directory}. Images: {self.image_count:,}.",
            "Send that directory. To merge the work, only its project.db needs to come back.",
        ]
        if self.missing_files:
            lines.append(f"Missing files: {len(self.missing_files):,}, such as {self.missing_files[0]}.")
        return "\n".join(lines)


def get_handover_key(project: Project) -> str | None:
    """Return the hand-over's unique key, or None if `project` is not a hand-over."""
    return project.get_setting(KEY_SETTING)


def create_handover(
    project: Project,
    output_directory: Path | str,
    selection: Selection | None = None,
    annotator: str = "",
    job: Job | None = None,
) -> HandoverReport:
    """Copy the images of `selection` into a new project at `output_directory`, and return a report.

    The directory is created atomically. Edits made in it are attributed to `annotator`, if given.
    """
    job, output_directory = job or Job(), resolve_path(output_directory)
    project.require_writable()
    if get_handover_key(project):
        raise StudioError(
            f"{project.directory} is itself a hand-over. Hand over from the project it came from."
        )
    _require_empty_directory(output_directory)
    if output_directory.is_relative_to(project.directory / "images"):
        raise StudioError(f"{output_directory} is inside the project's images directory. Choose another.")
    if not (images := project.images((selection or Selection()).resolve_names(project.db))):
        raise StudioError("There are no images to hand over: none is selected.")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    require_free_space(output_directory.parent, sum(image.file_size for image in images), "this hand-over")
    with replace_directory_atomic(output_directory) as temporary_directory:
        with Project(temporary_directory, create=True) as handover:
            copy_image_rows(project, handover, [image.id for image in images])
            missing_names = _copy_files(project, handover, images, job)
            _register_handover(project, handover, annotator.strip())
        # Checked again, since the rename would replace files that were added during the copy.
        _require_empty_directory(output_directory)
    return HandoverReport(output_directory, len(images), missing_names)


def _require_empty_directory(directory: Path) -> None:
    if directory.is_file() or (directory.exists() and any(directory.iterdir())):
        raise StudioError(f"{directory} is in use. Hand over to a new or empty directory.")


def _copy_files(project: Project, handover: Project, images: list[Image], job: Job) -> list[str]:
    missing_names = []
    with handover.transaction():
        for index, image in enumerate(images):
            job.report_file_progress("Copying images", index, len(images))
            path = image.path
            if not path.startswith("images/"):
                path = f"images/linked/{image.id}{Path(path).suffix.lower()}"
                set_image_path(handover, image.id, path)
            if project.file_of(image).is_file():
                (handover.directory / path).parent.mkdir(parents=True, exist_ok=True)
                copy_file(project.file_of(image), handover.directory / path)
            else:
                missing_names.append(image.name)
    return missing_names


def _register_handover(project: Project, handover: Project, annotator: str) -> None:
    key = uuid.uuid4().hex
    with project.transaction(), handover.transaction():
        insert_handover(project, handover, key, annotator)
        last_box_id = project.get_last_id("boxes")
        project.set_last_id("boxes", last_box_id + RESERVED_ID_COUNT)
        handover.set_last_id("boxes", last_box_id)
        handover.set_setting(KEY_SETTING, key)
        handover.set_setting(ANNOTATOR_SETTING, annotator)
