"""The surfaces of a glTF 2.0 file's default scene, in its rest pose.

trimesh is not used, since it omits GPU instances, sparse accessors, skins and texture transforms.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray
from trimesh.transformations import quaternion_matrix

from studio.capture.builtin.actors.model_formats.directory import ModelDirectory
from studio.capture.builtin.actors.model_formats.gltf_document import GltfDocument, JsonObject, get_extension
from studio.capture.builtin.actors.model_formats.surfaces import (
    DEFAULT_RGBA,
    Surface,
    Texture,
    WrapMode,
    append_alpha,
    require_triangle_limit,
)
from studio.capture.builtin.mesh import FloatArray
from studio.dataset.files import ParseError

_MAX_NODE_COUNT = 200_000
_WRAP_MODES: dict[int, WrapMode] = {33071: "clamp", 33648: "mirror", 10497: "repeat"}
_GLASS_OPACITY = 0.3  # a fully transmissive surface is still visible by its reflections
_WHITE = (1.0, 1.0, 1.0, 1.0)


def read_gltf(content: bytes, directory: ModelDirectory) -> list[Surface]:
    return _SceneReader(GltfDocument(content, directory), directory).read_surfaces()


class _SceneReader:
    def __init__(self, document: GltfDocument, directory: ModelDirectory) -> None:
        self._document, self._root, self._directory = document, document.root, directory
        self._get_texture = cache(self._read_texture)
        self._get_primitives = cache(self._read_primitives)
        self._nodes = list(self._walk_nodes())
        self._matrices = {index: matrix for index, matrix, _ in self._nodes}

    def read_surfaces(self) -> list[Surface]:
        surfaces, triangle_count = [], 0
        for index, matrix, is_visible in self._nodes:
            if not is_visible or "mesh" not in (node := self._root["nodes"][index]):
                continue
            instance_matrices = matrix @ self._read_instance_matrices(node)
            for primitive, attributes, faces in self._get_primitives(node["mesh"]):
                require_triangle_limit(triangle_count := triangle_count + len(faces) * len(instance_matrices))
                positions = self._pose_vertices(node, primitive, attributes, instance_matrices)
                corners = positions[:, faces].reshape(-1, 3, 3)
                all_faces = np.tile(faces, (len(instance_matrices), 1))
                surfaces.append(self._build_surface(corners, primitive, attributes, all_faces))
        return surfaces

    def _walk_nodes(self) -> Iterator[tuple[int, FloatArray, bool]]:
        """Yield the index, world matrix and visibility of each node of the scene."""
        nodes = self._root.get("nodes", [])
        if scenes := self._root.get("scenes"):
            root_indices = scenes[self._root.get("scene", 0)].get("nodes", [])
        else:
            root_indices = set(range(len(nodes))) - {
                child for node in nodes for child in node.get("children", ())
            }
        pending = [(index, np.eye(4), True) for index in root_indices]
        for index, parent_matrix, is_visible in pending:
            node = nodes[index]
            if len(pending) > _MAX_NODE_COUNT:
                raise ParseError(
                    f"it has more than {_MAX_NODE_COUNT:,} nodes, or a node that contains itself"
                )
            matrix = parent_matrix @ _compose_matrix(node)
            is_visible = is_visible and get_extension(node, "KHR_node_visibility").get("visible", True)
            pending += [(child, matrix, is_visible) for child in node.get("children", ())]
            yield index, matrix, is_visible

    def _read_instance_matrices(self, node: JsonObject) -> FloatArray:
        accessors = get_extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
        columns = {name.lower(): self._document.read_accessor(index) for name, index in accessors.items()}
        transforms = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return np.array([_compose_matrix(transform) for transform in transforms or [{}]])

    def _read_primitives(
        self, mesh_index: int
    ) -> list[tuple[JsonObject, dict[str, NDArray], NDArray[np.intp]]]:
        primitives = [
            (primitive, *self._document.read_primitive(primitive))
            for primitive in self._root["meshes"][mesh_index]["primitives"]
        ]
        return [(primitive, attributes, faces) for primitive, attributes, faces in primitives if len(faces)]

    def _pose_vertices(
        self, node: JsonObject, primitive: JsonObject, attributes: dict[str, NDArray], matrices: FloatArray
    ) -> FloatArray:
        """Return the vertex positions for each of the instance `matrices`, after morphing and skinning."""
        positions = attributes["POSITION"].astype(float)
        morph_weights = node.get("weights") or self._root["meshes"][node["mesh"]].get("weights", ())
        for weight, target in zip(morph_weights, primitive.get("targets", ()), strict=False):
            if weight and "POSITION" in target:
                positions += weight * self._document.read_accessor(target["POSITION"])
        points = np.column_stack([positions, np.ones(len(positions))])
        if "skin" not in node or "JOINTS_0" not in attributes:
            return (points @ matrices.transpose(0, 2, 1))[..., :3]
        skin = self._root["skins"][node["skin"]]
        joint_matrices = np.array([self._matrices[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            inverse_matrices = self._document.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
            joint_matrices = joint_matrices @ inverse_matrices[: len(joint_matrices)].transpose(0, 2, 1)
        # The joints replace the transform of the mesh's own node.
        skinned = sum(
            weights[:, None] * np.einsum("nij,nj->ni", joint_matrices[joints, :3], points)
            for joints, weights in zip(attributes["JOINTS_0"].T, attributes["WEIGHTS_0"].T, strict=True)
        )
        return np.broadcast_to(skinned, (len(matrices), len(points), 3))

    def _build_surface(
        self,
        corners: FloatArray,
        primitive: JsonObject,
        attributes: dict[str, NDArray],
        faces: NDArray[np.intp],
    ) -> Surface:
        material = self._root["materials"][primitive["material"]] if "material" in primitive else {}
        colours, texture_info = _get_base_colour(material)
        if "COLOR_0" in attributes:
            colours = colours * append_alpha(attributes["COLOR_0"])[faces]
        elif "material" not in primitive:
            colours = DEFAULT_RGBA
        alpha_mode = material.get("alphaMode", "OPAQUE")
        alpha_cutoff = {"OPAQUE": 0, "MASK": material.get("alphaCutoff", 0.5), "BLEND": None}[alpha_mode]
        transmission = get_extension(material, "KHR_materials_transmission")
        if (
            alpha_mode != "MASK"
            and transmission.get("transmissionFactor")
            and "transmissionTexture" not in transmission
        ):
            opacity = 1 - (1 - _GLASS_OPACITY) * transmission["transmissionFactor"]
            colours = colours if alpha_mode == "BLEND" else append_alpha(colours[..., :3])
            colours, alpha_cutoff = colours * (1, 1, 1, opacity), None
        if not texture_info:
            return Surface(corners, colours, alpha_cutoff=alpha_cutoff)
        transform = get_extension(texture_info, "KHR_texture_transform")
        uvs = attributes.get(f"TEXCOORD_{transform.get('texCoord', texture_info.get('texCoord', 0))}")
        uvs = None if uvs is None else _transform_uvs(uvs, transform)[faces]
        return Surface(corners, colours, self._get_texture(texture_info["index"]), uvs, alpha_cutoff)

    def _read_texture(self, index: int) -> Texture | None:
        texture = self._root["textures"][index]
        sources = [texture, *texture.get("extensions", {}).values()]
        if (image_index := next((item["source"] for item in sources if "source" in item), None)) is None:
            return None
        if "uri" in (image := self._root["images"][image_index]):
            rgba = self._directory.read_texture(image["uri"])
        else:
            content = bytes(self._document.read_view(image["bufferView"]))
            rgba = self._directory.decode_texture(content, image.get("name", str(image_index)))
        sampler = self._root["samplers"][texture["sampler"]] if "sampler" in texture else {}
        wrap_modes = tuple(_WRAP_MODES.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT"))
        return None if rgba is None else Texture(rgba, wrap_modes)


def _compose_matrix(transform: JsonObject) -> FloatArray:
    if "matrix" in transform:
        return np.reshape(transform["matrix"], (4, 4)).T
    matrix = quaternion_matrix(np.roll(transform.get("rotation", (0, 0, 0, 1)), 1))
    matrix[:3, :3] *= transform.get("scale", 1)
    matrix[:3, 3] = transform.get("translation", 0)
    return matrix


def _get_base_colour(material: JsonObject) -> tuple[FloatArray, JsonObject | None]:
    """Return the linear RGBA factor of `material`, and the `textureInfo` that it multiplies."""
    if diffuse := get_extension(material, "KHR_materials_pbrSpecularGlossiness"):
        factor, texture_info = diffuse.get("diffuseFactor", _WHITE), diffuse.get("diffuseTexture")
    else:
        base = material.get("pbrMetallicRoughness", {})
        factor, texture_info = base.get("baseColorFactor", _WHITE), base.get("baseColorTexture")
    if not any(factor[:3]):  # lamps, and scans with baked lighting, have only an emissive colour
        factor = [*material.get("emissiveFactor", (0, 0, 0)), factor[3]]
        texture_info = material.get("emissiveTexture", texture_info)
    return np.array(factor, float), texture_info


def _transform_uvs(uvs: FloatArray, transform: JsonObject) -> FloatArray:
    cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
    return (uvs * transform.get("scale", 1.0)) @ np.array([(cos, -sin), (sin, cos)]) + transform.get(
        "offset", 0
    )
