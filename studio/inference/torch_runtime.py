"""Running networks with torch: on a GPU, and inside the trainer."""

import math
import threading
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from ultralytics.nn.tasks import DetectionModel

from studio.dataset.media.images import ImageArray
from studio.errors import StudioError
from studio.inference.cuda_graphs import GraphRunner
from studio.inference.detector import Detector
from studio.models.inference_config import INFERENCE_CONFIGS, get_inference_name
from studio.models.network.backbone import fuse_batch_norms, list_networks
from studio.models.network.devices import get_memory_format
from studio.models.network.weights import load_weights

MAX_BATCH_PIXELS = 2**22  # two full-HD images, which occupy a GPU, and fit in a small one's memory
# Several cameras' threads share a network, and Ultralytics' head caches the anchors of the last input shape.
_PREDICT_LOCK = threading.Lock()


class TorchNetwork:
    """A network that runs with torch. `module` must be in evaluation mode.

    With `use_graphs`, it must stay on its CUDA device, and no other thread may use that device.
    """

    def __init__(self, module: DetectionModel, use_graphs: bool = False) -> None:
        self.module, self.stride = module, int(module.stride.max())
        self._device = next(module.parameters()).device
        self._graph_runner = GraphRunner(module) if use_graphs else None

    def predict(self, images: ImageArray) -> NDArray[np.float32]:
        chunk_size = 2 ** int(math.log2(max(MAX_BATCH_PIXELS / images[0, ..., 0].size, 1)))
        starts = range(0, len(images), chunk_size)
        return np.concatenate([self._predict_chunk(images[start : start + chunk_size]) for start in starts])

    @torch.no_grad()
    def _predict_chunk(self, images: ImageArray) -> NDArray[np.float32]:
        with _PREDICT_LOCK:
            batch = torch.from_numpy(images).to(self._device)
            # A GPU selects kernels for each new input shape, so batch sizes are padded to powers of two.
            if not batch.is_cpu and (padding_count := 2 ** (len(batch) - 1).bit_length() - len(batch)):
                batch = torch.cat([batch, batch[:padding_count]])
            batch = (batch.permute(0, 3, 1, 2) / 255).contiguous(
                memory_format=get_memory_format(self._device)
            )
            output = self._graph_runner.run(batch) if self._graph_runner else self.module(batch)[0]
            return output[: len(images)].cpu().numpy()


def build_torch_detector(model: DetectionModel, use_graphs: bool = False) -> Detector:
    main_network = TorchNetwork(model, use_graphs)
    return Detector(
        TorchNetwork(model.proposer, use_graphs) if hasattr(model, "proposer") else main_network,
        main_network,
        model.names,
        INFERENCE_CONFIGS[get_inference_name(model.yaml)],
    )


def load_for_inference(weights_path: Path, device: str) -> DetectionModel:
    """Load `weights_path` on `device`, and return the model in evaluation mode with fused batch norms."""
    model = load_weights(weights_path)[0]
    model.end2end = False
    if model.end2end:
        raise StudioError(
            f"{weights_path} was fused and has lost its ordinary head. Give the weights as trained."
        )
    for network in list_networks(model):
        fuse_batch_norms(network)
        network.fuse(verbose=False)
    return model.to(device, memory_format=get_memory_format(device))
