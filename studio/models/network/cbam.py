"""The paper's C3b: CBAM attention inside YOLOv5's C3 blocks, in two variants that both fit its text."""

import torch
from torch import nn
from torch.nn import functional
from ultralytics.nn.modules import C3, Bottleneck
from ultralytics.nn.tasks import DetectionModel

REDUCTION_RATIO, SPATIAL_KERNEL_SIZE = 16, 7
STORED_MODULE_NAME = "studio.train.network.cbam"  # weights files pickle both classes under this module name


class CBAM(nn.Module):
    """The Convolutional Block Attention Module: channel, then spatial attention (Woo et al., 2018).

    The channel gate pools over its whole input, or over blocks of `extent` cells where that is set.
    """

    __module__ = STORED_MODULE_NAME

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(channels // REDUCTION_RATIO, 1)
        self.channel = nn.Sequential(
            nn.Conv2d(channels, hidden_channels, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden_channels, channels, 1, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, SPATIAL_KERNEL_SIZE, padding=SPATIAL_KERNEL_SIZE // 2, bias=False)
        self.extent: int | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x * self._compute_channel_gate(x)
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * self.spatial(summary).sigmoid()

    def _compute_channel_gate(self, x: torch.Tensor) -> torch.Tensor:
        if self.extent is None or self.training:
            return self._apply_channel_mlp(x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True))
        blocks = self._apply_channel_mlp(
            functional.avg_pool2d(x, self.extent, ceil_mode=True, count_include_pad=False),
            functional.max_pool2d(x, self.extent, ceil_mode=True),
        )
        return functional.interpolate(blocks, scale_factor=float(self.extent))[
            ..., : x.shape[2], : x.shape[3]
        ]

    def _apply_channel_mlp(self, mean: torch.Tensor, maximum: torch.Tensor) -> torch.Tensor:
        return (self.channel(mean) + self.channel(maximum)).sigmoid()


class AttentiveBottleneck(nn.Module):
    """C3b variant B. The convolutions keep their names, so that a baseline's weights can be loaded."""

    __module__ = STORED_MODULE_NAME

    def __init__(self, bottleneck: Bottleneck) -> None:
        super().__init__()
        self.cv1, self.cv2, self.add = bottleneck.cv1, bottleneck.cv2, bottleneck.add
        self.attention = CBAM(bottleneck.cv2.conv.out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        attention_output = self.attention(self.cv2(self.cv1(x)))
        return x + attention_output if self.add else attention_output


def insert_attention(model: DetectionModel, variant: str) -> None:
    for block in [module for module in model.modules() if isinstance(module, C3)]:
        block.m = nn.Sequential(
            *(
                CBAM(bottleneck.cv2.conv.out_channels) if variant == "a" else AttentiveBottleneck(bottleneck)
                for bottleneck in block.m
            )
        )


def list_attention_modules(model: nn.Module) -> list[CBAM]:
    return [module for module in model.modules() if isinstance(module, CBAM)]


@torch.no_grad()
def set_attention_extent(model: DetectionModel, crop_px: int | None) -> None:
    """Make each CBAM pool over blocks of `crop_px` input pixels, or over the whole input if it is None.

    The pooled statistics of a whole image differ from those of the training crops.
    """

    def record_extent(module: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        module.extent = inputs[0].shape[-1] if crop_px else None  # type: ignore[assignment]

    if hooks := [module.register_forward_pre_hook(record_extent) for module in list_attention_modules(model)]:
        model.eval()(torch.zeros(1, 3, crop_px or 64, crop_px or 64))
    for hook in hooks:
        hook.remove()
