"""Running networks with ONNX Runtime, on a GPU if its installed build supports one."""

import ast
import base64
import os
import threading
from contextlib import nullcontext
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from studio.dataset.media.images import ImageArray
from studio.errors import ParseError
from studio.inference.detector import Detector
from studio.inference.onnx_adapters import (
    ConvertedNetwork,
    TiledNetwork,
    convert_detection_rows,
    convert_objectness_rows,
)
from studio.inference.runtime import Network
from studio.models.inference_config import INFERENCE_CONFIGS, get_inference_name

PROPOSER_KEY = "proposer"  # the metadata property that holds the proposer's graph, in base64
CPU_PROVIDER, CUDA_PROVIDER, DIRECTML_PROVIDER = (
    f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Dml")
)
# TensorRT and Core ML are not used, since they compile a network again for each input shape.
_GPU_PROVIDER_OPTIONS = {CUDA_PROVIDER: {"cudnn_conv_algo_search": "HEURISTIC"}, DIRECTML_PROVIDER: {}}
MAX_GPU_BATCH_PIXELS = 2**21


def select_providers(graph: bytes) -> list[Any]:
    """Return the execution providers for `graph`. ONNX Runtime skips one that fails to start."""
    # Dynamic quantization has only CPU kernels, so a GPU would copy each layer's tensors back and forth.
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or b"DynamicQuantizeLinear" in graph:
        return [CPU_PROVIDER]
    available_names = onnxruntime.get_available_providers()
    if CUDA_PROVIDER in available_names:
        onnxruntime.preload_dlls()  # CUDA's and cuDNN's, from their pip packages
    return [*(item for item in _GPU_PROVIDER_OPTIONS.items() if item[0] in available_names), CPU_PROVIDER]


class OnnxNetwork:
    def __init__(self, graph: bytes, thread_count: int = 1, allow_gpu: bool = True) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        # A memory pattern is a second allocation for each input size: 300 MB at full HD, with no gain.
        options.enable_mem_pattern = False
        # Idle threads would otherwise spin while the other network, or Python, runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = select_providers(graph) if allow_gpu else [CPU_PROVIDER]
        self._session = onnxruntime.InferenceSession(graph, options, providers)
        self.provider: str = self._session.get_providers()[0]
        # A DirectML session must not run on several threads at once.
        self._lock = threading.Lock() if self.provider == DIRECTML_PROVIDER else nullcontext()
        self.properties: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.stride = int(self.properties["stride"])
        graph_input = self._session.get_inputs()[0]
        self._input_name = graph_input.name
        self._dtype = np.float16 if graph_input.type == "tensor(float16)" else np.float32
        batch_size, self._channel_count, height, width = (
            side if isinstance(side, int) else None for side in graph_input.shape
        )
        self._batch_size = batch_size or 1
        self.fixed_size = (height, width) if height and width else None
        self.has_detection_rows = self.properties.get(
            "end2end"
        ) == "True" or "'nms': True" in self.properties.get("args", "")
        # NMS in a graph assumes the exported batch size.
        self._is_batched = self.provider != CPU_PROVIDER and not batch_size and not self.has_detection_rows

    def predict(self, images: ImageArray) -> NDArray[np.float32]:
        """Return the network's raw output for the batch `images`.

        On the CPU they run one at a time, so that quantization ranges do not depend on the rest of the batch.
        """
        chunk_size = max(MAX_GPU_BATCH_PIXELS // images[0, ..., 0].size, 1) if self._is_batched else 1
        starts = range(0, len(images), chunk_size)
        return np.concatenate([self._predict_chunk(images[start : start + chunk_size]) for start in starts])

    def _predict_chunk(self, images: ImageArray) -> NDArray[np.float32]:
        channels = (
            np.array([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[None] for image in images])
            if self._channel_count == 1
            else images.transpose(0, 3, 1, 2)
        )
        tensor = np.divide(channels, 255, dtype=self._dtype, order="C")
        batch = tensor.repeat(self._batch_size, axis=0) if self._batch_size > 1 else tensor
        with self._lock:
            output = self._session.run(None, {self._input_name: batch})[0]
        return np.asarray(output[: len(images)], np.float32)


def build_onnx_detector(graph: bytes, thread_count: int = 1) -> Detector:
    """Return a `Detector` that runs `graph`, a serialized model from `convert_to_onnx` or from Ultralytics.

    Raise `ParseError` for an export that is not a YOLO detector. Any other content of `graph` may raise an
    exception of any type.
    """
    onnx_network = OnnxNetwork(graph, thread_count)
    properties = onnx_network.properties
    if (task := properties.get("task", "detect")) != "detect":
        raise ParseError(f"it is a {task!r:.40} model")
    if properties.get("head") == "RTDETRDecoder" or "rtdetr" in properties.get("description", "").lower():
        raise ParseError("it is an RT-DETR model")
    names = ast.literal_eval(properties["names"])
    class_names = names if isinstance(names, dict) else dict(enumerate(names))
    network = _adapt_network(onnx_network, len(class_names))
    proposer_graph = properties.get(PROPOSER_KEY)
    proposer = OnnxNetwork(base64.b64decode(proposer_graph), thread_count) if proposer_graph else network
    return Detector(proposer, network, class_names, INFERENCE_CONFIGS[get_inference_name(properties)])


def _adapt_network(onnx_network: OnnxNetwork, class_count: int) -> Network:
    """Return `onnx_network` with the adapters that its input size and the layout of its output need."""
    properties, size, stride = onnx_network.properties, onnx_network.fixed_size, onnx_network.stride
    has_detection_rows = onnx_network.has_detection_rows
    if has_detection_rows and not size:
        # Such a graph has a fixed number of detections, and fails on an input with fewer anchors.
        size = tuple(ast.literal_eval(properties["imgsz"]))
    sample = np.zeros((1, *(size or (4 * stride, 5 * stride)), 3), np.uint8)
    shape = onnx_network.predict(sample).shape[1:]
    network: Network
    if shape[0] == 4 + class_count and not has_detection_rows:
        network = onnx_network
    elif shape[1:] == (5 + class_count,) and "task" not in properties:
        network = ConvertedNetwork(onnx_network, convert_objectness_rows, class_count)
    elif shape[1:] == (6,):
        network = ConvertedNetwork(onnx_network, convert_detection_rows, class_count)
    else:
        raise ParseError(f"its output of shape {shape} is not boxes and the scores of {class_count} classes")
    return TiledNetwork(network, *size) if size else network
