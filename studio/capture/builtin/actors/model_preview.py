"""Small orthographic views of a mesh, rendered without OpenGL so that the GUI process can make them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.actors.model_formats.surfaces import measure_edges, subdivide_triangles
from studio.capture.builtin.mesh import COLOUR, NORMAL, TRANSPARENCY, FloatArray, Mesh, norm, normalize
from studio.dataset.media.images import ImageArray

VIEW_ANGLES_DEG = {
    "From above": (145, 35),
    "From the side": (90, 0),
    "From below": (215, -35),
}  # azimuth, elevation
_SKY_RGB = (0.42, 0.55, 0.72)
_LIGHT_DIRECTION = normalize(np.array([-0.4, -0.7, -0.6]))  # in view coordinates: right, down and forward
_AMBIENT_LIGHT, _SHEEN = 0.35, 0.02
_SUPERSAMPLING = 2
_SUBPIXEL_BITS = 4
_TARGET_TRIANGLE_COUNT = 20_000


def render_model_views(mesh: Mesh, side_px: int) -> list[ImageArray]:
    """Return a square BGR image of the centred `mesh` for each of `VIEW_ANGLES_DEG`, with z up."""
    triangles = mesh.vertices[mesh.faces]
    # Depth sorting is right only for small triangles.
    squared_edge_sum = (measure_edges(triangles).max(axis=1) ** 2).sum()
    triangles = subdivide_triangles(triangles, np.sqrt(squared_edge_sum / _TARGET_TRIANGLE_COUNT))
    return [_render_view(triangles, angles_deg, side_px) for angles_deg in VIEW_ANGLES_DEG.values()]


def _render_view(triangles: FloatArray, angles_deg: tuple[int, int], side_px: int) -> ImageArray:
    azimuth, elevation = np.radians(angles_deg)
    right = np.array([np.cos(azimuth), np.sin(azimuth), 0])
    forward = np.array([*np.cos(elevation) * np.array([-right[1], right[0]]), -np.sin(elevation)])
    rotation = np.stack([right, np.cross(forward, right), forward], axis=1)
    triangles = triangles[np.argsort(-(triangles[..., :3] @ forward).sum(axis=1))]
    size, centres = side_px * _SUPERSAMPLING, triangles.mean(axis=1)
    corners = triangles[..., :3] @ rotation[:, :2] * (0.49 / norm(triangles[..., :3]).max()) + 0.5
    polygons = np.rint(corners * size * 2**_SUBPIXEL_BITS).astype(np.int32)
    light = np.abs(normalize(centres[:, NORMAL] @ rotation) @ _LIGHT_DIRECTION)[:, None]
    colours = centres[:, COLOUR] * (_AMBIENT_LIGHT + (1 - _AMBIENT_LIGHT) * light) + _SHEEN * light**4
    # The index -1, of a pixel with no triangle, selects the appended row.
    colours = np.vstack([colours, _SKY_RGB])
    transparencies = np.append(centres[:, TRANSPARENCY], 0)
    image = colours[nearest := _rasterize_indices(polygons, np.arange(len(polygons)), size)]
    if transparencies.any():
        behind = colours[_rasterize_indices(polygons, np.flatnonzero(transparencies[:-1] == 0), size)]
        image += transparencies[nearest, None] * (behind - image)
    image = cv2.resize(image, (side_px, side_px), interpolation=cv2.INTER_AREA)
    return np.asarray(255 * np.clip(image[..., ::-1], 0, 1) ** (1 / 2.2) + 0.5, np.uint8, order="C")


def _rasterize_indices(
    polygons: NDArray[np.int32], indices: NDArray[np.intp], size: int
) -> NDArray[np.int32]:
    """Return an image with the last of `indices` whose polygon covers each pixel, or -1."""
    image = np.full((size, size), -1, np.int32)
    for index in indices.tolist():
        cv2.fillConvexPoly(image, polygons[index], (index,), shift=_SUBPIXEL_BITS)
    return image
