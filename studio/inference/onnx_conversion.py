"""Conversion of a model to a single ONNX graph, including its proposer and inference config."""

import base64
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from ultralytics.engine.exporter import Exporter
from ultralytics.nn.tasks import DetectionModel

from studio.dataset.files import write_atomic
from studio.errors import StudioError
from studio.inference.onnx_runtime import PROPOSER_KEY, OnnxNetwork
from studio.inference.torch_runtime import TorchNetwork, load_for_inference
from studio.models.inference_config import get_inference_name
from studio.models.process import create_temporary_directory
from studio.processes import ParentConnection

TRACED_PX = 128
BOX_TOLERANCE_PX, SCORE_TOLERANCE = 0.1, 0.002
QUANTIZED_BACKBONES = ("convnext",)  # those whose accuracy has been measured after quantization


class ConversionError(StudioError):
    """Raised when a network has no ONNX equivalent for inputs of every size."""


def convert_to_onnx(model: DetectionModel) -> bytes:
    """Return `model` as a serialized ONNX model.

    The graph is the main network, which stock Ultralytics can run. The proposer network, if any, is stored in
    the metadata.
    """
    graph = _convert_network(model)
    properties = {entry.key: entry.value for entry in graph.metadata_props}
    if model.yaml.get("pretrained") in QUANTIZED_BACKBONES:
        graph = _quantize_linear_layers(graph)
    # Stock Ultralytics predicts at `imgsz`. Tracing at that size would take gigabytes.
    properties |= {"imgsz": str([model.args["imgsz"]] * 2), "inference": get_inference_name(model.yaml)}
    if proposer := getattr(model, "proposer", None):
        proposer.args, proposer.task = model.args, model.task
        properties[PROPOSER_KEY] = base64.b64encode(_convert_network(proposer).SerializeToString()).decode()
    onnx.helper.set_model_props(graph, properties)
    return graph.SerializeToString()


@torch.no_grad()
def _convert_network(network: DetectionModel) -> onnx.ModelProto:
    """Return `network` as an ONNX model, or raise `ConversionError`.

    The ONNX output is verified against torch at an input size other than the traced one.
    """
    settings = {"format": "onnx", "dynamic": True, "simplify": False, "imgsz": TRACED_PX, "device": "cpu"}
    sample = np.random.default_rng(0).integers(256, size=(1, 192, 320, 3), dtype=np.uint8)
    try:
        with create_temporary_directory() as directory:
            network.pt_path = str(directory / "detector.pt")  # Ultralytics writes beside this path
            content = Path(Exporter(overrides=settings | {"batch": 2})(model=network)).read_bytes()
        output = OnnxNetwork(content, allow_gpu=False).predict(sample)
        errors = np.abs(TorchNetwork(network).predict(sample) - output)
    except Exception as error:  # a foreign network can fail in any way
        raise ConversionError(f"The network cannot be converted to ONNX: {error}") from error
    if not (errors[:, :4].max() <= BOX_TOLERANCE_PX and errors[:, 4:].max() <= SCORE_TOLERANCE):
        raise ConversionError("The ONNX graph gives other detections than the weights, so it was not kept.")
    return onnx.load_model_from_string(content)


def _quantize_linear_layers(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Return `graph` with integer weights in its linear layers. Convolutions stay in floating point."""
    with create_temporary_directory() as directory:
        # With 7-bit weights, the products cannot saturate on processors without VNNI.
        quantize_dynamic(graph, directory / "graph.onnx", ["MatMul"], per_channel=True, reduce_range=True)
        return onnx.load(directory / "graph.onnx")


def write_onnx(_: ParentConnection, weights_path: Path, output_path: Path) -> list[str]:
    """Convert the weights in `weights_path` to ONNX at `output_path`, and return the class names."""
    model = load_for_inference(weights_path, "cpu")
    write_atomic(output_path, convert_to_onnx(model))
    return list(model.names.values())
