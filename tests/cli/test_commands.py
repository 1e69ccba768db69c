import subprocess
import sys
from pathlib import Path

import pytest

from studio.dataset.database.project import Project
from studio.dataset.media.images import read_image
from studio.review.editor import Editor
from tests.clips import add_clip, make_frame_boxes
from tests.samples import SMALL_PLAN_TOML, add_layout, write_files

METRIC_KEYS = {"precision", "recall", "map50", "map50_95"}


def test_capture_stats_check_and_export(simd3):
    Path("small.toml").write_text(SMALL_PLAN_TOML)
    assert simd3("capture", "p", "--plan", "small.toml", "--images", 25, "--json")["images"] == 25
    assert "already finished" in simd3("capture", "p", "--plan", "small.toml", "--images", 25)
    stats = simd3("stats", "p", "--json")
    assert {"boxes", "ignored", "composition", "subsets", "environments", "splits", "backdrops"} <= set(stats)
    assert stats["images"] == sum(stats["splits"].values()) == sum(stats["subsets"].values()) == 25
    assert simd3("stats", "p", "--split", "val", "--json")["images"] == stats["splits"]["val"]
    assert simd3("export", "p", "out", "--json")["boxes"] == stats["boxes"]
    assert "no problems" in simd3("check", "p")
    lost_path = next(Path("p/images").rglob("*.jpg"))
    lost_path.unlink()
    assert lost_path.name in simd3("check", "p", status=1)
    assert lost_path.name in simd3("export", "p", "again", status=1)
    assert not Path("again").exists()


def test_import_lists_skipped_rows_then_export_and_remove(simd3):
    write_files(Path("set"), {"a.jpg": None, "a.txt": "0 .5 .5 .1 .1", "b.jpg": None, "b.txt": "\n0 .5"})
    assert "--map 0=drone" in simd3("import", "p", "set", status=1)
    assert "b.txt line 2" in simd3(
        "import", "p", "set", "--map", "0=bird", "--name", "mine", "--split", "val"
    )
    assert simd3("import", "p", "set", "--json")["already_present"] == 2
    assert simd3("export", "p", "out", "--format", "voc", "--link", "--json")["splits"]["val"] == 1
    simd3("remove", "p", "mine")
    assert simd3("stats", "p", "--json")["images"] == 0


def test_label_issues_use_the_original_file_names(simd3):
    box = "0 .5 .5 .1 .1\n"
    write_files(Path("set"), {"in/a.jpg": None, "in/a.txt": box, "in/b ü.jpg": None, "in/b ü.txt": box})
    Path("set/in/b ü.txt").write_text(f"{box}0 .501 .5 .1 .1")
    simd3("import", "p", "set", "--map", "0=drone")
    [top_issue] = simd3("suspects", "p", "--limit", 1, "--json")
    assert (top_issue["image"], top_issue["reason"]) == ("b ü.jpg", "Two boxes on one object, a drone")
    assert 0.9 < top_issue["score"] <= 1


def test_handover_merge_conflict_resolution_and_history(simd3, project):
    add_layout(project, "a", 2)
    assert simd3("handover", project.directory, "out", "--to", "annotator", "--json")["images"] == 2
    with Project("out") as handover:
        Editor(handover).delete([1, 2])
    Editor(project).reclassify([1], 1)
    Path("out/project.db").rename("returned.db")
    [conflict] = simd3("merge", project.directory, "returned.db", "--json")["open_conflicts"]
    assert "that of annotator is no box" in simd3("conflicts", project.directory)
    assert simd3("conflicts", project.directory, "--take", "theirs", "--id", conflict["id"], "--json") == []
    assert project.boxes(1) == []
    [event] = simd3("history", project.directory, "--author", "annotator", "--json")
    assert event["change"] == "removed bird, 10×6 at 200, 100"


def test_a_network_trains_from_scratch_and_is_evaluated(simd3, project):
    for name in "abcd":
        add_clip(project, name, make_frame_boxes(24))
    # By epochs, so that the machine's speed does not decide the outcome.
    run_record = simd3("train", project.directory, "--model", "compact", "--epochs", 8, "--json")
    assert Path(run_record["weights"]).is_file() and run_record["scores"]["map50"] > 0.3
    scores = simd3("evaluate", project.directory, run_record["run"], "--json")
    assert run_record["scores"] == scores | {"max_images": 100}
    assert set(scores["classes"]["drone"]) >= METRIC_KEYS <= set(scores)
    assert sum(band["labels"] for band in scores["slices"]["size"].values()) == scores["labels"]


def test_the_demo_outputs_metrics_and_an_image(simd3):
    result = simd3("demo", "--images", 100, "--minutes", 0.01, "--json")
    assert result["split"] == "test" and set(result) >= {*METRIC_KEYS, "classes", "slices"}
    assert result["map50"] > 0.1  # so the labels match the rendered objects
    assert read_image(Path(result["picture"])).shape[1] == 1920
    assert Path(result["export"], "data.yaml").is_file()


@pytest.mark.parametrize(
    ("arguments", "status", "expected_text"),
    [
        (["stats", "nowhere"], 1, "nowhere is not a project"),
        (["capture", "p", "--plan", "nothing"], 1, "no plan 'nothing'"),
        (["capture", "p", "--images", "0"], 1, "number of images"),
        (["capture", "p", "--images", "many"], 2, "--images"),
        (["capture", "p", "--simulator", "gazebo"], 1, "'gazebo' is not a simulator"),
        (["train", "EMPTY"], 1, "no images to train on"),
        (["train", "EMPTY", "--minutes", "nan"], 1, "number of minutes"),
        (["export", "EMPTY", "out", "--format", "pdf"], 1, "'pdf' is not an export format"),
        (["evaluate", "EMPTY", "run1"], 1, "no model 'run1'"),
        (["suspects", "EMPTY", "--model", "run1"], 1, "no model 'run1'"),
        (["prelabel", "EMPTY"], 1, "No unlabelled images"),
        (["handover", "EMPTY", "out"], 1, "no images to hand over"),
        (["merge", "EMPTY", "nowhere"], 1, "nowhere does not exist"),
        (["conflicts", "EMPTY", "--take", "both"], 1, "--take ours"),
        (["history", "EMPTY", "--limit", "9" * 30], 2, "--limit"),
        (["history", "EMPTY", "--author", "caf\udce9"], 1, "not Unicode text"),
        (["stats", "~nobody at all"], 1, "is not a project"),
        (["stat"], 1, "simd3 stats"),
    ],
)
def test_invalid_input_gives_an_error_of_at_most_two_lines(simd3, project, arguments, status, expected_text):
    message = simd3(
        *(project.directory if argument == "EMPTY" else argument for argument in arguments), status=status
    )
    assert expected_text in message and len(message.splitlines()) <= 2


def test_airsim_settings_setup_and_capture(simd3, standin):
    Path("small.toml").write_text(SMALL_PLAN_TOML)
    server = standin("cosys4", simd3("airsim-settings", "cosys4", "--plan", "small.toml"))
    simulator = ["--simulator", f"airsim://127.0.0.1:{server.port}"]
    assert "320×180, not 1920×1080" in simd3("doctor", *simulator, status=1)
    assert "Cosys-AirSim 3.3" in simd3("doctor", *simulator, "--plan", "small.toml")
    Path("setup.json").write_text('{"roles": [{"name": "SM_Gull", "kind": "bird"}], "sites": {"Pier": {}}}')
    assert simd3("airsim-setup", "p", "setup.json") == simd3("airsim-setup", "p")
    simd3("capture", "p", *simulator, "--plan", "small.toml", "--images", 10)
    stats = simd3("stats", "p", "--json")
    assert stats["environments"] == {"Pier": 10} and stats["boxes"]["bird"] > stats["boxes"]["drone"] == 0


def test_doctor_finds_this_machine_ready(simd3):
    report = simd3("doctor", "--json")
    assert report["ok"] and {"OpenGL", "Training", "Window"} <= {
        result["subject"] for result in report["findings"]
    }


@pytest.mark.skipif(sys.platform != "linux", reason="hides the drivers from EGL")
def test_without_opengl_the_remedy_is_named(simd3, monkeypatch):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json")
    for command in (["capture", "p", "--images", 1], ["doctor"]):
        assert "apt-get install libegl1" in simd3(*command, status=1)


def test_help_loads_no_heavy_library():
    script = "import sys; from studio.cli.main import main; main(['--help']); print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded_modules & {"numpy", "cv2", "PySide6", "torch", "pydantic"}
