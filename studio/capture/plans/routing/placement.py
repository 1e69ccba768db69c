"""Routing of the actors that stay at one bearing, or fly freely, by moving their whole path."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from studio.capture.plans.flights import build_head_on_approach
from studio.capture.plans.routing.airspace import Airspace
from studio.capture.scene.actors import Actor
from studio.capture.scene.paths import MAX_ALTITUDE_M, MAX_RADIUS_M, MIN_RADIUS_M
from studio.capture.scene.perching import compute_perch_offsets
from studio.capture.scene.site_survey import Points

_ANCHOR_COUNT, _MAX_CANDIDATES = 300, 24
_MIN_RANGE_SCALE = 0.2
_VIEW_FRACTION = 0.44  # of the field of view, on each side of a camera's axis
_PERCH_RADIUS_M = 3  # within this distance of its perch, a bird may touch scenery
_MIN_MATCH_FRACTION = 0.6  # of a path's visible positions that must have the requested background


def place_actor(
    actor: Actor,
    airspace: Airspace,
    needs_clutter: bool | None,
    placed_actors: Sequence[Actor],
    rng: np.random.Generator,
) -> Actor:
    """Return `actor`, moved if necessary to clear the scenery and to have the requested background.

    `needs_clutter` is None if either background will do. `placed_actors` have priority for perches.
    """
    anchors = _sample_anchors(actor, airspace, needs_clutter, rng)
    if needs_clutter is not None and not airspace.get_visibility(anchors[0]).get_matches(needs_clutter):
        needs_clutter = None  # no camera has that background
    ranked_candidates = []
    for candidate in chain([actor], (_move_actor(actor, anchor, airspace) for anchor in anchors)):
        points = sample_positions(candidate, airspace, placed_actors)
        is_checked = np.hypot(*(points - points[-1])[:, :2].T) > _PERCH_RADIUS_M if _is_perching(actor) else 1
        lift_m, is_match = float((airspace.get_penetrations(points) * is_checked).max()), True
        if needs_clutter is not None:
            visibility = airspace.get_visibility(points)
            is_match = (
                visibility.get_matches(needs_clutter).sum() > _MIN_MATCH_FRACTION * visibility.in_view.sum()
            )
        if is_match and not lift_m:
            return candidate
        ranked_candidates.append((lift_m, candidate))
    lift_m, candidate = min(ranked_candidates, key=lambda entry: entry[0])
    return _raise_actor(candidate, lift_m)


def sample_positions(actor: Actor, airspace: Airspace, placed_actors: Sequence[Actor]) -> Points:
    """Return the positions of `actor` at equal time steps. For a perching bird, the last is its perch."""
    points, perches = (actor.flight or actor.path).sample_trajectory(), airspace.survey.obstacles.perches
    if _is_perching(actor) and perches is not None:
        return points + compute_perch_offsets([*placed_actors, actor], perches)[actor.name]
    return points


def _is_perching(actor: Actor) -> bool:
    return actor.path.kind == "perch"


def _get_anchor(actor: Actor) -> Points:
    return np.array(actor.flight.anchor_m if actor.flight else actor.path.get_anchor())


def _sample_anchors(
    actor: Actor, airspace: Airspace, needs_clutter: bool | None, rng: np.random.Generator
) -> Points:
    """Return random positions in the cameras' views, the most suitable first.

    A suitable position clears the scenery, has the requested background and is near the original range.
    """
    rig, radius_m = airspace.survey.rig, max(math.hypot(*_get_anchor(actor)[:2]), MIN_RADIUS_M)
    cameras = rng.integers(rig.cameras, size=_ANCHOR_COUNT).tolist()
    bearings, elevations = np.radians(
        np.array([(rig.get_bearing_deg(camera), rig.get_tilt_deg(camera)) for camera in cameras])
        + _VIEW_FRACTION * rng.uniform(-1, 1, (_ANCHOR_COUNT, 2)) * (rig.fov_deg, rig.vertical_fov_deg)
    ).T
    min_scale = min(max(airspace.min_radius_m / radius_m, _MIN_RANGE_SCALE), 1)
    scales = min_scale ** (rng.random(_ANCHOR_COUNT) ** 2)
    radii_m = scales * radius_m
    altitudes_m = rig.height_m + radii_m * np.tan(np.clip(elevations, -1.4, 1.4))
    min_altitude_m = airspace.min_clutter_altitude_m if needs_clutter else airspace.altitude_range_m[0]
    anchors = np.column_stack(
        [
            radii_m * np.sin(bearings),
            radii_m * np.cos(bearings),
            np.clip(altitudes_m, min_altitude_m, airspace.altitude_range_m[1]),
        ]
    )
    visibility = airspace.get_visibility(anchors)
    is_match = visibility.in_view if needs_clutter is None else visibility.get_matches(needs_clutter)
    costs = (
        100 * (airspace.get_penetrations(anchors) > 0)
        + 10 * ~is_match
        + (np.clip(altitudes_m, *airspace.altitude_range_m) != altitudes_m)
        - np.log(scales)
    )
    return anchors[np.argsort(costs, kind="stable")[:_MAX_CANDIDATES]]


def _move_actor(actor: Actor, anchor: Points, airspace: Airspace) -> Actor:
    east, north, up = anchor.tolist()
    if actor.flight:
        return actor.replace(flight=actor.flight.replace(anchor_m=(east, north, up)))
    path = actor.path.replace(
        centre_m=(0, 0),
        radius_m=min(max(math.hypot(east, north), MIN_RADIUS_M), MAX_RADIUS_M),
        altitude_m=up,
        start_bearing_deg=math.degrees(math.atan2(east, north)),
    )
    if path.kind == "approach":
        path = build_head_on_approach(path, airspace.survey.rig, math.hypot(*actor.path.centre_m))
    return actor.replace(path=path)


def _raise_actor(actor: Actor, lift_m: float) -> Actor:
    if actor.flight:
        east, north, up = actor.flight.anchor_m
        return actor.replace(flight=actor.flight.replace(anchor_m=(east, north, up + lift_m)))
    key = "climb_m" if _is_perching(actor) else "altitude_m"
    return actor.replace(
        path=actor.path.replace(**{key: min(getattr(actor.path, key) + lift_m, MAX_ALTITUDE_M)})
    )
