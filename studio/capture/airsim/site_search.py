"""Finds rig positions in a level from depth images. Runs only in a child process.

A height map, seen from above the player start, gives candidates on flat ground. Each is then checked from
close by, because Unreal culls small objects at a distance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.airsim.address import Address
from studio.capture.airsim.client import AirSimClient, RetryableError
from studio.capture.airsim.coordinates import is_same_pose, to_level_pose
from studio.capture.airsim.images import fetch_depth
from studio.capture.airsim.level_connection import LevelConnection
from studio.capture.airsim.level_controller import LevelController
from studio.capture.airsim.occlusion import SKY_DEPTH_M
from studio.capture.airsim.settings import build_settings_error, format_camera_name
from studio.capture.airsim.setup import get_short_level_name
from studio.capture.assets.catalogue import ENVIRONMENTS
from studio.capture.scene.rig import CameraArray, build_rotation_matrix
from studio.capture.scene.scenario import RigPlacement
from studio.errors import StudioError
from studio.processes import ParentConnection

SITE_COUNT = len(ENVIRONMENTS)  # each stands for one built-in environment in a plan
SEARCH_RADIUS_M = 400  # also the altitude of the overhead images
# (Distance between sites, distance to any obstacle) in metres, tried in turn until there are enough sites.
SPACINGS_M = ((150, 20), (150, 10), (100, 10), (60, 7), (30, 7))
MIN_CLEARANCE_M = 6
OPEN_DISTANCE_M, MIN_OPEN_FRACTION = 50, 0.4  # of the rays above the horizon
MAX_CHECKS_PER_SPACING = 20
_FOV_DEG = 90
_MIN_CELL_M = 3
_MAX_SLOPE = 0.25
_MAX_BUILDING_SIDE_M, _MIN_ROOF_HEIGHT_M = 120, 2
_GROUND_PROBE_ALTITUDE_M, _RING_ALTITUDE_M = 20, 2
_REJECTED_RADIUS_M = 12  # around a candidate that fails its check

Points = NDArray[np.float64]  # east, north and up in metres, from the player start; shape (N, 3)


@dataclass(frozen=True)
class _Candidates:
    """Ground `points`, nearest to the player start first, and the distance from each to an obstacle."""

    points: Points
    clearances_m: NDArray[np.floating]


def search_levels(
    parent: ParentConnection,
    address: Address,
    rig: CameraArray,
    levels: Sequence[str],
    retry_timeout_s: float,
    timeout_s: int,
) -> dict[str, RigPlacement]:
    """Return up to `SITE_COUNT` named sites in each of `levels`. An empty name means the running level."""
    connection = LevelConnection(lambda _: None, address, retry_timeout_s, timeout_s)
    parent.cleanup = connection.close
    sites = {}
    for level in levels:
        points = connection.submit(level, partial(_search_level, connection, rig)).result()
        for east, north, up in points:
            name = f"{'NS'[north < 0]}{abs(north):.0f} {'EW'[east < 0]}{abs(east):.0f}"
            sites[f"{get_short_level_name(level)} {name}".strip()] = RigPlacement(
                level=level, north_m=north, east_m=east, ground_m=round(up, 1)
            )
    connection.close()
    return sites


def _search_level(connection: LevelConnection, rig: CameraArray, client: AirSimClient) -> list[list[float]]:
    controller = connection.create_controller(client, rig)
    if problems := controller.settings.find_depth_problems(rig):
        raise build_settings_error(client.address, problems)
    client.call("simPause", False)  # streaming and level-of-detail changes need ticks
    fetch_points = partial(
        _fetch_points, client, controller, format_camera_name(0, bool(controller.preview_size))
    )
    overhead_views = [fetch_points((0, 0, SEARCH_RADIUS_M), heading_deg, -90) for heading_deg in (0, 90)]
    if sites := _select_sites(_find_candidates(overhead_views), partial(_check_candidate, fetch_points)):
        return sites
    raise StudioError(
        f"The level in AirSim at {client.address} has no open, flat ground within {SEARCH_RADIUS_M} m of its "
        "player start.\nEnter sites under Actors and sites in the Capture tab, or with `simd3 airsim-setup`."
    )


def _fetch_points(
    client: AirSimClient,
    controller: LevelController,
    camera: str,
    position: Sequence[float],
    heading_deg: float,
    pitch_deg: float,
) -> Points:
    """Return the point that each pixel of `camera` shows from the given pose, shaped (height, width, 3).

    The sky gives points at a depth of `SKY_DEPTH_M`.
    """
    rotation = build_rotation_matrix(math.radians(heading_deg), math.radians(pitch_deg))
    pose = controller.aim_camera(
        camera, to_level_pose(RigPlacement(), np.array(position), rotation), _FOV_DEG
    )
    response = fetch_depth(client, camera)
    if not is_same_pose(response.camera_pose, pose):
        raise RetryableError(
            f"AirSim at {client.address} rendered {camera} from another pose than requested."
        )
    height, width = response.pixels.shape
    focal_px = width / 2 / math.tan(math.radians(_FOV_DEG) / 2)
    x, y = ((np.arange(side) + 0.5 - side / 2) / focal_px for side in (width, height))
    right, forward, up = rotation.T
    rays = forward + x[:, None] * right - y[:, None, None] * up
    return np.array(position) + rays * np.minimum(response.pixels, SKY_DEPTH_M)[..., None]


def _find_candidates(overhead_views: Sequence[Points]) -> _Candidates:
    points = np.concatenate([view.reshape(-1, 3) for view in overhead_views])
    points = points[np.abs(points).max(axis=1) < SEARCH_RADIUS_M]
    if not len(points):
        return _Candidates(points, np.empty(0))
    pixel_m = 2 * (SEARCH_RADIUS_M - np.median(points[:, 2])) / overhead_views[0].shape[1]
    cell_m = max(_MIN_CELL_M, 1.5 * pixel_m)
    side = int(2 * SEARCH_RADIUS_M / cell_m) + 1
    heights = np.full((side, side), -np.inf, np.float32)  # by east and north
    np.maximum.at(heights, tuple(((points[:, :2] + SEARCH_RADIUS_M) / cell_m).astype(int).T), points[:, 2])
    is_known = np.isfinite(heights)

    def get_local_minimum(kernel_side: int) -> NDArray[np.float32]:
        kernel = np.ones((kernel_side, kernel_side), np.uint8)
        minimum = cv2.erode(np.where(is_known, heights, np.float32(SKY_DEPTH_M)), kernel)
        return np.asarray(minimum, np.float32)

    # A morphological opening removes buildings and trees from the height map, and keeps slopes.
    opening_side = int(_MAX_BUILDING_SIDE_M / cell_m) | 1
    terrain = cv2.dilate(
        np.where(is_known, get_local_minimum(opening_side), np.float32(-SKY_DEPTH_M)),
        np.ones((opening_side, opening_side), np.uint8),
    )
    is_ground = (
        is_known
        & (heights - terrain < _MIN_ROOF_HEIGHT_M)
        & (heights - get_local_minimum(3) < 2 * _MAX_SLOPE * cell_m)
    )
    clearances = cv2.distanceTransform(np.pad(is_ground, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    positions = np.rint((np.argwhere(is_ground) + 0.5) * cell_m - SEARCH_RADIUS_M)
    order = np.argsort(np.linalg.norm(positions, axis=1), kind="stable")
    return _Candidates(
        np.column_stack([positions, heights[is_ground]])[order], cell_m * (clearances[is_ground][order] - 0.5)
    )


def _select_sites(
    candidates: _Candidates, check_candidate: Callable[[Points], float | None]
) -> list[list[float]]:
    """Return (east, north, ground height) for the candidates that `check_candidate` gives a height."""
    sites: list[list[float]] = []
    site_distances = np.full(len(candidates.points), np.inf)
    is_rejected = np.zeros(len(candidates.points), bool)
    for separation_m, clearance_m in SPACINGS_M:
        for _ in range(MAX_CHECKS_PER_SPACING):
            is_eligible = (site_distances >= separation_m) & (candidates.clearances_m >= clearance_m)
            if len(sites) == SITE_COUNT or not (is_eligible := is_eligible & ~is_rejected).any():
                break
            point = candidates.points[is_eligible.argmax()]
            distances = np.linalg.norm(candidates.points[:, :2] - point[:2], axis=1)
            if (ground_m := check_candidate(point)) is None:
                is_rejected |= distances < _REJECTED_RADIUS_M
            else:
                sites.append([*point[:2].tolist(), ground_m])
                site_distances = np.minimum(site_distances, distances)
    return sites


def _check_candidate(
    fetch_points: Callable[[Sequence[float], float, float], Points], point: Points
) -> float | None:
    """Return the exact ground height at `point`, or None if the ground is uneven, covered or enclosed."""
    east, north, up = point
    below = fetch_points((east, north, up + _GROUND_PROBE_ALTITUDE_M), 0, -90).reshape(-1, 3)
    radii_m = np.hypot(*(below[:, :2] - point[:2]).T)
    if (np.abs(below[radii_m < MIN_CLEARANCE_M, 2] - up) > _MIN_ROOF_HEIGHT_M).any():
        return None
    position = east, north, float(below[radii_m.argmin(), 2]) + _RING_ALTITUDE_M
    offsets = np.concatenate(
        [fetch_points(position, heading_deg, 0).reshape(-1, 3) for heading_deg in range(0, 360, _FOV_DEG)]
    ) - np.array(position)
    distances = np.linalg.norm(offsets[offsets[:, 2] >= 0], axis=1)
    is_open = distances.min() > MIN_CLEARANCE_M and np.mean(distances > OPEN_DISTANCE_M) >= MIN_OPEN_FRACTION
    return position[2] - _RING_ALTITUDE_M if is_open else None
