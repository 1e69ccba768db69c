"""The names on docs/python.md. Each is a string here, so that a refactoring tool cannot rename it."""

from operator import attrgetter
from pathlib import Path

import psutil
import pytest

from studio import api
from tests.samples import SMALL_PLAN_TOML, write_files

SELECTION_FIELDS = (
    *("classes", "payloads", "min_size", "max_size", "subsets", "environments", "weathers", "sources"),
    *("splits", "statuses", "marks"),
)


def call(target, name, /, *arguments, options=None):
    return attrgetter(name)(target)(*arguments, **options or {})


def get_attributes(target, *names):
    return attrgetter(*names)(target)


@pytest.fixture
def imported_project(tmp_path):
    """Provide a project with one image and one drone box, imported with every documented option."""
    files = {"a.jpg": None, "a.txt": "0 .5 .5 .25 .5", "classes.txt": "Quadcopter"}
    source_directory = write_files(tmp_path / "photos", files)
    options = {"name": "mine", "split": "val", "mapping": {"Quadcopter": "drone"}, "link": True}
    options |= {"missing": "background", "stride": 1, "job": call(api, "Job")}
    with call(api, "Project", tmp_path / "p", options={"create": True}) as project:
        report = call(api, "import_", project, source_directory, options=options)
        assert get_attributes(report, "source", "images", "problems") == ("mine", 1, [])
        assert "Imported 1 image" in get_attributes(report, "summary")
        yield project


def test_module_names():
    names = {"BIRD", "DRONE", "Editor", "Job", "Project", "StudioError"}
    names |= {"capture", "detect", "evaluate", "export", "import_", "select", "train"}
    assert names <= set(api.__all__) <= set(vars(api))
    assert get_attributes(api, "DRONE", "BIRD") == (0, 1)


def test_capture_and_job_names(project, tmp_path):
    (plan_path := tmp_path / "small.toml").write_text(SMALL_PLAN_TOML)
    updates = []
    job = call(api, "Job", lambda progress: updates.append(get_attributes(progress, "stage", "note")))
    options = {"images": 1, "seed": 1, "workers": 1, "simulator": "builtin", "ray": None, "job": job}
    report = call(api, "capture", project, plan_path, options=options)
    assert get_attributes(report, "campaign", "images") == ("small-seed1", 1)
    assert updates and all(isinstance(text, str) for update in updates for text in update)
    call(job, "stop")
    report = call(api, "capture", project, plan_path, options=options | {"images": 50})
    psutil.wait_procs(psutil.Process().children())  # a stopped capture does not wait for a slow worker
    assert "Stopped" in get_attributes(report, "summary")


def test_project_and_editor_names(imported_project):
    project = imported_project
    editor = call(api, "Editor", project, options={"author": "script"})
    [image] = call(project, "images")
    image_id = get_attributes(image, "id")

    def get_boxes():
        return [
            get_attributes(box, "class_id", "corners", "size") for box in call(project, "boxes", image_id)
        ]

    assert call(project, "file_of", image).name == "a.jpg"
    assert call(project, "classes") == {0: "drone", 1: "bird"}
    assert get_boxes() == [(0, (75, 25, 125, 75), 50)]
    box_id = get_attributes(call(editor, "add_box", image_id, 1, (10, 20, 40, 35)), "id")
    call(editor, "place_box", box_id, (12, 20, 42, 35))
    call(editor, "reclassify", [box_id], 0)
    call(editor, "ignore", [box_id])
    call(editor, "delete", [box_id])
    assert len(get_boxes()) == 1
    call(editor, "journal.undo")
    assert get_boxes()[1] == (0, (12, 20, 42, 35), 30)
    call(editor, "set_status", image_id, "accepted")
    assert len(call(project, "images", call(api, "select", project, options={"statuses": "accepted"}))) == 1
    call(project, "close")


def test_selection_and_export_names(imported_project, tmp_path):
    fields = {name: [] for name in SELECTION_FIELDS} | {"classes": "drone", "min_size": 2, "max_size": 64}
    selection = call(api, "select", imported_project, options=fields)
    assert get_attributes(selection, *SELECTION_FIELDS) == (("drone",), (), 2, 64, *[()] * 7)
    options = {"format": "coco", "selection": selection, "link": False, "drone_only": False}
    options |= {"payload_class": False, "crop_px": None, "real_share": None, "seed": 1, "job": None}
    report = call(api, "export", imported_project, tmp_path / "out", options=options)
    assert get_attributes(report, "folder", "images") == (tmp_path / "out", 1)
    assert str(tmp_path / "out") in get_attributes(report, "summary")


def test_evaluate_and_detect_names(imported_project, tmp_path):
    results_path = tmp_path / "results.json"
    results_path.write_text('[{"image_id": 1, "category_id": 0, "bbox": [75, 25, 50, 50], "score": 0.9}]')
    options = {"split": "val", "selection": call(api, "select", imported_project), "job": None}
    assert call(api, "evaluate", imported_project, results_path, options=options)["map50"] == pytest.approx(1)
    options = {"model": "starter", "files": "absent.jpg", "confidence": 0.4, "stride": 2, "job": None}
    with pytest.raises(get_attributes(api, "StudioError"), match=r"absent\.jpg does not exist"):
        call(api, "detect", options=options)


def test_train_names(captured):
    """Call `train` with a job that is already stopped, so that the run is created but not trained."""
    call(job := call(api, "Job"), "stop")
    options = {"model": "compact", "epochs": 1, "minutes": 1, "selection": call(api, "select", captured)}
    run = call(api, "train", captured, options=options | {"real_share": None, "seed": 1, "job": job})
    name, weights_path, scores = get_attributes(run, "name", "weights", "scores")
    assert (name, Path(weights_path).suffix, scores) == ("run1", ".pt", None)
