"""The import path under which weights files store the C3b classes, for pickle and stock Ultralytics."""

from studio.models.network.cbam import CBAM, AttentiveBottleneck

__all__ = ["CBAM", "AttentiveBottleneck"]
