"""The names under which timm publishes the tensors of torchvision's MobileNetV2."""

_BLOCK_NAMES = [
    f"blocks.{stage}.{index}" for stage, count in enumerate((1, 2, 3, 4, 3)) for index in range(count)
]
_STEM_LAYERS = {"0": "conv_stem", "1": "bn1"}
_FIRST_BLOCK_LAYERS = {"conv.0.0": "conv_dw", "conv.0.1": "bn1", "conv.1": "conv_pw", "conv.2": "bn2"}
_INVERTED_RESIDUAL_LAYERS = {
    "conv.0.0": "conv_pw",
    "conv.0.1": "bn1",
    "conv.1.0": "conv_dw",
    "conv.1.1": "bn2",
    "conv.2": "conv_pwl",
    "conv.3": "bn3",
}


def get_timm_name(module_index: int, tensor_name: str) -> str:
    """Return timm's name for `tensor_name` in module `module_index` of torchvision's `features`."""
    layer_name, _, parameter_name = tensor_name.rpartition(".")
    if module_index == 0:
        return f"{_STEM_LAYERS[layer_name]}.{parameter_name}"
    layers = _FIRST_BLOCK_LAYERS if module_index == 1 else _INVERTED_RESIDUAL_LAYERS
    return f"{_BLOCK_NAMES[module_index - 1]}.{layers[layer_name]}.{parameter_name}"
