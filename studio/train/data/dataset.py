"""Training samples as a torch dataset whose batches have the layout that Ultralytics expects."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from ultralytics.utils.ops import xyxy2xywh

from studio.train.data.config import AugmentationConfig
from studio.train.data.pipeline import AugmentationPipeline, SourceImage
from studio.train.data.samples import LabelledImage, SampleTable, Size, TrainingSample, stack_corners
from studio.train.data.shuffle_buffer import CROPS_PER_ITEM, MAX_REUSE, CropShuffleBuffer

FALSE_ALARMS_PER_SAMPLE = 16
MAX_RAMP_IMAGES = 20_000
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class CropDataset(torch.utils.data.Dataset):
    """A torch dataset in which each item is `CROPS_PER_ITEM` crops, or one whole image.

    The crops are random in training and fixed in validation. `size` is a crop's side, or the canvas for whole
    images. With `epoch_size`, an epoch has that many items, from samples chosen by weight, instead of one per
    sample. In training, one decoded sample supplies up to `max_reuse` items, and the other items' samples are
    skipped.
    """

    def __init__(
        self,
        samples: Sequence[TrainingSample],
        size: int | Size,
        class_count: int,
        augmentation: AugmentationConfig,
        training: bool,
        epoch_size: int | None = None,
        max_reuse: int = MAX_REUSE,
    ) -> None:
        self.samples, self._size, self._class_count = SampleTable(samples), size, class_count
        self._augmentation, self._training, self._epoch_size = augmentation, training, epoch_size
        self._max_reuse, self._cumulative_weights = max_reuse, np.cumsum(self.samples.weights)
        # Each loader process creates its own, on first use.
        self._buffer: CropShuffleBuffer | None = None
        self._quantile: float | None = None
        # Written by hard-negative mining and read by the loader processes. Unused rows have weight 0.
        self.false_alarms: torch.Tensor | None = None

    def enable_mining(self) -> None:
        """Allocate the `false_alarms` tensor in shared memory, for hard-negative mining.

        Call this before the data loader's worker processes start, so that they share the tensor.
        """
        self.false_alarms = torch.zeros(len(self.samples), FALSE_ALARMS_PER_SAMPLE, 5).share_memory_()

    def __len__(self) -> int:
        return self._epoch_size or len(self.samples)

    def __getitem__(self, index: int) -> list[LabelledImage]:
        # Seeded from torch's generator, which differs between loader processes.
        rng = np.random.default_rng(int(torch.randint(2**62, ())) if self._training else index)
        pipeline = AugmentationPipeline(self._augmentation, rng)

        def read_source() -> SourceImage:
            return self._read_source(self._sample_index(rng) if self._epoch_size else index)

        if not isinstance(self._size, int):
            return [pipeline.fit_whole_image(read_source().labelled, self._size)]
        if not self._training:
            sources = [read_source()]
            return [pipeline.sample_crop(sources, self._size) for _ in range(CROPS_PER_ITEM)]
        if self._buffer is None:
            worker_count = getattr(torch.utils.data.get_worker_info(), "num_workers", 1)
            ramp_image_count = math.ceil(min(len(self.samples), MAX_RAMP_IMAGES) / worker_count)
            self._buffer = CropShuffleBuffer(self._size, self._max_reuse, ramp_image_count)
        return self._buffer.take_crops(pipeline, read_source)

    def _sample_index(self, rng: np.random.Generator) -> int:
        """Return a sample's index by weight, from a low-discrepancy sequence, which avoids early repeats."""
        self._quantile = rng.random() if self._quantile is None else (self._quantile + _GOLDEN_RATIO) % 1
        return int(self._cumulative_weights.searchsorted(self._quantile * self._cumulative_weights[-1]))

    def _read_source(self, index: int) -> SourceImage:
        rows = [] if self.false_alarms is None else self.false_alarms[index].tolist()
        return SourceImage(self.samples.read(index), [row for row in rows if row[4] > 0])

    def collate_fn(self, items: list[list[LabelledImage]]) -> dict[str, Any]:
        crops = [crop for item in items for crop in item]
        width, height = crops[0].size
        images = np.empty((len(crops), height, width, 3), np.uint8)
        for crop, image in zip(crops, images, strict=True):
            cv2.cvtColor(crop.image, cv2.COLOR_BGR2RGB, image)
        return {
            "img": torch.from_numpy(images).permute(0, 3, 1, 2),
            **collate_labels(crops, self._class_count),
            "im_file": [str(index) for index in range(len(crops))],
            "ori_shape": [(height, width)] * len(crops),
            "ratio_pad": [((1, 1), (0, 0))] * len(crops),
        }


def collate_labels(crops: Sequence[LabelledImage], class_count: int) -> dict[str, torch.Tensor]:
    """Return the entries of a batch that `MaskedLoss` reads. `crops` must have the same size."""
    labels = [(index, box) for index, crop in enumerate(crops) for box in crop.labels]
    arrays = {
        "cls": np.array([box.class_id for _, box in labels], np.float32)[:, None],
        "bboxes": xyxy2xywh(
            stack_corners([box for _, box in labels]) / np.array(crops[0].size * 2, np.float32)
        ),
        "batch_idx": np.array([index for index, _ in labels], np.float32),
        "loss_mask": np.array([crop.build_loss_mask(class_count) for crop in crops]),
    }
    return {key: torch.from_numpy(array) for key, array in arrays.items()}
