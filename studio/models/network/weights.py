"""Loading of weights files without executing any code in them."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from torchvision import ops
from torchvision.models import convnext, mobilenetv2, resnet
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from studio.errors import StudioError
from studio.models.network.cbam import CBAM, AttentiveBottleneck

_SAFE_LAYER_CLASSES = [
    *(CBAM, AttentiveBottleneck, resnet.BasicBlock, resnet.Bottleneck, mobilenetv2.InvertedResidual),
    *(convnext.CNBlock, convnext.LayerNorm2d, ops.Conv2dNormActivation, ops.Permute, ops.StochasticDepth),
]
# The pickle opcode that imports a class of the original YOLOv5. YOLOv7 and YOLOv9 are forks of its code.
_YOLOV5_IMPORT = b"cmodels.yolo\n"
_MAX_PICKLE_BYTES = 2**22


def load_weights(path: Path) -> tuple[DetectionModel, dict[str, Any]]:
    """Return the network and the complete checkpoint dictionary in `path`."""
    with path.open("rb") as stream:
        if _YOLOV5_IMPORT in stream.read(_MAX_PICKLE_BYTES):
            raise StudioError(
                f"{path} is from the original YOLOv5 or a fork such as YOLOv7, and only that code loads it. "
                "To detect, give the ONNX file from YOLOv5's `export.py --include onnx`. To train, start "
                "from Ultralytics' weights, such as yolov5mu.pt."
            )
    torch.serialization.add_safe_globals(_SAFE_LAYER_CLASSES)
    # Load a copy: Ultralytics removes apostrophes from paths, and then searches for the file online.
    with tempfile.TemporaryDirectory(dir=".") as directory:
        copy_path = shutil.copyfile(path, Path(Path(directory).name, "weights.pt"))
        try:
            model, checkpoint = load_checkpoint(copy_path)
        except Exception as error:  # an untrusted file can fail in any way
            raise StudioError(f"{path} is not an Ultralytics weights file, or is damaged.") from error
    if model.task != "detect":
        raise StudioError(f"{path} is a '{model.task}' model. Give a detection model.")
    if type(model) is not DetectionModel:
        raise StudioError(f"{path} is a {type(model).__name__}. Give a YOLO detection model.")
    return model, checkpoint


def interpolate_weights(model: DetectionModel, target: DetectionModel, fraction: float) -> None:
    """Move the tensors of `model` by `fraction` of the way to those of `target`.

    `model` is left unchanged if its classes or layers differ from those of `target`.
    """
    tensors, target_tensors = model.state_dict(), target.state_dict()
    if model.names == target.names and tensors.keys() == target_tensors.keys():
        for name, tensor in tensors.items():
            if tensor.is_floating_point():
                tensor.copy_(tensor.float().lerp(target_tensors[name], fraction))
