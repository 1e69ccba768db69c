"""Unlabelled objects that serve as hard negatives. Axes are right, forward and up.

Airborne distractors are scaled to the size of drones, so that on the same paths they resemble large, distant
objects. Ground distractors have their real size, and stand on z = 0.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from studio.capture.builtin.actors.fixtures import FIXTURE_BUILDERS
from studio.capture.builtin.materials import Material, blend_colours, make_material
from studio.capture.builtin.mesh import COLOUR, FloatArray, Mesh, merge_meshes, stack_xyz
from studio.capture.builtin.primitives import (
    loft_rings,
    make_box,
    make_ellipsoid,
    make_quads,
    make_tube,
    sample_circle,
    smooth_polyline,
)
from studio.capture.builtin.scenery.people import build_person
from studio.capture.builtin.scenery.vehicles import build_cars, sample_body_tints
from studio.capture.scene.rig import build_rotation_matrix

HELICOPTER_ROTOR_SPEED_RAD_S = 41
_SATURATED_COLOURS = (
    "#c82820",
    "#e8b818",
    "#1c48a8",
    "#ececec",
    "#208848",
    "#e06818",
    "#682888",
    "#28a0d0",
    "#202024",
)
_NEUTRAL_COLOURS = ("#f0f0ee", "#18181a", "#303034", "#70747a", "#b0b0b0", "#5c4430")
_DARK_MATERIAL = make_material("#24262a", gloss=0.5)
_FUR_COLOURS = ("#1c1a18", "#2c2824", "#5c3c24", "#8c5830", "#c0a070", "#e4e0d8", "#787874")


def build_distractor_mesh(model: str, seed: int, is_animated: bool = False) -> Mesh:
    """Return the mesh of the distractor `model`. If `is_animated`, a helicopter's rotor has a hinge."""
    rng = np.random.default_rng(seed)
    if model in GROUND_DISTRACTOR_BUILDERS:
        return GROUND_DISTRACTOR_BUILDERS[model](rng)
    if model in FIXTURE_BUILDERS:
        return FIXTURE_BUILDERS[model](rng).apply_transform(scale=rng.uniform(1.3, 2.8))
    airborne_builders: dict[str, Callable[[np.random.Generator], Mesh]] = {
        "aeroplane": _build_aeroplane,
        "hot-air-balloon": _build_hot_air_balloon,
        "kite": _build_kite,
        "toy-balloon": _build_toy_balloon,
        "litter": _build_litter,
        "helicopter": partial(_build_helicopter, is_animated=is_animated),
        "insect": _build_insect,
    }
    return airborne_builders[model](rng).apply_transform(scale=rng.uniform(0.9, 2))


def _build_aerofoil(
    root: FloatArray,
    tip: FloatArray,
    chords: tuple[float, float],
    material: Material,
    is_vertical: bool = False,
) -> Mesh:
    cos, sin = sample_circle(8)
    chord = np.array([*chords, 1e-4])[:, None]
    thickness = 0.05 * chord * sin
    section = stack_xyz(thickness * is_vertical, chord * (cos - 1) / 2, thickness * (not is_vertical))
    return loft_rings(np.array([root, tip, tip])[:, None] + section, material)


def _build_aeroplane(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a random aeroplane: an airliner, or a light aircraft with straight wings."""
    is_airliner = rng.random() < 0.75
    body_material = make_material(rng.choice(["#e8e8e8", "#e8e8e8", "#b8bcc4", "#70747c"]), gloss=0.6)
    livery_material = make_material(rng.choice(_SATURATED_COLOURS), gloss=0.5)
    body_radius, span, sweep = (rng.uniform(0.04, 0.058), 0.47, 0.24) if is_airliner else (0.07, 0.62, 0.02)
    y, z, radii = smooth_polyline(
        [
            (-0.5, 0.5, 0.1),
            (-0.3, 0.15, 0.85),
            (-0.15, 0, 1),
            (0.36, 0, 1),
            (0.46, -0.15, 0.65),
            (0.5, -0.3, 0.01),
        ],
        1,
    ).T
    fuselage_materials = blend_colours(
        body_material, livery_material, (sample_circle(12)[1] * rng.integers(-1, 2) > 0.3)[None]
    )
    wing_root = np.array(
        [0, 0.14 if is_airliner else 0.28, -0.4 * body_radius if is_airliner else body_radius]
    )
    pods = stack_xyz(
        np.array([0.16, 0.29])[: 1 + (rng.random() < 0.25), None], [0.13, 0.125, 0.06, 0.01], -body_radius
    )
    right_parts = [
        _build_aerofoil(
            wing_root,
            wing_root + np.array([span, -sweep, 0.04]),
            (0.22, 0.04 if is_airliner else 0.13),
            body_material,
        ),
        _build_aerofoil(
            stack_xyz(0, -0.37, 0.4 * body_radius),
            stack_xyz(0.18, -0.38 - 0.4 * sweep, 0.03),
            (0.11, 0.035),
            body_material,
        ),
        make_tube(
            pods - pods[..., :1] * (0, 0.35, 0),
            (0.001, 0.026, 0.026, 0.01),
            livery_material if rng.random() < 0.4 else body_material,
            8,
        )
        if is_airliner
        else make_ellipsoid((0.09, 0.18, -0.11), (0.02, 0.06, 0.05), _DARK_MATERIAL, 1, 6),
    ]
    fin = _build_aerofoil(
        stack_xyz(0, -0.29, 0), stack_xyz(0, -0.46, 0.21), (0.18, 0.05), livery_material, is_vertical=True
    )
    windows = make_ellipsoid(
        (0, 0.05, 0.3 * body_radius), (1.98 * body_radius, 0.62, 0.008), _DARK_MATERIAL, 0.2, 8
    )
    return merge_meshes(
        [
            make_tube(stack_xyz(0, y, z * body_radius), radii * body_radius, fuselage_materials, 12),
            merge_meshes(right_parts).with_mirror_copy(),
            fin,
            windows,
        ]
    )


def _build_helicopter(rng: np.random.Generator, is_animated: bool) -> Mesh:
    body_material = make_material(rng.choice(_NEUTRAL_COLOURS + _SATURATED_COLOURS), gloss=0.5)
    livery_material = (
        make_material(rng.choice(_SATURATED_COLOURS), gloss=0.5) if rng.random() < 0.5 else body_material
    )
    radius, length = rng.uniform(0.06, 0.09), rng.uniform(0.8, 1.15)
    y, z, radii = smooth_polyline(
        [
            (-0.58, 0.7, 0.12),
            (-0.22, 0.5, 0.28),
            (-0.1, 0.1, 1),
            (0.12, 0, 1.1),
            (0.24, -0.25, 0.65),
            (0.27, -0.35, 0.01),
        ],
        1,
    ).T
    hub, fin_root = stack_xyz(0, 0, 2.1 * radius), stack_xyz(0, -0.52 * length, 0.6 * radius)
    blade_count = rng.integers(2, 6)
    angles = rng.uniform(0, np.pi) + 2 * np.pi * np.arange(blade_count) / blade_count
    tips = hub + stack_xyz(0.48 * np.cos(angles), 0.48 * np.sin(angles), 0.02)
    skid = stack_xyz(radius, [-0.1, 0.16, 0.2], radius * np.array([-1.55, -1.55, -1.3]))
    struts = [
        [(0.5 * radius, strut_y, -0.6 * radius), (radius, strut_y, -1.55 * radius)]
        for strut_y in (-0.05, 0.11)
    ]
    parts = [
        make_tube(
            stack_xyz(0, y * length, z * radius),
            radii * radius,
            blend_colours(body_material, livery_material, (sample_circle(12)[1] > 0.3)[None]),
            12,
        ),
        make_ellipsoid((0, 0.17 * length, 0.2 * radius), (1.6 * radius, 0.17, 1.2 * radius), _DARK_MATERIAL),
        make_ellipsoid((0, -0.03, radius), (1.2 * radius, 0.24, radius), livery_material, 0.7),
        make_tube([(0, 0, 0), hub], 0.009, _DARK_MATERIAL),
        _build_aerofoil(
            fin_root, fin_root + stack_xyz(0, -0.06, 0.13), (0.07, 0.035), livery_material, is_vertical=True
        ),
        _build_aerofoil(
            fin_root + stack_xyz(-0.08, 0.1, 0),
            fin_root + stack_xyz(0.08, 0.1, 0),
            (0.035, 0.035),
            body_material,
        ),
    ]
    if rng.random() < 0.85:  # otherwise motion blur makes the blades invisible
        blades = make_tube([[hub, tip] for tip in tips], rng.uniform(0.003, 0.009), _DARK_MATERIAL, 4)
        parts.append(blades.with_hinge(hub, (0, 0, 1)) if is_animated else blades)
    if rng.random() < 0.75:
        parts.append(
            merge_meshes(
                [make_tube(skid, 0.005, _DARK_MATERIAL, 4), make_tube(struts, 0.004, _DARK_MATERIAL, 4)]
            ).with_mirror_copy()
        )
    return merge_meshes(parts)


def _build_insect(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a fly, bee or moth, whose wings are spread."""
    body_material, wing_material = (make_material(colour) for colour in rng.choice(_FUR_COLOURS, 2))
    girth, wing_length = rng.uniform(0.08, 0.14), rng.uniform(0.15, 0.3)
    wing = make_ellipsoid((wing_length / 2, 0.02, girth / 2), (wing_length, 0.12, 0.02), wing_material, 1, 6)
    return merge_meshes(
        [
            make_ellipsoid((0, -0.08, 0), (girth, 0.24, girth), body_material, 1, 8),
            make_ellipsoid((0, 0.08, 0), (girth, 0.16, girth), body_material, 1, 8),
            wing.with_mirror_copy(),
        ]
    )


def _build_hot_air_balloon(rng: np.random.Generator) -> Mesh:
    radii, heights = smooth_polyline(
        [(0.06, -0.4), (0.2, -0.2), (0.42, 0.1), (0.4, 0.38), (0.2, 0.5), (0.001, 0.51)]
    ).T[..., None]
    cos, sin = sample_circle(48)
    palette = np.array(
        [make_material(colour, gloss=0.15) for colour in rng.choice(_SATURATED_COLOURS, rng.integers(2, 6))]
    )
    bands = rng.integers(2) * (np.arange(len(radii))[:, None] // 3) + rng.integers(2) * (np.arange(48) // 3)
    gores = 1 - 0.03 * (np.arange(48) % 3 == 0)
    ropes = make_tube([[(x, 0, -0.4), (0.5 * x, 0, -0.48)] for x in (-0.06, 0.06)], 0.003, _DARK_MATERIAL, 3)
    envelope = loft_rings(
        stack_xyz(radii * gores * cos, radii * gores * sin, heights), palette[bands % len(palette)]
    )
    return merge_meshes(
        [envelope, ropes, make_box((0, 0, -0.53), (0.07, 0.06, 0.055), make_material("#4c3820"))]
    )


def _build_kite(rng: np.random.Generator) -> Mesh:
    first_material, second_material = (make_material(colour) for colour in rng.choice(_SATURATED_COLOURS, 2))
    halves = [[(0, 0.1, 0.3), (side * 0.22, 0, 0.12), (0, -0.1, -0.3), (0, 0.02, 0.05)] for side in (-1, 1)]
    t = np.linspace(0, 1, 9)
    tail = stack_xyz(0.04 * np.sin(9 * t + rng.uniform(0, 6)), -0.1 - 0.3 * t, -0.3 - 0.35 * t)
    return merge_meshes(
        [
            make_quads(halves[0], first_material),
            make_quads(halves[1], second_material),
            make_tube(tail, 0.008, first_material, 3),
        ]
    ).apply_transform(yaw=rng.uniform(0, 3))


def _build_toy_balloon(rng: np.random.Generator) -> Mesh:
    centres = rng.normal(0, 0.07, (rng.integers(1, 4), 3))
    balloons = [
        make_ellipsoid(
            centre, (0.2, 0.2, 0.25), make_material(rng.choice(_SATURATED_COLOURS), gloss=0.9), 1, 16
        )
        for centre in centres
    ]
    return merge_meshes(
        [*balloons, make_tube([[centre, (0, 0, -0.5)] for centre in centres], 0.002, _DARK_MATERIAL, 3)]
    )


def _build_litter(rng: np.random.Generator) -> Mesh:
    """Return a random cluster of ellipsoids, boxes, tubes and arcs, as a generic hard negative."""
    materials = [
        make_material(
            part_material,
            rng.choice(["plain", "plain", "camouflage", "planks"]),
            rng.random(),
            pattern_side_m=0.7,
        )
        for part_material in rng.choice(_NEUTRAL_COLOURS + _NEUTRAL_COLOURS + _SATURATED_COLOURS, 3)
    ]
    parts = []
    for _ in range(int(12 ** rng.random())):
        part_material, size, shape_sample = (
            materials[rng.integers(3)],
            0.04 * 11 ** rng.random(3),
            rng.random(),
        )
        if shape_sample < 0.4:
            part = make_ellipsoid((0, 0, 0), size + 0.03, part_material, rng.uniform(0.3, 1.3), 10)
        elif shape_sample < 0.6:
            part = make_box((0, 0, 0), size, part_material)
        elif shape_sample < 0.85:
            part = make_tube(smooth_polyline(rng.normal(0, 0.16, (3, 3)), 1), size[0] / 9, part_material)
        else:
            t = np.linspace(0, 1, 13)
            angles = t * rng.uniform(2.5, 2 * np.pi)
            arc = (0.05 + size.max() / 2) * stack_xyz(np.cos(angles), 0, np.sin(angles))
            part = make_tube(arc, 0.006 + size.min() / 3 * np.sin(np.pi * t), part_material)
        rotation = build_rotation_matrix(*rng.uniform(0, 2 * np.pi, 3)) if rng.random() < 0.6 else np.eye(3)
        parts.append(part.apply_matrix(rotation, rng.normal(0, 0.09, 3)))
    return merge_meshes(parts)


def _build_pedestrian(rng: np.random.Generator) -> Mesh:
    return build_person(rng).meshes["solid"].apply_transform(scale=rng.uniform(0.65, 1.05))


def _build_car(rng: np.random.Generator) -> Mesh:
    mesh = build_cars()[rng.integers(len(build_cars()))].meshes["solid"]
    return mesh.with_attribute(COLOUR, mesh.vertices[:, COLOUR] * sample_body_tints(rng, 1)).apply_transform(
        yaw=np.pi / 2
    )


def _build_animal(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a quadruped with random proportions, between a cat and a pony in size."""
    fur_material = make_material(
        rng.choice(_FUR_COLOURS), rng.choice(["plaster", "camouflage"]), pattern_side_m=1.2
    )
    body_depth = rng.uniform(0.28, 0.5)
    height = rng.uniform(0.45, 0.85)
    head_offset = rng.uniform(-0.35, 0.45)
    hips = stack_xyz(0.25 * body_depth * np.array([-1, 1, -1, 1]), [0.33, 0.33, -0.36, -0.36], height)
    strides = rng.uniform(-0.18, 0.18, (4, 1)) * np.array([0, 0.3, 1])
    head_position = np.array([0, 0.68, height + head_offset])
    tail = [(0, -0.45, height + 0.1), (0, -0.62, height + 0.1), (0, -0.75, height + rng.uniform(-0.4, 0.4))]
    return merge_meshes(
        [
            make_ellipsoid((0, 0, height), (0.85 * body_depth, 1.05, body_depth), fur_material, 0.75),
            make_tube(
                hips[:, None] + stack_xyz(0, strides, [0, -0.55 * height, -height]),
                (0.09, 0.04, 0.035),
                fur_material,
            ),
            make_tube([(0, 0.35, height), head_position], (0.4 * body_depth, 0.08), fur_material, 8),
            make_ellipsoid(head_position + np.array([0, 0.06, 0]), (0.19, 0.34, 0.19), fur_material, 0.9),
            make_ellipsoid(
                head_position + stack_xyz([-0.07, 0.07], -0.03, 0.11), (0.06, 0.04, 0.14), fur_material, 1, 6
            ),
            make_tube(smooth_polyline(tail, 1), 0.025, fur_material),
        ]
    ).apply_transform(scale=0.4 * 4 ** rng.random())


GROUND_DISTRACTOR_BUILDERS = {"person": _build_pedestrian, "animal": _build_animal, "car": _build_car}
