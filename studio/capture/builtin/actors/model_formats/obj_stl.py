"""The surfaces of OBJ and STL files."""

import io
import json
import re
from typing import Any

import numpy as np
import trimesh

from studio.capture.builtin.actors.model_formats.directory import ModelDirectory
from studio.capture.builtin.actors.model_formats.polygons import triangulate_polygons
from studio.capture.builtin.actors.model_formats.surfaces import (
    DEFAULT_RGBA,
    Surface,
    Texture,
    append_alpha,
    decode_srgb,
    flip_uvs,
    require_triangle_limit,
)

_TEXTURE_KEY = "texture_reference"
_TEXTURE_STATEMENT = re.compile(r"^[ \t]*map_Kd\b", re.IGNORECASE | re.MULTILINE)
_POLYGON_STATEMENT = re.compile(r"^[ \t]*f(?:[ \t]+[-\d/]+){4}", re.MULTILINE)


def read_stl(content: bytes) -> list[Surface]:
    meshes = trimesh.load_scene(io.BytesIO(content), "stl", process=False).geometry.values()
    require_triangle_limit(sum(len(mesh.faces) for mesh in meshes))
    return [Surface(np.asarray(mesh.triangles), DEFAULT_RGBA) for mesh in meshes if len(mesh.faces)]


class _MaterialResolver:
    """Gives trimesh an OBJ file's material library, and leaves the textures to `ModelDirectory`."""

    def __init__(self, directory: ModelDirectory) -> None:
        self._directory = directory

    def __getitem__(self, reference: str) -> str:
        text = _decode_text(self._directory.read_optional_reference(reference) or b"")
        return _TEXTURE_STATEMENT.sub(_TEXTURE_KEY, text)


def _decode_text(content: bytes) -> str:
    # Bytes of another encoding occur only in comments and names.
    return content.decode(json.detect_encoding(content), "replace")


def _triangulate_faces(text: str) -> str:
    """Return the OBJ `text` with every polygon as triangles. trimesh assumes that polygons are convex."""
    if not _POLYGON_STATEMENT.search(text := text.replace("\\\n", " ")):
        return text
    lines, positions = text.split("\n"), []
    polygons: dict[int, list[str]] = {}  # the corners, by line index
    position_indices = []
    for line_index, line in enumerate(lines):
        match line.partition("#")[0].split():
            case ["v", *values]:
                positions.append(values[:3])
            case ["f", *corners] if len(corners) > 3:
                polygons[line_index] = corners
                # A negative number counts back from the latest position.
                numbers = (int(corner.partition("/")[0]) for corner in corners)
                position_indices += [
                    number - 1 if number > 0 else len(positions) + number for number in numbers
                ]
    corner_counts = np.array([len(corners) for corners in polygons.values()], int)
    triangles = triangulate_polygons(np.array(positions, float)[position_indices], corner_counts)
    all_corners = [corner for corners in polygons.values() for corner in corners]
    line_indices = np.repeat(list(polygons), corner_counts).tolist()
    for line_index in polygons:
        lines[line_index] = ""
    for first, second, third in triangles.tolist():
        lines[line_indices[first]] += f"f {all_corners[first]} {all_corners[second]} {all_corners[third]}\n"
    return "\n".join(lines)


def read_obj(content: bytes, directory: ModelDirectory) -> list[Surface]:
    text = io.StringIO(_triangulate_faces(io.StringIO(_decode_text(content), newline=None).read()))
    resolver: Any = _MaterialResolver(directory)
    parts = trimesh.exchange.obj.load_obj(text, resolver).get("geometry", {}).values()
    faces_by_part = [trimesh.geometry.triangulate_quads(part["faces"]) for part in parts]
    require_triangle_limit(sum(map(len, faces_by_part)))
    return [
        _build_surface(part, faces, directory)
        for part, faces in zip(parts, faces_by_part, strict=True)
        if len(faces)
    ]


def _build_surface(part: dict[str, Any], faces: Any, directory: ModelDirectory) -> Surface:
    statements = part["visual"].material.kwargs if part["visual"] else {}
    texture, uvs = None, None
    if arguments := statements.get(_TEXTURE_KEY):
        # Options, such as `-s 1 1 1`, precede the file name.
        rgba = directory.read_texture(arguments[-1] if arguments[0].startswith("-") else " ".join(arguments))
        texture = None if rgba is None else Texture(rgba)
        uvs = None if part["visual"].uv is None else flip_uvs(part["visual"].uv[faces])
    colours = np.ones(4) if texture or "vertex_colors" in part else DEFAULT_RGBA
    if "kd" in statements:
        diffuse = np.resize(statements["kd"], 3)
        # Beside a texture or vertex colours, a grey `Kd` is only the exporter's default.
        if colours is DEFAULT_RGBA or np.ptp(diffuse):
            colours = decode_srgb(append_alpha(diffuse))
    if (vertex_colours := part.get("vertex_colors")) is not None:
        max_value = 255 if vertex_colours.max() > 1 else 1
        colours = colours * decode_srgb(append_alpha(vertex_colours[:, :3] / max_value))[faces]
    opacity = float(statements["d"][-1]) if "d" in statements else 1 - float(statements.get("tr", [0])[0])
    alpha_cutoff = None if opacity < 1 or "map_d" in statements else 0
    return Surface(part["vertices"][faces, :3], colours * (1, 1, 1, opacity), texture, uvs, alpha_cutoff)
