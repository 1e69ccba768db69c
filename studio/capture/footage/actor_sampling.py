"""Sampling of the actors to composite, and of their sizes and positions in an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from studio.capture.assets.catalogue import Catalogue, load_bundled_catalogue
from studio.capture.footage.backgrounds import BackgroundImage
from studio.capture.footage.records import TargetConfig
from studio.capture.plans.plan_file import load_plan
from studio.capture.scene.actors import Actor
from studio.capture.scene.rig import Rig
from studio.dataset.boxes import pairwise_iou

MIN_DISTRACTOR_PX = 9  # a smaller distractor cannot be told from a target
MIN_GAP_PX = 20  # between two actors, and between an actor and a real target
LARGE_SIZE_FACTOR = 2.3

_AIRCRAFT = ("aeroplane", "helicopter")
_FLYING_PATHS = ("circle", "waypoints")
_TILTED_FRACTION = 0.2  # the other actors are seen at the elevation of their row in the view
_CLUTTER_FRACTION = 0.4  # of the positions; the others are uniform
_CELL_PX, _SATURATED_CLUTTER = 8, 5
_PLACEMENT_ATTEMPTS = 12
_CORNER_SIGNS = np.array([-1, -1, 1, 1])
_SAMPLING_RIG = Rig(cameras=1, width=640, height=512, fov_deg=40, tilt_deg=(15,), height_m=5)


@dataclass(frozen=True)
class Placement:
    """An `actor` centred at (`x`, `y`) of an image, with a longer side of about `size_px`.

    `seed` determines its lighting and haze. `time_s` determines its attitude and its wing or rotor angle.
    """

    actor: Actor
    x: float
    y: float
    size_px: float
    time_s: float
    seed: int


class ActorSampler:
    """Samples the flying actors of the `transfer` plan, and the custom drones of `catalogue`."""

    def __init__(self, catalogue: Catalogue) -> None:
        plan, self._capabilities = load_plan("transfer"), catalogue.build_capabilities()
        custom_drones = [name for name in catalogue.drones if name not in load_bundled_catalogue().drones]
        flying = {"paths": _FLYING_PATHS, "tilted_share": _TILTED_FRACTION}
        self._tables = (
            plan.drones.replace(
                **flying, models=_interleave(plan.drones.models, custom_drones), gusts=2, speed_m_s=(1, 9)
            ),
            plan.birds.replace(**flying),
            plan.distractors.replace(**flying, models=_interleave(plan.distractors.models, _AIRCRAFT)),
        )

    def sample_actors(self, rng: np.random.Generator, counts: tuple[int, int, int]) -> list[Actor]:
        """Return `counts` drones, birds and distractors, in that order."""
        return [
            actor
            for table, count in zip(self._tables, counts, strict=True)
            for actor in table.replace(count=(count, count)).sample_actors(
                rng, _SAMPLING_RIG, int(rng.integers(2**16)), self._capabilities
            )
        ]


def _interleave(names: Sequence[str], extra_names: Sequence[str]) -> list[str]:
    """Return `names` with one of `extra_names`, in rotation, after each."""
    if not extra_names:
        return list(names)
    return [
        name for index, first in enumerate(names) for name in (first, extra_names[index % len(extra_names)])
    ]


def sample_placements(
    actors: Sequence[Actor], background: BackgroundImage, config: TargetConfig, rng: np.random.Generator
) -> list[Placement]:
    """Return the placements of those `actors` that fit in `background`, apart from all other targets."""
    height, width = background.pixels.shape[:2]
    weights = _compute_position_weights(background)
    cells = rng.choice(weights.size, (len(actors), _PLACEMENT_ATTEMPTS), p=weights.ravel())
    rows, columns = np.divmod(cells, weights.shape[1])
    xs = (columns + rng.random(cells.shape)) * width / weights.shape[1]
    ys = (rows + rng.random(cells.shape)) * height / weights.shape[0]
    sizes_px = [min(_sample_size_px(actor, config, rng), min(width, height) / 2) for actor in actors]
    occupied_boxes, placements = np.array(background.excluded, float).reshape(-1, 4), []
    for index in np.argsort(sizes_px)[::-1]:  # large actors need the most room
        centres = np.column_stack([xs[index], ys[index]] * 2)
        boxes = centres + _CORNER_SIGNS * sizes_px[index] / 2
        ious = pairwise_iou(boxes + _CORNER_SIGNS * MIN_GAP_PX, occupied_boxes)
        if not ious[attempt := ious.sum(axis=1).argmin()].any():
            occupied_boxes = np.vstack([occupied_boxes, boxes[attempt]])
            x, y = centres[attempt, :2].tolist()
            time_s, seed = rng.uniform(0, 600), int(rng.integers(2**32))
            placements.append(Placement(actors[index], x, y, sizes_px[index], time_s, seed))
    return placements


def _sample_size_px(actor: Actor, config: TargetConfig, rng: np.random.Generator) -> float:
    min_px, max_px = config.size_px
    if rng.random() < config.large_fraction:
        min_px, max_px = max_px, LARGE_SIZE_FACTOR * max_px
    if not actor.is_target:
        min_px, max_px = max(min_px, MIN_DISTRACTOR_PX), max(max_px, MIN_DISTRACTOR_PX)
    return float(min_px * (max_px / min_px) ** rng.random())


def _compute_position_weights(background: BackgroundImage) -> np.ndarray:
    """Return each grid cell's probability. Clutter gets more than its area, since sky usually dominates."""
    grey = cv2.cvtColor(background.pixels, cv2.COLOR_BGR2GRAY)
    size = grey.shape[1] // _CELL_PX, len(grey) // _CELL_PX
    detail = cv2.resize(cv2.absdiff(grey, cv2.blur(grey, (9, 9))), size, interpolation=cv2.INTER_AREA)
    clutter = np.clip((detail - 1.0) / _SATURATED_CLUTTER, 0, 1) + 0.01
    return (1 - _CLUTTER_FRACTION) / clutter.size + _CLUTTER_FRACTION * clutter / clutter.sum()
