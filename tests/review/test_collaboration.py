import shutil
import sqlite3
from contextlib import closing

import pytest

from studio.dataset.check import check_project
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import get_source_by_name
from studio.dataset.records import BIRD, DRONE
from studio.dataset.trash import delete_source
from studio.errors import StudioError
from studio.review.collaboration.conflicts import list_open_conflicts, resolve_conflicts
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from studio.review.history import list_events
from tests.clips import snapshot_labels
from tests.samples import add_layout, read_file_contents

IMAGE_ID, BOX_ID = 1, 1  # the first of each, in both projects
EDITS = {
    "move": lambda editor: editor.place_box(BOX_ID, (1, 1, 9, 9)),
    "move elsewhere": lambda editor: editor.place_box(BOX_ID, (2, 2, 8, 8)),
    "reclassify": lambda editor: editor.reclassify([BOX_ID], BIRD),
    "delete": lambda editor: editor.delete([BOX_ID]),
    "draw a drone": lambda editor: editor.add_box(IMAGE_ID, DRONE, (100, 100, 120, 120)),
    "draw a bird": lambda editor: editor.add_box(IMAGE_ID, BIRD, (101, 100, 120, 120)),
    "accept": lambda editor: editor.set_status(IMAGE_ID, "accepted"),
    "reject": lambda editor: editor.set_status(IMAGE_ID, "rejected"),
}


def read_labels(project):
    return project.get_image(IMAGE_ID).status, [
        (box.class_id, box.corners) for box in project.boxes(IMAGE_ID)
    ]


@pytest.fixture
def handover(project, tmp_path):
    add_layout(project, "handed", 2)
    add_layout(project, "kept", 1)
    create_handover(project, tmp_path / "hand-over", Selection(sources=("handed",)), "annotator")
    with Project((tmp_path / "hand-over").rename(tmp_path / "another machine")) as handover:
        yield handover


def test_merge_credits_the_annotator_and_is_one_undo_step(project, handover):
    assert snapshot_labels(handover) == snapshot_labels(project)[:2] and check_project(handover).ok
    for name in ("move", "draw a drone", "accept"):
        EDITS[name](Editor(handover))
    Editor(project).add_box(3, BIRD, (5, 5, 9, 9))
    original_state, handover_bytes = (
        snapshot_labels(project),
        (handover.directory / "project.db").read_bytes(),
    )

    report = merge_handover(project, handover.directory)
    assert (report.annotators, report.change_count, report.image_count, report.conflict_count) == (
        ["annotator"],
        3,
        1,
        0,
    )
    assert snapshot_labels(project) == [*snapshot_labels(handover), original_state[2]]
    assert (handover.directory / "project.db").read_bytes() == handover_bytes
    assert [event.action for event in list_events(project, author="annotator")][::2] == [
        "accept image",
        "adjust box",
    ]
    assert merge_handover(project, handover.directory).change_count == 0
    Editor(project).journal.undo()
    assert snapshot_labels(project) == original_state
    assert merge_handover(project, handover.directory).change_count == 3
    EDITS["delete"](Editor(handover))
    assert merge_handover(project, handover.directory).change_count == 1 and read_labels(
        project
    ) == read_labels(handover)


def test_database_file_of_an_open_handover_contains_its_edits(project, handover, tmp_path):
    EDITS["move"](Editor(handover))
    assert (
        merge_handover(
            project, shutil.copyfile(handover.directory / "project.db", tmp_path / "sent.db")
        ).change_count
        == 1
    )


def test_edits_to_different_fields_of_a_box_are_both_applied(project, handover):
    EDITS["move"](Editor(project))
    EDITS["reclassify"](Editor(handover))
    assert merge_handover(project, handover.directory).conflict_count == 0 and read_labels(project)[1][0] == (
        BIRD,
        (1, 1, 9, 9),
    )


@pytest.mark.parametrize("name", ["move", "delete", "draw a drone", "accept"])
def test_the_same_edit_on_both_sides_is_made_once(project, handover, name):
    for side in (project, handover):
        EDITS[name](Editor(side))
    assert merge_handover(project, handover.directory).conflict_count == 0 and read_labels(
        project
    ) == read_labels(handover)


@pytest.mark.parametrize(
    ("our_edit", "their_edit"),
    [
        ("move", "move elsewhere"),
        ("delete", "reclassify"),
        ("move", "delete"),
        ("draw a drone", "draw a bird"),
        ("accept", "reject"),
    ],
)
def test_conflict_stays_open_until_resolved_and_resolution_can_be_undone(
    project, handover, our_edit, their_edit
):
    EDITS[our_edit](Editor(project))
    EDITS[their_edit](Editor(handover))
    our_labels, journal = read_labels(project), Editor(project).journal
    assert (
        merge_handover(project, handover.directory).conflict_count == 1 and read_labels(project) == our_labels
    )
    for take_theirs, expected in ((True, read_labels(handover)), (False, our_labels)):
        assert resolve_conflicts(journal, list_open_conflicts(project), take_theirs) == 1
        assert read_labels(project) == expected and not list_open_conflicts(project)
        journal.undo()
        assert read_labels(project) == our_labels and [
            conflict.author for conflict in list_open_conflicts(project)
        ] == ["annotator"]


def test_two_annotators_can_draw_on_one_image(project, handover, tmp_path):
    create_handover(project, tmp_path / "second", annotator="second")
    with Project(tmp_path / "second") as second_handover:
        Editor(second_handover).add_box(IMAGE_ID, BIRD, (5, 5, 9, 9))
    EDITS["draw a drone"](Editor(handover))
    assert [merge_handover(project, copy.directory).change_count for copy in (second_handover, handover)] == [
        1,
        1,
    ]
    assert len(project.boxes(IMAGE_ID)) == 4


def test_merge_reports_edited_images_that_were_removed(project, handover):
    EDITS["move"](Editor(handover))
    delete_source(project, get_source_by_name(project, "handed"))
    assert merge_handover(project, handover.directory).deferred_names == [handover.get_image(IMAGE_ID).name]


def test_merge_rejects_an_older_copy_and_an_unrelated_project(project, handover, tmp_path):
    older_directory = shutil.copytree(handover.directory, tmp_path / "older")
    EDITS["move"](Editor(handover))
    merge_handover(project, handover.directory)
    with pytest.raises(StudioError, match="older or a separate copy"):
        merge_handover(project, older_directory)
    with Project(tmp_path / "unrelated", create=True) as unrelated_project:
        with pytest.raises(StudioError, match="was not handed over from"):
            merge_handover(unrelated_project, handover.directory)
        with pytest.raises(StudioError, match="is not a hand-over"):
            merge_handover(project, unrelated_project.directory)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE changes SET after = '{'",
        "UPDATE changes SET after = json_set(after, '$.x2', 9999)",
        "UPDATE changes SET after = json_set(after, '$.class_id', 7)",
        "UPDATE changes SET image_id = 2",
        "UPDATE journal SET made = 'yesterday'",
        "DROP TABLE changes",
    ],
)
def test_a_damaged_hand_over_changes_nothing(project, handover, damage):
    EDITS["move"](Editor(handover))
    with closing(sqlite3.connect(handover.directory / "project.db")) as connection, connection:
        connection.execute(damage)
    original_state = snapshot_labels(project)
    with pytest.raises(StudioError, match="is damaged"):
        merge_handover(project, handover.directory)
    assert snapshot_labels(project) == original_state


def test_handover_rejects_a_non_empty_directory(project, handover):
    original_state = read_file_contents(handover.directory)
    with pytest.raises(StudioError, match="is in use"):
        create_handover(project, handover.directory)
    assert read_file_contents(handover.directory) == original_state
