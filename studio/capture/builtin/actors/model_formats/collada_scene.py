"""The surfaces of a COLLADA file's default scene."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import collada
import numpy as np
from collada.common import DaeBrokenRefError, DaeIncompleteError, DaeUnsupportedError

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
from studio.dataset.files import ParseError

# 3ds Max writes colours with the decimal separator of the user's locale.
_COLOUR_WITH_COMMAS = re.compile(rb"(?<=>)\s*\d,\d+(?:\s+\d,\d+){2,3}\s*(?=</color>)")


def read_collada(content: bytes, directory: ModelDirectory) -> tuple[list[Surface], str]:
    """Return the surfaces of the COLLADA document `content`, and its up axis: "x", "y" or "z"."""
    if content.startswith(b"PK"):
        raise ParseError("it is a zip archive; unpack it")
    content = _COLOUR_WITH_COMMAS.sub(lambda match: match[0].replace(b",", b"."), content)
    tolerated_errors = [DaeUnsupportedError, DaeBrokenRefError, DaeIncompleteError]
    document = collada.Collada(io.BytesIO(content), ignore=tolerated_errors)
    if document.errors:
        directory.add_warning(f"a part or a material may be missing: {document.errors[0].msg!r:.150}")

    @cache
    def read_texture(reference: str) -> Texture | None:
        return None if (rgba := directory.read_texture(reference)) is None else Texture(rgba)

    surfaces, triangle_count = [], 0
    for triangles in _list_triangle_sets(document):
        require_triangle_limit(triangle_count := triangle_count + len(triangles))
        surfaces.append(_build_surface(triangles, read_texture))
    # Some exporters invert `transparency`, so that opaque parts appear to be invisible and none is opaque.
    opacities = {surface.colours[..., 3].max() for surface in surfaces}
    if 0 in opacities and 1 not in opacities:
        surfaces = [
            replace(surface, colours=surface.colours * (1, 1, 1, -1) + (0, 0, 0, 1)) for surface in surfaces
        ]
    return surfaces, document.assetInfo.upaxis[0].lower()


def _list_triangle_sets(document: Any) -> Iterator[Any]:
    for scene in [document.scene] if document.scene else document.scenes[:1]:
        for kind in ("geometry", "controller"):
            for instance in scene.objects(kind):
                if isinstance(instance, collada.controller.BoundMorph):
                    geometry = instance.original.source_geometry.bind(
                        instance.matrix, instance.materialnodebysymbol
                    )
                else:
                    geometry = instance.geometry if kind == "controller" else instance
                for primitive in geometry.primitives():
                    if len(primitive) and not isinstance(primitive, collada.lineset.BoundLineSet):
                        is_polygons = isinstance(primitive, collada.polylist.BoundPolylist)
                        yield _triangulate_polylist(primitive) if is_polygons else primitive


def _triangulate_polylist(polylist: Any) -> Any:
    """Return the bound triangle set of `polylist`. Its own `triangleset` assumes convex polygons."""
    original = polylist.original
    corners = triangulate_polygons(polylist.vertex[polylist.vertex_index], original.vcounts)
    triangles = collada.triangleset.TriangleSet(
        original.sources, original.material, original.index[corners].flatten(), original.xmlnode
    )
    return triangles.bind(polylist.matrix, polylist.materialnodebysymbol)


def _build_surface(triangles: Any, read_texture: Callable[[str], Texture | None]) -> Surface:
    corners = triangles.vertex[triangles.vertex_index].astype(float)
    effect = triangles.material.effect if triangles.material else None
    diffuse = effect and (effect.diffuse or effect.emission)
    colours, texture, uvs = DEFAULT_RGBA, None, None
    if isinstance(diffuse, collada.material.Map):
        if texture := read_texture(diffuse.sampler.surface.image.path):
            colours = np.ones(4)
        if triangles.texcoordset:
            uvs = flip_uvs(triangles.texcoordset[0][triangles.texcoord_indexset[0]])
    elif diffuse:
        colours = decode_srgb(np.array([*diffuse[:3], 1]))
    if colour_inputs := triangles.original.sources.get("COLOR"):
        offset, *_, source = colour_inputs[0]
        vertex_colours = decode_srgb(append_alpha(source.data[:, :3]))[triangles.index[:, :, offset]]
        colours = vertex_colours * (colours if diffuse else 1)
    if not effect or effect.transparent is None:
        return Surface(corners, colours, texture, uvs, alpha_cutoff=0)
    return Surface(corners, colours * (1, 1, 1, _compute_opacity(effect)), texture, uvs)


def _compute_opacity(effect: Any) -> float:
    """Return the opacity of `effect`. A transparency texture is taken to be the diffuse texture's alpha."""
    if isinstance(effect.transparent, collada.material.Map):
        return 1
    if effect.opaque_mode == collada.material.OPAQUE_MODE.RGB_ZERO:
        return 1 - float(np.mean(effect.transparent[:3])) * effect.transparency
    return effect.transparent[3] * effect.transparency
