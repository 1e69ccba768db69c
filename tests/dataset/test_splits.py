import tempfile
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from studio.dataset.database.project import Project
from studio.dataset.database.splits import is_split_by_time
from studio.dataset.splits.assignment import assign_splits
from studio.dataset.trash import delete_source
from tests.samples import BIRD_BOX, DRONE_BOX, add_layout


def get_splits_by_layout(project):
    splits = {}
    sql = """SELECT key, images.split FROM images JOIN sequences ON sequences.id = sequence_id
             JOIN layouts ON layouts.id = layout_id"""
    for layout, split in project.db.execute(sql):
        splits.setdefault(layout, set()).add(split)
    return splits


layout_batches = st.lists(st.tuples(st.integers(2, 9), st.integers(1, 6)), min_size=1, max_size=4)


@settings(max_examples=20)
@given(st.lists(layout_batches, min_size=1, max_size=3))
def test_each_layout_has_one_stable_split_as_layouts_are_added(batches):
    with tempfile.TemporaryDirectory() as directory, Project(directory, create=True) as project:
        previous_splits = {}
        for layouts in [[(0, 3), (1, 2)], *batches]:
            for layout, step_count in layouts:
                add_layout(project, f"site{layout}", step_count)
            assign_splits(project)
            splits = get_splits_by_layout(project)
            assert all(len(layout_splits) == 1 for layout_splits in splits.values())
            assert {"train", "val"} <= set.union(*splits.values()) <= {"train", "val", "test"}
            assert {layout: splits[layout] for layout in previous_splits} == previous_splits
            previous_splits = splits


def test_splits_are_balanced_over_environments_and_classes(project):
    for number in range(40):
        add_layout(
            project,
            f"site{number}",
            2,
            [DRONE_BOX if number % 4 < 2 else BIRD_BOX],
            environment="AB"[number % 2],
        )
    assign_splits(project)
    images = project.images()
    image_counts = Counter(image.split for image in images)
    assert 56 <= image_counts["train"] <= 64 and 10 <= image_counts["val"] <= 16
    for split in ("train", "val", "test"):
        split_images = [image for image in images if image.split == split]
        assert {image.environment for image in split_images} == {"A", "B"}
        assert {project.boxes(image.id)[0].class_id for image in split_images} == {0, 1}


def test_single_layout_is_split_by_time_until_a_second_is_added(project):
    add_layout(project, "only", 10)
    assign_splits(project)
    expected_splits = ["train"] * 7 + ["gap"] + ["val"] * 2
    assert [image.split for image in project.images()] == expected_splits
    assert is_split_by_time(project)

    second = add_layout(project, "second", 30)
    assign_splits(project)
    assert get_splits_by_layout(project) == {"only": {"train"}, "second": {"val"}}
    assert not is_split_by_time(project)

    delete_source(project, second)
    assign_splits(project)
    assert [image.split for image in project.images()] == expected_splits
