"""Ultralytics' detection trainer, supplied with crops that are sampled during training.

Ultralytics never sees the project's files, so it cannot rewrite them or leave caches beside them.
"""

import gc
import math
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ultralytics
from torch import distributed
from ultralytics.data.build import build_dataloader
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import DEFAULT_CFG, RANK
from ultralytics.utils.torch_utils import init_seeds, strip_optimizer, unwrap_model

from studio.dataset.files import write_atomic
from studio.errors import StudioError
from studio.inference.refinement import CROP_PX
from studio.inference.torch_runtime import build_torch_detector
from studio.models.inference_config import INFERENCE_CONFIGS, get_inference_name
from studio.models.metadata import write_metadata
from studio.models.network.backbone import (
    get_backbone_layers,
    list_frozen_layers,
    list_networks,
    load_backbone,
)
from studio.models.network.builder import build_model, load_model_config, measure_model
from studio.models.network.cbam import set_attention_extent
from studio.models.network.devices import get_memory_format, select_hardware
from studio.models.network.weights import interpolate_weights, load_weights
from studio.models.registry import get_starter_model
from studio.processes import ParentConnection, count_usable_cores
from studio.train.channel import (
    BatchFinished,
    Heartbeat,
    TrainerChannel,
    TrainerEvent,
    TrainingStarted,
    WeightsSaved,
)
from studio.train.config import select_trainer_config
from studio.train.data.config import NO_AUGMENTATION
from studio.train.data.dataset import CropDataset
from studio.train.data.loader_workers import choose_worker_count
from studio.train.data.mining import mine_false_alarms
from studio.train.data.samples import TrainingSample
from studio.train.data.shuffle_buffer import CROPS_PER_ITEM, MAX_REUSE
from studio.train.network.loss import CascadeLoss, MaskedLoss, MaskedValidator
from studio.train.spec import TrainingRequest, TrainingSpec, load_training_spec

MAX_SMALL_MODEL_PARAMETERS = 5_000_000
WARM_UP_FRACTION, FINAL_RATE_FACTOR = 0.04, 0.02
# With only a time limit, an epoch is a fixed number of batches, so that curves update at any project size.
TIMED_EPOCH_BATCHES = 150
GPU_EPOCH_FACTOR = 5
MAX_VALIDATION_IMAGES, MAX_VALIDATION_BATCH_SIZE = 100, 16
MIN_DECODES_PER_IMAGE = 4  # on average, in a run with that many epochs or more
REFINEMENT_PROBABILITY = 0.6  # per non-mosaic crop, for models with crop refinement
MINING_INTERVAL_S, MAX_MINING_BATCH_SIZE = 30, 8
_ULTRALYTICS_METRIC_NAMES = {
    "precision": "precision",
    "recall": "recall",
    "map50": "mAP50",
    "map50_95": "mAP50-95",
}


class CropTrainer(DetectionTrainer):
    """An Ultralytics trainer for a `TrainingSpec`.

    In a multi-GPU run, Ultralytics creates one trainer per worker, and each reads the spec from a file.
    """

    def __init__(
        self,
        cfg: Any = DEFAULT_CFG,
        overrides: Any = None,
        _callbacks: Any = None,
        spec: TrainingSpec | None = None,
    ) -> None:
        self._channel = TrainerChannel(Path.cwd())
        self._spec = spec or self._channel.read_spec()
        self._options = options = self._spec.options
        self._hardware = select_hardware(options.device)
        if spec and len(self._hardware.gpus) > 1:
            self._channel.write_spec(spec)
        self._config = select_trainer_config(options.preset, options.model, self._spec.has_real_labels)
        self._crop_px = (
            None if options.uses_whole_images else options.window_px or self._hardware.default_crop_px
        )
        self._previous_elapsed_s, self._batch_count = 0.0, 0
        super().__init__(cfg, overrides or self._build_overrides(), _callbacks)

    def _count_item_pixels(self) -> int:
        return CROPS_PER_ITEM * self._crop_px**2 if self._crop_px else math.prod(self._spec.canvas_size)

    def _choose_batch_size(self) -> int:
        images_per_epoch = len(self._spec.train_samples) if self._options.epochs else None
        return self._options.batch or self._hardware.compute_batch_size(
            self._count_item_pixels(), images_per_epoch
        )

    def _build_overrides(self) -> dict[str, Any]:
        options, crop_px, batch = self._options, self._crop_px, self._choose_batch_size()
        if batch < len(self._hardware.gpus):
            raise StudioError(f"A batch of {batch} cannot be shared among {len(self._hardware.gpus)} GPUs.")
        return {
            "model": "custom.yaml",  # `setup_model` builds it; a name known to Ultralytics is downloaded
            "project": str(Path.cwd()),
            "name": "run",
            "device": self._hardware.device,
            "imgsz": crop_px or max(self._spec.canvas_size),
            "batch": batch,
            "nbs": batch,
            "epochs": options.epochs or 1_000_000,
            "patience": options.patience or 0,
            "optimizer": "AdamW",
            "momentum": 0.9,
            "weight_decay": 0.02,
            "warmup_epochs": 0,
            "close_mosaic": 0,
            "amp": False,  # its self-test downloads a model
            "deterministic": False,
            "plots": False,
            "cls": self._config.class_loss_gain,
            "seed": options.seed,
        }

    def get_dataset(self) -> dict[str, Any]:
        spec = self._spec
        classes = {"names": spec.classes, "nc": len(spec.classes)}
        return {"train": spec.train_samples, "val": spec.val_samples, "channels": 3, **classes}

    def setup_model(self) -> dict[str, Any] | None:
        spec, is_resuming = self._spec, self._spec.checkpoint_path.is_file()
        self._architecture = None if is_resuming else spec.architecture
        weights_path = spec.checkpoint_path if is_resuming else spec.initial_weights_path
        weights, checkpoint = load_weights(weights_path) if weights_path else (None, None)
        model_config = load_model_config(self._architecture) if self._architecture else weights.yaml  # type: ignore[union-attr]
        inference = get_inference_name(model_config)
        model_config["inference"] = self._config.inference if inference == "plain" else inference
        self._has_refinement = INFERENCE_CONFIGS[model_config["inference"]].refinement is not None
        if self._has_refinement and self._crop_px:
            self._crop_px = self.args.imgsz = self._options.window_px or CROP_PX
            self.batch_size = self.args.batch = self.args.nbs = self._choose_batch_size()
        model = build_model(model_config, spec.classes)
        for network in list_networks(model) if self._architecture else ():
            if backbone_name := network.yaml["pretrained"]:
                load_backbone(network, spec.backbone_paths[backbone_name])
        if weights:
            model.load(weights)
        set_attention_extent(model, self._crop_px)
        self._model_size = measure_model(model)
        frozen_layers = "backbone" if model_config.get("frozen") else self._config.frozen_layers
        # Ultralytics matches these as substrings, so they also reach the proposer's layers.
        self.args.freeze = [
            name for network in list_networks(model) for name in list_frozen_layers(network, frozen_layers)
        ]
        use_reduced_rate = (
            spec.initial_weights_path or self._model_size["parameters"] > MAX_SMALL_MODEL_PARAMETERS
        )
        self.args.lr0 = (
            weights.args["lr0"]
            if weights and is_resuming
            else self._config.learning_rate / (3 if use_reduced_rate else 1)
        )
        self.model = model.to(memory_format=get_memory_format(self.device))
        return checkpoint if is_resuming else None

    def resume_training(self, checkpoint: dict[str, Any] | None) -> None:
        """Restore `checkpoint` and restart its incomplete epoch with a new seed, so that the crops differ."""
        if checkpoint:
            self._load_checkpoint_state(checkpoint)
            self.start_epoch = checkpoint["train_metrics"]["whole_epochs"]
            self._previous_elapsed_s = checkpoint["train_metrics"]["seconds"]
            self._batch_count = self.start_epoch * len(self.train_loader)
            init_seeds((self.args.seed + 1 + RANK + checkpoint["updates"]) % 2**32)
            self.train_loader.generator.manual_seed(torch.initial_seed())

    def build_optimizer(self, model: Any, **settings: Any) -> torch.optim.Optimizer:
        """Create an AdamW optimizer with separate, lower-rate parameter groups for the backbone."""
        backbone = {
            tensor
            for network in list_networks(unwrap_model(model))
            for tensor in get_backbone_layers(network).parameters()
        }
        backbone_factor = self._config.backbone_rate_factor
        groups = [
            {**group, "params": tensors, "rate_share": rate_factor, "foreach": None, "fused": True}
            for group in super().build_optimizer(model, **settings).param_groups
            for is_backbone, rate_factor in ((False, 1), (True, backbone_factor))
            if (tensors := [tensor for tensor in group["params"] if (tensor in backbone) == is_backbone])
        ]
        return torch.optim.AdamW(groups, fused=True)

    def get_dataloader(self, samples: list[TrainingSample], batch_size: int, rank: int, mode: str) -> Any:
        is_training, options, epoch_length = mode == "train", self._options, None
        if is_training and options.epochs is None:
            epoch_length = (
                TIMED_EPOCH_BATCHES
                * (GPU_EPOCH_FACTOR if self._hardware.gpu_memory_gb else 1)
                * self.batch_size
                * min(math.ceil((options.minutes or 1) / 10), 20)
            )
        elif is_training and options.real_share is not None:
            epoch_length = len(samples)
        elif not is_training and not options.patience:  # early stopping needs all the samples
            samples = samples[:: math.ceil(len(samples) / MAX_VALIDATION_IMAGES)]
        size = self._crop_px or self._spec.canvas_size
        augmentation = self._config.augmentation if is_training else NO_AUGMENTATION
        if is_training and self._has_refinement:
            augmentation = replace(augmentation, refinement=REFINEMENT_PROBABILITY)
        max_reuse = (
            min(max(options.epochs // MIN_DECODES_PER_IMAGE, 1), MAX_REUSE) if options.epochs else MAX_REUSE
        )
        class_count = len(self._spec.classes)
        dataset = CropDataset(samples, size, class_count, augmentation, is_training, epoch_length, max_reuse)
        if is_training and self._config.mining_fraction:
            dataset.enable_mining()
        if not is_training:
            batch_size = min(batch_size, MAX_VALIDATION_BATCH_SIZE)
        worker_count = self._choose_worker_count() // (1 if is_training else 2)
        return build_dataloader(dataset, batch_size, worker_count, is_training, rank, device=self.device)

    def _choose_worker_count(self) -> int:
        if self.device.type == "cpu":  # the network uses every core
            return 0
        gpu_count = max(len(self._hardware.gpus), 1)
        return choose_worker_count(3 * self._count_item_pixels() * self.batch_size // gpu_count, gpu_count)

    def get_validator(self) -> MaskedValidator:
        validator = MaskedValidator(self.test_loader, self.save_dir, vars(self.args).copy(), self.callbacks)
        validator.add_callback("on_val_batch_end", lambda _: self._emit_event(Heartbeat()))
        return validator

    def validate(self) -> tuple[Any, float | None]:
        """Run validation, and return (metrics, fitness).

        After an incomplete epoch, return the previous metrics and None without validating, so that a pause
        does not count towards early stopping.
        """
        # The validator sums its loss on the device of these.
        self.loss_items: dict[str, Any] = {key: item.to(self.device) for key, item in self.loss_items.items()}
        return (self.metrics, None) if self._is_epoch_incomplete else super().validate()

    def preprocess_batch(self, batch: dict[str, Any]) -> dict[str, Any]:
        batch = super().preprocess_batch(batch)
        return batch | {"img": batch["img"].contiguous(memory_format=get_memory_format(self.device))}

    def _model_train(self) -> None:
        super()._model_train()
        # Keep ImageNet's batch norm statistics, which are more reliable than those of a few crops.
        for network in list_networks(unwrap_model(self.model)):
            get_backbone_layers(network).eval()

    def save_model(self) -> bool:
        self.metrics |= {
            "whole_epochs": self._batch_count // len(self.train_loader),
            "seconds": self._get_elapsed_s(),
        }
        return super().save_model()

    def final_eval(self) -> None:
        """Do nothing: the supervisor evaluates the weights on whole images."""

    def run_callbacks(self, event: str) -> None:
        # Not with `add_callback`, whose functions Ultralytics would copy to its workers with their owner.
        super().run_callbacks(event)
        match event:
            case "on_train_start":
                self._start_training()
            case "on_train_batch_start":
                self._set_learning_rate()
            case "on_train_batch_end":
                self._finish_batch()
                self._mine_hard_negatives()
            case "on_model_save":
                self._publish_weights()

    def _start_training(self) -> None:
        # On the CPU, Ultralytics leaves a core idle. With a GPU, the loader's workers need the cores.
        torch.set_num_threads(min(count_usable_cores(), 16) if self.device.type == "cpu" else 1)
        gc.freeze()  # a forked worker's collector would copy the memory of every object that it scans
        # Only the EMA model is saved, and it was copied before these changes.
        model = unwrap_model(self.model)
        model.criterion = CascadeLoss(model) if hasattr(model, "proposer") else MaskedLoss(model)
        dtype = self._hardware.autocast_dtype
        for network in list_networks(model) if dtype else ():
            network.predict = torch.autocast(self.device.type, dtype)(network.predict)
        if dtype == torch.float16:
            self.scaler = torch.amp.GradScaler()
        self._started_at = self._mined_at = time.monotonic()
        [self._progress] = self._broadcast_values(self._get_progress_fraction())
        run_settings = {
            **({"architecture": self._architecture} if self._architecture else {}),
            **self._model_size,
            "window_px": self._crop_px,
            "trained_on": self._hardware.device,
            "device_warning": self._hardware.fallback_reason,
            "bfloat16": dtype == torch.bfloat16,
            "loader_workers": self.train_loader.num_workers,
            "learning_rate": self.args.lr0,
            "ultralytics": ultralytics.__version__,
            "torch": str(torch.__version__),
        }
        self._emit_event(TrainingStarted(run_settings, self.start_epoch + 1))

    def _emit_event(self, event: TrainerEvent) -> None:
        if RANK <= 0:
            self._channel.emit_event(event)

    def _get_elapsed_s(self) -> float:
        return self._previous_elapsed_s + time.monotonic() - self._started_at

    def _get_progress_fraction(self) -> float:
        epochs, minutes = self._options.epochs, self._options.minutes
        epoch_progress = self._batch_count / (epochs * len(self.train_loader)) if epochs else 0
        return min(max(epoch_progress, self._get_elapsed_s() / (60 * minutes) if minutes else 0), 1)

    def _broadcast_values(self, *values: Any) -> list[Any]:
        """Return the `values` of rank 0, so that all workers make the same time-dependent decisions."""
        broadcast = list(values)
        if RANK != -1:
            distributed.broadcast_object_list(broadcast, 0)
        return broadcast

    def _set_learning_rate(self) -> None:
        # Scheduled by progress instead of by epoch, so that a time-limited run also ends at a low rate.
        progress = self._progress
        factor = min(0.1 + progress / WARM_UP_FRACTION, 1, FINAL_RATE_FACTOR + 1.5 * (1 - progress))
        for group in self.optimizer.param_groups:
            group["lr"] = self.args.lr0 * group["rate_share"] * factor

    def _finish_batch(self) -> None:
        self._batch_count += 1
        progress, is_stop_requested = self._broadcast_values(
            self._get_progress_fraction(), self._channel.is_stop_requested
        )
        self._progress = progress
        self._emit_event(BatchFinished(progress, self.epoch + 1))
        self.stop = progress >= 1 or is_stop_requested
        self._is_interrupted = is_stop_requested and progress < 1
        self._is_epoch_incomplete = self._is_interrupted and self._batch_count % len(self.train_loader) > 0

    def _mine_hard_negatives(self) -> None:
        elapsed_s, fraction = time.monotonic() - self._mined_at, self._config.mining_fraction
        if fraction and elapsed_s > MINING_INTERVAL_S and not self.stop:
            detector, rng = build_torch_detector(self.ema.ema), np.random.default_rng(self._batch_count)
            batch_size = min(self.batch_size, MAX_MINING_BATCH_SIZE)
            mine_false_alarms(self.train_loader.dataset, detector, fraction * elapsed_s, batch_size, rng)
            self._mined_at = time.monotonic()

    @cached_property
    def _starter(self) -> DetectionModel:
        return load_weights(get_starter_model().path)[0]

    def _publish_weights(self) -> None:
        """Write the run's weights and, unless training is complete, the checkpoint for resuming.

        The weights are those of the latest epoch, or of the best epoch if early stopping is enabled.
        """
        if not self._options.patience or self.fitness == self.best_fitness:
            # Stock Ultralytics predicts at the size stored here, which must be an image's and not a crop's.
            arguments = {**vars(self.args), "imgsz": max(self._spec.canvas_size)}
            # Weights are shared, so they must not contain local paths.
            arguments |= {"project": None, "save_dir": None}
            checkpoint = strip_optimizer(self.last, "stripped.pt", {"train_args": arguments, "git": None})
            checkpoint["model"].args = arguments
            if self._config.starter_fraction:
                interpolate_weights(checkpoint["model"], self._starter, self._config.starter_fraction)
            torch.save(checkpoint, "stripped.pt")
            write_metadata(self._spec.weights_path, self._spec.metadata, Path("stripped.pt"))
        is_complete = self.stop and not self._is_interrupted
        if not is_complete:
            write_atomic(self._spec.checkpoint_path, self.last.read_bytes())
        metrics = {
            key: self.metrics[f"metrics/{ultralytics_name}(B)"]
            for key, ultralytics_name in _ULTRALYTICS_METRIC_NAMES.items()
        }
        point = {"epoch": self.epoch + 1, "loss": float(sum(self.tloss.values())), **metrics}
        run_settings = {
            "frames_per_batch": self.batch_size,
            "seconds": round(self._get_elapsed_s()),
            "steps": self.ema.updates,
        }
        self._emit_event(
            WeightsSaved([] if self._is_epoch_incomplete else [point], run_settings, is_complete)
        )


def run_trainer(_: ParentConnection, request: TrainingRequest) -> None:
    """Load the run's snapshot, and train until a limit is reached or the supervisor requests a stop."""
    CropTrainer(spec=load_training_spec(request)).train()
