"""Ultralytics' loss and validation, restricted to the annotated classes and regions.

A batch's `loss_mask` has shape (image, class, row, column). It is false for a class inside an ignored box of
that class, and everywhere for a class that the image's source does not annotate.
"""

from typing import Any

import torch
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.loss import E2ELoss

from studio.train.data.samples import MASK_STRIDE_PX


def _convert_to_float32(value: Any) -> Any:
    """Return `value` with every tensor in its nested dicts, lists and tuples converted to float32."""
    if isinstance(value, dict):
        return {key: _convert_to_float32(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_convert_to_float32, value))
    return value.float() if isinstance(value, torch.Tensor) else value


class MaskedLoss:
    def __init__(self, model: DetectionModel) -> None:
        self._base_loss = model.init_criterion()
        self._mask_steps = [int(stride) // MASK_STRIDE_PX for stride in model.stride]
        has_two_branches = isinstance(self._base_loss, E2ELoss)
        self._branches = (
            [self._base_loss.one2many, self._base_loss.one2one] if has_two_branches else [self._base_loss]
        )

    def __call__(self, predictions: Any, batch: dict[str, Any]) -> Any:
        anchor_masks = [
            batch["loss_mask"][..., step // 2 :: step, step // 2 :: step].flatten(2)
            for step in self._mask_steps
        ]
        for branch in self._branches:
            # Ultralytics multiplies the class loss, by image, anchor and class, by this.
            branch.class_weights = torch.cat(anchor_masks, 2).transpose(1, 2)
        # bfloat16 would round a box's edges to half a pixel or more.
        loss, items = self._base_loss(_convert_to_float32(predictions), batch)
        # The loss has just waited for the GPU. Printing the items after the step would wait for all of it.
        return loss, dict(zip(items, torch.stack(list(items.values())).cpu(), strict=True))


class CascadeLoss:
    """The sum of the main network's and the proposer's losses on the same batch.

    The reported loss items are those of the main network.
    """

    def __init__(self, model: DetectionModel) -> None:
        self._proposer = model.proposer
        self._proposer.args = model.args
        self._main_loss, self._proposer_loss = MaskedLoss(model), MaskedLoss(self._proposer)

    def __call__(self, predictions: Any, batch: dict[str, Any]) -> Any:
        loss, items = self._main_loss(predictions, batch)
        return loss + self._proposer_loss(self._proposer.predict(batch["img"]), batch)[0], items


class MaskedValidator(DetectionValidator):
    def update_metrics(self, predictions: list[dict[str, torch.Tensor]], batch: dict[str, Any]) -> None:
        filtered_predictions = []
        for detections, loss_mask in zip(predictions, batch["loss_mask"], strict=True):
            columns, rows = (
                ((detections["bboxes"][:, :2] + detections["bboxes"][:, 2:]) / (2 * MASK_STRIDE_PX)).long().T
            )
            is_annotated = loss_mask[
                detections["cls"].long(),
                rows.clamp(0, loss_mask.shape[1] - 1),
                columns.clamp(0, loss_mask.shape[2] - 1),
            ]
            filtered_predictions.append({key: values[is_annotated] for key, values in detections.items()})
        super().update_metrics(filtered_predictions, batch)
