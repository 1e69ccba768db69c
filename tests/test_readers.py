"""Fuzz tests: each file reader returns a result or raises `StudioError`, and the project stays valid."""

import io
import shutil
import sqlite3
import zipfile
from contextlib import closing, suppress

import pytest

from studio.capture.airsim.dialects import DIALECTS
from studio.capture.airsim.settings import RunningSettings, format_settings
from studio.capture.airsim.setup import read_setup
from studio.capture.assets.catalogue import get_catalogue_path, load_catalogue
from studio.capture.plans.plan_file import load_plan
from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.importing.importer import import_dataset
from studio.errors import StudioError
from studio.evaluation.evaluator import evaluate_model
from studio.resource_files import read_resource_text
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from tests.dataset.importing.test_formats import EQUIVALENT_DATASETS
from tests.fuzzing import corrupt_bytes, generate_seeded_rngs, mutate_text
from tests.manual import extract_examples
from tests.samples import (
    BIRD_BOX,
    DRONE_BOX,
    add_layout,
    add_to_split,
    make_small_plan,
    read_labels_by_name,
    write_files,
    write_results_file,
)


def test_mutated_label_files_import_or_raise_studio_error(project, tmp_path):
    for index, rng in enumerate(generate_seeded_rngs("labels", 60)):
        files = dict(rng.choice([*EQUIVALENT_DATASETS.values()]))
        name = rng.choice([name for name, content in files.items() if content is not None])
        try:
            import_dataset(
                project, write_files(tmp_path / str(index), files | {name: mutate_text(files[name], rng)})
            )
        except StudioError as error:
            assert "does not name its classes" in str(error)
    # Mutated class names give the sources different classes, so every image is only partly labelled.
    options = ExportOptions(keep_partial=True)
    assert check_project(project).ok and export_dataset(project, tmp_path / "out", options).images


def test_corrupt_images_and_archives_import_or_raise_studio_error(project, tmp_path):
    valid_directory = write_files(
        tmp_path / "valid", {f"a.{extension}": None for extension in ("jpg", "png", "bmp", "tif", "webp")}
    )
    for index, rng in enumerate(generate_seeded_rngs("binary", 30)):
        image_path = rng.choice(sorted(valid_directory.iterdir()))
        content = image_path.read_bytes()
        if index % 2:
            name, content = image_path.name, corrupt_bytes(content[:300], rng) + content[300:]
        else:
            with zipfile.ZipFile(archive := io.BytesIO(), "w", rng.choice((0, 8, 12, 14))) as zip_file:
                zip_file.writestr(zipfile.ZipInfo("set/a.txt"), "0 .5 .5 .1 .1", zip_file.compression)
            name, content = "set.zip", corrupt_bytes(archive.getvalue(), rng)
        with suppress(StudioError):
            import_dataset(project, write_files(tmp_path / str(index), {name: content}) / name)
    assert check_project(project).ok and not [*project.directory.glob(".unpacked*")]


def test_mutated_plans_load_or_raise_studio_error(tmp_path):
    texts, loaded_count = (
        [read_resource_text("plans", "default.toml"), *extract_examples("capturing", "toml")],
        0,
    )
    for rng in generate_seeded_rngs("plans", 60):
        lines = [line.partition(" #")[0] for line in rng.choice(texts).splitlines() if line[:1] != "#"]
        (tmp_path / "plan.toml").write_bytes(mutate_text("\n".join(lines), rng))
        with suppress(StudioError):
            loaded_count += bool(load_plan(tmp_path / "plan.toml").sample_scenario(0, 0))
    assert loaded_count


def test_mutated_catalogues_load_or_report_file_name(tmp_path):
    (tmp_path / "catalogue").mkdir()
    for rng in generate_seeded_rngs("catalogues", 40):
        kind = rng.choice(("drones", "birds"))
        entry = rng.choice(read_resource_text("catalogues", f"{kind}.toml").split("\n[")[1:])
        (path := get_catalogue_path(tmp_path, kind)).write_bytes(mutate_text(f"[{entry}", rng))
        try:
            assert load_catalogue(tmp_path).build_capabilities().models
        except StudioError as error:
            assert path.name in str(error)
        path.unlink()


def test_mutated_airsim_files_parse_or_raise_studio_error(tmp_path):
    rig, [setup] = make_small_plan().rig, extract_examples("airsim", "json")
    settings = "".join(format_settings(DIALECTS["cosys4"], rig.replace(cameras=1)).split())
    for rng in generate_seeded_rngs("airsim", 100):
        with suppress(StudioError):
            running_settings = RunningSettings.parse(mutate_text(settings, rng).decode(errors="replace"))
            assert running_settings.find_problems(rig) and running_settings.get_preview_size(rig) is None
        (tmp_path / "setup.json").write_bytes(mutate_text(setup, rng))
        with suppress(StudioError):
            assert read_setup(tmp_path / "setup.json").build_capabilities().sites


def test_mutated_results_files_evaluate_or_report_file_name(project, tmp_path):
    rows = [
        (image, box, 0.9) for image in add_to_split(project, "a", "val", 1) for box in (DRONE_BOX, BIRD_BOX)
    ]
    valid_content = (path := write_results_file(tmp_path / "results.json", rows)).read_bytes()
    for rng in generate_seeded_rngs("results", 40):
        path.write_bytes(mutate_text(valid_content, rng))
        try:
            assert 0 <= evaluate_model(project, path).to_dict()["map50"] <= 1
        except StudioError as error:
            assert "results.json" in str(error)


@pytest.mark.parametrize("damage", ["bytes", "journal"])
def test_corrupt_handover_leaves_project_consistent(project, tmp_path, damage):
    add_layout(project, "a", 2)
    with Project(create_handover(project, tmp_path / "out").directory) as handover_project:
        (editor := Editor(handover_project)).delete([1])
        editor.add_box(1, 0, (1, 1, 9, 9))
        editor.place_box(3, (5, 5, 20, 20))
        editor.set_status(2, "accepted")
    labels, returned_path = read_labels_by_name(project), tmp_path / "returned.db"
    for rng in generate_seeded_rngs(damage, 15):
        shutil.copy(handover_project.directory / "project.db", returned_path)
        if damage == "bytes":
            returned_path.write_bytes(corrupt_bytes(returned_path.read_bytes(), rng))
        else:
            column, row = rng.choice(("before", "after")), rng.randint(1, 4)
            with closing(sqlite3.connect(returned_path)) as db, db:
                [text] = db.execute(f"SELECT {column} FROM changes WHERE id = ?", [row]).fetchone()
                text = mutate_text(text, rng).decode(errors="replace")
                db.execute(f"UPDATE changes SET {column} = ? WHERE id = ?", [text, row])
        with suppress(StudioError):
            merge_handover(project, returned_path)
        assert check_project(project).ok
        Editor(project).journal.undo()
        assert read_labels_by_name(project) == labels
