"""Parametric flight paths."""

import math
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from studio.capture.frozen_model import Fraction, FrozenModel

MIN_RADIUS_M, MAX_RADIUS_M = 2, 2000
MIN_ALTITUDE_M, MAX_ALTITUDE_M = 0.5, 1000
MIN_WAYPOINTS, MAX_WAYPOINTS = 3, 100

PathKind = Literal["circle", "spiral", "waypoints", "hover", "approach", "perch", "rest"]
Radius = Annotated[float, Field(ge=MIN_RADIUS_M, le=MAX_RADIUS_M)]
Altitude = Annotated[float, Field(ge=MIN_ALTITUDE_M, le=MAX_ALTITUDE_M)]
Speed = Annotated[float, Field(ge=0, le=100)]
Point = tuple[float, float, float]
Waypoint = tuple[float, float, Fraction]  # east and north of the centre in radii; fraction of `climb_m`

SPIRAL_TURNS = 1.5  # per climb and descent; fractional, so that laps differ
SPIRAL_NARROWING = 0.3
APPROACH_WIDTH = 0.12  # of the loop at the far end, in radii
PERCH_LOOP_M = 9
PERCH_FLIGHT_FRACTION = 0.55
HOVER_DRIFT_M = 0.35
DEFAULT_WAYPOINTS: tuple[Waypoint, ...] = (
    (0, 1, 0),
    (0.9, 0.3, 1),
    (0.4, -0.9, 0.3),
    (-0.6, -0.5, 0.8),
    (-0.9, 0.4, 0),
)
_SPLINE_STEPS = 24
_TRAJECTORY_POINTS = 600  # per turn


class FlightPath(FrozenModel):
    """A periodic path whose altitude ranges from `altitude_m` to `altitude_m + climb_m`.

    - circle, spiral: an orbit of `centre_m`. A spiral's radius decreases with altitude.
    - waypoints: a closed spline through `waypoints`.
    - hover: stationary at `radius_m` from the centre, on a fixed bearing.
    - approach: a descent from `radius_m` to the centre on a fixed bearing, and the return.
    - perch: resting at `radius_m` on a fixed bearing, with periodic short flights.
    - rest: perched, standing or swimming at `radius_m` on a fixed bearing.
    """

    kind: PathKind = "circle"
    radius_m: Radius
    altitude_m: Altitude
    speed_m_s: Speed
    climb_m: float = Field(default=5, ge=0, le=1000)
    clockwise: bool = True
    start_bearing_deg: float = 0
    start_lap: float = 0
    centre_m: tuple[float, float] = (0, 0)
    waypoints: tuple[Waypoint, ...] = Field(
        default=DEFAULT_WAYPOINTS, min_length=MIN_WAYPOINTS, max_length=MAX_WAYPOINTS
    )

    @property
    def is_orbit(self) -> bool:
        return self.kind in ("circle", "spiral")

    @property
    def turn_sign(self) -> int:
        return 1 if self.clockwise else -1

    @property
    def angular_velocity(self) -> float:
        """Return the angular velocity in radians per second, positive clockwise, or 0 if not an orbit."""
        return self.turn_sign * self.speed_m_s / self.radius_m if self.is_orbit else 0

    @property
    def lap_rate(self) -> float:
        """Return the laps per second of a waypoints, perch or approach path, or 0 for any other kind."""
        if self.kind == "waypoints":
            return self.turn_sign * self.speed_m_s / (self.radius_m * _build_spline(self.waypoints)[0][-1])
        if self.kind == "perch":
            return self.speed_m_s * PERCH_FLIGHT_FRACTION / (3 * math.pi * PERCH_LOOP_M)
        return self.speed_m_s / (math.pi * self.radius_m) if self.kind == "approach" else 0

    def get_bearing(self, time_s: float) -> float:
        """Return the bearing from the centre at `time_s`, in radians, not wrapped to one turn."""
        return math.radians(self.start_bearing_deg) + self.angular_velocity * time_s

    def get_lap_fraction(self, time_s: float) -> float:
        return (self.start_lap + self.lap_rate * time_s) % 1

    def is_resting(self, time_s: float) -> bool:
        return self.kind == "rest" or (
            self.kind == "perch" and self.get_lap_fraction(time_s) >= PERCH_FLIGHT_FRACTION
        )

    def get_position(self, time_s: float) -> Point:
        east, north, up = self._compute_point(self.get_bearing(time_s), self.get_lap_fraction(time_s))
        if self.kind == "hover":
            east += HOVER_DRIFT_M * math.sin(0.83 * time_s)
            north += HOVER_DRIFT_M * math.sin(1.19 * time_s)
            up += 0.5 * HOVER_DRIFT_M * math.sin(0.47 * time_s)
        return east, north, up

    def get_anchor(self, time_s: float = 0) -> Point:
        """Return the point at `radius_m` from the centre, on the path's bearing at `time_s`.

        For hover and perch paths, this point is the hover or perch position.
        """
        return self._offset_from_centre(self.get_bearing(time_s), self.radius_m, 0, 0)

    def sample_points(self, time_s: float, point_count: int = 120) -> list[Point]:
        """Return `point_count + 1` points that cover one period of the path, starting at `time_s`."""
        turn_count = SPIRAL_TURNS if self.kind == "spiral" else 1 if self.is_orbit else 0
        start = self.get_bearing(time_s)
        return [
            self._compute_point(
                start + self.turn_sign * turn_count * math.tau * index / point_count, index / point_count
            )
            for index in range(point_count + 1)
        ]

    def sample_trajectory(self) -> NDArray[np.float64]:
        """Return positions, shape (N, 3), at equal time steps until the path repeats exactly."""
        if self.kind == "waypoints":
            lengths, _ = _build_spline(self.waypoints)
            distances = np.linspace(0, lengths[-1], _TRAJECTORY_POINTS, endpoint=False)
            return np.column_stack(
                [np.interp(distances, lengths, axis) for axis in self.get_spline_points().T]
            )
        if self.kind in ("hover", "rest"):
            return np.array([self.get_anchor()])
        # A spiral repeats after two climbs, because `SPIRAL_TURNS` is a half-integer.
        turn_count = 2 * SPIRAL_TURNS if self.kind == "spiral" else 1 if self.is_orbit else 0
        laps = np.linspace(0, 1, round(_TRAJECTORY_POINTS * (turn_count or 0.2)), endpoint=False).tolist()
        start = self.get_bearing(0)
        return np.array([self._compute_point(start + turn_count * math.tau * lap, lap) for lap in laps])

    def get_spline_points(self) -> NDArray[np.float64]:
        """Return the vertices, shape (N, 3), of the closed spline, with equally many after each waypoint."""
        points = _build_spline(self.waypoints)[1].T * (self.radius_m, self.radius_m, self.climb_m)
        points[:, 2] = np.maximum(points[:, 2], 0)
        return points + np.array([*self.centre_m, self.altitude_m])

    def update_in_flight(self, time_s: float, **changes: Any) -> Self:
        """Return a copy with `changes` that has the same bearing and lap fraction at `time_s`.

        For orbits and waypoint paths, `centre_m` scales with `radius_m` unless it is in `changes`.
        """
        path = self.replace(**changes)
        if (path.is_orbit or path.kind == "waypoints") and "centre_m" not in changes:
            path = path.replace(centre_m=[path.radius_m / self.radius_m * offset for offset in path.centre_m])
        bearing = changes.get("start_bearing_deg", math.degrees(self.get_bearing(time_s)))
        return path.replace(start_bearing_deg=bearing, start_lap=self.get_lap_fraction(time_s)).shift_time(
            time_s
        )

    def shift_time(self, seconds: float) -> Self:
        """Return the same path delayed by `seconds`."""
        return self.replace(
            start_bearing_deg=self.start_bearing_deg - math.degrees(self.angular_velocity * seconds),
            start_lap=(self.start_lap - self.lap_rate * seconds) % 1,
        )

    def _compute_point(self, bearing: float, lap: float) -> Point:
        radius, phase = self.radius_m, math.tau * lap
        if self.kind == "spiral":
            climb_fraction = (1 - math.cos(bearing / SPIRAL_TURNS)) / 2
            return self._offset_from_centre(
                bearing, radius * (1 - SPIRAL_NARROWING * climb_fraction), 0, climb_fraction
            )
        if self.kind == "waypoints":
            lengths, route = _build_spline(self.waypoints)
            east, north, climb_fraction = (
                float(np.interp(lap * lengths[-1], lengths, axis)) for axis in route
            )
            return self._offset_from_centre(0, radius * north, radius * east, max(climb_fraction, 0))
        if self.kind == "approach":
            radial_fraction = (1 + math.cos(phase)) / 2
            lateral_offset_m = (
                self.turn_sign * radius * APPROACH_WIDTH * math.sin(phase) * (0.1 + radial_fraction)
            )
            return self._offset_from_centre(
                bearing, radius * radial_fraction, lateral_offset_m, radial_fraction
            )
        if self.kind == "perch":
            flight_fraction = min(lap / PERCH_FLIGHT_FRACTION, 1)
            angle = math.tau * flight_fraction * flight_fraction * (3 - 2 * flight_fraction)
            excursion = 1 - math.cos(angle)
            lateral_offset_m = self.turn_sign * PERCH_LOOP_M * math.sin(angle)
            return self._offset_from_centre(
                bearing, radius + PERCH_LOOP_M * excursion, lateral_offset_m, math.sqrt(excursion / 2)
            )
        return self._offset_from_centre(bearing, radius, 0, 0)

    def _offset_from_centre(
        self, bearing: float, radial: float, lateral: float, climb_fraction: float
    ) -> Point:
        (east, north), sin, cos = self.centre_m, math.sin(bearing), math.cos(bearing)
        return (
            east + radial * sin + lateral * cos,
            north + radial * cos - lateral * sin,
            self.altitude_m + self.climb_m * climb_fraction,
        )


@lru_cache(maxsize=256)
def _build_spline(waypoints: tuple[Waypoint, ...]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Sample a closed Catmull-Rom spline through `waypoints`.

    Return the cumulative horizontal lengths, shape (N,), and the coordinates, shape (3, N).
    """
    p0, p1, p2, p3 = (np.roll(waypoints, -shift, axis=0)[:, None] for shift in (-1, 0, 1, 2))
    t = (np.arange(_SPLINE_STEPS) / _SPLINE_STEPS)[:, None]
    cubic_coefficient = 3 * (p1 - p2) + p3 - p0
    curve = p1 + t / 2 * (p2 - p0 + t * (2 * p0 - 5 * p1 + 4 * p2 - p3 + t * cubic_coefficient))
    points = np.vstack([curve.reshape(-1, 3), waypoints[0]])
    segment_lengths = np.hypot(*np.diff(points[:, :2], axis=0).T) + 1e-4
    return np.concatenate([[0], np.cumsum(segment_lengths)]), np.ascontiguousarray(points.T)
