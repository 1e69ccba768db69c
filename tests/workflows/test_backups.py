"""Tests of automatic backups, restoring a backup, and the trash commands."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from studio.dataset.database.project import Project
from studio.dataset.database.sources import NewImage, add_images
from studio.dataset.locations import get_default_directory, is_synced
from studio.dataset.records import Image
from studio.errors import DamagedDatabaseError
from studio.review.editor import Editor
from studio.workflows.backups import AUTOMATIC_DIRECTORY, DAY_S, create_automatic_backup, list_backups
from studio.workflows.json_columns import JSON_COLUMNS
from tests.samples import (
    GREY_JPEG,
    HEIGHT,
    WIDTH,
    add_layout,
    read_file_contents,
    read_named_boxes,
    write_files,
)

FORMAT_4_ARCHIVE = Path(__file__).parents[1] / "dataset" / "format-4.zip"


def zero_root_page(database_path, name="boxes"):
    with closing(sqlite3.connect(database_path)) as connection:
        sql = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        root_page, page_size = connection.execute(sql, [name]).fetchone()
    with database_path.open("r+b") as stream:
        stream.seek((root_page - 1) * page_size)
        stream.write(bytes(page_size))


def read_boxes(directory):
    with Project(directory) as project:
        return read_named_boxes(project)


def test_an_unchanged_or_recently_backed_up_database_is_skipped(project):
    assert not create_automatic_backup(project, "opening")
    add_layout(project, "a")
    path = create_automatic_backup(project, "opening")
    project.db.execute("PRAGMA wal_checkpoint")
    assert path and not create_automatic_backup(project, "opening")
    Editor(project).delete([1])
    assert not create_automatic_backup(project, "daily", max_age_s=DAY_S)
    os.utime(path, (0, path.stat().st_mtime - DAY_S))
    assert create_automatic_backup(project, "daily", max_age_s=DAY_S)
    assert [backup.description for backup in list_backups(project.directory)] == ["daily", "on opening"]


def test_rotation_keeps_the_newest_backups_and_earlier_days(project):
    add_layout(project, "a")
    times = [datetime.now(UTC) - timedelta(days=days) for days in range(1, 6)]
    old_names = [f"{time:%Y%m%dT%H%M%S.%fZ}-daily.db" for time in times]
    directory = write_files(
        project.directory / AUTOMATIC_DIRECTORY, dict.fromkeys([*old_names, "mine.db"], "x")
    )
    new_names = []
    for box_id in range(1, 7):
        Editor(project).delete([box_id])
        new_names.append(create_automatic_backup(project, "opening").name)
    assert {path.name for path in directory.glob("*.db")} == {*new_names[-3:], *old_names[:3], "mine.db"}


@pytest.mark.parametrize("damage", ["boxes", "boxes_class", "json"])
def test_a_damaged_database_is_never_backed_up(simd3, project, damage):
    add_layout(project, "a")
    create_automatic_backup(project, "opening")
    if damage == "json":
        with project.transaction():
            project.db.execute("UPDATE sequences SET cursor = '{\"stXp\": 1}'")
    project.close()
    if damage != "json":
        zero_root_page(project.directory / "project.db", damage)
    expected_files = read_file_contents(project.directory / "backups")
    with Project(project.directory) as damaged_project, pytest.raises(DamagedDatabaseError):
        create_automatic_backup(damaged_project, "opening")
    assert "is damaged" in simd3("backup", project.directory, "copy.db", status=1)
    assert read_file_contents(project.directory / "backups") == expected_files and not [
        *Path().glob("copy.db*")
    ]
    simd3("remove", project.directory, "a", status=int(damage != "json"))


def test_a_command_backs_up_the_state_before_it(simd3, project):
    add_layout(project, "a")
    project.close()
    simd3("stats", project.directory)
    assert not list_backups(project.directory)
    simd3("import", project.directory, write_files(Path("photos"), {"one.jpg": None}))
    report = simd3("restore", project.directory, "--json")
    assert report["images"] == 5
    assert simd3("restore", project.directory, report["replaced"], "--json")["images"] == 6


@pytest.mark.parametrize("damage", ["missing", "empty", "header", "page"])
def test_the_newest_valid_backup_replaces_a_damaged_database(simd3, project, damage):
    add_layout(project, "a")
    expected_boxes, database_path = read_named_boxes(project), project.directory / "project.db"
    create_automatic_backup(project, "opening")
    Editor(project).delete([1])
    zero_root_page(damaged_backup := create_automatic_backup(project, "opening"))
    project.close()
    if damage == "missing":
        database_path.unlink()
    elif damage == "page":
        zero_root_page(database_path)
    else:
        database_path.write_bytes(b"x" * 5000 * (damage == "header"))
    damaged_content = database_path.read_bytes() if damage != "missing" else None

    report = simd3("restore", project.directory, "--json")
    assert report["skipped"] == [str(damaged_backup)] and read_boxes(project.directory) == expected_boxes
    assert (report["replaced"] and Path(report["replaced"]).read_bytes()) == damaged_content
    assert simd3("check", project.directory, "--json")["ok"]


def test_restore_refuses_an_open_project_and_a_file_that_is_no_backup(simd3, project):
    add_layout(project, "a")
    assert "no backup" in simd3("restore", project.directory, status=1)
    create_automatic_backup(project, "opening")
    assert "open in another" in simd3("restore", project.directory, status=1)
    project.close()
    expected_files = read_file_contents(project.directory)
    write_files(Path(), {"empty.db": "", "text.db": "text" * 500})
    for name in ("empty.db", "text.db", "absent.db"):
        assert name in simd3("restore", project.directory, name, status=1)
    assert read_file_contents(project.directory) == expected_files


@pytest.mark.parametrize("is_readable", [True, False])
def test_captures_after_a_restore_overwrite_no_file(simd3, project, is_readable):
    def add_step(target, content):
        add_images(target, 1, [NewImage(Image(WIDTH, HEIGHT, step=1), content, [])])

    add_layout(project, "a", 1)
    create_automatic_backup(project, "opening")
    add_step(project, GREY_JPEG)
    lost_source = add_layout(project, "b", 1)
    project.close()
    expected_files = read_file_contents(project.directory / "images")
    if not is_readable:
        (project.directory / "project.db").write_bytes(b"")
    simd3("restore", project.directory)
    with Project(project.directory) as restored_project:
        add_step(restored_project, GREY_JPEG + b"other")
        assert add_layout(restored_project, "b", 1).id > lost_source.id
    assert read_file_contents(project.directory / "images").items() > expected_files.items()
    assert simd3("check", project.directory, "--json")["ok"]


def test_a_handover_made_after_the_backup_merges_after_a_restore(simd3, project):
    add_layout(project, "a")
    project.close()
    simd3("handover", project.directory, "batch")
    with Project("batch") as handover:
        Editor(handover).add_box(1, 0, (100, 10, 120, 30))
    simd3("restore", project.directory)
    simd3("merge", project.directory, "batch")
    assert read_boxes(project.directory) == read_boxes("batch")


def test_a_handover_is_protected_from_removal_and_merges_after_the_source_is_restored(simd3, project):
    for name in "abc":
        add_layout(project, name, 1)
    simd3("handover", project.directory, "batch", "--source", "a", "--source", "b")
    with Project("batch") as handover:
        Editor(handover).delete([1, 3])
    simd3("remove", project.directory, "c")
    assert "hand-over that is not merged" in simd3("remove", project.directory, "a", status=1)
    simd3("remove", project.directory, "a", "--yes")
    assert [entry["name"] for entry in simd3("trash", project.directory, "--json")] == ["a", "c"]
    assert "--yes" in simd3("trash", project.directory, "--empty", status=1)
    assert len(simd3("merge", project.directory, "batch", "--json")["left_out"]) == 1

    simd3("trash", project.directory, "--restore", "a")
    assert not simd3("merge", project.directory, "batch", "--json")["left_out"]
    assert read_named_boxes(project) == read_boxes("batch")
    assert simd3("trash", project.directory, "--empty", "--json") == {"deleted": ["c"]}
    assert list_backups(project.directory)[0].description == "before a removal"


def test_check_reports_every_invalid_json_column(simd3, tmp_path):
    shutil.unpack_archive(FORMAT_4_ARCHIVE, tmp_path)
    assert simd3("check", "project", "--json")["ok"]
    columns = {(spec.table, spec.column) for spec in JSON_COLUMNS} | {("conflicts", "theirs")}
    columns |= {("changes", column) for column in ("before", "after", "credit")}
    invalid_count = 0
    with Project("project") as project:
        for table in project.db.tables:
            for column in table.columns_dict:
                is_json = f"typeof({column}) = 'text' AND {column} GLOB '[[{{]*'"
                assert (table.name, column) in columns or not table.count_where(is_json)
        with project.transaction():
            for table_name, column in columns - {("settings", "value")}:
                if table_name not in ("changes", "conflicts"):
                    sql = f"UPDATE {table_name} SET {column} = '7' WHERE {column} NOT NULL"
                    invalid_count += project.db.execute(sql).rowcount
    assert len(simd3("check", "project", "--json", status=1)["problems"]) == invalid_count > 5


@pytest.mark.parametrize("value", ["'{'", "'{}'", "'[]'"])
def test_invalid_json_ends_a_command_without_a_traceback(simd3, tmp_path, value):
    shutil.unpack_archive(FORMAT_4_ARCHIVE, tmp_path)
    with Project("project") as project, project.transaction():
        project.db.execute(f"UPDATE runs SET settings = {value}")
    assert "row 1 of runs is invalid" in simd3("runs", "project", status=1)


@pytest.mark.parametrize("service", [None, "onedrive variable", "onedrive name", "icloud"])
def test_the_default_directory_is_not_synced(tmp_path, monkeypatch, service):
    parent_name = {"onedrive variable": "Cloud", "onedrive name": "OneDrive - Example"}.get(service, "")
    documents = tmp_path / parent_name / "Documents"
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr("platformdirs.user_documents_path", lambda: documents)
    monkeypatch.setenv("OneDrive", str(tmp_path / "Cloud"))
    if service == "icloud":
        (tmp_path / "Library/Mobile Documents/com~apple~CloudDocs/Documents").mkdir(parents=True)
    assert is_synced(documents / "new") == bool(service)
    assert get_default_directory() == (tmp_path if service else documents) / "SimD3 Studio"
