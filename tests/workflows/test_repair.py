"""Tests of re-rendering missing or damaged images, and of manual backups."""

import shutil

from studio.cli.main import main
from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.review.editor import Editor
from studio.workflows.repair import repair_project
from tests.samples import read_labels_by_name


def test_lost_images_are_rerendered_identically_unless_their_labels_differ(captured):
    images = [image for image in captured.images() if captured.boxes(image.id)]
    missing_image, edited_image, truncated_image, altered_image = images[:4]
    contents = {
        image: captured.file_of(image).read_bytes()
        for image in (missing_image, edited_image, truncated_image)
    }
    Editor(captured).delete([captured.boxes(edited_image.id)[0].id])
    with captured.transaction():  # as if other software had made it
        captured.db.execute("UPDATE boxes SET x1 = x1 + 0.25 WHERE image_id = ?", [altered_image.id])
    for image in (missing_image, edited_image, altered_image):
        captured.file_of(image).unlink()
    captured.file_of(truncated_image).write_bytes(contents[truncated_image][:500])
    labels = read_labels_by_name(captured)

    report = repair_project(captured)
    assert report.repaired_count == 3
    assert report.problems == [f"{altered_image.path}: missing; rendering it again gave other labels"]
    assert {image: captured.file_of(image).read_bytes() for image in contents} == contents
    assert read_labels_by_name(captured) == labels


def test_an_image_without_a_scenario_is_reported(captured, capsys):
    image = captured.images()[0]
    with captured.transaction():
        captured.db.execute("UPDATE sequences SET scenario = NULL")
    captured.file_of(image).unlink()
    assert main(["check", str(captured.directory), "--repair"]) == 1
    assert f"{image.path}: missing; the built-in simulator did not make it" in capsys.readouterr().out


def test_a_backup_during_a_write_has_the_committed_state_and_overwrites_nothing(captured, tmp_path, capsys):
    Editor(captured).delete([captured.query_value("SELECT min(id) FROM boxes")])
    labels, backup_path = read_labels_by_name(captured), tmp_path / "ünder" / "copy.db"
    with captured.transaction():
        captured.db.execute("DELETE FROM boxes")
        assert main(["backup", str(captured.directory), str(backup_path)]) == 0
    assert main(["backup", str(captured.directory), str(backup_path)]) == 1
    assert "replaces nothing" in capsys.readouterr().err
    assert main(["backup", str(captured.directory)]) == main(["backup", str(captured.directory)]) == 0
    assert len(list((captured.directory / "backups").iterdir())) == 2

    shutil.copytree(captured.directory / "images", backup_path.with_name("images"))
    backup_path.rename(backup_path.with_name("project.db"))
    with Project(backup_path.parent) as restored_project:
        assert read_labels_by_name(restored_project) == labels and check_project(restored_project).ok
