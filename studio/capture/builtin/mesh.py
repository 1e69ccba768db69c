"""Triangle meshes, their vertex layout, and vector helpers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.floating]
NumericArrayLike = ArrayLike | Sequence[Any]

# The vertex layout. MATERIAL is the colour followed by the finish: gloss, pattern layer, emission and
# pattern frequency. TEXTURE_UVW is the texture coordinates in metres, plus a shader-specific value, which for
# actors is TRANSPARENCY. A vertex rotates about AXIS through PIVOT by the joint angle × the length of AXIS.
ATTRIBUTE_SIZES = {"position": 3, "normal": 3, "colour": 3, "finish": 4, "uvw": 3, "pivot": 3, "axis": 3}
POSITION, NORMAL, MATERIAL, TEXTURE_UVW, PIVOT, AXIS = map(
    slice, (0, 3, 6, 13, 16, 19), (3, 6, 13, 16, 19, 22)
)
COLOUR, TEXTURE_UV, TRANSPARENCY = slice(6, 9), slice(13, 15), slice(15, 16)
VERTEX_COLUMN_COUNT = sum(ATTRIBUTE_SIZES.values())


@dataclass(frozen=True)
class Mesh:
    """An immutable indexed mesh. `vertices` has the columns of `ATTRIBUTE_SIZES`; `faces` is (n, 3)."""

    vertices: NDArray[np.float32]
    faces: NDArray[np.int32]

    @property
    def positions(self) -> NDArray[np.float32]:
        return self.vertices[:, POSITION]

    def with_attribute(self, columns: slice, values: NumericArrayLike) -> "Mesh":
        """Return a copy whose vertex `columns` are set to `values`."""
        vertices = self.vertices.copy()
        vertices[:, columns] = np.reshape(values, (-1, columns.stop - columns.start))
        return Mesh(vertices, self.faces)

    def with_hinge(self, pivot: NumericArrayLike, axis: NumericArrayLike) -> "Mesh":
        """Return a copy whose vertices rotate about `axis` through `pivot`."""
        return self.with_attribute(PIVOT, pivot).with_attribute(AXIS, axis)

    def apply_transform(self, offset: NumericArrayLike = 0, yaw: float = 0, scale: float = 1) -> "Mesh":
        """Return a copy that is scaled, rotated anticlockwise about z by `yaw` radians, then translated."""
        cos, sin = np.cos(yaw), np.sin(yaw)
        return self.apply_matrix(np.array([(cos, -sin, 0), (sin, cos, 0), (0, 0, 1)]), offset, scale)

    def apply_matrix(self, matrix: FloatArray, offset: NumericArrayLike = 0, scale: float = 1) -> "Mesh":
        """Return a copy that is scaled, multiplied by the orthogonal 3 × 3 `matrix`, then translated."""
        vertices, transposed_matrix = self.vertices.copy(), matrix.T.astype(np.float32)
        translation = np.asarray(offset, np.float32)
        for columns in (POSITION, PIVOT):
            vertices[:, columns] = vertices[:, columns] @ (scale * transposed_matrix) + translation
        for columns in (NORMAL, AXIS):
            vertices[:, columns] = vertices[:, columns] @ transposed_matrix
        return Mesh(vertices, self.faces)

    def with_mirror_copy(self) -> "Mesh":
        """Return this mesh merged with its reflection in the plane x = 0, whose hinges are reversed."""
        mirrored_mesh = self.apply_matrix(np.diag([-1.0, 1, 1]))
        return merge_meshes([self, mirrored_mesh.with_attribute(AXIS, -mirrored_mesh.vertices[:, AXIS])])


def merge_meshes(meshes: Iterable[Mesh]) -> Mesh:
    meshes = list(meshes)
    vertex_offsets = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]], dtype=np.int32)
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + offset for mesh, offset in zip(meshes, vertex_offsets, strict=True)]),
    )


def stack_xyz(x: NumericArrayLike, y: NumericArrayLike, z: NumericArrayLike) -> FloatArray:
    """Broadcast `x`, `y` and `z`, and stack them into points shaped (..., 3)."""
    points = np.empty((*np.broadcast(x, y, z).shape, 3))
    points[..., 0], points[..., 1], points[..., 2] = x, y, z
    return points


def append_z(xy: FloatArray, z: NumericArrayLike) -> FloatArray:
    """Return points shaped (..., 3) from the coordinates `xy[0]`, `xy[1]` and `z`."""
    return stack_xyz(xy[0], xy[1], z)


def norm(vectors: FloatArray) -> FloatArray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def normalize(vectors: FloatArray) -> FloatArray:
    return vectors / np.maximum(norm(vectors), 1e-12)[..., None]


def cross(a: FloatArray, b: FloatArray) -> FloatArray:
    # Several times faster than `np.cross` on the small arrays of procedural models.
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def smoothstep(value: NumericArrayLike, start: float, end: float | FloatArray) -> FloatArray:
    """Return the smoothstep of `value`: a cubic curve that rises from 0 at `start` to 1 at `end`."""
    fraction = np.clip((np.asarray(value) - start) / (end - start), 0, 1)
    return fraction * fraction * (3 - 2 * fraction)
