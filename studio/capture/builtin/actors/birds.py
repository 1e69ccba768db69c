"""Flying and perched birds, modelled with a wingspan of 1. Axes are right, forward and up."""

import math

import numpy as np

from studio.capture.assets.entries import BirdModel
from studio.capture.builtin.materials import Material, blend_colours, make_material
from studio.capture.builtin.mesh import (
    COLOUR,
    FloatArray,
    Mesh,
    merge_meshes,
    norm,
    normalize,
    smoothstep,
    stack_xyz,
)
from studio.capture.builtin.primitives import (
    loft_rings,
    make_ellipsoid,
    make_surface,
    make_tube,
    sample_circle,
    smooth_polyline,
)
from studio.capture.scene.rig import build_rotation_matrix

WING_ANGLE_RANGE_RAD = -0.8, 1.08
_GLIDE_CYCLE_S = 5.0
_MIN_GLIDE_SPEED_M_S = 4  # no bird glides below this speed, as when landing
_SLOTTED_TIP_THRESHOLD = 0.5
EYE_MATERIAL = make_material("#080808", gloss=1)


def compute_wing_angles(model: BirdModel, times_s: FloatArray, velocity: FloatArray) -> FloatArray:
    """Return wing angles in radians at `times_s`. Flapping alternates with gliding, except in a climb."""
    flap_gate = np.sin(2 * np.pi * times_s / _GLIDE_CYCLE_S) + math.cos(math.pi * model.glide_share)
    amplitude = np.clip(0.5 + 3 * flap_gate + velocity[2] + 9 * (norm(velocity) < _MIN_GLIDE_SPEED_M_S), 0, 1)
    return 0.14 + 0.9 * amplitude * np.sin(2 * np.pi * model.flap_hz * times_s)


def build_flying_bird(model: BirdModel, seed: int, is_low_detail: bool = False) -> Mesh:
    """Return the mesh, in metres, of the bird `model` with spread wings.

    `is_low_detail` reduces the face count, for large flocks.
    """
    rng = np.random.default_rng(seed)
    head_position = np.array([0.42 * model.length + model.neck, 0.12 * model.girth])
    parts = [
        *_build_body(model, head_position, 0, is_low_detail),
        _build_tail(model, rng.uniform(0.2, 0.7), is_low_detail),
        merge_meshes(
            _build_wing(model, 0.14 * rng.random() ** 2, rng.uniform(0.01, 0.065), is_low_detail)
        ).with_mirror_copy(),
    ]
    if model.legs > 0.15 and not is_low_detail:  # long legs trail behind the body
        leg = stack_xyz(
            0.012,
            -0.3 * model.length - np.array([0, 0.5, 1]) * model.legs,
            -0.5 * model.girth - np.array([0, 0.012, 0.016]),
        )
        parts.append(
            make_tube(leg, (0.007, 0.004, 0.003), make_material(model.leg_colour), 5).with_mirror_copy()
        )
    return _randomize_size_and_brightness(merge_meshes(parts), model, rng)


def build_perched_bird(model: BirdModel, seed: int) -> Mesh:
    """Return the mesh, in metres, of the bird `model` with folded wings and its feet at the origin."""
    rng, length, body_radius = np.random.default_rng(seed), model.length, model.girth
    pitch = rng.uniform(0.3, 0.55) if model.neck > 0.1 or model.tip < 0.2 else rng.uniform(0.5, 0.95)
    head_position = np.array([0.36 * length, 0.45 * body_radius]) + (
        model.neck + 0.25 * body_radius
    ) * np.array([math.sin(pitch), math.cos(pitch)])
    t = np.linspace(0, 1, 12)[:, None]
    depth = body_radius * np.sin(np.pi * np.clip(t, 0.01, 0.99) ** 0.6) * 0.82
    cos, sin = sample_circle(8)
    rings = stack_xyz(
        body_radius * (0.95 - 0.85 * t**2 - 0.3 * sin * depth / body_radius) + 0.22 * depth * cos,
        0.2 * length - t * (0.85 + 0.25 * (1 - model.tip)) * length,
        body_radius * (0.05 + 0.2 * t) + depth * sin,
    )
    materials = blend_colours(
        _make_feather_material(model, model.wing_colour),
        make_material(model.flight_feather_colour),
        smoothstep(t, 0.45, 0.6),
    )
    folded_wings = loft_rings(
        rings, blend_colours(materials, make_material(model.tip_colour), smoothstep(t, 0.72, 0.8))
    ).with_mirror_copy()
    height = model.legs * 0.85 + 1.2 * body_radius
    body = merge_meshes(
        [*_build_body(model, head_position, pitch, False), _build_tail(model, 0.08, False), folded_wings]
    )
    leg = stack_xyz(
        0.4 * body_radius,
        [-0.3 * body_radius, -0.55 * body_radius, 0, 0.45 * body_radius],
        [height, 0.55 * height, 0.003, 0.002],
    )
    legs = make_tube(
        leg, body_radius * np.array([0.3, 0.075, 0.065, 0.04]), make_material(model.leg_colour), 5
    ).with_mirror_copy()
    return _randomize_size_and_brightness(
        merge_meshes([body.apply_matrix(build_rotation_matrix(0, pitch), (0, 0, height)), legs]), model, rng
    )


def _randomize_size_and_brightness(bird: Mesh, model: BirdModel, rng: np.random.Generator) -> Mesh:
    brightness, scale = rng.uniform(0.8, 1.1), rng.uniform(0.9, 1.1)
    return bird.with_attribute(COLOUR, bird.vertices[:, COLOUR] * brightness).apply_transform(
        scale=model.size_m * scale
    )


def _make_feather_material(model: BirdModel, colour: str) -> Material:
    """Return a feather material whose pattern size grows with `model.mottling`."""
    return make_material(colour, "feathers", gloss=0.12, pattern_side_m=0.06 + 0.3 * model.mottling)


def _build_body(model: BirdModel, head_position: FloatArray, pitch: float, is_low_detail: bool) -> list[Mesh]:
    """Return the meshes of a bird's body, beak and, unless `is_low_detail`, eyes.

    `head_position` is (y, z). The beak is horizontal once the body is rotated by `pitch` radians.
    """
    length, body_radius = model.length, model.girth
    head_radius = (0.36 if model.neck > 0.1 else 0.55) * body_radius
    beak_direction = np.array([math.cos(pitch), -math.sin(pitch)])
    shoulder = np.array([0.24 * length, -0.1 * body_radius])
    sections = [
        (-0.56 * length, 0, 0.12 * body_radius),
        (-0.36 * length, -0.12 * body_radius, 0.62 * body_radius),
        (-0.12 * length, -0.35 * body_radius, 1.02 * body_radius),
        (0.1 * length, -0.33 * body_radius, 1.08 * body_radius),
        (*shoulder, 0.72 * body_radius),
        (*(shoulder + 0.3 * (head_position - shoulder)), 1.05 * head_radius),
        (*(head_position - 0.25 * (head_position - shoulder)), 0.8 * head_radius),
        (*head_position, 1.15 * head_radius),
        (*(head_position + 0.9 * head_radius * beak_direction), 0.85 * head_radius),
        (*(head_position + 1.45 * head_radius * beak_direction), 0.28 * head_radius),
    ]
    y, z, radii = np.array(sections).T if is_low_detail else smooth_polyline(sections, 1).T
    spine, (cos, sin) = stack_xyz(0, y, z), sample_circle(4 if is_low_detail else 14)
    tangents = normalize(np.gradient(spine, axis=0))
    up_vectors = stack_xyz(0, -tangents[:, 2], tangents[:, 1])
    rings = spine[:, None] + radii[:, None, None] * (
        cos[:, None] * (1, 0, 0) + sin[:, None] * up_vectors[:, None]
    )
    materials = blend_colours(
        _make_feather_material(model, model.belly_colour),
        make_material(model.back_colour),
        smoothstep(sin, -0.2, 0.4)[None],
    )
    materials = blend_colours(
        materials,
        make_material(model.head_colour),
        smoothstep(np.linspace(0, 1, len(y)), 0.38, 0.52)[:, None],
    )
    beak = (
        head_position
        + np.array(
            [1.15 * head_radius, 1.2 * head_radius + 0.6 * model.beak, 1.2 * head_radius + model.beak]
        )[:, None]
        * beak_direction
    )
    beak[-1, 1] -= 0.1 * model.beak
    parts = [
        loft_rings(rings, materials),
        make_tube(
            stack_xyz(0, *beak.T),
            head_radius * np.array([0.42, 0.26, 0.02]),
            make_material(model.beak_colour, gloss=0.3),
            3 if is_low_detail else 6,
        ),
    ]
    eyes = stack_xyz(
        np.array([-0.84, 0.84]) * head_radius,
        *(
            head_position
            + 0.55 * head_radius * beak_direction
            + 0.3 * head_radius * beak_direction[::-1] * (-1, 1)
        ),
    )
    return (
        parts
        if is_low_detail
        else [*parts, make_ellipsoid(eyes, [0.3 * head_radius] * 3, EYE_MATERIAL, 1, 6)]
    )


def _build_tail(model: BirdModel, fan_angle: float, is_low_detail: bool) -> Mesh:
    u = np.linspace(-1, 1, 3 if is_low_detail else 13)[:, None]
    v = np.array([0, 1] if is_low_detail else [0, 0.5, 1])
    outline = 1 - 0.6 * abs(model.tail_shape) * (np.abs(u) if model.tail_shape > 0 else 1 - u**4)
    feather_length = (
        v * (model.tail * outline + 0.14 * model.length) * (1 - 0.04 * (np.arange(len(u)) % 2)[:, None])
    )
    fan_angle *= 1 - 0.6 * max(model.tail_shape, 0)
    fan = stack_xyz(
        u * 0.4 * model.girth + feather_length * np.sin(fan_angle * u),
        -0.38 * model.length - feather_length * np.cos(fan_angle * u),
        0.3 * model.girth * (0.5 - u**2),
    )
    return make_surface(fan, make_material(model.tail_colour, "vanes", 0.1, pattern_side_m=0.2))


def _build_wing(model: BirdModel, extra_sweep: float, arch_height: float, is_low_detail: bool) -> list[Mesh]:
    """Return the meshes of the right wing.

    The wing tip has separate primary feathers if `model.tip` exceeds `_SLOTTED_TIP_THRESHOLD` and
    `is_low_detail` is false.
    """
    has_slotted_tip = model.tip > _SLOTTED_TIP_THRESHOLD and not is_low_detail
    span_fraction = np.linspace(0, 0.86 if has_slotted_tip else 1, 6 if is_low_detail else 33)[:, None]
    outer_fraction = np.clip((span_fraction - 0.42) / 0.58, 0, 1)
    chord = (
        model.chord
        * (1.002 - outer_fraction ** (1.6 + 4 * model.tip)) ** 0.75
        * (0.88 + 0.12 * smoothstep(span_fraction, 0, 0.25))
    )
    chord *= 1 - 0.035 * (np.arange(len(span_fraction)) % 2)[:, None]  # a scalloped trailing edge
    wrist = (0.03 + extra_sweep / 2) * np.sin(np.pi * np.minimum(span_fraction / 0.84, 1))
    leading_edge = (
        0.17 * model.length
        + wrist
        - (model.sweep + extra_sweep + 0.3 * model.tip * model.chord * outer_fraction**4)
        * outer_fraction**1.7
    )
    cos, sin = sample_circle(4 if is_low_detail else 12)
    arch = 0.3 * model.girth + arch_height * np.sin(np.pi * span_fraction)
    thickness = 0.05 * chord * (1.1 - span_fraction) * sin * (1 + 0.8 * cos)
    rings = stack_xyz(
        0.02 + 0.48 * span_fraction,
        leading_edge + chord * (cos - 1) / 2,
        arch + 0.07 * chord * (1 - cos**2) + thickness,
    )

    coverts = blend_colours(
        make_material(model.underwing_colour, "vanes", 0.1), make_material(model.wing_colour), (sin > 0)[None]
    )
    materials = blend_colours(
        coverts,
        make_material(model.flight_feather_colour),
        np.maximum(smoothstep(cos, 0.3, -0.3), smoothstep(span_fraction, 0.55, 0.7)),
    )
    materials = blend_colours(
        materials,
        make_material(model.tip_colour),
        np.maximum(smoothstep(span_fraction, 0.72, 0.84), 0.5 * model.mottling * (cos < -0.9)),
    )
    parts = [loft_rings(rings, materials)]
    if has_slotted_tip:
        feather_fraction, t = np.linspace(0, 1, 6)[:, None, None], np.linspace(0, 1, 5)[:, None]
        angle = 0.12 - 0.95 * feather_fraction
        feather_length = t * (0.135 - 0.05 * (feather_fraction - 0.25) ** 2)
        lateral_offset = np.array([-1, 1]) * 0.075 * model.chord * (1.02 - t**3)
        x = 0.368 - 0.02 * feather_fraction + feather_length * np.cos(angle) - lateral_offset * np.sin(angle)
        y = (
            leading_edge[-3]
            - (0.08 + 0.68 * feather_fraction) * chord[-3]
            + feather_length * np.sin(angle)
            + lateral_offset * np.cos(angle)
        )
        parts.append(
            make_surface(
                stack_xyz(x, y, arch[-4] + 0.008 + 0.02 * t**2 * (1 - feather_fraction)),
                make_material(model.tip_colour, gloss=0.1),
            )
        )
    # The rotation grows toward the tip, which bends the wing.
    return [
        part.with_hinge((0.02, 0, 0.3 * model.girth), stack_xyz(0, -0.63 - 1.14 * part.positions[:, 0], 0))
        for part in parts
    ]
