"""ConvNeXt-Pico: torchvision's ConvNeXt in a size that only timm publishes weights for."""

import re

from torchvision.models.convnext import CNBlockConfig, ConvNeXt

_STAGES = (64, 128, 2), (128, 256, 2), (256, 512, 6), (512, None, 2)  # channels, the next stage's, blocks
_TIMM_BLOCK_NAMES = {"block.0": "conv_dw", "block.2": "norm", "block.3": "mlp.fc1", "block.5": "mlp.fc2"}


def build_convnext_pico() -> ConvNeXt:
    return ConvNeXt([CNBlockConfig(*stage) for stage in _STAGES])


def get_timm_name(module_index: int, tensor_name: str) -> str:
    """Return timm's name for `tensor_name` in module `module_index` of torchvision's `features`.

    Module 0 is the stem. After it, stages and downsampling layers alternate.
    """
    if module_index == 0:
        return f"stem.{tensor_name}"
    if module_index % 2 == 0:
        return f"stages.{module_index // 2}.downsample.{tensor_name}"
    block_tensor_name = re.sub(r"block\.\d", lambda match: _TIMM_BLOCK_NAMES[match[0]], tensor_name)
    return f"stages.{module_index // 2}.blocks.{block_tensor_name.replace('layer_scale', 'gamma')}"
