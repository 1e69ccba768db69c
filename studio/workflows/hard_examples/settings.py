"""The settings of a plan whose targets have the sizes, classes and conditions of a detector's misses."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.plans.plan import Plan
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.labeller import CLASS_IDS, MIN_LABEL_PX
from studio.dataset.records import Box, Image

Settings = dict[str, Any]
Labels = Sequence[tuple[Image, Box]]

# Many narrow cameras, because each shows one background and a site's meshes are built once.
CAMERA_COUNT, FOV_DEG = 24, 15
MIN_SIDE_PX, MAX_SIDE_PX, SIDE_PER_TARGET = 256, 512, 2.5
TARGET_COUNT, MIN_CLASS_FRACTION = 56, 0.3
MIN_CLASS_MISSES = 5  # with fewer, a class takes the sizes of all misses
SIZE_PERCENTILES, SIZE_MARGIN = (10, 90), 1.25
MIN_SIZE_PX = 1.4 * MIN_LABEL_PX
BOX_PER_SPAN = {"drone": 0.85, "bird": 0.7}  # the median size of a box, relative to its model's span
IMAGES_PER_BACKGROUND, EMPTY_SHARE = 4, 0.15
CLUTTER_SHARE_RANGE = 0.2, 0.9
# A mined background already has the effects of its camera.
_MILD_CAMERA_EFFECTS = {
    "blur_px": [0.3, 0.8],
    "sharpen": [0, 0.6],
    "noise": [0.3, 2],
    "jpeg_quality": [80, 95],
}
_TILTED_ACTORS = {"tilted_share": 0.6, "view_deg": [0, 10, 20, 30]}


def get_image_side_px(misses: Labels) -> int:
    """Return the side of the plan's square images, which leaves room around the largest usual miss."""
    side_px = SIDE_PER_TARGET * _get_size_range_px(misses)[1]
    return min(max(32 * math.ceil(side_px / 32), MIN_SIDE_PX), MAX_SIDE_PX)


def build_settings(
    misses: Labels, clutter_fraction: float, stored_plan: Plan | None, capabilities: SimulatorCapabilities
) -> Settings:
    """Return the keys of a plan with targets like `misses`, except for its image count and its sites.

    The actors are those of `stored_plan`, from which the misses were captured. If it is None, they are the
    randomized actors of the plan `transfer`.
    """
    base, side_px = stored_plan or load_plan("transfer"), get_image_side_px(misses)
    settings: Settings = {
        "images_per_backdrop": IMAGES_PER_BACKGROUND,
        "interval_s": 2.3,
        "empty_share": EMPTY_SHARE,
        "largest_share": 0.5,
        "clutter_share": round(float(np.clip(clutter_fraction, *CLUTTER_SHARE_RANGE)), 2),
        "rig": {
            "cameras": CAMERA_COUNT,
            "width": side_px,
            "height": side_px,
            "fov_deg": FOV_DEG,
            "tilt_deg": 6,
            "tilt_spread_deg": 2,
            "tilt_shift_deg": [-5, 8],
        },
    }
    drone_fraction = np.mean([box.class_id == CLASS_IDS["drone"] for _, box in misses])
    drone_count = round(TARGET_COUNT * np.clip(drone_fraction, MIN_CLASS_FRACTION, 1 - MIN_CLASS_FRACTION))
    for actors, count in ((base.drones, drone_count), (base.birds, TARGET_COUNT - drone_count)):
        class_misses = [miss for miss in misses if miss[1].class_id == CLASS_IDS[actors.actor_class]]
        models = actors.get_models(capabilities)
        missed_counts = Counter(box.actor_model for _, box in class_misses)
        # A model that is missed more often than the average is listed twice.
        models += [model for model in models if missed_counts[model.name] * len(models) > len(class_misses)]
        min_px, max_px = _get_size_range_px(class_misses if len(class_misses) >= MIN_CLASS_MISSES else misses)
        sizes_px = np.minimum([min_px, max_px], side_px / 2) / BOX_PER_SPAN[actors.actor_class]
        settings[f"{actors.kind}s"] = (
            actors.model_dump(mode="json")
            | ({} if actors.tilted_share else _TILTED_ACTORS)
            | {
                "count": count,
                "models": [model.name for model in models],
                "paths": ["circle", "waypoints"],
                "size_px": sizes_px.round(1).tolist(),
                "close_share": 0,
                "altitude_m": [0.5, 120],
            }
        )
    if base.distractors.count[1]:
        settings["distractors"] = base.distractors.model_dump(mode="json") | {
            "count": min(base.distractors.count[1], TARGET_COUNT // 4),
            "size_px": settings["drones"]["size_px"],
        }
    settings["conditions"] = _build_conditions([image for image, _ in misses], base)
    settings["camera_effects"] = _MILD_CAMERA_EFFECTS
    return settings


def _get_size_range_px(misses: Labels) -> tuple[float, float]:
    low, high = np.percentile([box.size for _, box in misses], SIZE_PERCENTILES)
    return max(low / SIZE_MARGIN, MIN_SIZE_PX), max(high, MIN_SIZE_PX) * SIZE_MARGIN


def _build_conditions(images: Sequence[Image], base: Plan) -> Settings:
    """Return the weather and light of `images`, which set a target's contrast, or else those of `base`."""
    conditions = base.conditions.model_dump(mode="json")
    if with_weather := [image for image in images if image.weather]:
        counts = {"clear": sum(image.weather == "clear" for image in with_weather)}
        for weather in ("fog", "snow", "rain"):
            if levels := [level for image in with_weather if (level := getattr(image, weather))]:
                counts[weather], conditions[weather] = len(levels), _get_percentile_range(levels)
        if any(counts.values()):
            conditions["weather"] = {
                name: round(count / len(with_weather), 3) for name, count in counts.items() if count
            }
    for name in ("hour", "cloud"):
        if values := [value for image in images if (value := getattr(image, name)) is not None]:
            conditions[name] = _get_percentile_range(values)
    return conditions


def _get_percentile_range(values: Sequence[float]) -> list[float]:
    return np.percentile(values, [5, 95]).round(3).tolist()
