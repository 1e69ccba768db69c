"""Construction and measurement of a network from its config, with Ultralytics' builder."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import thop
import torch
import torchvision
import yaml
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from studio.models.architectures import ARCHITECTURES
from studio.models.network.backbone import restore_epsilon
from studio.models.network.cbam import insert_attention, list_attention_modules
from studio.models.network.convnext import build_convnext_pico
from studio.processes import ParentConnection
from studio.resource_files import list_resource_names, read_resource_text

ModelConfig = dict[str, Any]  # stored in the weights file, with the key `c3b`


def load_model_config(name: str) -> ModelConfig:
    architecture = ARCHITECTURES[name]
    if architecture.config_name in list_resource_names("models", ".yaml"):
        config = yaml.safe_load(read_resource_text("models", f"{architecture.config_name}.yaml"))
    else:
        config = yaml_model_load(f"{architecture.config_name}.yaml")
    studio_keys = {
        "c3b": architecture.c3b,
        "pretrained": architecture.pretrained,
        "frozen": architecture.frozen,
    }
    if architecture.proposer:
        config |= {"inference": "cascade", "proposer": load_model_config(architecture.proposer)}
    return config | studio_keys


@contextmanager
def _register_convnext_pico() -> Iterator[None]:
    """Make `torchvision.models.get_model` accept the name "convnext_pico" while the context is open.

    Ultralytics calls that function. It is patched because torchvision has no public way to register a model.
    """
    get_model = torchvision.models.get_model
    torchvision.models.get_model = lambda name, **options: (
        build_convnext_pico() if name == "convnext_pico" else get_model(name, **options)
    )
    try:
        yield
    finally:
        torchvision.models.get_model = get_model


def build_model(config: ModelConfig, classes: dict[int, str]) -> DetectionModel:
    config = deepcopy(config)
    for _, _, module, arguments in config["backbone"] + config["head"]:
        if module == "TorchVision":
            arguments[2:3] = [None]  # with any other value, torchvision downloads weights
    with _register_convnext_pico():
        model = DetectionModel(config, nc=len(classes), verbose=False)
    model.names = classes
    restore_epsilon(model)
    if variant := config.get("c3b"):
        insert_attention(model, variant)
    if proposer := config.get("proposer"):
        model.proposer = build_model(proposer, classes)
    return model


def measure_model(model: DetectionModel) -> dict[str, float]:
    """Return the counts of layers, parameters, GFLOPs at 640×640 and CBAM modules of `model`.

    Every module counts as a layer, as in the paper.
    """
    # Ultralytics' own `get_flops` makes this call too, but gives 0 unless the first layer is a convolution.
    sample, stride = torch.zeros(1, 3, 640, 640), max(int(model.stride.max()), 32)
    multiply_accumulates = thop.profile(deepcopy(model), inputs=[sample], stride=stride, verbose=False)[0]
    return {
        "layers": len(list(model.modules())),
        "parameters": sum(tensor.numel() for tensor in model.parameters()),
        "gflops": round(2 * multiply_accumulates / 1e9, 1),
        "cbam_modules": len(list_attention_modules(model)),
    }


def measure_models(_: ParentConnection, names: list[str]) -> dict[str, dict[str, float]]:
    return {
        name: measure_model(build_model(load_model_config(name), {0: "drone", 1: "bird"})) for name in names
    }
