"""An ImageNet backbone under a YOLO head: layer 0 normalizes the input, and layer 1 is torchvision's."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from ultralytics.nn.tasks import DetectionModel

from studio.errors import StudioError
from studio.models.network import convnext, mobilenet

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# In the order in which Ultralytics numbers them.
_RESNET_MODULE_NAMES = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4")


@dataclass(frozen=True)
class _BackboneFamily:
    get_timm_name: Callable[[int, str], str]  # from a module index and a tensor name in that module
    early_module_count: int  # the leading modules that `frozen_layers="early"` freezes


_FAMILIES = {
    "resnet18": _BackboneFamily(
        lambda module_index, tensor_name: f"{_RESNET_MODULE_NAMES[module_index]}.{tensor_name}", 5
    ),
    "convnext": _BackboneFamily(convnext.get_timm_name, 2),
    "mobilenet": _BackboneFamily(mobilenet.get_timm_name, 2),
}


def list_networks(model: DetectionModel) -> list[DetectionModel]:
    """Return `model`, followed by its proposer if it has one."""
    return [module for module in model.modules() if isinstance(module, DetectionModel)]


def get_backbone_layers(model: DetectionModel) -> nn.Sequential:
    """Return the normalization and backbone layers, or no layers if `model` has no ImageNet backbone."""
    return model.model[: 2 if model.yaml.get("pretrained") else 0]


def list_frozen_layers(model: DetectionModel, frozen_layers: str) -> list[str]:
    """Return the names of the layers of `model` to pass as Ultralytics' `freeze` argument.

    `frozen_layers` has the values of `TrainerConfig.frozen_layers`. The list is empty if `model` has no
    ImageNet backbone.
    """
    if not len(get_backbone_layers(model)):
        return []
    if frozen_layers != "early":
        return ["0", "1.m"] if frozen_layers == "backbone" else ["0"]
    early_layers = [
        f"1.m.{module_index}"
        for module_index in range(_FAMILIES[model.yaml["pretrained"]].early_module_count)
    ]
    depthwise_layers = [
        name
        for name, module in get_backbone_layers(model).named_modules()
        if getattr(module, "groups", 1) > 1
    ]
    return ["0", *early_layers, *depthwise_layers]


def restore_epsilon(model: DetectionModel) -> None:
    """Reset the backbone's batch norm epsilon, which Ultralytics overwrites, to its ImageNet value."""
    for module in get_backbone_layers(model).modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eps = 1e-5


def load_backbone(model: DetectionModel, path: Path) -> None:
    normalisation, wrapper = model.model[:2]
    normalisation.running_mean.copy_(torch.tensor(IMAGENET_MEAN))
    normalisation.running_var.copy_(torch.tensor(IMAGENET_STD) ** 2)
    get_timm_name = _FAMILIES[model.yaml["pretrained"]].get_timm_name
    try:
        tensors = load_file(path)
        for name, tensor in wrapper.m.state_dict().items():
            module_index, _, tensor_name = name.partition(".")
            tensor.copy_(tensors[get_timm_name(int(module_index), tensor_name)].reshape(tensor.shape))
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise StudioError(f"{path} is damaged. Fetch it again with `simd3 download`.") from error


def fuse_batch_norms(model: DetectionModel) -> None:
    """Fuse the backbone's batch norms into its convolutions. Ultralytics fuses only its own layers."""
    for parent in list(get_backbone_layers(model).modules()):
        children = list(parent.named_children())
        for (name, convolution), (next_name, batch_norm) in pairwise(children):
            if isinstance(convolution, nn.Conv2d) and isinstance(batch_norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(convolution, batch_norm))
                setattr(parent, next_name, nn.Identity())
