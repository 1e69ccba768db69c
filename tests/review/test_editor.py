import json
import subprocess
import sys
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from studio.dataset.database.project import Project
from studio.dataset.database.snapshots import have_labels_changed
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.records import BIRD, DRONE, STATUSES
from studio.dataset.snapshots import load_snapshot, save_snapshot
from studio.errors import StudioError
from studio.review.editor import Editor
from tests.clips import snapshot_labels
from tests.samples import BIRD_BOX, DRONE_BOX, HEIGHT, WIDTH, add_layout, add_to_split


def apply_edit(editor, kind, number):
    image_id = editor.project.list_image_ids()[number % 2]
    boxes = [box.id for _, image_boxes in snapshot_labels(editor.project) for box in image_boxes]
    corners = (number + 0.1, number / 2, number + 9.7, number / 2 + 5)
    if kind == "draw" or not boxes:
        editor.add_box(image_id, number % 2, corners)
        return
    box_ids = boxes[number % len(boxes) :][: 1 + number % 3]
    {
        "set status": lambda: editor.set_status(image_id, STATUSES[number % 3]),
        "place": lambda: editor.place_box(box_ids[0], corners),
        "reclassify": lambda: editor.reclassify(box_ids, number // 2 % 2),
        "ignore": lambda: editor.ignore(box_ids, number > 50),
        "mark unsure": lambda: editor.mark_unsure(box_ids, number > 30),
        "accept": lambda: editor.accept(box_ids),
        "delete": lambda: editor.delete(box_ids),
        "copy": lambda: editor.copy_boxes([editor.get_box(box_id)[1] for box_id in box_ids], image_id),
        "empty": lambda: editor.mark_empty(image_id),
        "restore": lambda: editor.restore_original(image_id),
    }[kind]()


EDITS = [
    "draw",
    "set status",
    "place",
    "reclassify",
    "ignore",
    "mark unsure",
    "accept",
    "delete",
    "copy",
    "empty",
]
edit_kinds = st.sampled_from([*EDITS, "restore", *["undo"] * 4, *["redo"] * 2])


@settings(max_examples=20)
@given(st.lists(st.tuples(edit_kinds, st.integers(0, 100)), min_size=5, max_size=25))
def test_undo_and_redo_replay_any_history_across_restarts(steps):
    with tempfile.TemporaryDirectory() as directory:
        with Project(directory, create=True) as project:
            add_layout(project, "a", 2)
            undo_states, redo_states = [snapshot_labels(project)], []
        for kind, number in steps:
            with Project(directory) as project:
                editor = Editor(project)
                if kind == "undo":
                    editor.journal.undo()
                    redo_states += [undo_states.pop()] if len(undo_states) > 1 else []
                elif kind == "redo":
                    editor.journal.redo()
                    undo_states += [redo_states.pop()] if redo_states else []
                else:
                    apply_edit(editor, kind, number)
                    if snapshot_labels(project) != undo_states[-1]:
                        undo_states, redo_states = [*undo_states, snapshot_labels(project)], []
                assert snapshot_labels(project) == undo_states[-1]
        with Project(directory) as project:
            for image_id in project.list_image_ids():
                Editor(project, "other author").restore_original(image_id)
            assert snapshot_labels(project) == undo_states[0]


@pytest.fixture
def image_id(project):
    add_layout(project, "a", 1)
    return project.list_image_ids()[0]


def test_corners_are_sorted_and_clipped_to_the_image(project, image_id):
    editor = Editor(project)
    assert editor.add_box(image_id, BIRD, (999, 999, 300, 170)).corners == (300, 170, WIDTH, HEIGHT)
    for corners in [(5, 5, 5, 9), (400, 5, 500, 9), (float("nan"), 0, 5, 5)]:
        with pytest.raises(StudioError, match="width and a height"):
            editor.add_box(image_id, DRONE, corners)


def test_journal_records_the_author_and_undo_skips_other_authors(project, image_id):
    first_editor, second_editor = Editor(project, "first"), Editor(project, "second")
    box = project.boxes(image_id)[0].id
    first_editor.place_box(box, (1, 1, 9, 9))
    second_editor.place_box(box, (2, 2, 8, 8))
    with pytest.raises(StudioError, match="someone else"):
        first_editor.journal.undo()
    assert (project.boxes(image_id)[0].corners, project.boxes(image_id)[0].origin) == ((2, 2, 8, 8), "person")
    assert [row["author"] for row in project.db["journal"].rows] == ["first", "second"]


def test_two_windows_keep_each_others_edits_and_a_stale_move_is_refused(project, image_id):
    with Project(project.directory) as other_project:
        first_editor, second_editor, box = (
            Editor(project, "first"),
            Editor(other_project, "second"),
            project.boxes(image_id)[0],
        )
        second_editor.place_box(box.id, (2, 2, 8, 8), expected_corners=box.corners)
        first_editor.reclassify([box.id], BIRD)
        with pytest.raises(StudioError, match="just moved"):
            first_editor.place_box(box.id, (1, 1, 9, 9), expected_corners=box.corners)
    assert (project.boxes(image_id)[0].corners, project.boxes(image_id)[0].class_id) == ((2, 2, 8, 8), BIRD)


def test_accepting_its_last_label_accepts_an_image_and_outdates_no_export(project):
    [image_id] = add_to_split(project, "a", "train", 1)
    snapshot_id, editor = save_snapshot(project, load_snapshot(project, None, "export")), Editor(project)
    drone, bird = project.boxes(image_id)
    editor.accept([drone.id])
    assert project.get_image(image_id).status == "unreviewed"
    editor.accept([bird.id])
    assert project.get_image(image_id).status == "accepted" and not have_labels_changed(project, snapshot_id)
    editor.mark_unsure([bird.id])
    assert have_labels_changed(project, snapshot_id)


def test_an_unsure_box_is_ignored_for_every_class_until_reclassified(project, tmp_path):
    [image_id] = add_to_split(project, "a", "train", 1)
    editor, bird = Editor(project), project.boxes(image_id)[1].id
    editor.mark_unsure([bird])
    export_dataset(project, tmp_path / "out", ExportOptions(format="coco"))
    rows = json.loads(next((tmp_path / "out").rglob("train.json")).read_text())["annotations"]
    assert [(row["bbox"][0], row["iscrowd"]) for row in rows] == [(DRONE_BOX.x1, 0), *[(BIRD_BOX.x1, 1)] * 2]
    assert len({row["id"] for row in rows}) == 3 and rows[1]["category_id"] != rows[2]["category_id"]
    editor.reclassify([bird], DRONE)
    assert [(box.class_id, box.ignored, box.unsure) for box in project.boxes(image_id)] == [(DRONE, 0, 0)] * 2


def test_committed_edits_survive_sigkill(project, image_id):
    script = """if True:
        import sys
        from studio.dataset.database.project import Project
        from studio.review.editor import Editor
        editor = Editor(Project(sys.argv[1]))
        while True:
            print(editor.add_box(int(sys.argv[2]), 0, (1, 1, 9, 9)).id, flush=True)"""
    with subprocess.Popen(
        [sys.executable, "-c", script, project.directory, str(image_id)], stdout=subprocess.PIPE
    ) as process:
        printed_ids = [process.stdout.readline() for _ in range(20)]
        process.kill()
        printed_ids += process.stdout.readlines()
    drawn_ids = {box.id for box in project.boxes(image_id)[2:]}
    assert {int(line) for line in printed_ids if line.endswith(b"\n")} <= drawn_ids
    assert project.query_value("SELECT count(*) FROM journal") == len(drawn_ids) >= 20
