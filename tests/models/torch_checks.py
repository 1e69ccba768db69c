"""Test functions that need torch. They run in a child process, because pytest's must not import torch."""

import os
from pathlib import Path
from unittest import mock

from studio.jobs import Job
from studio.models.process import run_in_ultralytics_process


def call_in_torch_process(function, *arguments):
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2])):
        return run_in_ultralytics_process("test", f"{__name__}:{function}", *arguments, job=Job())


def select_with_simulated_devices(_, scenarios, batch_cases):
    """Return the outcome of `select_hardware` for each of `scenarios`, with torch's devices mocked.

    A scenario is (CUDA GPU count, whether MPS is listed, failing devices, requested device). Also return the
    batch size for each of `batch_cases`: (GB, multiprocessors, pixels per image, images per epoch).
    """
    from types import SimpleNamespace

    import torch

    from studio.errors import StudioError
    from studio.models.network import devices

    devices.run_training_step("cpu")
    properties = SimpleNamespace(name="Card", total_memory=2**33, major=8, multi_processor_count=28)
    results = []
    for gpu_count, has_mps, failing, requested_device in scenarios:

        def run_step(device, failing=failing):
            if device in failing:
                raise RuntimeError("CUDA error: no kernel image is available\nCompile with DSA")

        with (
            mock.patch.multiple(
                torch.cuda,
                device_count=mock.Mock(return_value=gpu_count),
                get_device_properties=lambda _: properties,
            ),
            mock.patch.object(torch.backends.mps, "is_available", return_value=has_mps),
            mock.patch.object(torch.mps, "recommended_max_memory", return_value=2**34),
            mock.patch.object(torch.version, "cuda", "13.0" if gpu_count else None),
            mock.patch.multiple(
                devices, run_training_step=run_step, _query_nvidia_gpu_name=lambda: "RTX 4060"
            ),
        ):
            try:
                selected_hardware = devices.select_hardware(requested_device)
                results.append((selected_hardware.device, selected_hardware.fallback_reason))
            except StudioError as error:
                results.append(("error", str(error)))
    cards = [devices.Hardware("Card", (0,), False, *case[:2]) for case in batch_cases]
    return results, [
        card.compute_batch_size(*case[2:]) for card, case in zip(cards, batch_cases, strict=True)
    ]


def allocate_excessive_memory(_):
    import torch

    torch.empty(2**60, dtype=torch.uint8)


def write_backbone(_, path):
    from safetensors.torch import save_file
    from torchvision.models import resnet18

    save_file(resnet18().state_dict(), path)


def list_changed_layers(_, initial_path, trained_path):
    """Return the names, such as "proposer.model.1", of the layers that differ between two files."""
    import re

    from studio.models.network.weights import load_weights

    initial_tensors, trained_tensors = (
        dict(load_weights(path)[0].named_parameters()) for path in (initial_path, trained_path)
    )
    return {
        re.match(r"\D+\d+", name)[0]
        for name, tensor in initial_tensors.items()
        if not tensor.allclose(trained_tensors[name], rtol=0.002, atol=1e-6)
    }


def compute_change_ratio(_, initial_path, saved_path, checkpoint_path):
    """Return how far the saved parameters are from the initial ones, relative to the checkpoint's."""
    from torch.nn.utils import parameters_to_vector

    from studio.models.network.weights import load_weights

    initial, saved, trained = (
        parameters_to_vector(parameter.flatten() for parameter in load_weights(path)[0].parameters())
        for path in (initial_path, saved_path, checkpoint_path)
    )
    return ((saved - initial).norm() / (trained - initial).norm()).item()


def interpolate_shifted_copy(_, path, fraction, class_names):
    """Add 1 to a bias of the model at `path`, interpolate back, and return the remaining shift."""
    from studio.models.network.weights import interpolate_weights, load_weights

    original, shifted = load_weights(path)[0], load_weights(path)[0]
    original_bias, shifted_bias = (
        model.proposer.model[-1].cv3[0][-1].bias.data for model in (original, shifted)
    )
    shifted_bias += 1
    shifted.names = class_names
    interpolate_weights(shifted, original, fraction)
    return (shifted_bias - original_bias).mean().item()


def compute_backbone_difference(_, weights_path, backbone_path):
    from safetensors.torch import load_file

    from studio.models.network.weights import load_weights

    initial_tensors, trained_tensors = (
        load_file(backbone_path),
        load_weights(weights_path)[0].model[1].m.state_dict(),
    )
    pairs = [
        ("conv1.weight", "0.weight"),
        ("bn1.running_mean", "1.running_mean"),
        ("layer3.1.conv2.weight", "6.1.conv2.weight"),
    ]
    return max(
        float((initial_tensors[timm_name] - trained_tensors[model_name]).abs().max())
        for timm_name, model_name in pairs
    )


def measure_sizes_and_gradients(parent):
    import torch
    from ultralytics.cfg import get_cfg

    from studio.models.network.builder import build_model, load_model_config, measure_models
    from studio.models.network.convnext import get_timm_name
    from studio.train.network.loss import MaskedLoss

    classes, gradients = {0: "drone", 1: "bird"}, {}
    for name, annotated_flags in {"both": [True, True], "drone only": [True, False]}.items():
        model = build_model(load_model_config("compact"), classes)
        model.args = get_cfg()
        batch = {
            "cls": torch.zeros(1, 1),
            "bboxes": torch.tensor([[0.5, 0.5, 0.2, 0.2]]),
            "batch_idx": torch.zeros(1),
            "loss_mask": torch.tensor(annotated_flags)[None, :, None, None].expand(2, 2, 32, 32),
        }
        MaskedLoss(model)(model(torch.rand(2, 3, 128, 128)), batch)[0].sum().backward()
        gradients[name] = sum(branch[-1].bias.grad.abs() for branch in model.model[-1].cv3).tolist()

    untrusted_config = load_model_config("resnet18")
    untrusted_config["backbone"][1][3][2] = "DEFAULT"
    from torchvision import models

    with mock.patch.object(models, "get_model", return_value=models.resnet18()) as get_model:
        build_model(untrusted_config, classes)
    requested_weights = [call.kwargs["weights"] for call in get_model.call_args_list]
    assert build_model(load_model_config("convnext"), classes).model[1].m[0][0].out_channels == 64
    names = [
        get_timm_name(*tensor)
        for tensor in [(0, "1.bias"), (2, "1.weight"), (5, "4.block.3.bias"), (1, "0.layer_scale")]
    ]
    assert names == [
        "stem.1.bias",
        "stages.1.downsample.1.weight",
        "stages.2.blocks.4.mlp.fc1.bias",
        "stages.0.blocks.0.gamma",
    ]
    return measure_models(parent, ["yolov5m", "yolov5m-c3b-a", "yolov5m-c3b-b"]), gradients, requested_weights


def compare_quantized_network(_, weights_path, crops):
    """Return the operator types of the converted main network, and its outputs in ONNX Runtime and torch."""
    import onnx

    from studio.inference.onnx_conversion import convert_to_onnx
    from studio.inference.onnx_runtime import OnnxNetwork
    from studio.inference.torch_runtime import TorchNetwork, load_for_inference

    model = load_for_inference(weights_path, "cpu")
    graph = convert_to_onnx(model)
    operators = {node.op_type for node in onnx.load_model_from_string(graph).graph.node}
    return operators, OnnxNetwork(graph).predict(crops), TorchNetwork(model).predict(crops)


def fine_tune_with_interruption(_, spec):
    """Run the adaptation `spec` once without and once with an interruption after the first step.

    Return the reported step counts, the tensors that differ between the results, and those that training
    changed.
    """
    from contextlib import suppress
    from dataclasses import replace
    from types import SimpleNamespace

    from studio.models.network.weights import load_weights
    from studio.train.adaptation import trainer

    trainer.CHECKPOINT_INTERVAL = 1
    trainer.BATCH_CONFIGS = [trainer.BatchConfig(3 * 64**2, (64,), 1)] * 2
    resumed = replace(spec, weights_path=Path("resumed.pt"), checkpoint_path=Path("resumed.checkpoint"))
    messages = []
    parent = SimpleNamespace(send=messages.append, warn=mock.Mock())
    trainer.fine_tune(parent, spec)
    with suppress(InterruptedError):
        trainer.fine_tune(mock.Mock(send=mock.Mock(side_effect=InterruptedError)), resumed)
    trainer.fine_tune(parent, resumed)
    initial, first, second = (
        load_weights(path)[0].state_dict()
        for path in (spec.initial_weights_path, spec.weights_path, resumed.weights_path)
    )
    differing_names, changed_names = (
        [name for name in first if not first[name].equal(other[name])] for other in (second, initial)
    )
    return [message.step_count for message in messages], differing_names, changed_names
