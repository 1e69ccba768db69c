import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from studio.dataset.check import check_project
from studio.dataset.database import migrations
from studio.dataset.database.predictions import get_predicted_image_ids, prune_predictions, write_predictions
from studio.dataset.database.project import Project
from studio.dataset.database.sources import add_source
from studio.dataset.trash import delete_source
from studio.errors import StudioError
from tests.samples import DRONE_BOX, add_layout, read_file_contents, read_labels_by_name


@pytest.mark.parametrize("create", [False, True])
def test_non_empty_directory_is_rejected_and_unchanged(tmp_path, create):
    (tmp_path / "unrelated.jpg").write_bytes(b"content")
    with pytest.raises(StudioError, match="is not a project"):
        Project(tmp_path, create=create)
    assert [path.name for path in tmp_path.iterdir()] == ["unrelated.jpg"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [("PRAGMA user_version = 99", "newer"), ("PRAGMA application_id = 7", "another program")],
)
def test_newer_format_or_other_application_is_rejected_and_unchanged(project, sql, message):
    project.db.execute(sql)
    project.close()
    expected_contents = read_file_contents(project.directory)
    with pytest.raises(StudioError, match=message):
        Project(project.directory)
    assert read_file_contents(project.directory) == expected_contents


def test_corrupt_database_raises_an_error(tmp_path):
    (tmp_path / "project.db").write_text("not a database " * 100)
    with pytest.raises(StudioError, match=r"project\.db is damaged"):
        Project(tmp_path)


def test_database_is_backed_up_before_a_migration(project, monkeypatch):
    add_layout(project, "a")
    version = len(migrations.MIGRATIONS)
    monkeypatch.setattr(
        migrations, "MIGRATIONS", [*migrations.MIGRATIONS, lambda db: db.execute("CREATE TABLE later (x)")]
    )
    with Project(project.directory) as migrated_project:
        assert migrated_project.query_value("PRAGMA user_version") == version + 1
        assert read_labels_by_name(migrated_project) == read_labels_by_name(project)
    with closing(sqlite3.connect(project.directory / f"project.db.format-{version}.backup")) as backup:
        assert backup.execute("SELECT count(*) FROM images").fetchone() == (5,)
        assert backup.execute("PRAGMA user_version").fetchone() == (version,)


def test_failed_migration_is_rolled_back(project, monkeypatch):
    add_layout(project, "a")

    def run_invalid_migration(db):
        db.executescript("DELETE FROM boxes; SELECT nonsense;")

    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, run_invalid_migration])
    with pytest.raises(StudioError):
        Project(project.directory)
    assert project.query_value("SELECT count(*) FROM boxes") == 10


def test_source_names_are_unique_and_sanitized(project):
    names = [add_source(project, "take", name, {}).name for name in ("../a b", "A/B", "??")]
    assert names == ["a-b", "A-B-2", "take"]


def test_deleting_a_source_leaves_other_sources_unchanged(project):
    add_layout(project, "kept")
    expected_contents = read_labels_by_name(project), read_file_contents(project.directory / "images")
    delete_source(project, add_layout(project, "deleted"))
    assert (
        read_labels_by_name(project),
        read_file_contents(project.directory / "images"),
    ) == expected_contents


def test_settings_are_listed_by_literal_prefix_and_deleted(project):
    for key in ("preset* b", "preset* A", "presets", "Preset* c"):
        project.set_setting(key, "1")
    assert project.list_setting_keys("preset* ") == ["preset* A", "preset* b"]
    project.delete_setting("preset* A")
    assert (project.get_setting("preset* A"), project.get_setting("preset* b")) == (None, "1")


def test_attributes_are_mapped_to_their_stored_column_names(project):
    add_layout(project, "a", 1, [replace(DRONE_BOX, visible_fraction=0.5)], background_key="x")
    assert project.db.execute("SELECT backdrop, visible_share FROM images, boxes").fetchall() == [("x", 0.5)]
    assert (project.get_image(1).background_key, project.boxes(1)[0].visible_fraction) == ("x", 0.5)


def test_pruning_keeps_retained_and_newest_detectors(project):
    add_layout(project, "a", 1)
    for detector in "abcdef":
        write_predictions(project, detector, [(project.get_image(1), [])])
    prune_predictions(project, iter("b"))
    assert [detector for detector in "abcdef" if get_predicted_image_ids(project, detector)] == [*"bdef"]


def test_check_reports_invalid_boxes_and_missing_or_corrupt_files(project):
    add_layout(project, "a")
    assert check_project(project).ok
    missing_path, truncated_path, zeroed_path, *_ = (project.file_of(image) for image in project.images())
    missing_path.unlink()
    truncated_path.write_bytes(truncated_path.read_bytes()[:100])
    zeroed_path.write_bytes(bytes(zeroed_path.stat().st_size))
    (project.directory / "images" / "stray.jpg").touch()
    project.db.execute("UPDATE boxes SET x2 = 9999 WHERE id = 10")
    report = check_project(project)
    assert [problem.split(": ")[1].split()[0] for problem in report.problems] == [
        "box",
        "missing",
        "truncated",
        "damaged",
    ]
    assert report.stray_files == ["images/stray.jpg"]
