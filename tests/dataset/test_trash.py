import pytest

from studio.dataset.check import check_project
from studio.dataset.database.classes import add_class
from studio.dataset.database.foreign_keys import find_cascade_tables, list_foreign_keys
from studio.dataset.database.predictions import write_predictions
from studio.dataset.database.sources import add_source, get_source_by_name, get_source_directory
from studio.dataset.database.trash import list_trash
from studio.dataset.records import Box, Detection
from studio.dataset.snapshots import load_snapshot, save_snapshot
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.trash import delete_from_trash, move_to_trash, restore_from_trash
from studio.errors import StudioError
from studio.review.editor import Editor
from tests.samples import DRONE_BOX, add_layout, read_named_boxes


def dump_tables(project):
    tables = set(project.db.table_names()) - {"sqlite_sequence", "settings"}
    return {table: sorted(project.db.execute(f"SELECT * FROM {table}"), key=repr) for table in tables}


def add_source_with_class(project, name, class_name):
    class_id = add_class(project, class_name)
    return add_layout(project, name, 1, [Box(class_id, 1, 1, 9, 9), Box(class_id, 20, 20, 29, 29)])


@pytest.mark.parametrize("removed_names", ["a", "b", "ab", "ba"])
@pytest.mark.parametrize("source_names", ["ab", "abc"])
def test_restoring_recovers_every_row(project, source_names, removed_names):
    for name in source_names:
        add_layout(project, name)
    assign_splits(project)
    editor = Editor(project)
    editor.delete([1, 11])  # one journal entry over two sources
    editor.add_box(2, 1, (0.1, 1 / 3, 20, 20))
    editor.set_status(7, "accepted")
    write_predictions(project, "hash", [(project.get_image(1), [Detection("drone", 0.5, DRONE_BOX.corners)])])
    expected_tables = dump_tables(project)

    for name in removed_names:
        move_to_trash(project, get_source_by_name(project, name))
    report = check_project(project)
    assert report.ok and not report.stray_files
    assert report.image_count == 5 * (len(source_names) - len(removed_names))
    for entry in list_trash(project):
        restore_from_trash(project, entry)
    assert dump_tables(project) == expected_tables and check_project(project).ok


def test_sources_that_share_a_journal_entry_are_restored_in_any_order(project):
    sources = [add_layout(project, name, 1) for name in "ab"]
    expected_boxes, editor = read_named_boxes(project), Editor(project)
    editor.delete([1, 3])
    for entry in [move_to_trash(project, source) for source in sources]:
        restore_from_trash(project, entry)
    assert editor.journal.undo() and read_named_boxes(project) == expected_boxes


def test_source_is_restored_after_its_name_and_class_id_are_reused(project):
    source = add_source_with_class(project, "a", "kite")
    Editor(project, "first").delete([1])
    entry = move_to_trash(project, source)
    assert len(project.classes()) == 2
    add_source_with_class(project, "a", "balloon")
    Editor(project, "second").delete([3])

    assert restore_from_trash(project, entry).name == "a-2"
    Editor(project, "first").journal.undo()
    classes = project.classes()
    class_names = [[classes[box.class_id] for box in project.boxes(image_id)] for image_id in (1, 2)]
    assert class_names == [["kite", "kite"], ["balloon"]] and check_project(project).ok


def test_splits_that_a_run_has_used_since_the_removal_are_not_reverted(project):
    sources = [add_layout(project, name) for name in "abc"]
    assign_splits(project)
    [val_source] = {sources[image.sequence_id - 1] for image in project.images() if image.split == "val"}
    entry = move_to_trash(project, val_source)
    save_snapshot(project, load_snapshot(project, None, "train on"))
    expected_splits = {image.id: image.split for image in project.images()}
    restore_from_trash(project, entry)
    assert expected_splits.items() <= {image.id: image.split for image in project.images()}.items()


def test_restoring_a_duplicate_campaign_raises_an_error(project):
    entry = move_to_trash(project, add_source(project, "campaign", "a", {}, key="same"))
    add_source(project, "campaign", "b", {}, key="same")
    with pytest.raises(StudioError, match="added again, as b"):
        restore_from_trash(project, entry)
    assert list_trash(project) == [entry]


def test_deleting_from_the_trash_removes_files_and_tables(project):
    table_names = project.db.table_names()
    source = add_layout(project, "a")
    entry = move_to_trash(project, source)
    assert entry.file_bytes == sum(path.stat().st_size for path in project.directory.rglob("*.jpg")) > 0
    delete_from_trash(project, entry)
    assert (
        not (project.directory / get_source_directory(source.id)).exists()
        and project.db.table_names() == table_names
    )
    with pytest.raises(StudioError, match="no longer in the trash"):
        restore_from_trash(project, entry)


def test_source_tables_cascade_and_never_reuse_ids(project):
    foreign_keys = list_foreign_keys(project.db)
    source_tables = find_cascade_tables(foreign_keys, "sources")
    assert all(key.cascades for key in foreign_keys if key.parent_table in source_tables)
    for table in map(project.db.table, source_tables):
        assert table.pks != ["id"] or "AUTOINCREMENT" in table.schema, f"{table.name} reuses ids"
