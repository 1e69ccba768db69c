"""Routing of the paths that lead around the rig: circles, spirals and waypoints."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.plans.routing.airspace import Airspace
from studio.capture.scene.paths import (
    MAX_ALTITUDE_M,
    MAX_RADIUS_M,
    MIN_ALTITUDE_M,
    MIN_RADIUS_M,
    SPIRAL_NARROWING,
    FlightPath,
)
from studio.capture.scene.site_survey import Points

WAYPOINT_COUNT = 64
RANGE_SCALES = 0.92 ** np.arange(22)
_ELEVATION_LEVELS = np.arange(-20, 21)
_LEVELS_PER_VIEW = 16  # in the vertical field of view
_MAX_LEVEL_CHANGE = 2  # between consecutive waypoints; the range changes by one of `RANGE_SCALES` at most
_MAX_ELEVATION_RAD = math.radians(80)
_MAX_CLIMB_SLOPE = 0.8
_MAX_LIFT_ITERATIONS = 6
# Costs per waypoint. A background of the wrong type costs 1.
_COLLISION_COST, _PLAN_LIMIT_COST, _NEAR_MISS_COST = 200, 10, 3
_OUT_OF_VIEW_COST, _OCCLUSION_COST, _EDGE_COST, _LOW_ALTITUDE_COST = 0.8, 0.5, 0.25, 0.3
_SCALE_STEP_COST, _LEVEL_STEP_COST = 0.03, 0.015


class LoopRouter:
    """Finds closed routes near `path`, as shortest cycles through a grid of candidate waypoints.

    The grid's axes are the phase along `path`, the range scale and the elevation level. Bearings stay those
    of `path`, so that a route passes every camera.
    """

    def __init__(self, path: FlightPath, airspace: Airspace, rng: np.random.Generator) -> None:
        self._path, self._airspace = path, airspace
        rig, base_points = airspace.survey.rig, _sample_one_turn(path)
        radii_m = np.hypot(*base_points[:, :2].T)[:, None, None]
        elevations = np.arctan2(base_points[:, 2, None, None] - rig.height_m, radii_m)
        elevations = elevations + _ELEVATION_LEVELS * math.radians(rig.vertical_fov_deg) / _LEVELS_PER_VIEW
        heights_m = radii_m * np.tan(np.clip(elevations, -_MAX_ELEVATION_RAD, _MAX_ELEVATION_RAD))
        scales = RANGE_SCALES[:, None]
        self._ground_points = base_points[:, None] * scales
        self._altitudes_m = rig.height_m + heights_m * scales
        directions = np.empty((*heights_m.shape, 3))
        directions[..., :2], directions[..., 2] = base_points[:, None, None, :2], rig.height_m + heights_m
        self._visibility = airspace.get_visibility(directions, scales)

        min_altitude_m, max_altitude_m = airspace.altitude_range_m
        self._is_too_low = self._altitudes_m < min(min_altitude_m, base_points[:, 2].min()) - 1e-3
        is_outside_plan = (
            (self._is_too_low & (self._altitudes_m < airspace.min_clutter_altitude_m))
            | (self._altitudes_m > max(max_altitude_m, base_points[:, 2].max()) + 1e-3)
            | ((radii_m * scales < airspace.min_radius_m) & (scales < 1))
        )
        self._costs = (
            self._compute_obstacle_costs()
            + _PLAN_LIMIT_COST * is_outside_plan
            + _SCALE_STEP_COST * np.arange(len(RANGE_SCALES))[:, None]
        )
        self._is_free = self._costs < _PLAN_LIMIT_COST
        # At the skyline a background is ambiguous, and at the edge of a view a target is truncated.
        sky_interior, clutter_interior = (
            is_match & np.roll(is_match, 1, -1) & np.roll(is_match, -1, -1)
            for is_match in (self._visibility.against_sky, self._visibility.against_clutter)
        )
        self._edge_costs = _EDGE_COST * (self._visibility.in_view & ~sky_interior & ~clutter_interior)
        self._sky_level, self._clutter_level = (
            self._sample_level(is_match, rng) for is_match in (sky_interior, clutter_interior)
        )
        # The clutter arc consists of the first phases, from a random start, at which clutter is reachable.
        reaches_clutter = (self._visibility.against_clutter & self._is_free).any(axis=(1, 2))
        order = np.roll(np.arange(WAYPOINT_COUNT), rng.integers(WAYPOINT_COUNT))
        self._arc_positions = np.empty(WAYPOINT_COUNT)
        self._arc_positions[order] = np.cumsum(reaches_clutter[order]) / max(reaches_clutter.sum(), 1)
        self._arc_positions -= rng.random() / max(reaches_clutter.sum(), 1)
        self._reaches_clutter = reaches_clutter
        self._reaches_sky = (self._visibility.against_sky & self._is_free).any(axis=(1, 2))

    def find_route(self, clutter_fraction: float | None) -> FlightPath:
        """Return a waypoint path that clears the scenery.

        It is seen against clutter at `clutter_fraction` of the phases at which that is possible, and against
        the sky at the others. None accepts either background.
        """
        visibility, view_costs = self._visibility, _OUT_OF_VIEW_COST * ~self._visibility.in_view
        if clutter_fraction is None:
            view_costs = (
                view_costs
                + _PLAN_LIMIT_COST * self._is_too_low
                + _LEVEL_STEP_COST * np.abs(_ELEVATION_LEVELS)
            )
        else:
            is_in_arc = self._reaches_clutter & (self._arc_positions < clutter_fraction)
            needs_clutter = (is_in_arc | ~self._reaches_sky)[:, None, None]
            preferred_levels = np.where(needs_clutter, self._clutter_level, self._sky_level)
            view_costs = (
                view_costs
                + self._edge_costs
                + _LOW_ALTITUDE_COST * self._is_too_low
                + np.where(visibility.get_matches(~needs_clutter), 1, _OCCLUSION_COST)
                * ~visibility.get_matches(needs_clutter)
                + _LEVEL_STEP_COST * np.abs(_ELEVATION_LEVELS - preferred_levels)
            )
        scale_indices, level_indices = _find_shortest_cycle((self._costs + view_costs).astype(np.float32)).T
        phases = np.arange(WAYPOINT_COUNT)
        points = self._ground_points[phases, scale_indices]
        points[:, 2] = self._altitudes_m[phases, scale_indices, level_indices]
        return self._build_cleared_path((np.roll(points, 1, 0) + 2 * points + np.roll(points, -1, 0)) / 4)

    def _compute_obstacle_costs(self) -> NDArray[np.float64]:
        points = self._ground_points
        # A waypoint must also clear the scenery up to halfway to each neighbour.
        min_altitudes_m = np.max(
            [
                self._airspace.get_min_altitudes(points + fraction * (np.roll(points, shift, 0) - points))
                for shift, fraction in ((0, 0), (1, 0.25), (-1, 0.25), (1, 0.5), (-1, 0.5))
            ],
            axis=0,
        )
        nearby_altitudes_m = cv2.dilate(min_altitudes_m, np.ones((3, 3), np.uint8))
        altitudes_m = MIN_ALTITUDE_M if self._airspace.is_grounded else self._altitudes_m
        penetrations_m = min_altitudes_m[..., None] - altitudes_m
        return _COLLISION_COST * (penetrations_m > 0) + _NEAR_MISS_COST * (
            nearby_altitudes_m[..., None] > altitudes_m
        )

    def _sample_level(self, is_match: NDArray[np.bool_], rng: np.random.Generator) -> int:
        """Return a random elevation level, weighted by its number of free candidates with `is_match`.

        Without it, routes would follow the skyline, which is the nearest place with either background.
        """
        weights = (is_match & self._is_free).sum(axis=(0, 1)) ** 2.0
        return int(rng.choice(_ELEVATION_LEVELS, p=weights / weights.sum())) if weights.any() else 0

    def _build_cleared_path(self, points: Points) -> FlightPath:
        """Return a path through `points`, which are raised where its spline would touch the scenery."""
        lengths_m = np.cumsum(np.hypot(*(points - np.roll(points, 1, 0))[:, :2].T))
        distances_m = np.abs(lengths_m[:, None] - lengths_m)
        distances_m = np.minimum(distances_m, lengths_m[-1] - distances_m)
        for _ in range(0 if self._airspace.is_grounded else _MAX_LIFT_ITERATIONS):
            path = self._build_path(points)
            penetrations_m = self._airspace.get_penetrations(path.get_spline_points()[:-1])
            if not penetrations_m.any():
                return path
            segment_lifts_m = penetrations_m.reshape(WAYPOINT_COUNT, -1).max(axis=1)
            lifts_m = np.maximum(segment_lifts_m, np.roll(segment_lifts_m, 1))
            lifts_m += 0.1 * (lifts_m > 0)
            points[:, 2] += (lifts_m - _MAX_CLIMB_SLOPE * distances_m).max(axis=1)
        return self._build_path(points)

    def _build_path(self, points: Points) -> FlightPath:
        path = self._path
        radius_m = float(np.clip(np.hypot(*points[:, :2].T).mean(), MIN_RADIUS_M, MAX_RADIUS_M))
        altitudes_m = np.clip(points[:, 2], MIN_ALTITUDE_M, MAX_ALTITUDE_M)
        climb_m = float(np.ptp(altitudes_m))
        climb_fractions = (altitudes_m - altitudes_m.min()) / max(climb_m, 1e-6)
        return path.replace(
            kind="waypoints",
            radius_m=radius_m,
            altitude_m=altitudes_m.min(),
            climb_m=climb_m,
            centre_m=(0, 0),
            waypoints=np.column_stack([points[:, :2] / radius_m, climb_fractions]).round(3).tolist(),
        )


def shrink_and_raise_loop(path: FlightPath, airspace: Airspace) -> FlightPath:
    """Return the most similar path of the same kind and shape that clears the scenery."""
    points, rig = path.sample_trajectory(), airspace.survey.rig
    candidates = []
    for scale in RANGE_SCALES[RANGE_SCALES * path.radius_m >= min(airspace.min_radius_m, path.radius_m)]:
        scaled_points = rig.position + scale * (points - rig.position)
        lift_m = airspace.get_penetrations(scaled_points).max()
        candidate = path.replace(
            radius_m=scale * path.radius_m,
            centre_m=[scale * offset_m for offset_m in path.centre_m],
            climb_m=scale * path.climb_m,
            altitude_m=min(rig.height_m + scale * (path.altitude_m - rig.height_m) + lift_m, MAX_ALTITUDE_M),
        )
        lift_views = math.degrees(lift_m / candidate.radius_m) / rig.vertical_fov_deg
        candidates.append((4 * lift_views - math.log(scale), candidate))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _sample_one_turn(path: FlightPath) -> Points:
    """Return `WAYPOINT_COUNT` points of one turn of `path`. A spiral climbs and descends in that turn."""
    if path.kind == "waypoints":
        return np.array(path.sample_points(0, WAYPOINT_COUNT)[:-1])
    # The route's direction is set by `clockwise`, and its start by `start_lap`.
    points = np.array(path.replace(kind="circle", clockwise=True).sample_points(0, WAYPOINT_COUNT)[:-1])
    if path.kind == "spiral":
        climb_fractions = (1 - np.cos(np.arange(WAYPOINT_COUNT) * math.tau / WAYPOINT_COUNT)) / 2
        points[:, :2] -= SPIRAL_NARROWING * climb_fractions[:, None] * (points[:, :2] - path.centre_m)
        points[:, 2] += path.climb_m * climb_fractions
    return points


def _find_shortest_cycle(costs: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return the (scale, level) indices, shape (phases, 2), of a cheap cycle through `costs` (Viterbi).

    The first pass selects the state of phase 0, and the second finds the best cycle through that state.
    """
    kernel = np.ones((3, 2 * _MAX_LEVEL_CHANGE + 1), np.uint8)

    def accumulate_costs(initial_costs: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        totals = [initial_costs]
        for phase_costs in np.roll(costs, -1, axis=0):
            totals.append(cv2.erode(totals[-1], kernel) + phase_costs)
        return totals

    # The cost of leaving a state matters as much as the cost of reaching it.
    departure_costs = costs[len(costs) // 2]
    for phase_costs in costs[len(costs) // 2 - 1 :: -1]:
        departure_costs = cv2.erode(departure_costs, kernel) + phase_costs
    row, column = np.unravel_index(
        (accumulate_costs(costs[0])[-1] + departure_costs).argmin(), costs[0].shape
    )
    initial_costs = np.full_like(costs[0], 1e9)
    initial_costs[row, column] = 0
    states = []
    for totals in reversed(accumulate_costs(initial_costs)[:-1]):
        top, left = max(row - 1, 0), max(column - _MAX_LEVEL_CHANGE, 0)
        window = totals[top : row + 2, left : column + _MAX_LEVEL_CHANGE + 1]
        row_offset, column_offset = divmod(int(window.argmin()), window.shape[1])
        row, column = top + row_offset, left + column_offset
        states.append((row, column))
    return np.array(states[::-1])
