"""Extracting and running the examples in the README and the docs."""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import cv2
import trimesh
import typer

from studio.cli.main import app, insert_default_command
from studio.dataset.database.project import Project
from studio.review.editor import Editor
from tests.clips import make_frame_boxes, render_boxes
from tests.samples import SMALL_PLAN_TOML, add_layout, write_files

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
COMMANDS = typer.main.get_command(app).commands
REDUCED_OPTIONS = {"--images": "12", "--minutes": "0.01", "--epochs": "1"}
# These are slow or interactive, and have separate tests.
SEPARATELY_TESTED_COMMANDS = ("open", "demo", "doctor", "bundle", "adapt")


def extract_examples(page, language):
    text = PAGES[page].read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def extract_commands(page):
    """Return the arguments of each `simd3` line on `page`, without redirections."""
    lines = (
        line for example in extract_examples(page, "sh") for line in example.replace("\\\n", "").splitlines()
    )
    command_lines = (shlex.split(line.partition(" > ")[0], comments=True) for line in lines)
    return [arguments[1:] for arguments in command_lines if arguments[:1] in (["simd3"], ["scripts/start"])]


def write_example_inputs():
    """Write the input files that the examples name into the working directory."""
    photos = {"photos/a.jpg": None, "photos/a.txt": "0 .5 .5 .1 .1", "photos/classes.txt": "Quadcopter"}
    write_files(Path(), {**photos, "small.toml": SMALL_PLAN_TOML})
    shutil.make_archive("datasets/anti-uav", "zip", "photos")
    Path("yard-photos").mkdir()
    cv2.imwrite("yard-photos/a.jpg", cv2.resize(render_boxes([]), (640, 480)))
    cv2.imwrite("rooftop-360.jpg", cv2.resize(render_boxes([]), (1024, 512)))
    for name in ("my-quad.glb", "parcel.stl"):
        trimesh.creation.box((3, 2, 1)).export(name)
    video = cv2.VideoWriter("holiday.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, render_boxes([]).shape[1::-1])
    for box_ids in make_frame_boxes(2):
        video.write(render_boxes(box_ids))
    video.release()


def run_commands(page, simd3, project_directory):
    """Run the commands of `page` on a copy of `project_directory`. `~` maps to the working directory."""
    write_example_inputs()
    with Project(shutil.copytree(project_directory, "my-project")) as project:
        add_layout(project, "foggy", 3, weather="fog")
    for example_arguments in extract_commands(page):
        name, *arguments = insert_default_command([word.replace("~/", "./") for word in example_arguments])
        if name in (*SEPARATELY_TESTED_COMMANDS, "download") or re.search(
            "airsim://|rtsp://|--ray", " ".join(arguments)
        ):
            assert COMMANDS[name].make_context(name, arguments).params
            continue
        assert simd3(
            name,
            *(REDUCED_OPTIONS.get(previous_word, word) for previous_word, word in pairwise(["", *arguments])),
        )
        if name == "handover":  # both sides then edit the same boxes
            with Project(arguments[0]) as main_project, Project(arguments[1]) as handover_project:
                box_ids = [
                    box.id
                    for image_id in handover_project.list_image_ids()
                    for box in handover_project.boxes(image_id)
                ]
                Editor(main_project).mark_unsure(box_ids)
                Editor(handover_project).delete(box_ids)
