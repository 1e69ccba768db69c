"""The JSON, buffers and accessors of a glTF 2.0 file."""

import json
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.actors.model_formats.directory import ModelDirectory
from studio.capture.builtin.actors.model_formats.surfaces import require_triangle_limit
from studio.dataset.files import ParseError

JsonObject = dict[str, Any]

_DRACO = "KHR_draco_mesh_compression"
_MATERIAL_EXTENSION_PREFIX = "KHR_materials_"  # these refine the shading of a base colour
_SUPPORTED_EXTENSIONS = {
    *(_DRACO, "KHR_mesh_quantization", "EXT_mesh_gpu_instancing", "KHR_node_visibility"),
    *("KHR_texture_transform", "EXT_texture_webp", "EXT_texture_avif", "KHR_lights_punctual"),
}
_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_GLB_HEADER_BYTES = 12
_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 4, 5, 6


def get_extension(item: JsonObject, name: str) -> JsonObject:
    return item.get("extensions", {}).get(name, {})


class GltfDocument:
    """A `.gltf` or `.glb` file. Malformed content raises exceptions of any type."""

    def __init__(self, content: bytes, directory: ModelDirectory) -> None:
        chunks = _split_glb(content) if content.startswith(b"glTF") else [content]
        self.root: JsonObject = json.loads(chunks[0], parse_float=_parse_number)
        if (version := str(self.root["asset"]["version"])).partition(".")[0] != "2":
            raise ParseError(f"it is glTF {version:.10}; export it as glTF 2.0")
        if unsupported_names := [
            name
            for name in self.root.get("extensionsRequired", ())
            if name not in _SUPPORTED_EXTENSIONS and not name.startswith(_MATERIAL_EXTENSION_PREFIX)
        ]:
            raise ParseError(
                f"it requires the unsupported glTF extension {' and '.join(unsupported_names)!r:.150}; "
                "export it without that"
            )
        self._directory = directory
        self._buffers = dict(enumerate(chunks[1:2]))

    def read_view(self, index: int) -> memoryview:
        view = self.root["bufferViews"][index]
        if (buffer_index := view["buffer"]) not in self._buffers:
            uri = self.root["buffers"][buffer_index]["uri"]
            self._buffers[buffer_index] = self._directory.read_reference(uri)
        return memoryview(self._buffers[buffer_index])[view.get("byteOffset", 0) :][: view["byteLength"]]

    def read_accessor(self, index: int) -> NDArray:
        """Return the elements of accessor `index` as rows. Normalized integers become fractions."""
        accessor = self.root["accessors"][index]
        shape = accessor["count"], _COMPONENT_COUNTS[accessor["type"]]
        require_triangle_limit(shape[0] // 3)
        dtype = _DTYPES[accessor["componentType"]]
        values = (
            self._read_array(accessor, shape, dtype) if "bufferView" in accessor else np.zeros(shape, dtype)
        )
        if sparse := accessor.get("sparse"):
            index_dtype = _DTYPES[sparse["indices"]["componentType"]]
            rows = self._read_array(sparse["indices"], (sparse["count"], 1), index_dtype)[:, 0]
            values[rows] = self._read_array(sparse["values"], (sparse["count"], shape[1]), dtype)
        return _normalize_values(values, accessor)

    def _read_array(self, source: JsonObject, shape: tuple[int, int], dtype: str) -> NDArray:
        stride = self.root["bufferViews"][source["bufferView"]].get("byteStride")
        strides = (stride, np.dtype(dtype).itemsize) if stride else None
        view = self.read_view(source["bufferView"])
        return np.ndarray(shape, dtype, view, source.get("byteOffset", 0), strides).copy()

    def read_primitive(self, primitive: JsonObject) -> tuple[dict[str, NDArray], NDArray[np.intp]]:
        """Return the vertex attributes of `primitive` by name, and its triangles, if any."""
        attributes = {name: self.read_accessor(index) for name, index in primitive["attributes"].items()}
        if draco := get_extension(primitive, _DRACO):
            import DracoPy

            mesh = DracoPy.decode(bytes(self.read_view(draco["bufferView"])))
            for name, unique_id in draco["attributes"].items():
                accessor = self.root["accessors"][primitive["attributes"][name]]
                values = mesh.get_attribute_by_unique_id(unique_id)["data"]
                attributes[name] = _normalize_values(values, accessor)
            return attributes, np.asarray(getattr(mesh, "faces", ()), np.intp).reshape(-1, 3)
        if "indices" in primitive:
            indices = self.read_accessor(primitive["indices"])[:, 0].astype(np.intp)
        else:
            indices = np.arange(len(attributes.get("POSITION", ())))
        return attributes, _build_faces(indices, primitive.get("mode", _TRIANGLES))


def _parse_number(text: str) -> float:
    """Return `text` as an `int` if it is a whole number, since glTF allows an index to be written as 1.0."""
    return int(value) if (value := float(text)).is_integer() and abs(value) < 2**32 else value


def _split_glb(content: bytes) -> list[bytes]:
    chunks, offset = list[bytes](), _GLB_HEADER_BYTES
    version, total_length = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise ParseError(f"it is glTF {version}; export it as glTF 2.0")
    if total_length > len(content):
        raise ParseError(f"it is corrupt: it ends after {len(content):,} of its {total_length:,} bytes")
    while offset < total_length and len(chunks) < 2:
        (length,) = struct.unpack_from("<I", content, offset)
        chunks.append(content[offset + 8 : (offset := offset + 8 + length)])
    return chunks


def _normalize_values(values: NDArray, accessor: JsonObject) -> NDArray:
    if accessor.get("normalized") and values.dtype.kind in "iu":
        return np.maximum(values / np.iinfo(_DTYPES[accessor["componentType"]]).max, -1)
    return values


def _build_faces(indices: NDArray[np.intp], mode: int) -> NDArray[np.intp]:
    if mode == _TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    if mode not in (_TRIANGLE_STRIP, _TRIANGLE_FAN):
        return np.empty((0, 3), np.intp)
    faces = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    if mode == _TRIANGLE_FAN:
        faces[:, 0] = indices[:1]
    else:
        faces[1::2] = faces[1::2, ::-1]
    return faces
