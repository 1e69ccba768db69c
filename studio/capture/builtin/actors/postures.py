"""Perched, standing, wading and swimming birds with folded wings. Axes are right, forward and up."""

import math

import numpy as np

from studio.capture.assets.entries import BirdModel
from studio.capture.builtin.actors.birds import EYE_MATERIAL
from studio.capture.builtin.actors.plumage import Plumage
from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import (
    COLOUR,
    POSITION,
    TRANSPARENCY,
    FloatArray,
    Mesh,
    merge_meshes,
    normalize,
    stack_xyz,
)
from studio.capture.builtin.primitives import (
    loft_rings,
    make_ellipsoid,
    make_tube,
    sample_circle,
    smooth_polyline,
)
from studio.capture.scene.rig import build_rotation_matrix

LONG_NECK_THRESHOLD, LONG_LEG_THRESHOLD = 0.08, 0.15  # in wingspans
FEEDING_PROBABILITY, RAISED_LEG_PROBABILITY = 0.18, 0.2


def build_posture(model: BirdModel, plumage: Plumage, rng: np.random.Generator, is_swimming: bool) -> Mesh:
    """Return the mesh, in metres, of the bird `model` in a random resting posture.

    The feet, or the waterline if `is_swimming`, are at z = 0.
    """
    length = model.length
    body_radius = float(np.clip(model.girth * plumage.girth_scale, 0.17 * length, 0.33 * length))
    is_feeding = not is_swimming and rng.random() < FEEDING_PROBABILITY
    if is_swimming:
        pitch = rng.uniform(-0.14, 0.02)
    elif is_feeding:
        pitch = rng.uniform(-0.3, 0.1)
    else:
        pitch = (
            rng.uniform(0.1, 0.75)
            if model.neck > LONG_NECK_THRESHOLD or model.tip < 0.2
            else rng.uniform(0.35, 1.2)
        )
    tail_pitch = (
        rng.uniform(0.1, 0.5) if is_swimming else rng.uniform(-0.2, 0.3) + 0.7 * (rng.random() < 0.12)
    )
    folded_parts = merge_meshes(
        [
            _build_wing(model, plumage, body_radius).with_mirror_copy(),
            _build_tail(model, body_radius, tail_pitch),
        ]
    )
    parts = [
        *_build_body(model, plumage, rng, body_radius, pitch, is_feeding),
        folded_parts.apply_matrix(build_rotation_matrix(0, pitch)),
    ]
    if is_swimming:
        bird = merge_meshes(parts).apply_transform((0, 0, body_radius * rng.uniform(0, 0.45)))
        bird = bird.with_attribute(POSITION, np.maximum(bird.positions, (-np.inf, -np.inf, 0)))
    else:
        extension = rng.uniform(0.6 if model.legs > LONG_LEG_THRESHOLD else 0.2, 1.1)
        height = model.legs * extension + body_radius * (1 + 0.35 * max(pitch, 0))
        bird = merge_meshes(
            [
                merge_meshes(parts).apply_transform((0, 0, height)),
                *_build_legs(model, rng, body_radius, height),
            ]
        )
    return bird.apply_transform(scale=model.size_m)


def build_reflection(bird: Mesh) -> Mesh:
    """Return the translucent, rippled reflection of the mesh `bird` in the water plane z = 0."""
    mirrored_mesh = bird.apply_matrix(np.diag([1.0, 1, -1]))
    depth = mirrored_mesh.positions[:, 2] / mirrored_mesh.positions[:, 2].min()
    ripple = 0.04 * bird.positions[:, 2].max() * np.sin(25 * depth)
    rippled_mesh = mirrored_mesh.with_attribute(
        POSITION, mirrored_mesh.positions + stack_xyz(ripple, ripple, 0)
    )
    return rippled_mesh.with_attribute(COLOUR, 0.5 * bird.vertices[:, COLOUR]).with_attribute(
        TRANSPARENCY, 0.75 + 0.22 * depth
    )


def _get_direction(elevation: float, azimuth: float = 0) -> FloatArray:
    return build_rotation_matrix(azimuth, elevation)[:, 1]


def _build_body(
    model: BirdModel,
    plumage: Plumage,
    rng: np.random.Generator,
    body_radius: float,
    pitch: float,
    is_feeding: bool,
) -> list[Mesh]:
    """Return one mesh for the trunk and neck, followed by meshes for the head, beak, eyes and any crest."""
    has_long_neck = model.neck > LONG_NECK_THRESHOLD
    head_radius = body_radius * (0.34 if has_long_neck else 0.66 - 3 * model.neck)
    trunk = stack_xyz(
        0,
        model.length * np.array([-0.56, -0.38, -0.14, 0.1, 0.27]),
        body_radius * np.array([0.15, 0, -0.15, -0.12, 0.05]),
    )
    trunk = trunk @ build_rotation_matrix(0, pitch).T
    extension = rng.uniform(0.45, 1.15)
    neck_length = model.neck * extension + body_radius * rng.uniform(0.6, 0.95)
    neck_elevation = (
        rng.uniform(-0.9, 0.2)
        if is_feeding
        else min(rng.uniform(0.85, 1.4) + 0.3 * pitch + 0.25 * has_long_neck, 1.65)
    )
    neck_axis = _get_direction(neck_elevation)
    # A retracted neck folds into an S.
    bend = _get_direction(neck_elevation - math.pi / 2) * model.neck * (1.25 - extension) * 0.55
    head_position = trunk[-1] + neck_length * neck_axis
    beak_elevation = rng.uniform(-1.2, -0.5) if is_feeding else rng.uniform(-0.35, 0.25)
    beak_direction = _get_direction(beak_elevation, float(np.clip(rng.normal(0, 0.6), -1.3, 1.3)))
    neck_radii = head_radius * np.array([1.15, 0.72] if has_long_neck else [1.25, 1.05])
    spine = [
        *trunk,
        trunk[-1] + 0.38 * neck_length * neck_axis + bend,
        trunk[-1] + 0.75 * neck_length * neck_axis - bend,
        head_position,
        head_position + 0.8 * head_radius * beak_direction,
        head_position + 1.4 * head_radius * beak_direction,
    ]
    radii = [
        *(body_radius * np.array([0.12, 0.55, 1, 1.08, 0.82])),
        *neck_radii,
        *(head_radius * np.array([1.05, 0.8, 0.2])),
    ]
    axial_positions = [0, 0.2, 0.5, 0.75, 1, 1.35, 1.85, 2.3, 2.7, 3]
    sections = smooth_polyline(np.column_stack([spine, radii, axial_positions]))
    tangents, (cos, sin) = normalize(np.gradient(sections[:, :3], axis=0)), sample_circle(18)
    right_vectors = normalize((1, 0, 0) - tangents * tangents[:, :1])
    radial_directions = (
        cos[:, None] * right_vectors[:, None] + sin[:, None] * np.cross(right_vectors, tangents)[:, None]
    )
    beak = (
        head_position + (1.05 * head_radius + model.beak * np.array([0, 0.6, 1.15]))[:, None] * beak_direction
    )
    beak[-1, 2] -= 0.12 * model.beak
    eye_offset = 0.8 * head_radius * normalize(np.cross(beak_direction, (0, 0, 1)))
    eye_centre = head_position + head_radius * (0.45 * beak_direction + stack_xyz(0, 0, 0.2))
    parts = [
        loft_rings(
            sections[:, None, :3] + sections[:, None, 3:4] * radial_directions,
            plumage.compute_body_materials(sections[:, 4:], sin),
        ),
        make_ellipsoid(
            head_position,
            [1.9 * head_radius] * 3,
            plumage.compute_body_materials(np.array([[2.4]]), np.linspace(-1, 1, 6)[:, None]),
            1,
            10,
        ),
        make_tube(
            beak, head_radius * np.array([0.42, 0.26, 0.03]), make_material(model.beak_colour, gloss=0.3)
        ),
        make_ellipsoid(
            [eye_centre - eye_offset, eye_centre + eye_offset], [0.3 * head_radius] * 3, EYE_MATERIAL, 1, 6
        ),
    ]
    if plumage.crest_length:
        crest_tip = head_position + head_radius * (1 + plumage.crest_length) * normalize(
            stack_xyz(0, 0, 1) - 0.8 * beak_direction
        )
        parts.append(
            make_tube(
                [head_position, crest_tip],
                (0.8 * head_radius, 0.05 * head_radius),
                make_material(model.head_colour),
            )
        )
    return parts


def _build_wing(model: BirdModel, plumage: Plumage, body_radius: float) -> Mesh:
    """Return the mesh of the folded right wing, which follows the flank and ends above the tail."""
    t, (cos, sin) = np.linspace(0, 1, 20)[:, None], sample_circle(18)
    half_depth = 0.78 * body_radius * np.sin(np.pi * np.clip(t, 0.005, 0.995) ** 0.6)
    flank = np.interp(t, (0, 0.2, 0.45, 0.7, 1), (0.72, 0.92, 0.84, 0.45, 0.12))
    rings = stack_xyz(
        body_radius * flank + half_depth * (0.25 * cos - 0.3 * sin - 0.15 * sin**2),
        model.length * (0.24 - t * (0.82 + 0.25 * (1 - model.tip))),
        body_radius * (0.1 + 0.25 * t) + half_depth * sin,
    )
    return loft_rings(rings, plumage.compute_wing_materials(t, sin))


def _build_tail(model: BirdModel, body_radius: float, tail_pitch: float) -> Mesh:
    t, (cos, sin) = np.array([0, 0.4, 0.92, 1])[:, None], sample_circle(8)
    half_width = body_radius * np.array([0.45, 0.36, 0.42 - 0.25 * model.tail_shape, 0.05])[:, None]
    rings = stack_xyz(
        half_width * cos, -t * (model.tail + 0.1 * model.length), body_radius * (0.3 - 0.24 * t**0.5) * sin
    )
    tail = loft_rings(rings, make_material(model.tail_colour, "vanes", 0.1, pattern_side_m=0.2))
    return tail.apply_matrix(
        build_rotation_matrix(0, -tail_pitch), (0, -0.4 * model.length, 0.1 * body_radius)
    )


def _build_legs(model: BirdModel, rng: np.random.Generator, body_radius: float, height: float) -> list[Mesh]:
    has_long_legs, leg_material = model.legs > LONG_LEG_THRESHOLD, make_material(model.leg_colour)
    stride = model.legs * rng.uniform(-0.3, 0.3)
    raises_leg = has_long_legs and rng.random() < RAISED_LEG_PROBABILITY
    parts = []
    for side in (-1, 1):
        hip = stack_xyz(0.35 * side * body_radius, -0.2 * body_radius, height - 0.5 * body_radius)
        foot = stack_xyz(
            hip[0], side * stride, 0.5 * height if raises_leg and side > 0 else 0.05 * body_radius
        )
        ankle = (hip + foot) / 2 - (0, rng.uniform(0.03, 0.15) * model.legs + 0.5 * foot[2], 0)
        toes = [
            [foot, foot + body_radius * stack_xyz(x, y, 0)]
            for x, y in ((-0.25, 0.45), (0.25, 0.45), (0, -0.3))
        ]
        parts += [
            make_tube(
                [hip, hip + 0.7 * body_radius * normalize(ankle - hip)],
                (0.4 * body_radius, 0.12 * body_radius),
                make_material(model.belly_colour),
            ),
            make_tube([hip, ankle, foot], body_radius * np.array([0.1, 0.085, 0.065]), leg_material, 5),
            make_tube(toes, 0.04 * body_radius, leg_material, 3),
        ]
    return parts
