"""Trees, shrubs and grass, as branch meshes and alpha-tested foliage cards. Trees have a height of 1."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from studio.capture.builtin.materials import make_material, scale_brightness
from studio.capture.builtin.mesh import (
    NORMAL,
    TEXTURE_UVW,
    FloatArray,
    Mesh,
    append_z,
    cross,
    norm,
    normalize,
    stack_xyz,
)
from studio.capture.builtin.primitives import make_quads, make_tube, smooth_polyline
from studio.capture.builtin.scenery.prop import Prop
from studio.capture.builtin.scenery.scenery import Scenery
from studio.capture.builtin.textures.foliage import FOLIAGE_LAYER_NAMES

LOD_NEAR, LOD_MIDDLE, LOD_FAR = range(3)
_LOD_THRESHOLDS = 7.5, 26  # the distance from the rig, in multiples of the plant's height
_VARIANT_COUNT = 3
_CARD_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


@dataclass(frozen=True)
class Species:
    """A plant species. `crown_base_height` and both radii are fractions of `height_m`."""

    height_m: float
    crown_base_height: float
    crown_radius: float
    cluster_radius: float
    cluster_count: int
    leaf_colour: str
    bark_colour: str
    foliage: Literal["broad", "narrow", "bough", "frond", "twigs"] = "broad"


OAK = Species(15, 0.2, 0.38, 0.105, 40, "#495e2c", "#544839")
MAPLE = Species(11, 0.22, 0.3, 0.11, 32, "#5a6430", "#4b3f33")
POPLAR = Species(21, 0.1, 0.1, 0.065, 36, "#566a36", "#6a6354")
BIRCH = Species(14, 0.28, 0.2, 0.08, 28, "#647838", "#c4c0b4", "narrow")
FIR = Species(19, 0.12, 0.2, 0, 0, "#334830", "#45362a", "bough")
GUM = Species(17, 0.42, 0.36, 0.08, 22, "#5f6a46", "#bdb2a0", "narrow")
PALM = Species(13, 0, 0.26, 0, 0, "#4c6430", "#7a6c58", "frond")
SHRUB = Species(2.2, 0.02, 0.55, 0.3, 7, "#42562c", "#4b3f33")
SAGEBRUSH = Species(1.1, 0.02, 0.6, 0.3, 5, "#74785a", "#6b5a45", "narrow")
MESQUITE = Species(5, 0.3, 0.55, 0.13, 12, "#626a3c", "#40352a", "narrow")


def add_plants(
    scenery: Scenery, species: Species, positions: FloatArray, scale_range: tuple[float, float] = (0.65, 1.25)
) -> None:
    """Add a plant of `species` at each of `positions`, with less detail at greater distances."""
    rng = scenery.rng
    if scenery.is_winter and species.foliage == "broad" and species is not SHRUB:
        species = replace(species, foliage="twigs", leaf_colour="#5c5044")
    build_plant = {"bough": _build_conifer, "frond": _build_palm}.get(species.foliage, _build_broadleaf)
    lods = np.digitize(norm(positions[:, :2]) / max(species.height_m, 5), _LOD_THRESHOLDS)
    for lod in np.unique(lods):
        lod_positions = positions[lods == lod]
        props = [build_plant(rng, species, lod) for _ in range(min(len(lod_positions), _VARIANT_COUNT))]
        tints = rng.uniform(0.7, 1.25, (len(lod_positions), 1)) * rng.uniform(
            (0.8, 0.95, 0.8), (1.35, 1.05, 1.1), (len(lod_positions), 3)
        )
        scenery.scatter_props(
            props,
            lod_positions,
            scale_range=(scale_range[0] * species.height_m, scale_range[1] * species.height_m),
            tints=tints,
        )
    scenery.ground_map.draw_discs(
        scenery.ground_map.ambient_occlusion, positions, 0.5 * species.crown_radius * species.height_m
    )


def add_grass(scenery: Scenery, colour: str, height_m: float, positions: FloatArray) -> None:
    """Add a patch of grass tufts at each of `positions`."""
    rng, tuft_count = scenery.rng, 9
    sizes = height_m * rng.uniform(0.25, 0.6, (tuft_count, 1))
    centres = append_z(rng.normal(0, 0.8, (2, tuft_count)), 0.9 * sizes[:, 0])
    half_right = normalize(rng.normal(size=(tuft_count, 3)) * (1, 1, 0))
    patch = _build_cards(
        centres,
        1.4 * sizes * half_right,
        sizes * (0, 0, 1),
        "grass",
        colour,
        (0, 0, 1),
        rng.uniform(0.7, 1.1, (tuft_count, 1)) * (0.4, 0.4, 0.85, 0.85),
    )
    scenery.scatter_props([Prop.from_meshes(leaves=[patch])], positions, scale_range=(0.7, 1.3))


def _compute_card_corners(centres: FloatArray, half_right: FloatArray, half_up: FloatArray) -> FloatArray:
    return centres[:, None] + _CARD_CORNERS @ np.stack(np.broadcast_arrays(half_right, half_up), axis=1)


def _build_cards(
    centres: FloatArray,
    half_right: FloatArray,
    half_up: FloatArray,
    layer_name: str,
    colour: str,
    normals: ArrayLike,
    brightness: ArrayLike,
) -> Mesh:
    corners = _compute_card_corners(centres, half_right, half_up)
    cards = make_quads(corners, scale_brightness(make_material(colour), brightness)).with_attribute(
        NORMAL, np.broadcast_to(normals, corners.shape)
    )
    return cards.with_attribute(
        TEXTURE_UVW,
        np.broadcast_to(
            append_z((_CARD_CORNERS.T + 1) / 2, FOLIAGE_LAYER_NAMES.index(layer_name)), corners.shape
        ),
    )


def _build_crossed_cards(species: Species, layer_name: str, width: float) -> Mesh:
    """Return the mesh of a distant plant: three crossed vertical quads with the texture `layer_name`.

    The normals point away from the crown's centre, so that the quads are shaded like a sphere.
    """
    angles, base = np.arange(3) * np.pi / 3, 0.6 * species.crown_base_height
    centres = stack_xyz(0 * angles, 0, (1 + base) / 2)
    half_right = width * stack_xyz(np.cos(angles), np.sin(angles), 0)
    half_up = np.array([0, 0, (1 - base) / 2])
    normals = normalize(_compute_card_corners(centres, half_right, half_up) - (0, 0, 0.35))
    return _build_cards(
        centres,
        half_right,
        half_up,
        layer_name,
        species.leaf_colour,
        normals,
        np.array([0.35, 0.35, 0.9, 0.9]),
    )


def _build_broadleaf(rng: np.random.Generator, species: Species, lod: int) -> Prop:
    bark_material = make_material(species.bark_colour, "bark", pattern_side_m=0.12)
    if lod == LOD_FAR:
        trunk = make_tube([(0, 0, -0.1), (0, 0, 0.5)], 0.016, bark_material, 3)
        return Prop.from_meshes(
            *[trunk][: species.crown_base_height > 0.25],
            leaves=[
                _build_crossed_cards(species, "far crown", species.crown_radius + species.cluster_radius)
            ],
        )
    count = species.cluster_count
    height_fractions = (np.arange(count) + rng.random(count)) / count
    angles = 2.4 * np.arange(count) + rng.uniform(-0.5, 0.5, count)
    asymmetry = 1 + 0.22 * np.sin(2 * angles + 7 * height_fractions + rng.uniform(0, 6))
    radii = (
        species.crown_radius
        * np.sqrt(1 - (1.62 * height_fractions - 0.64) ** 2)
        * rng.uniform(0.3, 1, count) ** 0.5
        * asymmetry
    )
    min_z, max_z = species.crown_base_height + 0.5 * species.cluster_radius, 1 - species.cluster_radius
    cluster_positions = stack_xyz(
        radii * np.cos(angles), radii * np.sin(angles), min_z + height_fractions * (max_z - min_z)
    )

    cards_per_cluster, half_side = (
        (11, 0.66 * species.cluster_radius) if lod == LOD_NEAR else (3, 1.2 * species.cluster_radius)
    )
    cluster_centres = np.repeat(cluster_positions, cards_per_cluster, axis=0)
    card_centres = cluster_centres + normalize(
        rng.normal(size=cluster_centres.shape)
    ) * species.cluster_radius * (0.72 if lod == LOD_NEAR else 0.3) * (1, 1, 0.7)
    right_vectors = normalize(rng.normal(size=cluster_centres.shape) * (1, 1, 0.3))
    up_vectors = normalize(cross(right_vectors, rng.normal(size=cluster_centres.shape) * (1, 1, 0.5)))
    # Spherical normals hide the flat cards. Brightness decreases toward the centre of the crown.
    corners = _compute_card_corners(card_centres, half_side * right_vectors, half_side * up_vectors)
    crown_offsets = (corners - (0, 0, (species.crown_base_height + 0.85) / 2)) / (
        species.crown_radius,
        species.crown_radius,
        0.4,
    )
    normals = normalize(normalize(crown_offsets) + 0.8 * normalize(corners - cluster_centres[:, None]))
    brightness = (0.45 + 0.5 * np.minimum(norm(crown_offsets), 1.2) + 0.2 * normals[..., 2]) * rng.uniform(
        0.8, 1.2, (len(cluster_centres), 1)
    )
    leaves = _build_cards(
        card_centres,
        half_side * right_vectors,
        half_side * up_vectors,
        species.foliage,
        species.leaf_colour,
        normals,
        brightness,
    )
    return Prop.from_meshes(
        *_build_branches(rng, species, cluster_positions, lod, bark_material), leaves=[leaves]
    )


def _build_branches(
    rng: np.random.Generator, species: Species, cluster_centres: FloatArray, lod: int, bark: FloatArray
) -> list[Mesh]:
    """Return the meshes of a tree's trunk and of its main branches to up to seven of `cluster_centres`.

    If `lod` is `LOD_NEAR`, also return a mesh of twigs that reach all of `cluster_centres`.
    """
    fork = append_z(rng.uniform(-0.03, 0.03, 2), species.crown_base_height * 0.75)
    trunk = [
        (0, 0, -0.06, 0.036),
        (0, 0, 0.04, 0.021),
        (*fork, 0.019),
        (*((fork + cluster_centres[-1]) / 2 + rng.normal(0, 0.02, 3)), 0.01),
        (*cluster_centres[-1], 0.002),
    ]
    spine = smooth_polyline(trunk, 1) if lod == LOD_NEAR else np.array(trunk)
    ends = cluster_centres[rng.permutation(len(cluster_centres))[:7]]
    starts = fork + (cluster_centres[-1] - fork) * 0.45 * np.maximum(ends[:, 2:] - fork[2] - 0.2, 0)
    fractions = stack_xyz([0, 0.36, 0.68, 1], [0, 0.36, 0.68, 1], [0, 0.24, 0.58, 1])
    boughs = (
        starts[:, None]
        + (ends - starts)[:, None] * fractions
        + rng.normal(0, 0.014, (len(ends), 4, 3)) * fractions
    )
    parts = [
        make_tube(spine[:, :3], spine[:, 3], bark, 8 if lod == LOD_NEAR else 4),
        make_tube(boughs, (0.012, 0.009, 0.006, 0.002), bark, 5 if lod == LOD_NEAR else 3),
    ]
    if lod == LOD_NEAR:
        joints = boughs[:, 1:3].reshape(-1, 3)
        roots = joints[norm(cluster_centres[:, None] - (0, 0, 0.1) - joints).argmin(axis=1)]
        elbows = (roots + cluster_centres) / 2 + rng.normal(0, 0.014, cluster_centres.shape)
        parts.append(
            make_tube(np.stack([roots, elbows, cluster_centres], axis=1), (0.005, 0.0035, 0.001), bark, 3)
        )
    return parts


def _build_conifer(rng: np.random.Generator, species: Species, lod: int) -> Prop:
    if lod == LOD_FAR:
        return Prop.from_meshes(
            leaves=[_build_crossed_cards(species, "far fir", 1.15 * species.crown_radius)]
        )
    count = 190 if lod == LOD_NEAR else 46
    heights = (
        species.crown_base_height + (1 - species.crown_base_height) * np.linspace(0, 0.97, count) ** 1.15
    )
    angles = 2.4 * np.arange(count) + rng.uniform(-0.4, 0.4, count)
    radii = (species.crown_radius * (1.06 - heights) * rng.uniform(0.7, 1.25, count))[:, None]
    outward_directions = normalize(
        stack_xyz(np.cos(angles), np.sin(angles), -0.55 + 0.7 * heights**2 + rng.normal(0, 0.1, count))
    )
    half_right = (
        normalize(stack_xyz(-np.sin(angles), np.cos(angles), rng.normal(0, 0.9, count)))
        * radii
        * (0.4 if lod == LOD_NEAR else 0.6)
    )
    centres = stack_xyz(0, 0, heights) + outward_directions * radii / 2
    normals = normalize(outward_directions * (1, 1, 0) + (0, 0, 0.6))[:, None]
    boughs = _build_cards(
        centres,
        half_right,
        outward_directions * radii / 2,
        "bough",
        species.leaf_colour,
        normals,
        np.array([0.45, 0.45, 1.3, 1.3]),
    )
    trunk = make_tube(
        [(0, 0, -0.06), (0, 0, 0.3), (0, 0, 1)],
        (0.018, 0.011, 0.001),
        make_material(species.bark_colour, "bark", pattern_side_m=0.1),
    )
    return Prop.from_meshes(
        trunk,
        leaves=[boughs, _build_crossed_cards(species, "far fir", 0.65 * species.crown_radius)],
        perches=[(0, 0, 1)],
    )


def _build_palm(rng: np.random.Generator, species: Species, lod: int) -> Prop:
    count, top = 14 if lod == LOD_FAR else 30, append_z(rng.uniform(-0.08, 0.08, 2), 0.85)
    angles, steps = 2.4 * np.arange(count), np.linspace(0, 1, 5)
    slopes = np.linspace(1.35, -0.6, count)[:, None] - 1.3 * steps
    segment_directions = stack_xyz(
        np.cos(angles)[:, None] * np.cos(slopes), np.sin(angles)[:, None] * np.cos(slopes), np.sin(slopes)
    )
    ribs = top + species.crown_radius / 4 * (segment_directions.cumsum(axis=1) - segment_directions)
    half_right = (
        0.2
        * species.crown_radius
        * normalize(stack_xyz(-np.sin(angles), np.cos(angles), rng.normal(0, 0.5, count)))[:, None]
    )
    corners = np.stack(
        [
            ribs[:, :-1] - half_right,
            ribs[:, :-1] + half_right,
            ribs[:, 1:] + half_right,
            ribs[:, 1:] - half_right,
        ],
        axis=2,
    )
    uvws = stack_xyz(
        [0, 1, 1, 0], steps[:-1, None] + np.array([0, 0, 0.25, 0.25]), FOLIAGE_LAYER_NAMES.index("frond")
    )
    fronds = make_quads(
        corners,
        scale_brightness(make_material(species.leaf_colour), np.linspace(1.3, 0.6, count)[:, None, None]),
    )
    fronds = fronds.with_attribute(TEXTURE_UVW, np.broadcast_to(uvws, corners.shape)).with_attribute(
        NORMAL, normalize(corners - top + (0, 0, 0.2))
    )
    stem = smooth_polyline(
        [(0, 0, -0.05, 0.022), (0, 0, 0.2, 0.014), (*(top * (0.5, 0.5, 0.8)), 0.012), (*top, 0.016)], 1
    )
    return Prop.from_meshes(
        make_tube(
            stem[:, :3], stem[:, 3], make_material(species.bark_colour, "tiles", pattern_side_m=0.3), 7
        ),
        leaves=[fronds],
    )
