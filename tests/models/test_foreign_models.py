import pickle
import sys
import zipfile
from types import ModuleType

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from studio.errors import StudioError
from studio.inference.loading import load_detector
from tests.samples import write_files

HEIGHT, WIDTH = 256, 320
NAMES = "{0: 'drone', 1: 'bird'}"
ULTRALYTICS_PROPERTIES = {"stride": "32", "task": "detect", "names": NAMES, "imgsz": str([HEIGHT, WIDTH])}
# For each layout, the weights of (x1, y1, x2, y2, 1) in each value of a box of class 1 with a score of 0.8.
CENTRE_AND_SIZE = [(0.5, 0, 0.5, 0, 0), (0, 0.5, 0, 0.5, 0), (-1, 0, 1, 0, 0), (0, -1, 0, 1, 0)]
LAYOUTS = {
    "anchors": [*CENTRE_AND_SIZE, (0, 0, 0, 0, 0), (0, 0, 0, 0, 0.8)],
    "detections": [*np.eye(5)[:4], (0, 0, 0, 0, 0.8), (0, 0, 0, 0, 1)],
    "objectness": [*CENTRE_AND_SIZE, (0, 0, 0, 0, 0.9), (0, 0, 0, 0, 0), (0, 0, 0, 0, 0.8 / 0.9)],
}


def write_graph(
    path, layout="anchors", properties=ULTRALYTICS_PROPERTIES, batch_size=1, dtype=TensorProto.FLOAT
):
    """Write a network with a fixed input size, which detects the bounding box of its input's white pixels."""
    constants = {
        "threshold": 0.9,
        "x": np.arange(1, WIDTH + 1),
        "y": np.arange(1, HEIGHT + 1)[:, None],
        "flipped_x": np.arange(WIDTH, 0, -1),
        "flipped_y": np.arange(HEIGHT, 0, -1)[:, None],
        "one": 1,
        "to_corners": [
            (-1, 0, 0, 0, 0),
            (0, -1, 0, 0, 0),
            (0, 0, 1, 0, 0),
            (0, 0, 0, 1, 0),
            (WIDTH, HEIGHT, 0, 0, 1),
        ],
        "to_layout": np.transpose(LAYOUTS[layout]),
    }
    factors = ["flipped_x", "flipped_y", "x", "y", "one"]
    nodes = [
        helper.make_node("Cast", ["input"], ["pixels"], to=TensorProto.FLOAT),
        helper.make_node("Greater", ["pixels", "threshold"], ["is_white"]),
        helper.make_node("Cast", ["is_white"], ["mask"], to=TensorProto.FLOAT),
        *(helper.make_node("Mul", ["mask", name], [f"masked_{name}"]) for name in factors),
        *(
            helper.make_node("ReduceMax", [f"masked_{name}"], [f"max_{name}"], axes=[1, 2, 3])
            for name in factors
        ),
        helper.make_node("Concat", [f"max_{name}" for name in factors], ["maxima"], axis=3),
        helper.make_node("MatMul", ["maxima", "to_corners"], ["corners"]),
        helper.make_node("MatMul", ["corners", "to_layout"], ["values"]),
        helper.make_node("ReduceMax", ["values"], ["rows"], axes=[1], keepdims=0),
        helper.make_node(
            "Transpose", ["rows"], ["output"], perm=[0, 2, 1] if layout == "anchors" else [0, 1, 2]
        ),
    ]
    graph = helper.make_graph(
        nodes,
        "detector",
        [helper.make_tensor_value_info("input", dtype, [batch_size, 3, HEIGHT, WIDTH])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, properties)
    onnx.save(model, path)
    return path


def detect_white_box(detector, size, corners):
    image = np.zeros((*size[::-1], 3), np.uint8)
    image[corners[1] : corners[3], corners[0] : corners[2]] = 255
    return detector.detect([image])[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 2, "dtype": TensorProto.FLOAT16},
        {"layout": "detections", "properties": ULTRALYTICS_PROPERTIES | {"end2end": "True"}},
        {
            "layout": "detections",
            "properties": ULTRALYTICS_PROPERTIES | {"args": "{'batch': 1, 'nms': True}"},
        },
        {"layout": "objectness", "properties": {"stride": "32", "names": "['drone', 'bird']"}},
    ],
    ids=["anchors", "half precision in batches", "end to end", "NMS", "original YOLOv5"],
)
def test_a_fixed_size_export_finds_a_small_target_in_images_of_any_size(tmp_path, options):
    detector, _ = load_detector(write_graph(tmp_path / "a.onnx", **options), "", print)
    for size, corners in [((100, 70), (80, 3, 100, 20)), ((1000, 600), (841, 505, 849, 511))]:
        detections = detect_white_box(detector, size, corners)
        assert detections.boxes.tolist() == [list(corners)]
        assert (detector.class_names[detections.class_ids[0]], detections.confidences[0]) == (
            "bird",
            pytest.approx(0.8),
        )


@pytest.mark.parametrize("side", [10, 90, 150, 400])
def test_a_target_across_tile_edges_is_detected_once_and_whole(tmp_path, side):
    detector, _ = load_detector(write_graph(tmp_path / "a.onnx"), "", print)
    for start in range(0, 260, 37):
        corners = (start, start // 2, start + side, start // 2 + side)
        assert detect_white_box(detector, (700, 540), corners).boxes.tolist() == [
            pytest.approx(corners, abs=4)
        ]


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"task": "segment"}, "a 'segment' model"),
        ({"head": "RTDETRDecoder"}, "RT-DETR"),
        ({"names": "['a']"}, "shape"),
    ],
)
def test_an_export_that_is_no_yolo_detector_is_named(tmp_path, properties, message):
    with pytest.raises(StudioError, match=message):
        load_detector(
            write_graph(tmp_path / "a.onnx", properties=ULTRALYTICS_PROPERTIES | properties), "", print
        )


def test_original_yolov5_weights_are_named(simd3, tmp_path, monkeypatch):
    for name in ("models", "models.yolo"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    sys.modules["models.yolo"].Model = model_class = type("Model", (), {"__module__": "models.yolo"})
    with zipfile.ZipFile(tmp_path / "best.pt", "w") as archive:  # as `torch.save` writes it
        archive.writestr("best/data.pkl", pickle.dumps({"model": model_class()}, protocol=2))
    write_files(tmp_path, {"a.jpg": None})
    message = simd3("detect", "best.pt", "a.jpg", status=1)
    assert "best.pt is from the original YOLOv5" in message and "damaged" not in message
