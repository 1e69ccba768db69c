"""Mesh primitives. Leading array dimensions create a batch of primitives in one mesh."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.materials import Material
from studio.capture.builtin.mesh import (
    MATERIAL,
    NORMAL,
    POSITION,
    TEXTURE_UV,
    TEXTURE_UVW,
    VERTEX_COLUMN_COUNT,
    FloatArray,
    Mesh,
    NumericArrayLike,
    cross,
    norm,
    normalize,
    stack_xyz,
)

_BOX_BOTTOM = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0]])
_BOX_TOP = _BOX_BOTTOM + np.array([0, 0, 1])
_BOX_FACES = np.array(
    [
        *([_BOX_BOTTOM[n - 1], _BOX_BOTTOM[n], _BOX_TOP[n], _BOX_TOP[n - 1]] for n in range(4)),
        _BOX_TOP,
        _BOX_BOTTOM,
    ]
)
_QUAD_FACES = np.array([(0, 1, 2), (0, 2, 3)], np.int32)


def _assemble_mesh(
    positions: FloatArray, normals: FloatArray, material: Material, uvs: FloatArray, faces: NDArray[np.int32]
) -> Mesh:
    """Return a mesh from the vertex attributes `positions`, `normals`, `material` and `uvs`.

    `faces` holds the triangles of one primitive, and is repeated for every primitive in the batch.
    """
    vertices = np.zeros((*positions.shape[:-1], VERTEX_COLUMN_COUNT), np.float32)
    vertices[..., POSITION], vertices[..., NORMAL] = positions, normals
    vertices[..., MATERIAL], vertices[..., TEXTURE_UV] = material, uvs[..., :2]
    vertices = vertices.reshape(-1, VERTEX_COLUMN_COUNT)
    vertex_offsets = np.arange(0, len(vertices), faces.max() + 1, dtype=np.int32)
    return Mesh(vertices, (vertex_offsets[:, None, None] + faces).reshape(-1, 3))


@cache
def _triangulate_grid(row_count: int, column_count: int) -> NDArray[np.int32]:
    grid = np.arange(row_count * column_count, dtype=np.int32).reshape(row_count, column_count)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


@cache
def _get_neighbour_indices(count: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    indices = np.arange(count)
    return np.maximum(indices - 1, 0), np.minimum(indices + 1, count - 1)


def make_surface(grid: FloatArray, material: Material, is_closed: bool = False) -> Mesh:
    """Return a smooth-shaded surface through `grid`, shaped (row, column, xyz).

    If `is_closed`, the last column must equal the first.
    """
    row_count, column_count = grid.shape[-3:-1]
    previous_rows, next_rows = _get_neighbour_indices(row_count)
    previous_columns, next_columns = _get_neighbour_indices(column_count)
    if is_closed:
        previous_columns = (np.arange(column_count) - 1) % (column_count - 1)
        next_columns = (np.arange(column_count) + 1) % (column_count - 1)
    normals = normalize(
        cross(
            grid[..., next_rows, :, :] - grid[..., previous_rows, :, :],
            grid[..., next_columns, :] - grid[..., previous_columns, :],
        )
    )
    arc_lengths = norm(grid[..., 0, :] - grid[..., previous_rows, 0, :]).cumsum(axis=-1)
    width = norm(grid[..., 1:, :] - grid[..., :-1, :]).sum(axis=-1).max(axis=-1)
    uvs = stack_xyz(
        width[..., None, None] * np.arange(column_count) / (column_count - 1), arc_lengths[..., None], 0
    )
    return _assemble_mesh(grid, normals, material, uvs, _triangulate_grid(row_count, column_count))


def loft_rings(rings: FloatArray, material: Material) -> Mesh:
    """Return a smooth-shaded surface through closed `rings`, shaped (ring, point, xyz).

    `material` may vary by ring and by point.
    """
    ring_indices = np.arange(rings.shape[-2] + 1) % rings.shape[-2]
    varies_in_ring = material.ndim > 1 and material.shape[-2] > 1
    return make_surface(
        rings[..., ring_indices, :],
        material[..., ring_indices, :] if varies_in_ring else material,
        is_closed=True,
    )


def make_quads(corners: NumericArrayLike, material: Material) -> Mesh:
    """Return flat-shaded quads from `corners`, shaped (..., 4, xyz). The u axis follows the first edge."""
    points = np.asarray(corners, float)
    origin = points[..., :1, :]
    normals = normalize(cross(points[..., 2:3, :] - origin, points[..., 3:, :] - points[..., 1:2, :]))
    u_axis = normalize(points[..., 1:2, :] - origin)
    uvs = stack_xyz((points * u_axis).sum(axis=-1), (points * cross(normals, u_axis)).sum(axis=-1), 0)
    return _assemble_mesh(points, normals, material, uvs, _QUAD_FACES)


def make_box(base: NumericArrayLike, size: NumericArrayLike, material: Material) -> Mesh:
    """Return an axis-aligned box of `size` whose bottom face is centred on `base`."""
    corners = _BOX_FACES * np.asarray(size)[..., None, None, :] + np.asarray(base)[..., None, None, :]
    return make_quads(corners, material[..., None, None, :])


def make_plane(centre: NumericArrayLike, size: NumericArrayLike, material: Material) -> Mesh:
    """Return a horizontal rectangle of `size` at `centre`."""
    side_lengths = np.asarray(size, float)
    return make_quads(
        _BOX_BOTTOM * stack_xyz(side_lengths[..., 0], side_lengths[..., 1], 0)[..., None, :]
        + np.asarray(centre)[..., None, :],
        material,
    )


@cache
def sample_circle(segment_count: int, exponent: float = 1) -> tuple[FloatArray, FloatArray]:
    """Return the x and y coordinates of `segment_count` points on a unit superellipse.

    The shape is a circle if `exponent` is 1, and approaches a square as `exponent` approaches 0.
    """
    angles = np.arange(segment_count) * 2 * np.pi / segment_count
    cos, sin = np.cos(angles), np.sin(angles)
    return np.sign(cos) * np.abs(cos) ** exponent, np.sign(sin) * np.abs(sin) ** exponent


def _compute_tangents(path: FloatArray) -> FloatArray:
    previous_indices, next_indices = _get_neighbour_indices(path.shape[-2])
    return normalize(path[..., next_indices, :] - path[..., previous_indices, :])


def make_tube(
    points: NumericArrayLike, radii: NumericArrayLike, material: Material, segment_count: int = 6
) -> Mesh:
    """Return an uncapped tube through `points`. `radii` is one radius, or one per point."""
    path = np.asarray(points, float)
    tangents = _compute_tangents(path)
    normals = normalize(
        cross(tangents, np.eye(3)[np.abs(tangents).max(axis=-2).argmin(axis=-1)][..., None, :])
    )
    cos, sin = sample_circle(segment_count)
    radial_directions = (
        normals[..., None, :] * cos[:, None] + cross(tangents, normals)[..., None, :] * sin[:, None]
    )
    return loft_rings(path[..., None, :] + radial_directions * np.asarray(radii)[..., None, None], material)


def revolve_profile(
    base: NumericArrayLike, profile: NumericArrayLike, material: Material, segment_count: int = 12
) -> Mesh:
    """Return the mesh swept by rotating `profile` about the vertical axis through `base`.

    `profile` is a list of (radius, height) points.
    """
    radii, heights = np.transpose(profile)[..., None]
    cos, sin = sample_circle(segment_count)
    ring_radii = np.maximum(radii, 1e-4)
    return loft_rings(
        stack_xyz(ring_radii * cos, ring_radii * sin, heights) + np.asarray(base)[..., None, None, :],
        material,
    )


def make_ellipsoid(
    centre: NumericArrayLike,
    size: NumericArrayLike,
    material: Material,
    exponent: float = 1,
    segment_count: int = 12,
) -> Mesh:
    """Return the mesh of a superellipsoid of `size` at `centre`.

    The shape is an ellipsoid if `exponent` is 1, and approaches a box as `exponent` approaches 0.
    """
    return loft_rings(
        _sample_superellipsoid(exponent, segment_count) * np.asarray(size)[..., None, None, :]
        + np.asarray(centre)[..., None, None, :],
        material,
    )


@cache
def _sample_superellipsoid(exponent: float, segment_count: int) -> FloatArray:
    latitudes = np.linspace(-np.pi / 2 + 1e-4, np.pi / 2 - 1e-4, segment_count // 2 + 1)[:, None]
    cos, sin = sample_circle(segment_count, exponent)
    ring_radii = np.cos(latitudes) ** exponent
    heights = np.sign(latitudes) * np.abs(np.sin(latitudes)) ** exponent
    return stack_xyz(ring_radii * cos, ring_radii * sin, heights) / 2


def smooth_polyline(control_points: NumericArrayLike, iteration_count: int = 2) -> FloatArray:
    """Return `control_points` smoothed by Chaikin's corner cutting, with both end points unchanged."""
    points = np.asarray(control_points, float)
    for _ in range(iteration_count):
        cut_points = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
        points = np.concatenate([points[:1], cut_points.reshape(-1, *points.shape[1:])[1:-1], points[-1:]])
    return points


def make_wire(points: NumericArrayLike, radius: float, material: Material) -> Mesh:
    """Return a zero-width ribbon through `points`, which `wires.vert` expands to face the camera."""
    path = np.asarray(points, float)
    ribbon = np.stack([path, path], axis=-2)
    uvws = np.broadcast_to([(radius, -1, 0), (radius, 1, 0)], ribbon.shape)
    faces = _triangulate_grid(path.shape[-2], 2)
    return _assemble_mesh(
        ribbon, _compute_tangents(path)[..., None, :], material, uvws, faces
    ).with_attribute(TEXTURE_UVW, uvws)
