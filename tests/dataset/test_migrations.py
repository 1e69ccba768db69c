import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from studio.capture.plans.plan_file import load_plan
from studio.dataset.check import check_project
from studio.dataset.database import migrations
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.statistics import compute_statistics
from studio.dataset.exporting.export import export_dataset, list_exports
from studio.models.runs import find_run
from studio.review.collaboration.conflicts import list_open_conflicts
from studio.review.editor import Editor
from studio.review.history import list_events
from studio.review.label_issues.findings import query_ranked_image_ids
from studio.review.tracks import find_track_box_ids
from tests.samples import BIRD_BOX, DRONE_BOX, create_database_in_format, read_labels_by_name


@pytest.mark.parametrize("version", range(1, len(migrations.MIGRATIONS)))
def test_migration_preserves_rows_and_undo_history(tmp_path, version):
    create_database_in_format(tmp_path, version)
    with Project(tmp_path) as project:
        assert project.query_value("PRAGMA user_version") == len(migrations.MIGRATIONS)
        assert [image.status for image in project.images()] == ["unreviewed", "accepted"]
        assert compute_statistics(project).boxes == {"drone": 2, "bird": 2}
        assert [event.action for event in list_events(project)][-2:] == ["delete box", "adjust box"]
        journal = Editor(project, "first").journal
        journal.redo()
        assert project.boxes(2)[0].ignored
        while journal.undo():
            pass
        for image in project.images():
            assert [box.corners for box in project.boxes(image.id)] == [DRONE_BOX.corners, BIRD_BOX.corners]
    with closing(sqlite3.connect(tmp_path / f"project.db.format-{version}.backup")) as backup:
        sql = "SELECT user_version, count(*) FROM pragma_user_version, boxes"
        assert backup.execute(sql).fetchone() == (version, 4)


def test_format_4_project_opens_with_all_its_data(tmp_path):
    """Check that a format 4 project keeps its labels, history, run and export after migration.

    `expected.json` has the values that the format 4 release read from the archive, which is never
    regenerated.
    """
    shutil.unpack_archive(Path(__file__).with_name("format-4.zip"), tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_bytes())
    with Project(tmp_path / "project") as project:
        assert check_project(project).ok
        assert json.loads(json.dumps(read_labels_by_name(project))) == expected["labels"]
        assert compute_statistics(project).to_dict().items() >= expected["stats"].items()
        events = [[event.author, event.action, event.image_name] for event in list_events(project)]
        assert events == expected["history"]
        run, [export] = find_run(project, "run1"), list_exports(project)
        assert (run.status, run.model, run.scores["map50"]) == ("finished", "compact", expected["map50"])
        assert (export.directory.name, export.labels_changed) == ("first", True)
        assert load_plan("small", project.directory).images == 12
        assert len(query_ranked_image_ids(project, Selection()))
        [frame] = (image for image in project.images() if image.name == "clip ü-2.jpg")
        [interpolated_box] = (box for box in project.boxes(frame.id) if box.origin == "interpolation")
        assert len(find_track_box_ids(project, frame, interpolated_box)) == 6
        assert export_dataset(project, tmp_path / "out").images == 17

        journal = Editor(project, "first").journal
        journal.redo()  # a merge
        assert [conflict.author for conflict in list_open_conflicts(project)] == ["second"]
        while journal.undo():
            pass
        origins = {box.origin for image in project.images() for box in project.boxes(image.id)}
        assert origins == {"simulator", "import"}


def unpack_project(version, directory):
    """Unpack the project of format `version` into `directory`, and return its expected contents.

    Each archive has a capture, an import, an export, a run and three edits. The last release with that format
    wrote the archive and its `expected.json`; neither is ever regenerated.
    """
    shutil.unpack_archive(Path(__file__).with_name(f"written-by-format-{version}.zip"), directory)
    return json.loads((directory / "expected.json").read_bytes())


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_project_from_an_earlier_release_opens_with_all_its_data(simd3, tmp_path, version):
    expected = unpack_project(version, tmp_path)

    def assert_contents():
        with Project("project") as project:
            assert json.loads(json.dumps(read_labels_by_name(project))) == expected["labels"]
            run, [export] = find_run(project, "run1"), list_exports(project)
            assert (run.status, run.model, len(run.curve)) == ("finished", "compact", 1)
            assert "map50" in run.scores and run.labels_changed and export.labels_changed
            assert [event.action for event in list_events(project)][-2:] == ["accept image", "draw box"]
        assert simd3("check", "project", "--json")["ok"]

    assert_contents()
    with Project("project") as project:
        assert {image.name: image.split for image in project.images()} == expected["splits"]
    simd3("remove", "project", "photos", "--yes")
    simd3("trash", "project", "--restore", "photos")
    assert_contents()
    simd3("restore", "project", f"project/project.db.format-{version}.backup")
    assert_contents()
    assert simd3("export", "project", "out", "--json")["images"] == 12


def test_partially_merged_format_4_handover_merges_its_remaining_edit(simd3, tmp_path):
    unpack_project(4, tmp_path)
    simd3("remove", "project", "photos", "--yes")
    simd3("trash", "project", "--restore", "photos")
    report = simd3("merge", "project", "batch", "--json")
    assert (report["changes"], report["conflicts"], report["left_out"]) == (1, 0, [])
    assert simd3("merge", "project", "batch", "--json")["changes"] == 0


def test_new_project_has_no_backups(project):
    assert not list(project.directory.glob("*.backup"))
