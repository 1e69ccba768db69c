"""Props: static models that are instanced in the scenery."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from studio.capture.builtin.mesh import FloatArray, Mesh, merge_meshes, norm, stack_xyz


@dataclass(frozen=True, eq=False)
class Prop:
    """A model whose `meshes` are keyed by shader: facade, solid, leaves, ground or wires.

    `perches` holds the model-space points on which birds can sit.
    """

    meshes: dict[str, Mesh]
    perches: FloatArray

    @classmethod
    def from_meshes(cls, *solids: Mesh, perches: ArrayLike = (), **meshes_by_shader: list[Mesh]) -> "Prop":
        groups = {"solid": list(solids), **meshes_by_shader}
        meshes = {shader_name: merge_meshes(parts) for shader_name, parts in groups.items() if parts}
        return cls(meshes, np.reshape(perches, (-1, 3)))

    def compute_bounding_spheres(self, instances: FloatArray) -> FloatArray:
        """Return the bounding sphere of each of `instances`, as a row (x, y, z, radius)."""
        points = np.concatenate([mesh.positions for mesh in self.meshes.values()])
        min_corner, max_corner = points.min(axis=0), points.max(axis=0)
        centres = transform_points(((min_corner + max_corner) / 2)[None], instances)[:, 0]
        return np.column_stack([centres, instances[:, 7] * norm(max_corner - min_corner) / 2])


def transform_points(points: FloatArray, instances: FloatArray) -> FloatArray:
    """Return model-space `points` transformed by each of `instances`.

    An instance is a row (x, y, z, yaw, red tint, green tint, blue tint, scale).
    """
    return rotate_about_z(points * instances[:, None, 7:], instances[:, 3:4]) + instances[:, None, :3]


def rotate_about_z(points: FloatArray, angles: ArrayLike) -> FloatArray:
    """Rotate `points` anticlockwise about the z axis by `angles`, in radians."""
    cos, sin, x, y = np.cos(angles), np.sin(angles), points[..., 0], points[..., 1]
    return stack_xyz(x * cos - y * sin, x * sin + y * cos, points[..., 2])
