"""Split assignment of imported images, with and without captured images."""

import random
from collections import defaultdict
from itertools import permutations

import cv2
import pytest

from studio.dataset.database.sources import get_source_by_name
from studio.dataset.database.splits import Assigner, is_split_by_time, set_layout_split
from studio.dataset.splits import assignment
from studio.dataset.splits.assignment import assign_splits, ensure_validation_split
from studio.dataset.splits.moves import move_to_split, undo_last_move
from tests.dataset.split_samples import (
    count_splits,
    get_image_splits,
    import_images,
    list_stems,
    render_scene,
)
from tests.samples import add_layout


@pytest.mark.parametrize("order", [*permutations(("clip", "site")), *permutations(("clip", "site", "yard"))])
def test_synthetic_images_go_to_train_and_a_real_clip_to_val(project, tmp_path, order):
    for name in order:
        if name == "clip":
            import_images(project, tmp_path / name, list_stems(["flight"], 10))
        else:
            add_layout(project, name, 9)
            assign_splits(project)
    assert count_splits(project) == {"val": 10, "train": 9 * (len(order) - 1)}
    assert count_splits(project, "clip") == {"val": 10} and not is_split_by_time(project)


def test_stored_assignment_with_only_real_images_in_train_is_corrected(project, tmp_path):
    import_images(project, tmp_path / "clip", list_stems(["flight"], 4))
    add_layout(project, "site", 9)
    with project.transaction():
        set_layout_split(project, 1, "train", Assigner.STUDIO)
        set_layout_split(project, 2, "val", Assigner.STUDIO)
    assign_splits(project)
    assert count_splits(project) == {"train": 9, "val": 4}


def test_empty_val_split_is_refilled_from_test_before_train(project, tmp_path):
    import_images(project, tmp_path / "photos", ["a", "b", "c", "d"])
    with project.transaction():
        for layout_id, split in enumerate(["train", "train", "test", "train"], start=1):
            set_layout_split(project, layout_id, split, Assigner.STUDIO)
    assign_splits(project)
    assert [image.split for image in project.images()] == ["train", "train", "val", "train"]


def test_unlabelled_clip_does_not_count_as_validation_data(project, tmp_path):
    import_images(project, tmp_path / "clip", list_stems(["flight"], 4))
    with project.transaction():
        project.db.execute("UPDATE images SET status = 'unlabelled'")
    add_layout(project, "site", 10)
    assign_splits(project)
    assert count_splits(project, "site") == {"train": 7, "gap": 1, "val": 2}


def test_large_still_image_collection_is_split_between_train_and_val(project, tmp_path, monkeypatch):
    monkeypatch.setattr(assignment, "MIN_DIVISIBLE_IMAGE_COUNT", 20)
    import_images(project, tmp_path / "photos", list_stems(["IMG"], 20))
    add_layout(project, "site", 9)
    assign_splits(project)
    assert count_splits(project, "photos") == {"train": 16, "val": 4}
    assert count_splits(project, "site") == {"train": 9}


def test_duplicate_inherits_the_declared_split_of_its_original(project, tmp_path):
    scene = render_scene("held out")
    import_images(project, tmp_path / "set", {"train/a": render_scene("a"), "test/b": scene})
    import_images(project, tmp_path / "more", {"copy": cv2.resize(scene, (200, 120)), "c": render_scene("c")})
    assert count_splits(project, containing="copy") == {"test": 1}


def test_clip_across_two_sources_has_one_split(project, tmp_path):
    clip_names = ["north", "south", "east", "west"]
    import_images(project, tmp_path / "first", list_stems(clip_names, 3))
    import_images(
        project, tmp_path / "second", list_stems(clip_names[:1], 2, 3) + list_stems(clip_names[1:], 4, 3)
    )
    assert [len(count_splits(project, containing=name)) for name in clip_names] == [1] * 4


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (("field test", "harbour"), None),
        (("test flight 2", "train station"), None),
        (("test1", "test2"), None),
        (("field test", "field train"), ("test", "train")),
        (("Birds2019-DET-val", "Birds2019-DET-train"), ("val", "train")),
        (("test set", "harbour"), ("test",)),
        (("val2017", "train1"), ("val", "train")),
    ],
)
def test_only_unambiguous_directory_names_declare_a_split(project, tmp_path, directories, expected):
    import_images(project, tmp_path / "set", [f"{name}/{stem}" for name in directories for stem in "ab"])
    fixed_splits = {row[0] for row in project.db.execute("SELECT split FROM layouts WHERE fixed")}
    assert fixed_splits == set(expected or ())


@pytest.mark.parametrize(
    ("stems", "is_reported"),
    [
        (["train/pier-1", "train/pier-3", "valid/pier-2"], True),
        (["train/pier_1_rgb", "train/pier_3_rgb", "test/pier_2_rgb"], True),
        (["train/pier/1", "train/pier/3", "val/pier/2"], True),
        (["train/pier1-1", "train/pier1-3", "valid/pier2-2"], False),
        (["train/1", "train/2", "val/1", "val/2"], False),
    ],
)
def test_clip_in_several_declared_splits_is_reported_and_can_be_reassigned(
    project, tmp_path, stems, is_reported
):
    report = import_images(project, tmp_path / "set", [*stems, "train/other", "val/another"])
    assert ("Clips with frames in more than one split" in report.summary) == is_reported
    if is_reported:
        move_to_split(project, get_source_by_name(project, "set"), "auto")
        assert len(count_splits(project, containing="pier")) == 1


@pytest.mark.parametrize("clip_names", [["north"], ["north", "south", "east", "west"]])
def test_missing_val_split_is_created_from_imported_train_images(project, tmp_path, clip_names):
    stems = list_stems([*(f"train/{name}" for name in clip_names), "test/harbour"], 5)
    import_images(project, tmp_path / "set", stems)
    assert "val" not in count_splits(project)
    assert "moved there from train" in ensure_validation_split(project)
    assert count_splits(project, containing="harbour") == {"test": 5}
    assert count_splits(project)["train"] > count_splits(project)["val"] > 0

    expected_splits = get_image_splits(project)
    import_images(project, tmp_path / "set", stems)
    assert ensure_validation_split(project) is None and get_image_splits(project) == expected_splits


def test_manually_moved_source_is_not_used_to_create_val(project, tmp_path):
    import_images(project, tmp_path / "set", list_stems(["north", "south"], 3))
    move_to_split(project, get_source_by_name(project, "set"), "train")
    assert ensure_validation_split(project) is None and count_splits(project) == {"train": 6}


@pytest.mark.parametrize("seed", range(12))
def test_invariants_hold_after_any_order_of_imports_and_captures(project, tmp_path, seed):
    generator = random.Random(seed)
    import_images(project, tmp_path / "first", ["x", "y"])
    source_names, scene_by_stem = ["first"], {"x": "x", "y": "y"}
    for letter in "abcde":
        source_names.append(name := f"source {letter}")
        if generator.random() < 0.4:
            add_layout(project, name, generator.randint(1, 12))
            assign_splits(project)
        else:
            template = generator.choice(["{}-{}", "{}_{:04d}_rgb", "{}_{}_cam1", "{} ({})"])
            images = {}
            for clip in (f"{letter}north", f"{letter}south"):
                for n in range(generator.randint(1, 4)):
                    scene_by_stem[stem := template.format(clip, n)] = clip
                    images[stem] = render_scene(f"{clip} {n}")
                original = generator.choice(sorted({*scene_by_stem.values()} - {"x", "y"}))
                scene_by_stem[stem := f"copy beside {clip}"] = original
                images[stem] = cv2.resize(render_scene(f"{original} 0"), (generator.randint(150, 400), 150))
            import_images(project, tmp_path / name, images)

        splits_by_scene, synthetic_splits = defaultdict(set), []
        for image in project.images():
            if scene := scene_by_stem.get(image.name.removesuffix(".jpg")):
                splits_by_scene[scene].add(image.split)
            else:
                synthetic_splits.append(image.split)
        assert all(len(scene_splits) == 1 for scene_splits in splits_by_scene.values())
        assert {"val"} in splits_by_scene.values() and count_splits(project)["train"]
        assert not synthetic_splits or synthetic_splits.count("train") > len(synthetic_splits) / 2

        expected_splits = get_image_splits(project)
        with project.transaction():
            project.db.execute("DELETE FROM settings")  # clears the state hash, to force a reassignment
        assign_splits(project)
        assert get_image_splits(project) == expected_splits
        source = get_source_by_name(project, generator.choice(source_names))
        move_to_split(project, source, split := generator.choice(["train", "val", "test"]))
        assert set(count_splits(project, source.name)) == {split}
        undo_last_move(project)
        assert get_image_splits(project) == expected_splits
