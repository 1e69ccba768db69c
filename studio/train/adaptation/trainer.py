"""Fine-tuning of each network's head on a frozen backbone, with distillation from the initial head.

Both heads share the backbone's features, so the distillation costs little. The number of steps is fixed, and
each step has its own seed, so the weights depend neither on the load nor on interruptions.
"""

import copy
import io
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from ultralytics.nn.tasks import DetectionModel

from studio.dataset.files import write_atomic
from studio.dataset.records import DRONE
from studio.inference.torch_runtime import build_torch_detector
from studio.models.metadata import write_metadata
from studio.models.network.backbone import get_backbone_layers, list_networks
from studio.models.network.devices import get_memory_format, select_hardware
from studio.models.network.weights import load_weights
from studio.processes import ParentConnection
from studio.train.adaptation.sampler import Region, SiteSampler
from studio.train.adaptation.spec import FineTuningSpec, StepFinished
from studio.train.data.dataset import collate_labels
from studio.train.data.samples import MASK_STRIDE_PX, LabelledImage
from studio.train.network.loss import MaskedLoss

LEARNING_RATE, WARM_UP_FRACTION, FINAL_RATE_FACTOR, MAX_GRADIENT_NORM = 1.5e-3, 0.05, 0.02, 10
LOSS_GAINS = SimpleNamespace(box=7.5, cls=1.5, dfl=1.5)
DISTILLATION_GAIN, REPLAY_FRACTION = 3.0, 0.3
SPOT_GAIN = 3.0
CHECKPOINT_INTERVAL = 25


class BatchConfig(NamedTuple):
    """A batch has about `pixel_count` pixels, in crops whose side cycles through `crop_sides_px`."""

    pixel_count: int
    crop_sides_px: tuple[int, ...]
    zoomed_fraction: float


# Those of the main network and of the proposer.
BATCH_CONFIGS = BatchConfig(28 * 64**2, (64, 96, 64, 128, 64), 0.95), BatchConfig(16 * 64**2, (64,), 0.5)


class HeadTrainer:
    """Computes the loss of the layers of `network` that follow its backbone."""

    def __init__(self, network: DetectionModel, config: BatchConfig) -> None:
        self._backbone, self._class_count = get_backbone_layers(network), len(network.names)
        self.head = network.model[len(self._backbone) :].requires_grad_(True)
        self._initial_head = copy.deepcopy(self.head).requires_grad_(False)
        for head in (self.head, self._initial_head):
            head[-1].training = True  # for raw outputs. The batch norms keep their statistics
        self._config, self._strides = config, network.stride.tolist()
        self._device = next(network.parameters()).device
        saved_arguments, network.args = getattr(network, "args", None), LOSS_GAINS
        self._criterion = MaskedLoss(network)
        network.args = saved_arguments

    def compute_loss(self, sampler: SiteSampler, step: int, rng: np.random.Generator) -> torch.Tensor:
        crop_px = self._config.crop_sides_px[step % len(self._config.crop_sides_px)]
        crop_count = self._config.pixel_count // crop_px**2
        site_count = round(crop_count * (1 - REPLAY_FRACTION))
        crops, regions, spot_confidences = zip(
            *(
                sampler.sample_site_crop(crop_px, rng.random() < self._config.zoomed_fraction, rng)
                for _ in range(site_count)
            ),
            strict=True,
        )
        replayed = [sampler.sample_replay_crop(crop_px, rng) for _ in range(crop_count - site_count)]
        images = torch.from_numpy(np.stack([*(crop.image for crop in crops), *replayed])).to(self._device)
        with torch.no_grad():
            features = self._backbone(images.flip(3).permute(0, 3, 1, 2) / 255)
            teacher = self._run_head(self._initial_head, [level[site_count:] for level in features])
        output = self._run_head(self.head, features)
        site_output = _slice_output(output, slice(site_count))
        batch = self._collate(crops)
        self._mine_regions(sampler, regions, site_output, batch)
        loss = self._criterion(site_output, batch)[0].sum() / site_count
        spot_targets = torch.tensor(spot_confidences, device=self._device)
        spot_losses = functional.binary_cross_entropy_with_logits(
            site_output["scores"][:, DRONE].amax(1), spot_targets, (spot_targets > 0).float(), reduction="sum"
        )
        loss = loss + SPOT_GAIN * spot_losses / site_count
        return loss + DISTILLATION_GAIN * _compute_divergence(
            _slice_output(output, slice(site_count, None)), teacher
        )

    def _run_head(self, head: nn.Sequential, features: list[torch.Tensor]) -> dict[str, Any]:
        outputs: list[Any] = [features] * len(self._backbone)
        layer: Any
        for layer in head:
            inputs = outputs[layer.f] if isinstance(layer.f, int) else [outputs[index] for index in layer.f]
            outputs.append(layer(inputs))
        return outputs[-1]

    def _collate(self, crops: tuple[LabelledImage, ...]) -> dict[str, torch.Tensor]:
        return {
            key: value.to(self._device) for key, value in collate_labels(crops, self._class_count).items()
        }

    def _mine_regions(
        self,
        sampler: SiteSampler,
        regions: tuple[Region | None, ...],
        output: dict[str, Any],
        batch: dict[str, torch.Tensor],
    ) -> None:
        steps = [int(stride) // MASK_STRIDE_PX for stride in self._strides]
        masks = [batch["loss_mask"][..., step // 2 :: step, step // 2 :: step].flatten(2) for step in steps]
        scores = (output["scores"].detach().sigmoid() * torch.cat(masks, 2)).amax((1, 2))
        for region, score in zip(regions, scores.tolist(), strict=True):
            if region:
                sampler.record_score(region, score)


def _slice_output(output: dict[str, Any], rows: slice) -> dict[str, Any]:
    return {"boxes": output["boxes"][rows], "scores": output["scores"][rows], "feats": output["feats"]}


def _compute_divergence(output: dict[str, Any], teacher: dict[str, Any]) -> torch.Tensor:
    """Return the cross-entropy of the class scores and box distributions with those of `teacher`."""
    confidences = teacher["scores"].sigmoid()
    weights = confidences.amax(1)
    class_loss = functional.binary_cross_entropy_with_logits(output["scores"], confidences, reduction="sum")
    sides, teacher_sides = (item["boxes"].unflatten(1, (4, -1)).transpose(1, 2) for item in (output, teacher))
    box_losses = functional.cross_entropy(sides, teacher_sides.softmax(1), reduction="none").sum(1)
    return (class_loss + (box_losses * weights).sum()) / weights.sum().clamp(min=len(weights))


def fine_tune(parent: ParentConnection, spec: FineTuningSpec) -> None:
    """Train for `spec.step_count` steps, and write `spec.weights_path`."""
    hardware = select_hardware()
    parent.warn(hardware.fallback_reason)
    model, checkpoint = load_weights(spec.initial_weights_path)
    model.to(
        hardware.torch_device, memory_format=get_memory_format(hardware.torch_device)
    ).eval().requires_grad_(False)
    sampler = SiteSampler(spec, build_torch_detector(model).propose)
    networks = list_networks(model)
    for network in networks:
        network.names = model.names
    trainers = [
        HeadTrainer(network, config) for network, config in zip(networks, BATCH_CONFIGS, strict=False)
    ]
    heads = nn.ModuleList(trainer.head for trainer in trainers)
    optimizer = torch.optim.AdamW(heads.parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    first_step = 0
    if spec.checkpoint_path.is_file():
        state = torch.load(spec.checkpoint_path, "cpu", weights_only=True)
        heads.load_state_dict(state["heads"])
        optimizer.load_state_dict(state["optimizer"])
        first_step, sampler.hard_regions = state["step_count"], [Region(*row) for row in state["regions"]]
    for step in range(first_step, spec.step_count):
        progress, rng = step / spec.step_count, np.random.default_rng([spec.seed, step])
        factor = min(0.1 + progress / WARM_UP_FRACTION, 1, FINAL_RATE_FACTOR + 1.5 * (1 - progress))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * factor
        optimizer.zero_grad()
        for trainer in trainers:
            trainer.compute_loss(sampler, step, rng).backward()
            nn.utils.clip_grad_norm_(trainer.head.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        if (step + 1) % CHECKPOINT_INTERVAL == 0:
            state = {"heads": heads.state_dict(), "optimizer": optimizer.state_dict(), "step_count": step + 1}
            buffer = io.BytesIO()
            torch.save(state | {"regions": [*map(tuple, sampler.hard_regions)]}, buffer)
            write_atomic(spec.checkpoint_path, buffer.getvalue())
        parent.send(StepFinished(step + 1))
    model = model.eval().requires_grad_(False).to("cpu", memory_format=torch.contiguous_format)
    torch.save(checkpoint | {"model": model.half()}, "weights.pt")
    write_metadata(spec.weights_path, spec.metadata, Path("weights.pt"))
