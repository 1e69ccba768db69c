"""Per-class confidence thresholds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from studio.dataset.names import normalize_class_name
from studio.dataset.records import Detection
from studio.errors import StudioError

DEFAULT_CONFIDENCE = 0.25

ThresholdSource = Literal["default", "inherited", "validation", "user"]
_SOURCE_TEXTS = {
    "default": "the default",
    "inherited": "those of the starting weights",
    "validation": "chosen on validation images",
    "user": "set by the user",
}


def check_confidence(confidence: float) -> None:
    if not 0 <= confidence <= 1:
        raise StudioError(f"The confidence must be from 0 to 1, not {confidence:g}.")


@dataclass(frozen=True)
class Thresholds:
    """Minimum confidences: `by_class` by class name, and `default` for every other class.

    `current_class_names` maps former class names to current ones, so a renamed class keeps its threshold.
    """

    by_class: Mapping[str, float] = field(default_factory=dict)
    default: float = DEFAULT_CONFIDENCE
    source: ThresholdSource = "default"
    current_class_names: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        for confidence in (self.default, *self.by_class.values()):
            check_confidence(confidence)

    @cached_property
    def _keys_by_normalized_name(self) -> dict[str, str]:
        """Return the key of `by_class` for each class's normalized name, and for its current name."""
        keys = {normalize_class_name(name): name for name in self.by_class}
        return {
            normalize_class_name(current_name): keys[normalize_class_name(former_name)]
            for former_name, current_name in self.current_class_names.items()
            if normalize_class_name(former_name) in keys
        } | keys

    def _find_key(self, class_name: str) -> str:
        return self._keys_by_normalized_name.get(normalize_class_name(class_name), class_name)

    @property
    def minimum(self) -> float:
        return min([self.default, *self.by_class.values()])

    def get_threshold(self, class_name: str) -> float:
        return self.by_class.get(self._find_key(class_name), self.default)

    def get_thresholds(self, class_names: Iterable[str]) -> dict[str, float]:
        return {name: self.get_threshold(name) for name in class_names}

    def filter_detections(self, detections: Iterable[Detection]) -> list[Detection]:
        return [
            detection
            for detection in detections
            if detection.confidence >= self.get_threshold(detection.class_name)
        ]

    def override(self, confidence: float | None) -> "Thresholds":
        """Return thresholds with `confidence` for every class, or `self` if `confidence` is None."""
        return self if confidence is None else Thresholds({}, confidence, "user")

    def update(self, changes: Mapping[str, float], source: ThresholdSource) -> "Thresholds":
        """Return a copy with `changes` applied. Class names keep their spelling in `by_class`."""
        changed_thresholds = {self._find_key(name): value for name, value in changes.items()}
        return replace(self, by_class={**self.by_class, **changed_thresholds}, source=source)

    def format_values(self) -> str:
        return format_thresholds(self.by_class or {"": self.default})

    def __str__(self) -> str:
        return f"{self.format_values()} ({_SOURCE_TEXTS[self.source]})"


def format_thresholds(by_class: Mapping[str, float]) -> str:
    """Return `by_class` as text, such as "confidence 0.4 for drone, 0.3 for bird".

    If all thresholds are equal, the text has a single value, such as "confidence 0.25".
    """
    if len(values := set(by_class.values())) == 1:
        return f"confidence {values.pop():g}"
    return "confidence " + ", ".join(f"{value:g} for {name}" for name, value in by_class.items())
