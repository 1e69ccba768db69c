"""The slices on which a detector performs worst."""

import math
from dataclasses import dataclass
from typing import Any

from studio.evaluation.metrics.slices import Slices

MIN_LABEL_COUNT, MIN_MAP50_DEFICIT = 10, 0.03
# Fog and snow levels are compared with all weathers, and not only with each other.
_REFERENCE_DIMENSIONS = {"fog": "weather", "snow": "weather"}


@dataclass(frozen=True)
class WeakSlice:
    """A slice with a low mAP50.

    `kind` is the slice's dimension, and `usual` is that dimension's label-weighted mean mAP50.
    """

    kind: str
    name: str
    map50: float
    usual: float
    labels: int

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "map50": self.map50,
            "usual": self.usual,
            "labels": self.labels,
        }

    def __str__(self) -> str:
        return (
            f"{self.name}: mAP50 {self.map50:.2f} against a usual {self.usual:.2f}, on {self.labels:,} labels"
        )


def find_weak_slices(slices: Slices) -> list[WeakSlice]:
    """Return the `slices` whose mAP50 is at least `MIN_MAP50_DEFICIT` below their dimension's mean.

    A slice needs `MIN_LABEL_COUNT` labels. The order is by descending deficit × √(label count).
    """
    weak_slices = []
    for dimension, group in slices.items():
        references = slices[_REFERENCE_DIMENSIONS.get(dimension, dimension)].values()
        for name, metrics in group.items():
            mean_map50 = sum(reference.map50 * reference.labels for reference in references) / sum(
                reference.labels for reference in references
            )
            if metrics.labels >= MIN_LABEL_COUNT and metrics.map50 <= mean_map50 - MIN_MAP50_DEFICIT:
                weak_slices.append(WeakSlice(dimension, name, metrics.map50, mean_map50, metrics.labels))
    return sorted(
        weak_slices,
        key=lambda weak_slice: (weak_slice.map50 - weak_slice.usual) * math.sqrt(weak_slice.labels),
    )
