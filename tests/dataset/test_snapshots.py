from studio.dataset.database.selection import Selection
from studio.dataset.database.snapshots import get_snapshot_image_ids, have_labels_changed
from studio.dataset.snapshots import load_snapshot, save_snapshot
from studio.review.editor import Editor
from tests.samples import add_layout


def test_snapshot_excludes_rejected_images_and_the_temporal_gap(project):
    add_layout(project, "only", 10)
    Editor(project).set_status(1, "rejected")
    snapshot = load_snapshot(project, Selection(classes=("drone",)), "export")
    assert [image.id for image in snapshot.images] == [2, 3, 4, 5, 6, 7, 9, 10]
    assert get_snapshot_image_ids(project, save_snapshot(project, snapshot), "val") == {9, 10}


def test_edit_between_loading_and_saving_a_snapshot_counts_as_a_change(project):
    add_layout(project, "only", 10)
    snapshot = load_snapshot(project, None, "export")
    assert not have_labels_changed(project, save_snapshot(project, snapshot))
    Editor(project).delete([1])
    assert have_labels_changed(project, save_snapshot(project, snapshot))
