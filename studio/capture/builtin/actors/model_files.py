"""Converting custom glTF, COLLADA, OBJ and STL models to actor meshes."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.actors.model_formats.directory import MAX_FILE_BYTES, ModelDirectory
from studio.capture.builtin.actors.model_formats.surfaces import Surface, bake_surfaces
from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import (
    COLOUR,
    MATERIAL,
    NORMAL,
    POSITION,
    TRANSPARENCY,
    VERTEX_COLUMN_COUNT,
    FloatArray,
    Mesh,
    cross,
    normalize,
)
from studio.dataset.files import ParseError, read_bytes
from studio.errors import StudioError

MODEL_SUFFIXES = (".glb", ".gltf", ".dae", ".obj", ".stl")
MAX_RENDERED_TRIANGLES = 12_000  # larger meshes are decimated, because actors are rendered every frame
_CREASE_COSINE = 0.75
# Rotations from a file's axes to right, forward and up. glTF has y up and faces +z.
_ROTATION_BY_UP_AXIS = {
    "x": np.array([(0, 1, 0), (0, 0, 1), (1, 0, 0)]),
    "y": np.array([(-1, 0, 0), (0, 0, 1), (0, 1, 0)]),
    "z": np.eye(3),
}


def read_model(path: Path, up_axis: str | None = None, is_flat: bool = False) -> Mesh:
    """Return the mesh from `load_model`, which is cached until the file at `path` changes."""
    return _read_model_cached(path, path.stat().st_mtime_ns, up_axis, is_flat)


@lru_cache(maxsize=16)
def _read_model_cached(path: Path, modified_ns: int, up_axis: str | None, is_flat: bool) -> Mesh:
    return load_model(path, up_axis, is_flat)[0]


def load_model(path: Path, up_axis: str | None = None, is_flat: bool = False) -> tuple[Mesh, list[str]]:
    """Return the visible parts of the model at `path`, and a warning for each texture or part that it lacks.

    The mesh is centred, with z up and a longest side of 1. OBJ and STL define no up axis. For those, if
    `up_axis` is None and `is_flat` is true, as for an airframe, it is whichever of y and z has the smaller
    extent.
    """
    if not path.is_file():
        raise StudioError(f"There is no file {path}.")
    if (suffix := path.suffix.lower()) not in MODEL_SUFFIXES:
        raise StudioError(
            f"{path} cannot be read: {suffix or 'a name with no extension'} is not a supported model format. "
            f"Export it as one of {', '.join(MODEL_SUFFIXES)}."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise StudioError(f"{path} is larger than {MAX_FILE_BYTES / 1e6:.0f} MB. Export it with less detail.")
    directory = ModelDirectory(path)
    try:
        with np.errstate(all="ignore"):
            surfaces, declared_up_axis = _read_surfaces(directory)
            corners, colours = _bake_triangles(surfaces)
    except ParseError as error:
        raise StudioError(f"{path} cannot be read: {error}.") from error
    except MemoryError:
        raise
    except Exception as error:  # the parsers raise exceptions of any type
        raise StudioError(f"{path} is corrupt ({error!r:.150}). Export it again.") from error
    min_corner, max_corner = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    extents = max_corner - min_corner
    if np.sort(extents)[1] <= 1e-4 * extents.max():
        raise StudioError(f"{path} has degenerate geometry: its vertices are collinear.")
    is_z_up = extents[2] <= extents[1] if is_flat else suffix == ".stl"
    rotation = _ROTATION_BY_UP_AXIS[up_axis or declared_up_axis or ("z" if is_z_up else "y")]
    corners = (corners - (min_corner + max_corner) / 2) / extents.max() @ rotation.T
    return _build_indexed_mesh(*_decimate_triangles(corners, colours)), directory.warnings


def export_glb(mesh: Mesh) -> bytes:
    """Return `mesh` as GLB file bytes, from which `read_model` reads the same geometry and colours."""
    import trimesh

    rgba = np.column_stack([mesh.vertices[:, COLOUR], 1 - mesh.vertices[:, TRANSPARENCY]])
    alpha_mode = "BLEND" if mesh.vertices[:, TRANSPARENCY].any() else "OPAQUE"
    visual = trimesh.visual.TextureVisuals(material=trimesh.visual.material.PBRMaterial(alphaMode=alpha_mode))
    visual.vertex_attributes["color"] = np.rint(255 * rgba).astype(np.uint8)
    model = trimesh.Trimesh(
        mesh.positions @ _ROTATION_BY_UP_AXIS["y"], mesh.faces, visual=visual, process=False
    )
    return trimesh.exchange.gltf.export_glb(model.scene())


def _read_surfaces(directory: ModelDirectory) -> tuple[list[Surface], str | None]:
    """Return the surfaces of `directory.model_path`, and the up axis that it declares, if any."""
    # The readers' libraries are slow to import, and needed only for custom models.
    content, suffix = read_bytes(str(directory.model_path)), directory.model_path.suffix.lower()
    if suffix == ".dae":
        from studio.capture.builtin.actors.model_formats.collada_scene import read_collada

        return read_collada(content, directory)
    if suffix in (".glb", ".gltf"):
        from studio.capture.builtin.actors.model_formats.gltf import read_gltf

        return read_gltf(content, directory), "y"
    from studio.capture.builtin.actors.model_formats.obj_stl import read_obj, read_stl

    return read_obj(content, directory) if suffix == ".obj" else read_stl(content), None


def _bake_triangles(surfaces: list[Surface]) -> tuple[FloatArray, FloatArray]:
    if not surfaces:
        raise ParseError("it contains no triangles, so it is corrupt or has only points or lines")
    if not all(np.isfinite(surface.corners).all() for surface in surfaces):
        raise ParseError("it has degenerate geometry, with vertices that are not finite")
    corners, colours = bake_surfaces(surfaces, MAX_RENDERED_TRIANGLES)
    if not len(corners):
        raise ParseError("all of its materials are transparent; make them opaque")
    return corners, colours


def _decimate_triangles(corners: FloatArray, colours: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `corners` and `colours` reduced to at most `MAX_RENDERED_TRIANGLES` triangles.

    Vertices are clustered on successively coarser grids.
    """
    grid_resolution = 400.0
    while len(corners) > MAX_RENDERED_TRIANGLES:
        cluster_ids = _cluster_vertices(corners, grid_resolution)
        cluster_centres = _sum_by_cluster(cluster_ids, corners) / np.bincount(cluster_ids.ravel())[:, None]
        sorted_ids = np.sort(cluster_ids, axis=1)
        _, unique_indices = np.unique(sorted_ids @ np.array([2**42, 2**21, 1]), return_index=True)
        kept_indices = unique_indices[np.diff(sorted_ids[unique_indices]).all(axis=1)]
        corners = cluster_centres[cluster_ids[kept_indices]]
        colours = colours[kept_indices]
        grid_resolution = grid_resolution * 0.8
    return corners, colours


def _cluster_vertices(corners: FloatArray, grid_resolution: float) -> NDArray[np.intp]:
    """Return a cluster id for each of `corners`.

    Corners share an id if they are in the same cell of a grid with `grid_resolution` cells per unit.
    """
    keys = np.rint((corners + 0.5) * grid_resolution).astype(np.int64) @ np.array([2**40, 2**20, 1])
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)


def _sum_by_cluster(cluster_ids: NDArray[np.intp], values: FloatArray) -> FloatArray:
    return np.stack(
        [np.bincount(cluster_ids.ravel(), values[..., axis].ravel()) for axis in range(3)], axis=-1
    )


def _build_indexed_mesh(corners: FloatArray, colours: FloatArray) -> Mesh:
    """Return a mesh without duplicate vertices from the triangle `corners` and their RGBA `colours`.

    Normals are smoothed except across creases.
    """
    face_normals = np.broadcast_to(
        normalize(cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, None], corners.shape
    )
    cluster_ids = _cluster_vertices(corners, 20_000)
    smooth_normals = normalize(_sum_by_cluster(cluster_ids, face_normals))[cluster_ids]
    vertices = np.zeros((len(corners), 3, VERTEX_COLUMN_COUNT), np.float32)
    vertices[..., POSITION], vertices[..., MATERIAL] = corners, make_material("#ffffff", gloss=0.4)
    vertices[..., NORMAL] = np.where(
        (face_normals * smooth_normals).sum(axis=-1, keepdims=True) > _CREASE_COSINE,
        smooth_normals,
        face_normals,
    )
    vertices[..., COLOUR], vertices[..., TRANSPARENCY] = colours[..., :3], 1 - colours[..., 3:]
    unique_vertices, faces = np.unique(vertices.reshape(-1, VERTEX_COLUMN_COUNT), axis=0, return_inverse=True)
    return Mesh(unique_vertices, faces.reshape(-1, 3).astype(np.int32))
