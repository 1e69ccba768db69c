"""Instanced rendering of a site's props."""

from collections.abc import Callable, Mapping

import moderngl
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.gl import MeshBuffers, ShaderProgram
from studio.capture.builtin.mesh import FloatArray, norm
from studio.capture.builtin.scenery.scenery import Scenery

# Takes the centres and radii of the instances' bounding spheres, and returns a mask of those to draw.
CullingFunction = Callable[[FloatArray, FloatArray], NDArray[np.bool_]]


class PropRenderer:
    def __init__(self, context: moderngl.Context, scenery: Scenery) -> None:
        prop_instances = scenery.get_world_instances()
        self._meshes = [
            {shader_name: MeshBuffers(context, mesh) for shader_name, mesh in prop.meshes.items()}
            for prop, _ in prop_instances
        ]
        self._instance_buffers = [
            context.buffer(reserve=instances.nbytes, dynamic=True) for _, instances in prop_instances
        ]
        self._vertex_arrays: dict[tuple[int, str, ShaderProgram], moderngl.VertexArray] = {}
        spheres = np.concatenate(
            [prop.compute_bounding_spheres(instances) for prop, instances in prop_instances]
        )
        prop_indices = np.repeat(
            np.arange(len(prop_instances)), [len(instances) for _, instances in prop_instances]
        )
        # Front to back, so that the depth test rejects occluded fragments early.
        sort_order = np.lexsort((norm(spheres[:, :2]), prop_indices))
        self._instances = np.concatenate([instances for _, instances in prop_instances])[sort_order]
        self._centres = spheres[sort_order, :3]
        self._radii = spheres[sort_order, 3]
        self._prop_indices = prop_indices[sort_order]

    def draw_instances(self, shaders: Mapping[str, ShaderProgram], select_instances: CullingFunction) -> None:
        """Draw the instances that `select_instances` selects, using `shaders`, keyed like `Prop.meshes`.

        The ground is drawn last, so that the depth test rejects its occluded fragments early.
        """
        selected_indices = np.flatnonzero(select_instances(self._centres, self._radii))
        prop_indices, starts, counts = np.unique(
            self._prop_indices[selected_indices], return_index=True, return_counts=True
        )
        distances = norm(self._centres[selected_indices[starts]])
        batches = sorted(zip(distances, prop_indices.tolist(), starts.tolist(), counts.tolist(), strict=True))
        for _, prop_index, start, count in sorted(
            batches, key=lambda batch: "ground" in self._meshes[batch[1]]
        ):
            if shader_names := [name for name in shaders if name in self._meshes[prop_index]]:
                self._instance_buffers[prop_index].write(
                    self._instances[selected_indices[start : start + count]]
                )
            for shader_name in shader_names:
                key = prop_index, shader_name, shaders[shader_name]
                if key not in self._vertex_arrays:
                    mesh = self._meshes[prop_index][shader_name]
                    self._vertex_arrays[key] = shaders[shader_name].create_vertex_array(
                        mesh, self._instance_buffers[prop_index], ("instance_pose", "instance_style")
                    )
                self._vertex_arrays[key].render(instances=count)
