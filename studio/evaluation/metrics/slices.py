"""Slices: subsets of the labels or images, such as a size range or a weather, with separate metrics."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from studio.dataset.database.project import Project
from studio.dataset.database.selection import NO_PAYLOAD, Interval, Selection, list_choices
from studio.dataset.records import DRONE, IMPORTED_SUBSET, Box, Detection, Image
from studio.dataset.snapshots import DatasetSnapshot
from studio.evaluation.metrics.matching import (
    UNBOUNDED,
    Matching,
    Metrics,
    average_metrics,
    compute_signed_max_side,
)
from studio.jobs import Job

REAL, SYNTHETIC = "real", "synthetic"
LOW_SUN_HOURS, OVERCAST_CLOUD = 1.5, 0.7
_LIGHT_INTERVALS: dict[str, tuple[Interval, ...]] = {
    "sunny": (("daylight", LOW_SUN_HOURS, UNBOUNDED), ("cloud", 0, OVERCAST_CLOUD)),
    "overcast": (("daylight", LOW_SUN_HOURS, UNBOUNDED), ("cloud", OVERCAST_CLOUD, UNBOUNDED)),
    "low sun": (("daylight", 0, LOW_SUN_HOURS),),
    "night": (("daylight", -6, 0),),
}
LIGHT_CONDITIONS = tuple(_LIGHT_INTERVALS)

Bins = dict[str, tuple[float, float]]


def _build_bins(unit: str, *edges: int) -> Bins:
    """Return (lower, upper) bounds by bin name for the bins that `edges` delimit, named with `unit`.

    Each bin includes its lower edge and excludes its upper edge.
    """
    inner_bins = {
        f"{lower_edge} to {upper_edge} {unit}": (lower_edge, upper_edge)
        for lower_edge, upper_edge in pairwise(edges)
    }
    return {
        f"under {edges[0]} {unit}": (0, edges[0]),
        **inner_bins,
        f"{edges[-1]} {unit} and over": (edges[-1], UNBOUNDED),
    }


def _build_weather_bins(weather: str, *percents: int) -> Bins:
    """Return (lower, upper) bounds by bin name for the levels of `weather` that `percents` delimit.

    Each bin excludes its lower edge and includes its upper edge, to match the paper's levels.
    """
    edges = pairwise((0, *percents, 100))
    return {f"{weather} {low} to {high} %": (low / 100 + 1e-6, high / 100 + 1e-6) for low, high in edges}


BINS = {
    "size": _build_bins("px", 16, 32, 96),  # of a box's longer side
    "range": _build_bins("m", 25, 50, 100, 200),
    "fog": _build_weather_bins("fog", 4, 8, 12),
    "snow": _build_weather_bins("snow", 15, 35, 55),
}


def _find_bin(dimension: str, value: float | None) -> str | None:
    return next(
        (
            name
            for name, (lower_edge, upper_edge) in BINS[dimension].items()
            if value and lower_edge <= value < upper_edge
        ),
        None,
    )


def _classify_light(image: Image) -> str | None:
    if image.hour is None:
        return None
    hours_from_darkness = 6 - abs(image.hour - 12)
    if hours_from_darkness < LOW_SUN_HOURS:
        return "night" if hours_from_darkness < 0 else "low sun"
    return "overcast" if (image.cloud or 0) >= OVERCAST_CLOUD else "sunny"


def _get_drone_attribute(box: Box, name: str | None) -> str | None:
    return name if box.class_id == DRONE and box.actor_model else None


_LABEL_DIMENSIONS: dict[str, Callable[[Box], str | None]] = {
    "range": lambda box: _find_bin("range", box.range_m),
    "drone_model": lambda box: _get_drone_attribute(box, box.actor_model),
    "payload": lambda box: _get_drone_attribute(box, box.payload or NO_PAYLOAD),
}
_IMAGE_DIMENSIONS: dict[str, Callable[[Image], str | None]] = {
    "weather": lambda image: image.weather,
    "fog": lambda image: _find_bin("fog", image.fog),
    "snow": lambda image: _find_bin("snow", image.snow),
    "light": _classify_light,
    "environment": lambda image: image.environment or IMPORTED_SUBSET,
}
SLICE_DIMENSIONS = (
    "size",
    "range",
    "weather",
    "fog",
    "snow",
    "light",
    "environment",
    "drone_model",
    "payload",
    "source",
)
_SLICE_ORDER = [*(name for bins in BINS.values() for name in bins), *LIGHT_CONDITIONS]


@dataclass(frozen=True)
class SliceMetrics(Metrics):
    images: int

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"images": self.images}


Slices = dict[str, dict[str, SliceMetrics]]


def list_slice_labels(snapshot: DatasetSnapshot, dimension: str, name: str) -> list[tuple[Image, Box]]:
    """Return the labels in the slice `name`, with their images. `dimension` must not be "source"."""

    def get_slice_name(image: Image, box: Box) -> str | None:
        if dimension in _IMAGE_DIMENSIONS:
            return _IMAGE_DIMENSIONS[dimension](image)
        return _find_bin(dimension, box.size) if dimension == "size" else _LABEL_DIMENSIONS[dimension](box)

    return [
        (image, box)
        for image in snapshot.images
        for box in snapshot.get_labels(image)
        if get_slice_name(image, box) == name
    ]


@dataclass(frozen=True)
class SliceKey:
    """Identifies a row of a metrics table. `dimension` may also be "class", or "" for the whole domain."""

    split: str
    domain: str
    dimension: str
    name: str

    def build_selection(self, project: Project, evaluated_selection: Selection) -> Selection:
        """Return `evaluated_selection`, restricted to this split, domain and slice."""
        dimension, name = self.dimension, self.name
        changes: dict[str, Any] = {"splits": (self.split,)}
        subsets = evaluated_selection.subsets or list_choices(project.db, "subsets")
        if self.domain and IMPORTED_SUBSET in subsets and len(subsets) > 1:
            is_real = self.domain == REAL
            changes["subsets"] = tuple(subset for subset in subsets if (subset == IMPORTED_SUBSET) == is_real)
        drone_names = (project.classes()[DRONE],)
        changes |= {
            "class": {"classes": (name,)},
            "drone_model": {"classes": drone_names, "actor_models": (name,)},
            "payload": {"classes": drone_names, "payloads": (name,)},
            "weather": {"weathers": (name,)},
            "environment": {"subsets" if name == IMPORTED_SUBSET else "environments": (name,)},
            "source": {"sources": (name,)},
        }.get(dimension, {})
        intervals = _LIGHT_INTERVALS.get(name, ()) if dimension == "light" else ()
        if bounds := BINS.get(dimension, {}).get(name):
            intervals = ((dimension, *bounds),)
        selection = replace(
            evaluated_selection, intervals=evaluated_selection.intervals + intervals, **changes
        )
        return selection.resolve_names(project.db)


def group_by_domain(snapshot: DatasetSnapshot, images: Sequence[Image]) -> dict[str, list[Image]]:
    """Return `images` grouped by domain, real or synthetic, omitting an empty group.

    The real group is first, unless only the synthetic group has labels.
    """
    domains = {
        REAL: [image for image in images if image.subset == IMPORTED_SUBSET],
        SYNTHETIC: [image for image in images if image.subset != IMPORTED_SUBSET],
    }
    ordered_domains = sorted(domains, key=lambda domain: not any(map(snapshot.get_labels, domains[domain])))
    return {domain: domains[domain] for domain in ordered_domains if domains[domain]}


def compute_slice_metrics(
    snapshot: DatasetSnapshot,
    images: Sequence[Image],
    detections: Mapping[int, Sequence[Detection]],
    full_matching: Matching,
    job: Job,
) -> Slices:
    """Return the metrics of each slice that has labels, by dimension and slice name.

    A false alarm has a size but no range, drone model or payload. In those dimensions it counts in every
    slice that has a label in its image.
    """
    slices: Slices = {dimension: {} for dimension in SLICE_DIMENSIONS}
    build_matching = partial(
        Matching, detections=detections, classes=full_matching.classes, thresholds=full_matching.thresholds
    )

    def add_slice(dimension: str, name: str, class_metrics: dict[str, Metrics], image_count: int) -> None:
        job.raise_if_stopping("Evaluation was stopped.")
        if class_metrics:
            slices[dimension][name] = SliceMetrics(**vars(average_metrics(class_metrics)), images=image_count)

    for name, (lower_edge, upper_edge) in BINS["size"].items():
        if image_count := sum(
            any(lower_edge <= box.size < upper_edge for box in snapshot.get_labels(image)) for image in images
        ):
            # Matching is slow, so skip images with no label or detection in this size range.
            boxes = {
                image_id: image_boxes
                for image_id, image_boxes in full_matching.boxes.items()
                if any(lower_edge <= box.size < upper_edge for box in image_boxes)
                or any(
                    lower_edge <= compute_signed_max_side(detection.corners) < upper_edge
                    for detection in detections[image_id]
                )
            }
            add_slice(
                "size",
                name,
                build_matching(boxes, size_range=(lower_edge, upper_edge)).compute_metrics(),
                image_count,
            )
    for dimension in _LABEL_DIMENSIONS:
        for name, image_ids in _group_image_ids(snapshot, images, dimension).items():
            boxes = {image_id: full_matching.boxes[image_id] for image_id in image_ids}
            matching = build_matching(boxes, label_filter=partial(_is_label_in_slice, dimension, name))
            add_slice(dimension, name, matching.compute_metrics(), len(image_ids))
    for dimension in (*_IMAGE_DIMENSIONS, "source"):
        for name, image_ids in _group_image_ids(snapshot, images, dimension).items():
            add_slice(dimension, name, full_matching.compute_metrics(image_ids), len(image_ids))
    return slices


def _is_label_in_slice(dimension: str, name: str, box: Box) -> bool:
    return _LABEL_DIMENSIONS[dimension](box) == name


def _list_slice_names(snapshot: DatasetSnapshot, image: Image, dimension: str) -> list[str | None]:
    if dimension == "source":
        return [snapshot.sources[image.sequence_id].name]
    if dimension in _IMAGE_DIMENSIONS:
        return [_IMAGE_DIMENSIONS[dimension](image)]
    return [*map(_LABEL_DIMENSIONS[dimension], snapshot.get_labels(image))]


def _group_image_ids(
    snapshot: DatasetSnapshot, images: Sequence[Image], dimension: str
) -> dict[str, set[int]]:
    """Return the image ids of each slice of `dimension`, in display order."""
    groups: dict[str, set[int]] = defaultdict(set)
    for image in images:
        for name in filter(None, _list_slice_names(snapshot, image, dimension)):
            groups[name].add(image.id)
    return dict(
        sorted(
            groups.items(),
            key=lambda group: (_SLICE_ORDER.index(group[0]) if group[0] in _SLICE_ORDER else -1, group[0]),
        )
    )
