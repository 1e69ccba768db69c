"""Triangulation of planar polygons, which may be concave."""

import mapbox_earcut
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.mesh import FloatArray

_MIN_CONCAVITY = 1e-6  # the reversed fraction of a fan's area that is more than rounding error


def triangulate_polygons(points: FloatArray, corner_counts: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return triangles as indices into `points`, shaped (n, 3), with the winding of their polygons.

    `points` has the corners of every polygon in order, shaped (`corner_counts.sum()`, 3). A polygon becomes a
    fan around its first corner, unless that would cover area outside it.
    """
    starts, fan_sizes = np.cumsum(corner_counts) - corner_counts, np.maximum(corner_counts - 2, 0)
    polygon_ids = np.repeat(np.arange(len(corner_counts)), fan_sizes)
    offsets = np.arange(len(polygon_ids)) - (np.cumsum(fan_sizes) - fan_sizes)[polygon_ids]
    fans = starts[polygon_ids, None] + np.stack([0 * offsets, offsets + 1, offsets + 2], axis=1)
    corners = points[fans].astype(float)
    fan_normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals = np.zeros((len(corner_counts), 3))
    np.add.at(normals, polygon_ids, fan_normals)
    alignments = (fan_normals * normals[polygon_ids]).sum(axis=1)
    is_reversed = alignments < -_MIN_CONCAVITY * (normals**2).sum(axis=1)[polygon_ids]
    concave_ids = np.unique(polygon_ids[is_reversed])
    triangles = [fans[~np.isin(polygon_ids, concave_ids)]]
    for start, count, normal in zip(
        starts[concave_ids], corner_counts[concave_ids], normals[concave_ids], strict=True
    ):
        triangles.append(start + _clip_ears(points[start : start + count], normal))
    return np.concatenate(triangles).astype(np.intp)


def _clip_ears(points: FloatArray, normal: FloatArray) -> NDArray[np.intp]:
    """Return the triangles of the one polygon `points`, whose winding is counterclockwise about `normal`."""
    projected = np.ascontiguousarray(np.delete(points, np.abs(normal).argmax(), axis=1), float)
    ring_ends = np.array([len(points)], np.uint32)
    triangles = mapbox_earcut.triangulate_float64(projected, ring_ends).reshape(-1, 3)
    return np.sort(triangles, axis=1).astype(np.intp)  # ascending corners follow the polygon's winding
