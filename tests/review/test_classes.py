from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from studio.dataset.check import check_project
from studio.dataset.database.predictions import read_predictions, write_predictions
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import get_annotated_classes_by_source, get_source_by_name
from studio.dataset.importing.importer import import_dataset
from studio.dataset.records import BIRD, DRONE, Detection
from studio.dataset.trash import move_to_trash, restore_from_trash
from studio.errors import StudioError
from studio.models import registry
from studio.models.metadata import ModelMetadata
from studio.models.runs import add_run, find_run, stop_run
from studio.review.classes import add_class, merge_classes, rename_class
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from studio.review.label_issues.findings import Finding, read_image_issues, store_findings
from tests.samples import read_named_boxes, write_files

NAMES = ["drone", "bird", "kite", "plane", "balloon"]
KITE, PLANE, BALLOON = 2, 3, 4
DATASET_FILES = {
    "classes.txt": "\n".join(NAMES),
    "a.jpg": None,
    "b.jpg": None,
    "a.txt": "".join(f"{class_id} {0.1 + 0.2 * class_id} 0.5 0.1 0.2\n" for class_id in range(5)),
    "b.txt": f"{KITE} 0.5 0.5 0.1 0.2\n",
}


@pytest.fixture
def dataset(project, tmp_path):
    import_dataset(project, directory := write_files(tmp_path / "sky", DATASET_FILES))
    assert list(project.classes().values()) == NAMES
    return directory


def list_class_names(project, image_name="a.jpg"):
    return [name for name, *_ in read_named_boxes(project)[image_name]]


def read_state(project):
    return project.classes(), read_named_boxes(project), get_annotated_classes_by_source(project)


def test_the_command_adds_renames_and_merges_and_exports_follow(project, dataset, simd3, tmp_path):
    simd3("classes", project.directory, "--add", "  hot   air ")
    simd3("classes", project.directory, "--rename", "Plane", "aircraft")
    assert "Boxes changed: 2." in simd3("classes", project.directory, "--merge", "kite", "bird")
    assert [tuple(row.values()) for row in simd3("classes", project.directory, "--json")] == [
        (0, "drone", 1),
        (1, "bird", 3),
        (2, "aircraft", 1),
        (3, "balloon", 1),
        (4, "hot air", 0),
    ]
    simd3("export", project.directory, tmp_path / "export")
    simd3("import", tmp_path / "copy", tmp_path / "export")
    with Project(tmp_path / "copy") as copy:
        exported_names = sorted([name for name, *_ in boxes] for boxes in read_named_boxes(copy).values())
    assert exported_names == [["bird"], ["drone", "bird", "bird", "aircraft", "balloon"]]
    assert check_project(project).ok


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--add", "UAV"), "existing class drone"),
        (("--add", " "), "1 to 200"),
        (("--add", "-"), "cannot be a class name"),
        (("--add", "Plane"), "former name of aircraft"),
        (("--rename", "drone", "quad"), "keep their names"),
        (("--rename", "kite", "balloon"), "existing class balloon"),
        (("--merge", "bird", "kite"), "keep their names"),
        (("--merge", "kite", "KITE"), "into itself"),
        (("--merge", "plane", "bird"), "not among"),
        (("--add", "a", "--merge", "kite", "bird"), "only one"),
    ],
)
def test_an_invalid_edit_is_refused_and_changes_nothing(project, dataset, simd3, arguments, message):
    rename_class(project, "plane", "aircraft")
    state = read_state(project)
    assert message in simd3("classes", project.directory, *arguments, status=1)
    assert read_state(project) == state


EDITS = st.tuples(st.sampled_from(["merge", "reclassify", "delete", "draw"]), *[st.integers(0, 20)] * 2)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(EDITS, min_size=3, max_size=7))
def test_edits_and_merges_are_undone_and_redone_in_any_mixture(project, dataset, edits):
    editor, states = Editor(project), [read_state(project)]
    for kind, first_index, second_index in edits:
        names, box_ids = project.classes(), [box.id for box in project.boxes(1)]
        class_id, last_entry_id = second_index % len(names), project.get_last_id("journal")
        if kind == "merge" and (removed_id := first_index % len(names)) > BIRD and removed_id != class_id:
            merge_classes(project, names[removed_id], names[class_id])
        elif kind == "reclassify" and box_ids:
            editor.reclassify([box_ids[first_index % len(box_ids)]], class_id)
        elif kind == "delete" and box_ids:
            editor.delete([box_ids[first_index % len(box_ids)]])
        elif kind == "draw":
            editor.add_box(1, class_id, (first_index, 1, 30, 9))
        if project.get_last_id("journal") > last_entry_id:
            states.append(read_state(project))
    undo, redo = editor.journal.undo, editor.journal.redo
    for replay, expected_states in ((undo, states[-2::-1]), (redo, states[1:]), (undo, states[-2::-1])):
        for expected_state in expected_states:
            replay()
            assert read_state(project) == expected_state


def test_undoing_a_merge_keeps_another_authors_later_edit_undoable(project, dataset):
    boxes, other_editor = read_named_boxes(project), Editor(project, "other")
    merge_classes(project, "kite", "balloon")
    other_editor.place_box(project.boxes(2)[0].id, (1, 1, 9, 9))
    Editor(project).journal.undo()
    assert read_named_boxes(project)["b.jpg"] == [("kite", 1, 1, 9, 9)]
    other_editor.journal.undo()
    assert read_named_boxes(project) == boxes


def test_a_handover_with_the_former_classes_merges_without_conflicts(project, dataset, tmp_path):
    create_handover(project, tmp_path / "hand-over")
    merge_classes(project, "kite", "bird")
    rename_class(project, "plane", "aircraft")
    with Project(tmp_path / "hand-over") as handover:
        Editor(handover).place_box(handover.boxes(2)[0].id, (1, 1, 9, 9))
        Editor(handover).add_box(2, PLANE, (20, 1, 29, 9))
        with pytest.raises(StudioError, match="This is a hand-over"):
            merge_classes(handover, "kite", "bird")
    assert not merge_handover(project, tmp_path / "hand-over").conflict_count
    assert read_named_boxes(project)["b.jpg"] == [("bird", 1, 1, 9, 9), ("aircraft", 20, 1, 29, 9)]
    assert len(project.classes()) == 4


def test_reimporting_and_restoring_a_source_use_the_current_classes(project, dataset):
    add_class(project, "unused")
    rename_class(project, "plane", "aircraft")
    entry = move_to_trash(project, get_source_by_name(project, "sky"))
    merge_classes(project, "kite", "balloon")
    restore_from_trash(project, entry)
    assert list_class_names(project) == ["drone", "bird", "balloon", "aircraft", "balloon"]
    state = read_state(project)
    import_dataset(project, dataset)
    assert read_state(project) == state and project.classes()[4] == "unused"


def test_predictions_findings_and_runs_follow_their_classes(project, dataset, monkeypatch):
    kite, plane = Detection("kite", 0.9, (1, 1, 9, 9)), Detection("plane", 0.5, (20, 1, 29, 9))
    write_predictions(
        project, "key", [(project.get_image(1), [kite, replace(kite, class_name="bird"), plane])]
    )
    store_findings(project, {1: [Finding("missing", "", 1, None, None, "add", BALLOON, (1, 1, 9, 9))]})
    run = add_run(project, [1], {"selection": Selection(classes=("plane",)).to_dict()}, "finished")
    monkeypatch.setattr(
        registry, "read_metadata", lambda _: ModelMetadata({"plane": 0.7, "kite": 0.6, "bird": 0.4})
    )
    rename_class(project, "plane", "aircraft")
    assert not find_run(project, run.name).labels_changed
    merge_classes(project, "kite", "bird")

    assert read_predictions(project, "key", [1])[1] == [
        replace(kite, class_name="bird"),
        replace(plane, class_name="aircraft"),
    ]
    assert project.classes()[read_image_issues(project, 1).findings[0].class_id] == "balloon"
    run = find_run(project, run.name)
    assert run.labels_changed and project.list_image_ids(run.selection) == [1]
    assert run.selection.resolve_names(project.db).classes == ("aircraft",)
    thresholds = registry.Model(run.name, run.weights, run).thresholds
    assert thresholds.get_thresholds(["aircraft", "bird"]) == {"aircraft": 0.7, "bird": 0.4}
    assert thresholds.update({"aircraft": 0.1}, "user").by_class["plane"] == 0.1


def test_the_class_count_is_fixed_while_a_run_can_resume(project, dataset):
    run = add_run(project, [1], {}, "paused")
    run.checkpoint_path.touch()
    state = read_state(project)
    for edit in (lambda: add_class(project, "new"), lambda: merge_classes(project, "kite", "drone")):
        with pytest.raises(StudioError, match="run1 has not finished"):
            edit()
    assert read_state(project) == state and Editor(project).journal.get_undo_action() is None
    stop_run(project, run.name)
    merge_classes(project, "kite", "drone")
    assert project.boxes(2)[0].class_id == DRONE
