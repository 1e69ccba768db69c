"""The drag handles of a flight path on the site map."""

import math
from collections.abc import Sequence
from typing import Literal, TypedDict

from studio.capture.scene.paths import (
    MAX_RADIUS_M,
    MAX_WAYPOINTS,
    MIN_RADIUS_M,
    MIN_WAYPOINTS,
    FlightPath,
    Waypoint,
)

Handle = Literal["centre", "radius", "anchor"] | int  # an integer is a waypoint index
MapPoint = tuple[float, float]  # east and north


class PathChanges(TypedDict, total=False):
    """New values for `FlightPath` fields, as keyword arguments of `LiveSession.update_path`."""

    centre_m: MapPoint
    radius_m: float
    start_bearing_deg: float
    waypoints: Sequence[Waypoint]


def get_handles(path: FlightPath) -> dict[Handle, MapPoint]:
    (east, north), radius = path.centre_m, path.radius_m
    if path.is_orbit:
        return {"centre": path.centre_m, "radius": (east + radius, north)}
    if path.kind == "waypoints":
        points = ((east + radius * x, north + radius * y) for x, y, _ in path.waypoints)
        return {"centre": path.centre_m, **dict(enumerate(points))}
    anchor: dict[Handle, MapPoint] = {"anchor": path.get_anchor()[:2]}
    return {"centre": path.centre_m, **anchor} if path.kind == "approach" else anchor


def drag_handle(path: FlightPath, handle: Handle, position: MapPoint) -> PathChanges:
    """Return the `FlightPath` field changes that move `handle` to `position`."""
    if handle == "centre":
        return {"centre_m": position}
    east, north = position[0] - path.centre_m[0], position[1] - path.centre_m[1]
    if isinstance(handle, int):
        waypoints = list(path.waypoints)
        waypoints[handle] = east / path.radius_m, north / path.radius_m, waypoints[handle][2]
        return {"waypoints": waypoints}
    resize_changes: PathChanges = {
        "centre_m": path.centre_m,
        "radius_m": min(max(math.hypot(east, north), MIN_RADIUS_M), MAX_RADIUS_M),
    }
    return (
        resize_changes
        if handle == "radius"
        else {**resize_changes, "start_bearing_deg": math.degrees(math.atan2(east, north))}
    )


def insert_waypoint(path: FlightPath, position: MapPoint) -> PathChanges:
    """Return the `FlightPath` changes that add a waypoint at `position`, with the shortest detour.

    The result is empty if `path` already has `MAX_WAYPOINTS` waypoints.
    """
    waypoint = (
        (position[0] - path.centre_m[0]) / path.radius_m,
        (position[1] - path.centre_m[1]) / path.radius_m,
    )
    points = list(path.waypoints)

    def get_added_length(index: int) -> float:
        previous_point, next_point = points[index - 1][:2], points[index][:2]
        return (
            math.dist(previous_point, waypoint)
            + math.dist(waypoint, next_point)
            - math.dist(previous_point, next_point)
        )

    index = min(range(len(points)), key=get_added_length)
    points.insert(index, (*waypoint, (points[index - 1][2] + points[index][2]) / 2))
    return {"waypoints": points} if len(points) <= MAX_WAYPOINTS else {}


def remove_waypoint(path: FlightPath, index: int) -> PathChanges:
    points = path.waypoints[:index] + path.waypoints[index + 1 :]
    return {"waypoints": points} if len(points) >= MIN_WAYPOINTS else {}
