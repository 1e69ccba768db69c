"""Tests of the label formats. Every sample labels a 200×100 image with a drone from (20, 10) to (60, 40)."""

import io
import json

import numpy as np
import PIL.Image
import pytest

from studio.dataset.check import check_project
from studio.dataset.media.images import read_image
from tests.samples import read_named_boxes

DRONE = ("drone", 20, 10, 60, 40)
ROW = "0 0.2 0.25 0.2 0.3"
NAMES = {"data.yaml": "names: [UAV, Birds]"}
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


def format_voc(corners=(20, 10, 60, 40), size=(200, 100), name="UAV", extra_xml=""):
    box = "".join(
        f"<{tag}>{value}</{tag}>"
        for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    )
    header = "<filename>stale.jpg</filename><size><width>{}</width><height>{}</height></size>".format(*size)
    element = f"<object><name>{name}</name>{extra_xml}<bndbox>{box}</bndbox></object>"
    return f"<annotation>{header}{element}</annotation>"


def build_coco(*annotations, file_name="a.jpg"):
    return {
        "categories": [{"id": 7, "name": "Drones"}, {"id": 1, "name": "unused"}],
        "images": [{"id": 0, "file_name": file_name, "width": 200, "height": 100}],
        "annotations": [{"image_id": 0, "category_id": 7, **annotation} for annotation in annotations],
    }


def format_cvat(shape):
    return f'<annotations><image name="a.jpg" width="200" height="100">{shape}</image></annotations>'


def build_labelme(shape_type, points):
    return {
        "imagePath": "..\\old\\a.jpg",
        "shapes": [{"label": "drone", "shape_type": shape_type, "points": points}],
    }


def format_label_studio(*values, image="/data/upload/1/0a1b2c3d-a.jpg", **task_fields):
    """Return a task with one region, which has a result for each of `values`."""
    results = [{"id": "r", "original_width": 200, "original_height": 100, "value": value} for value in values]
    annotations = [{"result": results}, {"result": [], "was_cancelled": True}]
    return json.dumps([{"id": 1, "data": {"picture": image}, "annotations": annotations} | task_fields])


def format_ndjson(annotations, **image_fields):
    image = {"type": "image", "file": "a.jpg", "split": "val", "annotations": annotations} | image_fields
    return json.dumps({"type": "dataset", "class_names": {"1": "drone"}}) + "\r\n" + json.dumps(image)


PERCENT_BOX = {"x": 10, "y": 10, "width": 20, "height": 30}
EQUIVALENT_DATASETS = {
    "yolo beside": {**NAMES, "a.jpg": None, "a.txt": ROW},
    "yolo split inside": {
        "cfg/set.yml": "names: {1: bird, 0: drone}",
        "images/val/a.JPG": None,
        "labels/val/a.TXT": ROW,
    },
    "darknet": {"obj.names": "drone\r\n", "obj_train_data/a.jpg": None, "obj_train_data/a.txt": ROW},
    "yolo custom directories": {"classes.txt": "drone", "photos/a.png": None, "boxes/a.txt": ROW},
    "yolo notepad": {**NAMES, "a.jpg": None, "a.txt": f"\ufeff\r\n {ROW.replace(' ', chr(9))} \r\n\r\n"},
    "yolo powershell": {**NAMES, "a.jpg": None, "a.txt": ROW.encode("utf-16")},
    "yolo decimal commas": {**NAMES, "a.jpg": None, "a.txt": ROW.replace(".", ",")},
    "yolo commas": {**NAMES, "a.jpg": None, "a.txt": ROW.replace(" ", ", ")},
    "yolo polygon": {**NAMES, "a.jpg": None, "a.txt": "0.0 0.1 0.1 0.3 0.2 0.2 0.4"},
    "yolo pose": {"d.yaml": "names: [drone]\nkpt_shape: [1, 2]", "a.jpg": None, "a.txt": ROW + " 0.9 0.9"},
    "yolo macos accents": {**NAMES, "cafe\u0301 鳥.jpg": None, "caf\u00e9 鳥.txt": ROW, "._a.jpg": b"fork"},
    "yolo macos screenshot": {**NAMES, "at 9\u202fAM.png": None, "at 9\u202fAM.txt": ROW},
    "voc": {"img/a.jpg": None, "xml/a.xml": format_voc(extra_xml="<part><name>rotor</name></part>")},
    "voc with no size": {"a.jpg": None, "a.xml": format_voc(("20.0", " 10 ", 60, 40), size=(0, 0))},
    "coco": {
        "pics/a.jpg": None,
        "annotations/x.json": build_coco({"bbox": [20, 10, 40, 30]}, file_name="C:\\pics\\A.jpg"),
    },
    "coco polygon": {"a.jpg": None, "x.json": build_coco({"segmentation": [[20, 10, 60, 10, 30, 40]]})},
    "cvat": {
        "images/a.jpg": None,
        "x.xml": format_cvat('<box label="drone" xtl="20" ytl="10" xbr="60" ybr="40"/>'),
    },
    "cvat rotated": {
        "a.jpg": None,
        "x.xml": format_cvat('<box label="drone" xtl="25" ytl="5" xbr="55" ybr="45" rotation="90"/>'),
    },
    "cvat track": {
        "frame_000003.PNG": None,
        "x.xml": '<annotations><track id="0" label="drone">'
        '<box frame="3" outside="0" xtl="20" ytl="10" xbr="60" ybr="40"/></track></annotations>',
    },
    "labelme backwards": {"a.jpg": None, "a.json": build_labelme("rectangle", [[60, 40], [20, 10]])},
    "csv": {"a.jpg": None, "x.csv": HEADER + "D:\\x\\a.jpg,drone,20,10,60,40"},
    "csv from excel": {
        "a.jpg": None,
        "x.csv": "\ufeffMy boxes;;\r\n\r\nLabel;X Min;Y Min;X Max;Y Max;File Name\r\n"
        "Drone ;20,0;10;60;40;a.jpg\r\n;;;;;",
    },
    "csv sizes": {
        "a.jpg": None,
        "x.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ndrone,20,10,40,30,a.jpg",
    },
    "csv fractions": {"a.jpg": None, "x.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,drone,.1,.3,.1,.4"},
    "csv from makesense": {"images/a.jpg": None, "x.csv": "\ufeffdrone,20,10,40,30,a.jpg,200,100\r\n"},
    "csv with a title": {"a.jpg": None, "x.csv": "Survey;;\ndrone;20;10,0;40;30;a.jpg;200;100"},
    "csv without its header": {"a.jpg": None, "x.csv": "a.jpg,200,100,drone,20,10,60,40"},
    "label studio": {
        "a.jpg": None,
        "x.json": format_label_studio(PERCENT_BOX | {"rectanglelabels": ["Drone"]}),
    },
    "label studio separate label": {
        "my pics/a b.jpg": None,
        "x.json": format_label_studio(
            PERCENT_BOX, PERCENT_BOX | {"labels": ["UAV"]}, image="/data/local-files/?d=my%20pics/a%20b.jpg"
        ),
    },
    "label studio rotated": {
        "a (1).jpg": None,
        "x.json": format_label_studio(
            {"x": 30, "y": 10, "width": 15, "height": 40, "rotation": 90, "rectanglelabels": ["drone"]},
            image="/data/upload/1/0a1b2c3d-a_1.jpg",
        ),
    },
    "label studio polygon": {
        "a.jpg": None,
        "x.json": format_label_studio({"points": [[10, 10], [30, 10], [20, 40]], "polygonlabels": ["drone"]}),
    },
    "label studio json-min": {
        "a.jpg": None,
        "x.json": json.dumps(
            [
                {
                    "image": "s3://b/a.jpg",
                    "annotation_id": 4,
                    "label": [PERCENT_BOX | {"rectanglelabels": ["drone"]}],
                }
            ]
        ),
    },
    "ndjson": {"images/val/a.jpg": None, "x.ndjson": format_ndjson({"boxes": [[1, 0.2, 0.25, 0.2, 0.3]]})},
    "ndjson segments": {
        "a.jpg": None,
        "x.ndjson": format_ndjson({"segments": [[1, 0.1, 0.1, 0.3, 0.2, 0.2, 0.4]]}),
    },
}


@pytest.mark.parametrize("layout", EQUIVALENT_DATASETS)
def test_equivalent_label_formats_give_equal_boxes(import_files, project, layout):
    report = import_files(EQUIVALENT_DATASETS[layout])
    assert (list(read_named_boxes(project).values()), report.problems) == ([[DRONE]], [])
    assert project.classes() == {0: "drone", 1: "bird"}


@pytest.mark.parametrize(
    ("path", "content", "location", "cause"),
    [
        ("a.txt", "\n0 0.2 0.25 0.2", "line 2", "4 values"),
        ("a.txt", ROW + " 0.93", "line 1", "6 values"),
        ("a.txt", "0 40 25 40 30", "line 1", "not fractions"),
        ("a.txt", "0 nan 0.2 0.2 0.2", "line 1", "not fractions"),
        ("a.txt", "5 0.2 0.25 0.2 0.3", "line 1", "class 5 is not in data.yaml"),
        ("a.txt", "drone 0.2 0.25 0.2 0.3", "line 1", "class id is 'drone'"),
        ("a.txt", "0 0.2 0.25 -0.2 0.3", "line 1", "negative"),
        ("a.txt", "0 1.3 0.25 0.2 0.3", "line 1", "outside"),
        ("a.txt", "0 0.2 0.25 0 0", "line 1", "no area"),
        ("a.txt", b"0 \xe9\xe9\xff", "", "UTF-8"),
        ("a.xml", format_voc((20, 10, "", 40)), "object 1", "xmax is missing"),
        ("a.xml", format_voc(name=""), "object 1", "no class"),
        ("a.xml", format_voc()[:-9], "", "not valid XML"),
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY e SYSTEM "data.yaml">]>' + format_voc(name="&e;"),
            "",
            "not valid XML",
        ),
        ("a.json", {"regions": []}, "", "no label format"),
        pytest.param("a.json", "[" * 100_000, "", "not valid JSON", id="deep"),
        ("a.json", build_labelme("point", [[3, 3]]), "shape 1", "no area"),
        ("x.json", build_coco({"bbox": [1, 2, 3]}), "annotation 1", "four numbers"),
        ("x.json", build_coco({"bbox": [1, 2, 3, 4], "category_id": 9}), "annotation 1", "no category"),
        ("x.csv", HEADER + 'a.jpg,drone,"1,020",10,60,40', "line 2", "two numbers"),
        ("x.csv", HEADER + "a.jpg,drone,20,5,10,60,40", "line 2", "7 values"),
    ],
)
def test_invalid_row_is_reported_and_flags_only_its_image(
    import_files, project, path, content, location, cause
):
    report = import_files({**NAMES, "a.jpg": None, path: content, "b.jpg": None, "b.txt": ROW})
    [problem] = report.problems
    assert (problem.file, problem.location) == (path, location) and cause in problem.cause
    assert read_named_boxes(project) == {"a.jpg": [], "b.jpg": [DRONE]}
    assert {image.name: image.status for image in project.images()} == {
        "a.jpg": "flagged",
        "b.jpg": "unreviewed",
    }


def test_overhanging_box_is_clipped_and_wrong_declared_size_is_flagged(import_files, project):
    report = import_files(
        {
            "a.jpg": None,
            "a.xml": format_voc((-8, 10, 60, 101)),
            "b.jpg": None,
            "b.xml": format_voc(size=(400, 200)),
        }
    )
    assert read_named_boxes(project)["a.jpg"] == [("drone", 0, 10, 60, 100)]
    assert [
        "8 px outside" in str(report.problems[0]),
        "400×200, but it is 200×100" in str(report.problems[1]),
    ] == [True] * 2
    assert [image.status for image in project.images()] == ["unreviewed", "flagged"]


def test_duplicate_file_names_are_resolved_by_directory(import_files, project):
    files = {f"{directory}/1.jpg": None for directory in ("train/images", "val/images", "x", "y", "z")}
    files |= {**NAMES, "train/labels/1.txt": ROW, "train/labels/2.txt": ROW, "val/images/2.jpg": None}
    files |= {"x/boxes.csv": HEADER + "1.jpg,bird,1,1,5,5", "all.csv": HEADER + "y\\1.jpg,bird,2,2,6,6"}
    import_files(files)
    assert {name: boxes for name, boxes in read_named_boxes(project).items() if boxes} == {
        "train/images/1.jpg": [DRONE],
        "x/1.jpg": [("bird", 1, 1, 5, 5)],
        "y/1.jpg": [("bird", 2, 2, 6, 6)],
    }


def test_ambiguous_image_reference_flags_both_images(import_files, project):
    report = import_files({"x/1.jpg": None, "y/1.jpg": None, "all.csv": HEADER + "1.jpg,bird,2,2,6,6"})
    assert "could be for x/1.jpg or y/1.jpg" in str(report.problems[0])
    assert (report.flagged, report.boxes) == (2, {})


def test_label_studio_task_without_a_submitted_annotation_is_unlabelled(import_files, project):
    [labelled] = json.loads(format_label_studio(PERCENT_BOX | {"rectanglelabels": ["drone"]}))
    [empty] = json.loads(format_label_studio(image="b.jpg"))
    predicted = {"data": {"picture": "c.jpg"}, "annotations": [], "predictions": labelled["annotations"]}
    import_files(
        {"a.jpg": None, "b.jpg": None, "c.jpg": None, "x.json": json.dumps([labelled, empty, predicted])}
    )
    assert [(image.status, len(project.boxes(image.id))) for image in project.images()] == [
        ("unreviewed", 1),
        ("unreviewed", 0),
        ("unlabelled", 0),
    ]


def test_ndjson_reports_remote_images_and_does_not_label_another_split(import_files, project):
    text = format_ndjson({"boxes": [[1, 0.2, 0.25, 0.2, 0.3]]}, url="https://images.invalid/a.jpg")
    report = import_files({"images/train/a.jpg": None, "x.ndjson": text})
    assert "1 of its images are given by URL, and are not fetched" in str(report.problems[0])
    assert (report.unlabelled, report.boxes) == (1, {})


def test_csv_with_an_unknown_header_is_not_read_as_one_without(import_files):
    report = import_files(
        {"a.jpg": None, "x.csv": "label,cx,cy,w,h,file,width,height\ndrone,40,25,40,30,a.jpg,200,100"}
    )
    assert "no header row with the columns" in str(report.problems[0]) and report.unlabelled == 1


def test_visdrone_names_its_categories_and_ignores_regions(import_files, project):
    rows = "90,50,30,30,0,0,0,0\n20,10,40,30,1,4,0,2,\n"
    files = {"images/a.jpg": None, "annotations/a.txt": "", "images/b.jpg": None, "annotations/b.txt": rows}
    report = import_files(files)
    assert (report.formats, report.boxes, report.background, report.problems) == (
        ["VisDrone"],
        {"car": 1},
        1,
        [],
    )
    assert [(box.corners, box.ignored) for box in project.boxes(project.images()[1].id)] == [
        ((20, 10, 60, 40), False),
        ((90, 50, 120, 80), True),
    ]


def encode_test_image(mode="RGB", format="PNG", orientation=1):
    """Return an encoded image that is bright only in the drone's box, and a mask of its bright pixels.

    The mask is in the stored orientation, before the EXIF `orientation` is applied.
    """
    displayed_pixels = np.full((100, 200), 10, np.uint16)
    displayed_pixels[10:40, 20:60] = 250
    pil_image = (
        PIL.Image.fromarray(displayed_pixels * 16)
        if mode == "I;16"
        else PIL.Image.fromarray(displayed_pixels.astype(np.uint8)).convert(mode)
    )
    method = PIL.Image.Transpose
    inverse_transposes = {
        2: method.FLIP_LEFT_RIGHT,
        3: method.ROTATE_180,
        4: method.FLIP_TOP_BOTTOM,
        5: method.TRANSPOSE,
        6: method.ROTATE_90,
        7: method.TRANSVERSE,
        8: method.ROTATE_270,
    }
    exif, stream = PIL.Image.Exif(), io.BytesIO()
    if orientation > 1:
        pil_image, exif[0x0112] = pil_image.transpose(inverse_transposes[orientation]), orientation
    pil_image.save(stream, format, exif=exif)
    return stream.getvalue(), np.asarray(pil_image.convert("L")) > 128


def assert_box_covers_drone(project):
    [image] = project.images()
    path = project.file_of(image)
    with PIL.Image.open(path) as pil_image:
        for pixels in (read_image(path)[..., 1], np.asarray(pil_image.convert("L"))):
            rows, columns = np.nonzero(pixels > 128)
            assert ("drone", columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == DRONE
    assert (read_named_boxes(project)[image.name], image.width, image.height, image.status) == (
        [DRONE],
        200,
        100,
        "unreviewed",
    )
    assert check_project(project).ok


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize(
    ("mode", "format", "name", "orientation"),
    [
        *[("RGB", "JPEG", "a.jpg", orientation) for orientation in range(2, 9)],
        *[(mode, "PNG", "a.png", 1) for mode in ("L", "I;16", "RGBA", "LA", "P")],
        ("CMYK", "JPEG", "a.jpg", 1),
        ("RGB", "PNG", "a.jpg", 1),
        ("RGB", "PNG", "a.png", 6),
        ("RGB", "TIFF", "a.tif", 6),
        ("I;16", "TIFF", "a.tif", 1),
        ("RGB", "WEBP", "a.webp", 1),
    ],
)
def test_non_canonical_image_decodes_equally_in_opencv_and_pillow(
    import_files, project, mode, format, name, orientation, link
):
    import_files({**NAMES, name: encode_test_image(mode, format, orientation)[0], "a.txt": ROW}, link=link)
    assert_box_covers_drone(project)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_in_stored_coordinates_follow_exif_orientation(import_files, project, orientation):
    content, drone_mask = encode_test_image("RGB", "JPEG", orientation)
    rows, columns = np.nonzero(drone_mask)
    import_files(
        {
            "a.jpg": content,
            "a.xml": format_voc((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), (100, 200)),
        }
    )
    assert_box_covers_drone(project)


def test_corrupt_images_are_reported_and_trailing_bytes_are_accepted(import_files):
    jpeg = encode_test_image("RGB", "JPEG")[0]
    report = import_files(
        {"cut.jpg": jpeg[:-300], "empty.png": b"", "page.jpg": "<html>", "padded.jpg": jpeg + b"\0\0"}
    )
    assert ([problem.file for problem in report.problems], report.images) == (
        ["cut.jpg", "empty.png", "page.jpg"],
        1,
    )
