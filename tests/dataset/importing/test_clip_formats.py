"""Tests of the formats that label a clip. Every sample labels four frames of 200×100, as `EXPECTED` shows."""

import json
import re

import numpy as np
import PIL.Image
import pytest

from studio.dataset.database.splits import list_layouts
from studio.dataset.importing.importer import ImportOptions, import_dataset
from studio.dataset.importing.preview import select_previews
from studio.dataset.importing.scan import DatasetScan
from studio.dataset.media.images import read_image
from studio.dataset.splits.groups import group_layouts
from studio.errors import StudioError
from tests.dataset.importing.test_formats import format_voc
from tests.fuzzing import generate_seeded_rngs, mutate_text
from tests.samples import write_files
from tests.videos import write_video

VIDEO = "the four-frame video"
LEFTS = {0: 20, 1: 30, 3: 50}  # of the drone's box, by frame index; it is absent from frame 2
EXPECTED = [
    [("drone", LEFTS[index], 10, LEFTS[index] + 40, 40)] if index in LEFTS else [] for index in range(4)
]
DVB = "0 1 20 10 40 30 drone\n1 1 30 10 40 30 drone\n2 0\n3 1 50 10 40 30 drone\n"
RECTANGLES = [[20, 10, 40, 30], [30, 10, 40, 30], [], [50, 10, 40, 30]]
ANTI_UAV = {"exist": [1, 1, 0, 1], "gt_rect": RECTANGLES}
DUT = "20 10 40 30\n30 10 40 30\n-100 -100 -100 -100\n50 10 40 30\n"
DUT_WITH_BLANK_FRAME = DUT.replace("-100 -100 -100 -100", "")
NAMES = "bird\ndrone\n"


def list_frames(pattern, first_number=1):
    return {pattern.format(first_number + index): None for index in range(4)}


def format_mot(tail="1,2,1", first_number=1):
    return "".join(f"{index + first_number},7,{left},10,40,30,{tail}\n" for index, left in LEFTS.items())


def format_cvat_track(keyframes=((0, 20, 0), (1, 30, 0), (2, 30, 1), (3, 50, 0)), attributes="", offset=0):
    """Return the XML of a track whose `keyframes` are (frame, left, outside)."""
    boxes = "".join(
        f'<box frame="{frame + offset}" outside="{outside}" occluded="1" '
        f'xtl="{left}" ytl="10" xbr="{left + 40}" ybr="40"/>'
        for frame, left, outside in keyframes
    )
    return f'<track id="{offset}" label="drone" {attributes}>{boxes}</track>'


def format_cvat_task(extra_xml="", start=0, stop=3, tag="task"):
    return f"<{tag}><start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>{extra_xml}</{tag}>"


def format_cvat(task, *tracks):
    return f"<annotations><meta>{task}</meta>{''.join(tracks)}</annotations>"


def format_label_studio(keyframes, frame_count=4):
    """Return a video task whose `keyframes` are (frame, left, enabled)."""
    sequence = [
        {"frame": frame, "enabled": enabled, "x": left / 2, "y": 10, "width": 20, "height": 30, "rotation": 0}
        for frame, left, enabled in keyframes
    ]
    value = {"framesCount": frame_count, "duration": 0.4, "sequence": sequence, "labels": ["Drone"]}
    annotation = {"result": [{"id": "a", "type": "videorectangle", "value": value}]}
    return json.dumps(
        [{"data": {"video": "/data/upload/3/0a1b2c3d-my_pass.mp4"}, "annotations": [annotation]}]
    )


def list_voc_files(pattern, first_number):
    return {
        pattern.format(first_number + index): format_voc(boxes[0][1:]) if boxes else "<annotation/>"
        for index, boxes in enumerate(EXPECTED)
    }


CLIP_DATASETS = {
    "drone-vs-bird": {"train_videos/pass.mp4": VIDEO, "challenge/annotations/pass.txt": DVB},
    "drone-vs-bird notepad": {"Pass.MP4": VIDEO, "pass.txt": "\ufeff" + DVB.replace("\n", " \r\n") + "\r\n"},
    "drone-vs-bird without classes": {"pass.mp4": VIDEO, "pass.txt": DVB.replace(" drone", "")},
    "drone-vs-bird from 1": {
        "pass.mp4": VIDEO,
        "pass.txt": "".join(f"{int(row[0]) + 1}{row[1:]}\n" for row in DVB.splitlines()),
    },
    "drone-vs-bird ffmpeg frames": {**list_frames("frames/pass_{:04d}.jpg"), "pass.txt": DVB},
    "drone-vs-bird unnamed frames": {**list_frames("frames/{}.jpg", 0), "pass.txt": DVB},
    "anti-uav": {"s1/visible.mp4": VIDEO, "s1/visible.json": ANTI_UAV},
    "anti-uav challenge": {"s1/IR.mp4": VIDEO, "s1/IR_label.json": ANTI_UAV},
    "anti-uav frames": {**list_frames("test/s1/{:06d}.jpg"), "test/s1/IR_label.json": ANTI_UAV},
    "anti-uav modality frames": {
        **list_frames("s/infrared/infraredI{:04d}.jpg", 0),
        "s/infrared.json": ANTI_UAV,
    },
    "anti-uav without flags": {
        **list_frames("{}.jpg", 8),
        "IR_label.json": {"gt_rect": [rectangle or [0, 0, 0, 0] for rectangle in RECTANGLES]},
    },
    "dut": {**list_frames("V0/video01/{:05d}.jpg"), "V0GT/video01_gt.txt": DUT},
    "dut commas and nan": {
        **list_frames("video01/{:05d}.jpg"),
        "video01/video01_gt.txt": DUT.replace(" ", ",").replace("-100", "NaN"),
    },
    "dut spreadsheet": {"v.mp4": VIDEO, "v_gt.csv": "x;y;w;h\n" + DUT.replace(" ", ",0;")},
    "dut blank frame": {**list_frames("v/{:05d}.jpg"), "v_gt.txt": DUT_WITH_BLANK_FRAME + "\n\n"},
    "dut blank frame of a video": {"v.mp4": VIDEO, "v.txt": DUT_WITH_BLANK_FRAME.replace("\n", "\r\r\n")},
    "dut empty cells": {"v.mp4": VIDEO, "v.csv": "x,y,w,h\n20,10,40,30\n30,10,40,30\n,,,\n50,10,40,30\n"},
    "dut from pandas": {**list_frames("v/{}.jpg"), "v.csv": "0,1,2,3\n" + DUT.replace(" ", ",")},
    "dut double spaced": {**list_frames("v/{}.jpg"), "v.txt": "\n" + DUT.replace("\n", "\n\n")},
    "dut title and comment": {
        **list_frames("v/{}.jpg"),
        "v.txt": "Labels of this clip\n" + DUT.replace("-100", "# lost\n-100", 1),
    },
    "dut named with the video suffix": {
        "v.mp4": VIDEO,
        "v.MP4.txt": DUT.replace(" ", ",").replace("\n", ";\n"),
    },
    "mot": {**list_frames("a/img1/{:06d}.jpg"), "a/gt/gt.txt": format_mot(), "a/gt/labels.txt": NAMES},
    "mot at the root": {
        **list_frames("img1/{:06d}.jpg", 0),
        "gt/gt.txt": format_mot(),
        "gt/labels.txt": NAMES,
    },
    "mot excerpt": {**list_frames("img1/{:06d}.jpg", 301), "gt/gt.txt": format_mot(), "gt/labels.txt": NAMES},
    "mot from 0": {"a/x.mp4": VIDEO, "a/gt.txt": format_mot(first_number=0), "a/labels.txt": NAMES},
    "mot15": {"a.mp4": VIDEO, "gt/a/gt.txt": format_mot("1,4.5,5.5,0"), "gt/a/labels.txt": "drone"},
    "mot with the stem of a frame": {
        **list_frames("0001/{:04d}.jpg"),
        "gt/0001.txt": format_mot("1,drone,1"),
    },
    "cvat": {
        "pass.mp4": VIDEO,
        "x.xml": format_cvat(format_cvat_task("<source>pass.mp4</source>"), format_cvat_track()),
    },
    "cvat job": {"pass.mp4": VIDEO, "x.xml": format_cvat(format_cvat_task(tag="job"), format_cvat_track())},
    "cvat task of several sequences": {
        **dict.fromkeys(f"images/{name}.jpg" for name in ("a1", "b1", "b2", "b3")),
        "x.xml": format_cvat(format_cvat_task(), format_cvat_track()),
    },
    "cvat keyframes": {
        **list_frames("images/frame_{:06d}.PNG", 0),
        "x.xml": format_cvat(format_cvat_task(), format_cvat_track([(0, 20, 0), (2, 40, 1), (3, 50, 0)])),
    },
    "cvat image task": {
        **dict.fromkeys(f"images/{name}.jpg" for name in "abcd"),
        "x.xml": format_cvat(format_cvat_task(), format_cvat_track()),
    },
    "label studio": {
        "my pass.mp4": VIDEO,
        "x.json": format_label_studio([(1, 20, True), (2, 30, False), (4, 50, True)]),
    },
    "label studio at another frame rate": {
        "my_pass.mp4": VIDEO,
        "x.json": format_label_studio([(1, 20, True), (4, 30, False), (10, 50, True)], 12),
    },
    "csv": {
        "pass.mp4": VIDEO,
        "pass.csv": "frame,track_id,class,x1,y1,x2,y2\n"
        + "".join(f"{index},0,drone,{left},10,{left + 40},40\n" for index, left in LEFTS.items()),
    },
    "csv with mot's header": {
        **{f"a/{name}": None for name in list_frames("{}.jpg", 0)},
        "a.csv": "frame,id,bb_left,bb_top,bb_width,bb_height,class\n" + format_mot("drone"),
    },
    "voc from 1": {"videos/p01.mp4": VIDEO, **list_voc_files("Annotations/p01/p01_{:04d}.xml", 1)},
    "voc from 0": {"p01.mp4": VIDEO, **list_voc_files("p01/frame{}.xml", 0)},
    "yolo from cvat": {
        "pass.mp4": VIDEO,
        "obj.names": "drone",
        **{
            f"obj_train_data/frame_{index:06d}.txt": f"0 {(LEFTS[index] + 20) / 200} .25 .2 .3"
            if index in LEFTS
            else ""
            for index in range(4)
        },
    },
}


@pytest.fixture(scope="module")
def video_content(tmp_path_factory):
    """Return an MP4 at 10 frames/s whose frames are white only in the drone's box."""
    images = [np.full((100, 200, 3), 40 + 10 * index, np.uint8) for index in range(4)]
    for index, left in LEFTS.items():
        images[index][10:40, left : left + 40] = 255
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", images).read_bytes()


@pytest.fixture
def write_dataset(tmp_path, video_content):
    def write(files, name="set"):
        contents = {path: video_content if content is VIDEO else content for path, content in files.items()}
        return write_files(tmp_path / name, contents)

    return write


def read_frames(project):
    """Return the boxes of each image in frame order, or None for an unlabelled one."""
    classes = project.classes()
    return [
        None
        if image.status == "unlabelled"
        else [
            (classes[box.class_id], *(round(value, 2) for value in box.corners))
            for box in project.boxes(image.id)
        ]
        for image in sorted(project.images(), key=lambda image: (image.sequence_id, image.step))
    ]


def list_tracks(project):
    return [box.track for image in project.images() for box in project.boxes(image.id)]


@pytest.mark.parametrize("layout", CLIP_DATASETS)
def test_equivalent_clip_formats_give_equal_frames(write_dataset, project, layout):
    report = import_dataset(project, write_dataset(CLIP_DATASETS[layout]), ImportOptions(stride=1))
    assert (read_frames(project), report.problems, report.notes) == (EXPECTED, [], [])
    assert (report.background, report.flagged, len(set(list_tracks(project)))) == (1, 0, 1)


def test_smaller_stride_adds_frames_in_order_and_reimport_changes_nothing(write_dataset, project):
    video_path = write_dataset({"pass.mp4": VIDEO, "pass.txt": DVB}) / "pass.mp4"
    report = import_dataset(project, video_path, ImportOptions(stride=3))
    assert read_frames(project) == EXPECTED[::3] and "stride of 3 leaves out: 1." in report.notes[0]

    assert import_dataset(project, video_path, ImportOptions(stride=1)).images == 2
    assert (read_frames(project), list_tracks(project)) == (EXPECTED, ["1"] * 3)
    images = sorted(project.images(), key=lambda image: image.step)
    assert [image.time_s for image in images] == [0, 0.1, 0.2, 0.3]
    for index, left in LEFTS.items():
        assert np.nonzero(read_image(project.file_of(images[index]))[25, :, 1] > 160)[0][0] == left

    report = import_dataset(project, video_path)
    assert (report.images, report.relabelled, report.replaced, report.already_present) == (0, 0, 0, 4)


@pytest.mark.parametrize(("missing", "expected_gap"), [(None, None), ("background", [])])
def test_frames_outside_a_cvat_task_are_not_background(write_dataset, project, missing, expected_gap):
    task = format_cvat_task("<frame_filter>step=2</frame_filter>", start=1)
    directory = write_dataset({"a.mp4": VIDEO, "a.xml": format_cvat(task, format_cvat_track([(1, 30, 0)]))})
    report = import_dataset(project, directory, ImportOptions(stride=1, missing=missing))
    assert read_frames(project) == [expected_gap, EXPECTED[1], expected_gap, []]
    assert "labels do not cover (2)" in report.notes[0]


@pytest.mark.parametrize("has_images", [True, False])
def test_cvat_project_numbers_the_frames_of_each_subset_consecutively(write_dataset, project, has_images):
    subsets, offsets = ("Train", "Train", "Validation"), (0, 4, 0)
    tasks = "".join(
        format_cvat_task(f"<id>{index}</id><name>v{index}</name><subset>{subset}</subset>")
        for index, subset in enumerate(subsets)
    )
    tracks = [
        format_cvat_track([(index, 20, 0), (index + 1, 20, 1)], f'task_id="{index}"', offset)
        for index, offset in enumerate(offsets)
    ]
    files = {"annotations.xml": format_cvat(f"<project><tasks>{tasks}</tasks></project>", *tracks)}
    for index, (subset, offset) in enumerate(zip(subsets, offsets, strict=True)):
        files |= (
            list_frames(f"images/{subset}/frame_{{:06d}}.PNG", offset)
            if has_images
            else {f"v{index}.mp4": VIDEO}
        )
    report = import_dataset(project, write_dataset(files), ImportOptions(stride=1))
    assert [index for index, boxes in enumerate(read_frames(project)) if boxes] == [0, 5, 10]
    assert [image.split for image in project.images()] == ["train"] * 8 + ["val"] * 4
    assert (report.background, report.problems) == (9, [])


def test_cvat_images_of_a_video_are_numbered_from_zero(write_dataset, project):
    image = '<image name="frame_000001"><box label="drone" xtl="30" ytl="10" xbr="70" ybr="40"/></image>'
    import_dataset(
        project, write_dataset({"a.mp4": VIDEO, "x.xml": format_cvat("", image)}), ImportOptions(stride=1)
    )
    assert read_frames(project) == [None, EXPECTED[1], None, None]


@pytest.mark.parametrize(
    ("text", "expected_frames"),
    [
        ("\n\n20 10 40 30\n\n", [[], [], EXPECTED[0], []]),
        ("20 10 40 30\n\n", [EXPECTED[0], None, None, None]),
        ("None\n#N/A\n20 10 40 30\n30 10 40 30", [[], [], *EXPECTED[:2]]),
    ],
)
def test_lines_without_a_box_at_either_end_do_not_shift_labels(write_dataset, project, text, expected_frames):
    import_dataset(project, write_dataset({**list_frames("v/{}.jpg"), "v_gt.txt": text}))
    assert read_frames(project) == expected_frames


def test_open_track_lasts_to_the_end_of_a_video_whose_header_understates_its_length(tmp_path, project):
    text = format_label_studio([(1, 20, True)], frame_count=0).replace(".mp4", ".mkv")
    directory = write_files(tmp_path / "set", {"x.json": text})
    images = [np.zeros((100, 200, 3), np.uint8)] * 8
    write_video(directory / "my_pass.mkv", images, times_ms=range(0, 160, 20))
    import_dataset(project, directory, ImportOptions(stride=7))
    assert read_frames(project) == [EXPECTED[0]] * 2


def test_table_that_may_count_frames_from_one_is_reported(write_dataset):
    with DatasetScan(write_dataset({"a.mp4": VIDEO, "a.csv": "frame,x,y,w,h\n1,30,10,40,30"})) as scan:
        assert "starts at frame 1" in scan.problems[0].cause and [*scan.videos[0].labels_by_index] == [1]


def test_stray_copy_of_a_frame_does_not_shift_labels(write_dataset, project):
    files = CLIP_DATASETS["mot"] | {"a/img1/000001 - Copy.jpg": None}
    import_dataset(project, write_dataset(files))
    assert read_frames(project) == [*EXPECTED, None]


def test_csv_without_frame_zero_matches_images_by_number(write_dataset, project):
    files = {**list_frames("v/{}.jpg"), "v.csv": "frame,class,x,y,w,h\n2,drone,30,10,40,30"}
    import_dataset(project, write_dataset(files))
    assert read_frames(project) == [[], EXPECTED[1], [], []]


@pytest.mark.parametrize(
    "patterns",
    [
        ("s{}/visible/visibleI{{}}.jpg", "s{}/infrared/infraredI{{}}.jpg"),
        ("RGB/s{}/{{}}.jpg", "IR/s{}/{{}}.jpg"),
        ("s{}/visible.mp4", "s{}/infrared.mp4"),
        ("DJI_000{}_W.MP4", "DJI_000{}_T.MP4"),
    ],
)
def test_modalities_of_one_sequence_share_a_split(tmp_path, project, patterns):
    rng, directory = np.random.default_rng(0), tmp_path / "set"
    for pattern in (pattern.format(number) for number in range(3) for pattern in patterns):
        if pattern.endswith(".jpg"):
            write_files(directory, list_frames(pattern))
        else:
            (directory / pattern).parent.mkdir(parents=True, exist_ok=True)
            write_video(directory / pattern, [rng.integers(256, size=(32, 32, 3), dtype=np.uint8)])
    # The videos of the last layout are each imported as a source.
    for source in sorted(directory.glob("*.MP4")) or [directory]:
        import_dataset(project, source)
    groups = group_layouts(project, list_layouts(project))
    assert [len(group.layouts) for group in groups] == [2, 2, 2]
    splits = {(re.search(r"s\d|\d{4}", image.name)[0], image.split) for image in project.images()}
    assert len(splits) == 3


def test_tiff_stack_is_reported_and_an_overview_is_not(tmp_path):
    page = PIL.Image.new("I;16", (16, 8))
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "pyramid.tif", save_all=True, append_images=[PIL.Image.new("I;16", (8, 4))])
    with DatasetScan(tmp_path) as scan:
        [problem] = scan.problems
        assert str(problem).startswith("stack.tif: it has several frames") and len(scan.images) == 2


def test_deleted_frames_do_not_shift_the_labels(write_dataset, project):
    report = import_dataset(
        project, write_dataset({"v/00002.jpg": None, "v/00004.jpg": None, "v_gt.txt": DUT})
    )
    assert read_frames(project) == EXPECTED[1::2]
    assert "no image for 1 of the frames" in str(report.problems[0])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pass.mp4": VIDEO, "other.txt": DVB}, "frames of 'other', but no such video"),
        ({"s/infrared.mp4": VIDEO, "s/visible.json": ANTI_UAV}, "frames of 'visible'"),
        ({"s1/visible.mp4": VIDEO, "s2/visible.json": ANTI_UAV}, "frames of 'visible'"),
        ({"train/a.mp4": VIDEO, "test/a.txt": DVB}, "frames of 'a'"),
        ({"x/a.mp4": VIDEO, "y/a.mp4": VIDEO, "a.txt": DVB}, "could be for x/a.mp4 or y/a.mp4"),
        ({"a.mp4": VIDEO, "b.mp4": VIDEO, "gt.txt": format_mot()}, "give it the name of that video"),
        ({"a.mp4": VIDEO, "a.txt": format_mot("0.93,-1,-1,-1")}, "detector's results"),
        ({"a.mp4": VIDEO, "a.txt": "20 10 40 30\n\n30 10 40 30"}, "line 2 is blank or a comment"),
        ({"a.mp4": VIDEO, "a.csv": "time (s),lat,lon,alt\n1,48.1,11.5,30"}, "are time (s), lat, lon, alt"),
        ({"a.mp4": VIDEO, "a.txt": "x1 y1 x2 y2\n" + DUT}, "columns are x1, y1, x2, y2"),
        ({"a.mp4": VIDEO, "a.csv": "frame,id,cx,cy,w,h,a,b,c\n" + format_mot()}, "columns are cx, cy, w, h"),
        ({"a/1.jpg": None, "a/1.png": None, "a.txt": format_mot()}, "several file formats"),
        ({"a.mp4": VIDEO, "det/det.txt": format_mot()}, "public detections"),
        ({"a.mp4": VIDEO, "a.json": {"exist": [1], "gt_rect": RECTANGLES}}, "not a list of 4 flags"),
        ({"a.mp4": VIDEO, "a.json": {"res": RECTANGLES}}, "looks like labels"),
        ({"a.mp4": VIDEO, "a.txt": "first: (1, 2, 30, 40)"}, "looks like labels"),
        ({"a.mp4": VIDEO, "a_LABELS.mat": b"MATLAB"}, "may hold labels"),
        ({"a.mp4": VIDEO, "b.dng": b"II"}, "an image in a format that cannot be read"),
        ({"a.mp4": VIDEO, "labels.zip": b"PK"}, "an archive inside the dataset"),
    ],
)
def test_file_that_is_not_read_is_named_and_labels_nothing(write_dataset, files, cause):
    with DatasetScan(write_dataset(files)) as scan:
        [problem] = scan.problems
        assert problem.file == [*files][-1] and cause in problem.cause
        assert not any(video.is_labelled for video in scan.videos)


def test_files_without_labels_are_noted_and_documents_are_not(write_dataset):
    files = {"C1.mp4": VIDEO, "C1M01.XML": '<Meta direction="up"/>', "README.txt": "1 2 3 4", "val.txt": ""}
    with DatasetScan(write_dataset(files)) as scan:
        assert (scan.problems, scan.notes) == ([], ["No labels were found in C1M01.XML."])


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("a.txt", DVB.replace("2 0", "2 2 1 1 5 5 drone"), "object count is 2, but 5 values follow"),
        ("a.txt", "3,7,,10,40,30,1,drone,1\n" + format_mot("1,drone,1"), "x is missing"),
        ("a.json", ANTI_UAV | {"exist": [1] * 4}, "present, but it has no box"),
        ("a_gt.txt", DUT.replace("-100 -100 -100 -100", "5 5 9"), "not four numbers"),
    ],
)
def test_invalid_row_flags_only_its_frame(write_dataset, project, path, content, cause):
    report = import_dataset(project, write_dataset({"a.mp4": VIDEO, path: content}), ImportOptions(stride=1))
    assert read_frames(project) == EXPECTED and cause in str(report.problems)
    assert [image.status == "flagged" for image in project.images()] == [False, False, True, False]


@pytest.mark.parametrize("cell", ["n/a", "#REF!"])
def test_invalid_first_row_is_not_taken_for_a_header(write_dataset, cell):
    with DatasetScan(
        write_dataset({"a.mp4": VIDEO, "a.txt": f"{cell},1,2,2,5,5,1,1,1\n{format_mot()}"})
    ) as scan:
        assert [*map(str, scan.problems)] == [f"a.txt line 1: the frame number is '{cell}', not a number"]


def test_labels_after_the_end_of_the_video_are_reported(write_dataset, project):
    report = import_dataset(project, write_dataset({"a.mp4": VIDEO, "a.txt": DVB + "4 1 1 1 5 5 drone"}))
    assert [*map(str, report.problems)] == ["a.txt: it labels frames after the end of a.mp4, which has 4"]


def test_mot_distractors_and_visdrone_regions_are_ignored_boxes(write_dataset, project):
    files = {"a.mp4": VIDEO, "a.txt": "1,1,20,10,40,30,1,1,1\n1,2,90,10,9,9,0,8,1"}
    files |= {"b.mp4": VIDEO, "b.txt": "1,5,20,10,40,30,1,4,0,1\n1,0,90,10,9,9,0,0,0,0"}
    import_dataset(project, write_dataset(files), ImportOptions(mapping={"1": "bird"}))
    classes = project.classes()
    assert [
        (classes[box.class_id], box.ignored, box.track)
        for image in project.images()
        for box in project.boxes(image.id)
    ] == [("bird", False, "1"), ("bird", True, None), ("car", False, "5"), ("car", True, None)]


def test_preview_shows_a_labelled_frame_and_the_number_of_frames(write_dataset):
    with DatasetScan(write_dataset({"a.mp4": VIDEO, "a.txt": "2 0\n3 1 50 10 40 30 drone"})) as scan:
        [preview] = select_previews(scan)
        assert scan.describe_videos(3) == "Duration 0.4 s. 2 of 4 frames will be imported."
    assert preview.boxes[0].corners == (50, 10, 90, 40) and preview.thumbnail[25, 85, 1] > 200


def test_mutated_clip_labels_give_valid_boxes_or_raise_studio_error(write_dataset):
    box_count = 0
    for index, rng in enumerate(generate_seeded_rngs("clips", 100)):
        files = dict(rng.choice([*CLIP_DATASETS.values()]))
        name = rng.choice([name for name, content in files.items() if content not in (None, VIDEO)])
        try:
            scan = DatasetScan(write_dataset(files | {name: mutate_text(files[name], rng)}, str(index)))
        except StudioError:
            continue
        frames = [
            *scan.images,
            *(labels for video in scan.videos for labels in video.labels_by_index.values()),
        ]
        for x1, y1, x2, y2 in (box.corners for frame in frames for box in frame.boxes or ()):
            assert 0 <= x1 < x2 <= 200 and 0 <= y1 < y2 <= 100
            box_count += 1
    assert box_count
