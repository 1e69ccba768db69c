"""Tests that exports keep tracks, and that an import reads them back."""

import json
from collections import defaultdict
from dataclasses import replace

import pytest

from studio.dataset.database.project import Project
from studio.dataset.database.sources import NewImage, add_images, add_sequence, add_source
from studio.dataset.exporting.contents import ExportOptions
from studio.dataset.exporting.export import export_dataset
from studio.dataset.importing.importer import import_dataset
from studio.dataset.records import BIRD, DRONE, Box, Image
from studio.errors import StudioError
from tests.fuzzing import generate_seeded_rngs
from tests.samples import DRONE_BOX, GREY_JPEG, HEIGHT, WIDTH, add_layout


def add_random_clips(project, rng):
    """Add sequences of one or two cameras, whose tracks cross, have gaps, and reuse names across clips."""
    source = add_source(project, "take", "flight", {})
    for number in range(rng.randint(1, 3)):
        classes = {f"actor {index}": rng.choice((DRONE, BIRD)) for index in range(rng.randint(0, 4))}
        images = []
        for camera in range(rng.randint(1, 2)):
            for step in sorted(rng.sample(range(20), rng.randint(2, 6))):
                boxes = []
                for track, class_id in classes.items():
                    x, y = rng.randint(0, 4 * WIDTH - 40) / 4, rng.randint(0, 4 * HEIGHT - 40) / 4
                    if rng.random() < 0.7:
                        corners = x, y, x + rng.randint(1, 40) / 4, y + rng.randint(1, 40) / 4
                        boxes.append(Box(class_id, *corners, ignored=rng.random() < 0.2, track=track))
                # The trailing bytes make each file unique.
                images.append(
                    NewImage(Image(WIDTH, HEIGHT, camera, step), GREY_JPEG + rng.randbytes(8), boxes)
                )
        add_images(project, add_sequence(project, source, number, f"site {number}"), images)


def describe_clips(project):
    """Return each clip's split, its files in frame order and its tracks, independent of ids and names."""
    clips, classes = defaultdict(list), project.classes()
    for image in sorted(project.images(), key=lambda image: image.step):
        clips[image.sequence_id, image.camera, image.split].append(image)
    descriptions = []
    for (_, _, split), images in clips.items():
        tracks = defaultdict(list)
        for index, image in enumerate(images):
            for box in project.boxes(image.id):
                tracks[box.track].append((index, classes[box.class_id], box.corners, box.ignored))
        contents = [project.file_of(image).read_bytes()[-8:] for image in images]
        descriptions.append((split, contents, sorted(tracks.values())))
    return sorted(description for description in descriptions if description[0] in ("train", "val", "test"))


def test_tracks_survive_a_round_trip_in_each_video_format(tmp_path):
    for index, rng in enumerate(generate_seeded_rngs("tracks", 6)):
        with Project(tmp_path / f"original-{index}", create=True) as original:
            add_random_clips(original, rng)
            for name in ("coco", "mot", "cvat"):
                directory = export_dataset(original, tmp_path / f"{name}-{index}", ExportOptions(name)).folder
                with Project(tmp_path / f"from-{name}-{index}", create=True) as copy:
                    report = import_dataset(copy, directory)
                    assert (describe_clips(copy), report.problems) == (describe_clips(original), []), name
                    assert import_dataset(copy, directory).relabelled == 0


def test_coco_keeps_track_payload_and_range(project, tmp_path):
    box = replace(DRONE_BOX, track="drone 1", payload="box", range_m=81.25)
    for layout in ("a", "b"):
        add_layout(project, layout, 2, [box])
    export_dataset(project, tmp_path / "out", ExportOptions("coco"))
    documents = [
        json.loads((tmp_path / "out" / f"{split}.json").read_text()) for split in ("train", "val", "test")
    ]
    records = [record for document in documents for record in document["annotations"]]
    assert sorted((record["track_id"], record["payload"], record["range_m"]) for record in records) == [
        (track_id, "box", 81.25) for track_id in (1, 1, 2, 2)
    ]
    with Project(tmp_path / "copy", create=True) as copy:
        import_dataset(copy, tmp_path / "out")
        boxes = [box for image in copy.images() for box in copy.boxes(image.id)]
        assert [(box.payload, box.range_m) for box in boxes] == [("box", 81.25)] * 4
        assert import_dataset(copy, tmp_path / "out").relabelled == 0

        for path in (tmp_path / "out").glob("*.json"):
            path.write_text(path.read_text().replace("81.25", '"far"'))
        report = import_dataset(copy, tmp_path / "out")
        assert (report.relabelled, report.flagged) == (4, 0) and "range_m is 'far'" in str(report.problems[0])
        assert [box for image in copy.images() for box in copy.boxes(image.id)] == [
            replace(box, range_m=None) for box in boxes
        ]


def test_mot_links_boxes_without_a_track_and_can_be_replaced(project, tmp_path):
    for layout in ("a", "b"):
        add_layout(project, layout, 3, [Box(BIRD, 10, 20, 14.5, 26)])
    for _ in range(2):
        export_dataset(project, tmp_path / "out", ExportOptions("mot"))
    [path] = (tmp_path / "out" / "train").glob("*/gt/gt.txt")
    assert path.read_text().splitlines() == [f"{number},1,10,20,4.5,6,1,2,1" for number in (1, 2, 3)]
    assert sorted(path.name for path in (path.parents[1] / "img1").iterdir()) == [
        f"00000{number}.jpg" for number in (1, 2, 3)
    ]


def test_video_formats_refuse_crops():
    with pytest.raises(StudioError, match="CVAT holds whole frames"):
        ExportOptions("cvat", crop_px=64)
