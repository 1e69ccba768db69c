import pytest

from studio.dataset.database.project import Project
from studio.dataset.database.sources import NewImage, add_images, add_sequence, get_source_by_name
from studio.dataset.database.split_moves import describe_last_move
from studio.dataset.records import Image
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.splits.moves import move_to_split, undo_last_move
from studio.review.editor import Editor
from tests.dataset.split_samples import count_splits, get_image_splits, import_images, list_stems
from tests.samples import DRONE_BOX, GREY_JPEG, HEIGHT, WIDTH, add_layout, read_labels_by_name

CLIP_NAMES = ["north", "south", "east", "west"]


def test_moves_preserve_edits_and_are_undone_in_order_after_reopening(project, tmp_path):
    import_images(project, tmp_path / "set", list_stems(CLIP_NAMES, 3))
    Editor(project).delete([project.boxes(project.list_image_ids()[0])[0].id])
    source, labels, states = get_source_by_name(project, "set"), read_labels_by_name(project), []
    for split, clip_names in (("test", ["north", "east"]), ("val", []), ("auto", [])):
        states.append(get_image_splits(project))
        move_to_split(project, source, split, clip_names)
        assert get_image_splits(project) != states[-1] and read_labels_by_name(project) == labels
    for expected in reversed(states):
        with Project(project.directory) as reopened_project:
            undo_last_move(reopened_project)
        assert get_image_splits(project) == expected
    assert describe_last_move(project) is None


@pytest.mark.parametrize("directory", ["", "train/"])
def test_moved_clip_keeps_its_split_after_a_reimport(project, tmp_path, directory):
    clip_names = [directory + name for name in CLIP_NAMES]
    import_images(project, tmp_path / "set", list_stems(clip_names, 3))
    move_to_split(project, get_source_by_name(project, "set"), "test", ["NORTH"])
    import_images(project, tmp_path / "set", list_stems(clip_names, 5))
    assert count_splits(project, containing="north") == {"test": 5}


def test_new_layouts_inherit_a_source_move_until_it_is_undone(project):
    source = add_layout(project, "campaign", 4)
    for name in ("yard", "field"):
        add_layout(project, name, 4)
    add_sequence(project, source, 3, "interrupted before its first image")
    move_to_split(project, source, "test")
    for number, layout in ((1, "campaign"), (2, "another site")):
        images = [NewImage(Image(WIDTH, HEIGHT, step=step), GREY_JPEG, [DRONE_BOX]) for step in range(4)]
        add_images(project, add_sequence(project, source, number, layout), images)
    assign_splits(project)
    assert count_splits(project, "campaign") == {"test": 12}
    undo_last_move(project)
    assert project.query_value("SELECT count(*) FROM layouts WHERE fixed") == 0
    assert count_splits(project, "campaign")["train"] and None not in count_splits(project)


def test_undo_restores_a_temporal_split(project):
    source = add_layout(project, "only", 10)
    assert "The val split is empty" in move_to_split(project, source, "train").summary
    assert undo_last_move(project).splits == {"train": 7, "val": 2, "test": 0, "gap": 1}


def test_split_command_lists_moves_and_undoes_clips(simd3, project, tmp_path):
    import_images(project, tmp_path / "set", list_stems(["train/north", "train/south", "val/north"], 2))
    assert "train/south: train 2" in simd3("split", project.directory, "set")
    report = simd3("split", project.directory, "set", "test", "--clip", "north", "--json")
    assert (report["moved_images"], report["splits"]) == (4, {"train": 2, "val": 0, "test": 4})
    assert "train 4, val 2, test 0" in simd3("split", project.directory, "--undo")
    for arguments, message in (
        (["--undo"], "no move"),
        ([], "either a SOURCE"),
        (["set", "valid"], "Choose from: train, val, test, auto"),
        (["set", "val", "--clip", "west"], "not among the clips of set"),
        (["set", "--clip", "north"], "--clip needs a split"),
        (["other", "val"], "not among this project's sources"),
    ):
        assert message in simd3("split", project.directory, *arguments, status=1)
    assert describe_last_move(project) is None
