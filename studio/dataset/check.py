"""Checking a project's database and image files."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from studio.dataset.database.checks import JsonColumn, find_corruption, find_invalid_rows
from studio.dataset.database.project import Project, make_database_error
from studio.dataset.database.sources import get_source_directory
from studio.dataset.database.trash import list_trash
from studio.dataset.fingerprints import FingerprintCache
from studio.dataset.importing.unpacking import delete_abandoned_directories
from studio.dataset.verification import find_file_problem
from studio.jobs import Job


@dataclass(frozen=True)
class CheckReport:
    """The result of `check_project`.

    `file_problems` describes each unusable file by image id; files of rejected images are not checked.
    `stray_files` have no database row, and are not errors: an interrupted capture overwrites them when it
    resumes.
    """

    image_count: int
    database_problems: list[str]
    file_problems: dict[int, str]
    stray_files: list[str]
    repaired_count: int = 0
    rejected_count: int = 0

    @property
    def problems(self) -> list[str]:
        return [*self.database_problems, *self.file_problems.values()]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def summary(self) -> str:
        counts = {
            "Rendered again": self.repaired_count,
            "Rejected": self.rejected_count,
            "Problems": len(self.problems),
        }
        parts = [f"{name}: {count:,}." for name, count in counts.items() if count]
        return " ".join([f"Checked {self.image_count:,} images{': no problems' * self.ok}.", *parts])

    def to_dict(self) -> dict[str, Any]:
        """Return the report under the `--json` keys of `simd3 check`."""
        return {
            "ok": self.ok,
            "images": self.image_count,
            "problems": self.problems,
            "stray_files": self.stray_files,
            "repaired": self.repaired_count,
            "rejected": self.rejected_count,
        }


def check_project(
    project: Project, job: Job | None = None, json_columns: Iterable[JsonColumn] = ()
) -> CheckReport:
    """Validate the database, including `json_columns`, and each image file, and return a report.

    The only change to `project` is that the temporary directories of interrupted imports are deleted.
    """
    job = job or Job()
    job.report_progress("Checking the database")
    if not project.read_only:
        delete_abandoned_directories(project.directory)
    # Listed before the rows are read, so that a capture in progress adds few stray files.
    stray_paths: set[str] = set()
    for directory, _, names in os.walk(project.directory / "images"):
        relative_directory = Path(directory).relative_to(project.directory).as_posix()
        stray_paths.update(f"{relative_directory}/{name}" for name in names if name[0] != ".")
    try:
        with project.read_transaction():
            if errors := find_corruption(project.db):
                return CheckReport(0, errors, {}, [])
            problems, images = find_invalid_rows(project.db, json_columns), project.images()
            trash_prefixes = tuple(
                f"{get_source_directory(entry.source_id).as_posix()}/" for entry in list_trash(project)
            )
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise make_database_error(project.directory, error) from error
    file_problems, cache = {}, FingerprintCache()
    for index, image in enumerate(sorted(images, key=lambda image: image.id)):
        job.report_file_progress("Checking", index, len(images))
        stray_paths.discard(image.path)
        if image.status != "rejected" and (problem := find_file_problem(project, image, cache)):
            file_problems[image.id] = f"{image.path}: {problem}"
    return CheckReport(
        len(images),
        problems,
        file_problems,
        sorted(path for path in stray_paths if not path.startswith(trash_prefixes)),
    )
