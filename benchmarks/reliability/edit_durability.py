"""Kills the window repeatedly during edits, and counts the edits that were painted but not stored."""

import argparse
import json
import random
import signal
import tempfile
import threading
from pathlib import Path

from benchmarks.support.processes import run_simd3, start_driver
from studio.dataset.check import check_project
from studio.dataset.database.journal_format import encode_state
from studio.dataset.database.project import Project

WARM_UP_PAINT_COUNT = 40
ImageState = tuple[str, dict[str, str]]  # the status, and each box's JSON by id


def collect_painted_states(project_directory: Path, home_directory: str) -> dict[int, ImageState]:
    """Run the edit driver, kill it, and return each image's last painted state."""
    states = {}
    with start_driver("edit_driver", project_directory, home_directory) as driver:
        for index, line in enumerate(driver.stdout):
            if index == WARM_UP_PAINT_COUNT:
                threading.Timer(random.uniform(0, 0.3), driver.kill).start()
            if line.endswith("\n"):
                image_id, status, boxes = json.loads(line)
                states[image_id] = status, boxes
    assert driver.returncode == -signal.SIGKILL, "the window exited before it was killed"
    return states


def list_valid_states(project: Project, image_id: int) -> list[ImageState]:
    """The stored state, with and without the edits that can be stored after the image's last paint.

    Those are a status change, which advances to the next image, and the edit in progress at the kill.
    """
    current_boxes = {str(box.id): encode_state(box) for box in project.boxes(image_id)}
    sql = "SELECT box_id, before FROM changes WHERE image_id = ? AND entry_id = (SELECT max(id) FROM journal)"
    reverted_boxes = {str(box_id): state for box_id, state in project.db.execute(sql, [image_id]) if box_id}
    previous_boxes = {
        box_id: state for box_id, state in (current_boxes | reverted_boxes).items() if state != "null"
    }
    sql = "SELECT before FROM changes WHERE image_id = ? AND box_id IS NULL ORDER BY id DESC"
    statuses = [project.get_image(image_id).status, json.loads(project.query_value(sql, image_id) or "null")]
    return [(status, boxes) for status in statuses for boxes in (current_boxes, previous_boxes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="any labelled source that `simd3 import` reads")
    parser.add_argument("--kills", type=int, default=50)
    options = parser.parse_args()
    lost_count = painted_count = edit_count = 0
    with tempfile.TemporaryDirectory() as home_directory:
        run_simd3("import", project_directory := Path(home_directory, "project"), options.dataset, "--link")
        for _ in range(options.kills):
            states = collect_painted_states(project_directory, home_directory)
            painted_count += len(states)
            with Project(project_directory) as project:
                lost_count += sum(
                    state not in list_valid_states(project, image_id) for image_id, state in states.items()
                )
                edit_count = project.query_value("SELECT count(*) FROM journal")
                assert check_project(project).ok, "the database is corrupt"
    print(f"{options.kills} kills during {edit_count:,} edits.")
    print(f"Of {painted_count:,} painted images, {lost_count} lost an edit.")
