"""Street furniture as hard negatives, about 1 unit wide. Axes are right, forward and up."""

import string
from collections.abc import Callable

import cv2
import numpy as np

from studio.capture.builtin.actors.vegetation import build_branch, build_conifer_top, build_tuft
from studio.capture.builtin.materials import Material, make_material
from studio.capture.builtin.mesh import Mesh, merge_meshes, stack_xyz
from studio.capture.builtin.primitives import (
    make_box,
    make_ellipsoid,
    make_quads,
    make_tube,
    revolve_profile,
    smooth_polyline,
)
from studio.capture.scene.rig import build_rotation_matrix

_METAL_COLOURS = ("#18181a", "#2c2e32", "#50545a", "#8c9094", "#c4c6c8", "#ececea", "#28382c")
_SIGN_COLOURS = ("#f0f0ec", "#f0f0ec", "#18181a", "#18181a", "#c02420", "#1c48a8", "#e8b818", "#207844")
_BLACK_MATERIAL = make_material("#141416", gloss=0.4)
_TEXT_HEIGHT_PX = 32


def _sample_metal(rng: np.random.Generator) -> Material:
    return make_material(rng.choice(_METAL_COLOURS), gloss=rng.uniform(0.1, 0.6))


def _sample_lamp_glass(rng: np.random.Generator) -> Material:
    emission = rng.uniform(0.5, 3) if rng.random() < 0.2 else 0
    return make_material(rng.choice(["#f0f0e8", "#b8bcc0", "#f8e0b0"]), gloss=0.8, emission=emission)


def _build_pole(rng: np.random.Generator, metal: Material, top: float = 0) -> Mesh:
    radius = rng.uniform(0.01, 0.025)
    return make_tube([(0, 0, -rng.uniform(0.4, 0.9)), (0, 0, top)], (1.4 * radius, radius), metal)


def _build_street_lamp(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a street lamp with one to four arms, ending in flat heads, globes or lanterns."""
    metal, glass, head_type = _sample_metal(rng), _sample_lamp_glass(rng), rng.integers(4)
    end = stack_xyz(rng.uniform(0.12, 0.36), 0, rng.uniform(0, 0.18))
    elbow = stack_xyz(end[0] * rng.uniform(0, 0.6), 0, end[2] + rng.uniform(-0.12, 0.14))
    parts = [make_tube(smooth_polyline([(0, 0, -0.08), elbow, end]), rng.uniform(0.006, 0.013), metal, 5)]
    if head_type < 2:
        size = rng.uniform((0.13, 0.06, 0.025), (0.26, 0.11, 0.06))
        centre = end + size * (0.4, 0, 0)
        parts += [
            make_ellipsoid(centre, size, _sample_metal(rng), rng.uniform(0.3, 1)),
            make_ellipsoid(centre - size * (0, 0, 0.35), 0.7 * size, glass, 1, 8),
        ]
    elif head_type == 2:
        parts.append(
            make_ellipsoid(
                end + stack_xyz(0, 0, rng.choice([-0.05, 0.05])), [rng.uniform(0.08, 0.14)] * 3, glass
            )
        )
    else:
        shade_profile = [(rng.uniform(0.06, 0.11), -0.04), (0.03, 0), (0, 0.04)]
        parts += [
            revolve_profile(end, shade_profile, metal, 8),
            revolve_profile(end, [(0, -0.14), (0.03, -0.13), (0.055, -0.04)], glass, 6),
        ]
    arm, arm_count = merge_meshes(parts), rng.choice([1, 1, 2, 2, 2, 3, 4])
    arms = [arm.apply_transform(yaw=2 * np.pi * index / arm_count) for index in range(arm_count)]
    return merge_meshes([_build_pole(rng, metal), *arms]).apply_transform(yaw=rng.uniform(0, 2 * np.pi))


def _build_floodlight(rng: np.random.Generator) -> Mesh:
    metal, size = _sample_metal(rng), rng.uniform((0.08, 0.05, 0.07), (0.16, 0.12, 0.12))
    exponent = rng.uniform(0.2, 0.9)
    lamp = merge_meshes(
        [
            make_ellipsoid((0, 0, 0), size, _sample_metal(rng), exponent, 8),
            make_ellipsoid(
                size * (0, 0.4, 0), size * (0.85, 0.3, 0.85), _sample_lamp_glass(rng), exponent, 8
            ),
        ]
    )
    column_count, row_count = rng.integers(2, 6), rng.choice([1, 1, 2, 3])
    columns = (np.arange(column_count) - (column_count - 1) / 2) * size[0] * rng.uniform(1.1, 1.8)
    parts = [_build_pole(rng, metal, 0.15 * (row_count - 1))]
    for height in 0.15 * np.arange(row_count):
        parts.append(make_tube(stack_xyz(columns[[0, -1]], 0, height), 0.01, metal, 4))
        parts += [
            lamp.apply_matrix(build_rotation_matrix(rng.normal(0, 0.4), -0.5), (x, 0.03, height + 0.05))
            for x in columns
        ]
    return merge_meshes(parts).apply_transform(yaw=rng.uniform(0, 2 * np.pi))


def _build_text(rng: np.random.Generator, material: Material) -> Mesh:
    """Return a mesh of random Latin characters or stroke glyphs, within a unit square in the plane y = 0."""
    character_count, thickness = int(rng.integers(1, 6)), int(rng.integers(2, 5))
    mask = np.zeros((_TEXT_HEIGHT_PX, _TEXT_HEIGHT_PX * character_count), np.uint8)
    if rng.random() < 0.6:
        text = "".join(rng.choice(list(string.ascii_letters + string.digits), character_count))
        font = int(
            rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_TRIPLEX, cv2.FONT_HERSHEY_SCRIPT_SIMPLEX])
        )
        cv2.putText(mask, text, (2, 25), font, 1, [255], thickness)
    else:
        for index in np.repeat(np.arange(character_count), 7):
            start, end = rng.integers(3, _TEXT_HEIGHT_PX - 3, (2, 2)) + np.array([index * _TEXT_HEIGHT_PX, 0])
            if (axis := rng.integers(3)) < 2:
                end[axis] = start[axis]
            cv2.line(mask, start.tolist(), end.tolist(), [255], thickness - 1)
    # One quad for each horizontal run of pixels.
    edges = np.diff(np.pad(mask > 0, ((0, 0), (1, 1))).astype(np.int8), axis=1)
    (rows, lefts), (_, rights) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    corners = stack_xyz(np.stack([lefts, rights, rights, lefts], axis=1), 0, -(rows[:, None] + (1, 1, 0, 0)))
    min_corner, max_corner = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    return make_quads((corners - (min_corner + max_corner) / 2) / (max_corner - min_corner).max(), material)


def _build_lettering(rng: np.random.Generator) -> Mesh:
    text = _build_text(rng, make_material(rng.choice(_SIGN_COLOURS), emission=0.6 * (rng.random() < 0.3)))
    return text.apply_transform(yaw=np.pi / 2, scale=rng.uniform(0.4, 0.9))


def _build_sign(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a round, triangular, diamond or rectangular sign with text on both faces."""
    plate_material, text_material = (
        make_material(colour) for colour in rng.choice(_SIGN_COLOURS, 2, replace=False)
    )
    side_count = int(rng.choice([3, 4, 16, 0, 0]))
    if side_count:
        disc = revolve_profile(
            (0, 0, 0), [(0, -0.005), (0.24, -0.005), (0.24, 0.005), (0, 0.005)], plate_material, side_count
        )
        plate = disc.apply_transform(yaw=np.pi / 2).apply_matrix(build_rotation_matrix(0, np.pi / 2))
    else:
        plate = make_box((0, 0, -0.16), (rng.uniform(0.35, 0.7), 0.01, 0.32), plate_material)
    text = _build_text(rng, text_material).apply_transform(
        (0, -0.01, 0), scale=0.18 if side_count == 3 else 0.28
    )
    parts = [plate, text, text.apply_transform(yaw=np.pi), _build_pole(rng, _sample_metal(rng), -0.12)]
    return merge_meshes(parts).apply_transform(yaw=np.pi / 2)


def _build_mast(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a pole or lattice mast with aerials, panel antennas, dishes or cross-arms."""
    metal = _sample_metal(rng)
    parts = [_build_pole(rng, metal, 0.35)]
    if rng.random() < 0.35:
        levels = np.linspace(0.3, -0.7, 11)
        half_widths = 0.02 + rng.uniform(0.03, 0.14) * (0.3 - levels)
        leg = stack_xyz(half_widths, half_widths, levels)
        face = merge_meshes(
            [
                make_tube(leg[[0, -1]], 0.005, metal, 3),
                make_tube(leg * stack_xyz((-1) ** np.arange(11), 1, 1), 0.004, metal, 3),
            ]
        )
        parts += [face.apply_transform(yaw=index * np.pi / 2) for index in range(4)]
    for height in rng.uniform(-0.2, 0.33, rng.integers(1, 4)):
        half_span, fitting_type = rng.uniform(0.1, 0.35), rng.integers(4)
        ends = stack_xyz([-half_span, half_span], 0, 0)
        if fitting_type == 0:
            elements = stack_xyz(
                np.linspace(-half_span, half_span, rng.integers(4, 10))[:, None], [-0.1, 0.1], 0
            )
            fitting = make_tube(elements, 0.004, metal, 3)
        elif fitting_type == 1:
            fitting = make_box(ends - (0, 0, 0.1), (0.045, 0.03, 0.22), _sample_metal(rng))
        elif fitting_type == 2:
            fitting = make_ellipsoid(ends[0], (0.16, 0.05, 0.16), _sample_metal(rng))
        else:
            fitting = make_ellipsoid(
                stack_xyz(half_span * np.array([-1, -0.4, 0.4, 1]), 0, 0.03),
                (0.035, 0.035, 0.07),
                _sample_metal(rng),
                1,
                6,
            )
        parts.append(
            merge_meshes([make_tube(ends, 0.007, metal, 4), fitting]).apply_transform(
                (0, 0, height), rng.uniform(0, np.pi)
            )
        )
    return merge_meshes(parts)


def _build_cctv_camera(rng: np.random.Generator) -> Mesh:
    metal, housing = _sample_metal(rng), _sample_metal(rng)
    parts = [_build_pole(rng, metal, 0.1)]
    for _ in range(rng.integers(1, 4)):
        end = stack_xyz(rng.uniform(0.1, 0.3), 0, rng.uniform(-0.08, 0.1))
        if rng.random() < 0.6:
            body = merge_meshes(
                [
                    make_ellipsoid((0, 0, 0), (0.08, 0.22, 0.075), housing, 0.4),
                    make_ellipsoid((0, 0.1, 0), (0.06, 0.03, 0.055), _BLACK_MATERIAL, 0.6, 8),
                ]
            )
            camera = body.apply_matrix(
                build_rotation_matrix(rng.uniform(0, 2 * np.pi), -0.35), end + stack_xyz(0, 0, 0.04)
            )
        else:
            dome = make_ellipsoid(end - (0, 0, 0.11), [0.09] * 3, _BLACK_MATERIAL)
            camera = merge_meshes(
                [revolve_profile(end, [(0.06, -0.11), (0.06, -0.04), (0, 0.01)], housing), dome]
            )
        parts.append(
            merge_meshes([make_tube([end * (0, 0, 1), end], 0.011, metal), camera]).apply_transform(
                yaw=rng.uniform(0, 2 * np.pi)
            )
        )
    return merge_meshes(parts)


def _build_cable(rng: np.random.Generator) -> Mesh:
    t = np.linspace(-0.8, 0.8, 9)
    return make_tube(
        stack_xyz(0, t, rng.uniform(0, 0.12) * t**2), rng.uniform(0.003, 0.007), _BLACK_MATERIAL, 4
    )


def _build_wire_loop(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a cable with a coil and, with probability 0.5, a splice enclosure."""
    angles = np.linspace(0, 2 * np.pi * rng.uniform(0.7, 4), 48)
    radii = rng.uniform(0.07, 0.18) * (1 + 0.15 * np.sin(angles * rng.uniform(0.3, 0.7)))
    coil = stack_xyz(
        0.002 * angles, radii * np.sin(angles) * rng.uniform(0.8, 1.8), radii * (np.cos(angles) - 1)
    )
    parts = [_build_cable(rng), make_tube(coil, rng.uniform(0.004, 0.009), _BLACK_MATERIAL, 4)]
    if rng.random() < 0.5:
        parts.append(
            make_ellipsoid((0, rng.uniform(-0.3, 0.3), -0.03), (0.06, 0.2, 0.06), _sample_metal(rng), 0.5)
        )
    return merge_meshes(parts)


def _build_insulator(rng: np.random.Generator) -> Mesh:
    """Return the mesh of a cable with one to three strings of insulator discs."""
    heights = np.linspace(0, rng.uniform(0.12, 0.3), 15)
    radii = np.where(np.arange(15) % 2, rng.uniform(0.025, 0.05), 0.01)
    discs = revolve_profile((0, 0, 0), np.column_stack([radii, heights]), _sample_metal(rng), 8)
    strings = [
        discs.apply_matrix(build_rotation_matrix(0, rng.uniform(-1.7, 1.7)))
        for _ in range(rng.integers(1, 4))
    ]
    return merge_meshes([_build_cable(rng), *strings])


FIXTURE_BUILDERS: dict[str, Callable[[np.random.Generator], Mesh]] = {
    "street-lamp": _build_street_lamp,
    "floodlight": _build_floodlight,
    "sign": _build_sign,
    "lettering": _build_lettering,
    "mast": _build_mast,
    "cctv-camera": _build_cctv_camera,
    "wire-loop": _build_wire_loop,
    "insulator": _build_insulator,
    "conifer-top": build_conifer_top,
    "tuft": build_tuft,
    "branch": build_branch,
}
