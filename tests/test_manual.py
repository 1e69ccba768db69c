"""Tests that run every example in the README and the docs, or parse it if it needs another machine."""

import re
import tomllib
from pathlib import Path

import pytest

from studio.capture.airsim.setup import read_setup
from studio.capture.assets.catalogue import load_catalogue
from studio.capture.plans.plan_file import parse_plan
from studio.cli.main import COMMAND_NAMES
from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image
from studio.review.history import list_events
from tests.manual import (
    COMMANDS,
    PAGES,
    extract_commands,
    extract_examples,
    run_commands,
    write_example_inputs,
)
from tests.samples import write_files

REDUCED_ARGUMENTS = {'"demo", images=600': '"small.toml", images=12, workers=1', "minutes=5": "minutes=0.01"}


# The training page's are the start of a test in cli/test_detectors.py, which needs their ONNX file.
@pytest.mark.parametrize("page", [page for page in PAGES if extract_commands(page) and page != "training"])
def test_the_commands_run(page, simd3, request):
    needs_run = any("run1" in arguments for arguments in extract_commands(page))
    run_commands(
        page, simd3, request.getfixturevalue("trained_directory" if needs_run else "captured_directory")
    )


def test_the_python_page_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_example_inputs()
    script, names = "".join(extract_examples("python", "python")), {}
    for original_text, reduced_text in REDUCED_ARGUMENTS.items():
        assert original_text in script
        script = script.replace(original_text, reduced_text)
    exec(script, names)
    assert "Imported 1 images" in capsys.readouterr().out
    assert names["run"].weights.is_file() and Path("small-drones/train.json").is_file()
    with Project("my-project") as project:
        assert len(project.images()) == 13 and list_events(project)[0].author == "cleanup script"
        assert read_image(project.file_of(project.images()[0])).shape == (180, 320, 3)


def test_the_plans_catalogue_entries_and_setups_are_read(tmp_path):
    for page in PAGES:
        for text in extract_examples(page, "toml"):
            if page == "world":
                write_files(tmp_path, {"catalogue/drones.toml": text})
                assert tomllib.loads(text).keys() <= load_catalogue(tmp_path).drones.keys()
            else:
                assert parse_plan(text, page).sample_scenario(0, 0)
    for text in extract_examples("airsim", "json"):
        assert read_setup(write_files(tmp_path, {"setup.json": text}) / "setup.json").roles


def test_every_command_and_option_that_is_named_exists_and_every_command_is_named():
    documented_names = set()
    for page, path in PAGES.items():
        for name, argument_text in re.findall(
            r"`simd3 ([a-z][a-z-]+)([^`]*)`", path.read_text(encoding="utf-8")
        ):
            options = {
                flag
                for parameter in COMMANDS[name].params
                for flag in parameter.opts + parameter.secondary_opts
            }
            assert set(re.findall(r"--[a-z-]+", argument_text)) <= options | {"--help"}, (page, name)
            documented_names |= {name} if page == "commands" else set()
    assert documented_names == set(COMMAND_NAMES)
