"""Assembles a drone from its airframe, rotors, accessories, and camera or payload."""

import numpy as np

from studio.capture.assets.catalogue import Catalogue
from studio.capture.assets.entries import DroneModel, ModelFile
from studio.capture.builtin.actors.airframes import (
    CARBON,
    FRAME_BUILDERS,
    GLASS,
    LEG_BUILDERS,
    METAL,
    RUBBER,
    AirframeSpec,
)
from studio.capture.builtin.actors.model_files import read_model
from studio.capture.builtin.actors.payloads import attach_payload, build_payload_mesh
from studio.capture.builtin.actors.randomization import randomize_drone_model
from studio.capture.builtin.actors.rotors import (
    ROTOR_SPEED_RAD_S,
    build_duct,
    build_motor,
    build_propeller,
    build_ring_guard,
)
from studio.capture.builtin.materials import make_material, scale_brightness
from studio.capture.builtin.mesh import (
    COLOUR,
    TRANSPARENCY,
    FloatArray,
    Mesh,
    NumericArrayLike,
    merge_meshes,
    stack_xyz,
)
from studio.capture.builtin.primitives import make_ellipsoid, make_tube, smooth_polyline
from studio.capture.scene.actors import Actor, RotorState

CAMOUFLAGE_PROBABILITY, LARGE_LED_PROBABILITY = 0.06, 0.12
NO_CAMERA_PROBABILITY, COLOURED_ROTOR_PROBABILITY = 0.35, 0.25  # for randomized models
LED_STRIP_PROBABILITY, CANOPY_PROBABILITY, EQUIPMENT_PROBABILITY = 0.25, 0.35, 0.25
_LED_STRIP_COLOURS = ("#50ff40", "#b0ff60", "#ff3020", "#4080ff", "#fff4e0", "#ffa020")


def build_drone_mesh(catalogue: Catalogue, actor: Actor, exposure_s: float) -> Mesh:
    """Return the mesh, in metres, of the drone `actor` and its payload. `exposure_s` sets the rotor blur."""
    model, rng = catalogue.drones[actor.model], np.random.default_rng(actor.seed)
    if isinstance(model, ModelFile):
        drone, underside_z = _load_custom_drone(model, rng)
    else:
        model = randomize_drone_model(model, rng) if actor.relative else model
        drone, underside_z = _build_procedural_drone(
            model, rng, exposure_s, not actor.payload, actor.relative, actor.rotors
        )
    if actor.payload:
        custom_payload = catalogue.payloads.get(actor.payload)
        payload = (
            read_model(custom_payload.file, custom_payload.up).apply_transform(
                scale=custom_payload.size_m / model.size_m
            )
            if custom_payload
            else build_payload_mesh(actor.payload, rng)
        )
        drone = merge_meshes(
            [
                drone,
                attach_payload(payload, rng, allow_sling=actor.payload != "sprayer").apply_transform(
                    (0, 0, underside_z)
                ),
            ]
        )
    return drone.apply_transform(scale=model.size_m)


def _load_custom_drone(model: ModelFile, rng: np.random.Generator) -> tuple[Mesh, float]:
    """Return the mesh read from `model.file`, and the z coordinate of its underside."""
    drone = read_model(model.file, model.up, is_flat=True)
    radial_distances = np.hypot(*drone.positions[:, :2].T)
    underside_z = drone.positions[radial_distances <= max(0.08, radial_distances.min()), 2].min()
    return drone.with_attribute(COLOUR, drone.vertices[:, COLOUR] * rng.uniform(0.6, 1.15)), float(
        underside_z
    )


def _build_procedural_drone(
    model: DroneModel,
    rng: np.random.Generator,
    exposure_s: float,
    with_camera: bool,
    is_randomized: bool,
    rotor_state: RotorState,
) -> tuple[Mesh, float]:
    """Return the mesh of the drone `model`, scaled to a span of 1, and the z coordinate of its underside."""
    pattern = "camouflage" if rng.random() < CAMOUFLAGE_PROBABILITY else "plain"
    shell_material = scale_brightness(
        make_material(rng.choice(model.colours), pattern, gloss=rng.uniform(0.2, 0.8)), rng.uniform(0.8, 1.05)
    )
    trim_material = shell_material if rng.random() < (0.8 if model.frame == "shell" else 0.3) else CARBON
    width, length, height = np.array(model.body) * rng.uniform(0.92, 1.1, 3)
    spec = AirframeSpec(
        rng,
        width,
        length,
        height,
        _compute_motor_positions(model),
        model.rotor_radius * rng.uniform(0.11, 0.135),
        shell_material,
        trim_material,
    )
    led_materials = [
        make_material(colour, emission=2.5)
        for colour in rng.choice(["#30ff50", "#ff3020", "#60ff30", "#4080ff"], 2)
    ]
    led_size = np.array([1, 1, 0.7]) * (
        rng.uniform(0.03, 0.06) if rng.random() < LARGE_LED_PROBABILITY else 0.012
    )
    parts = [*FRAME_BUILDERS[model.frame](spec), *LEG_BUILDERS[model.legs](spec)]
    parts += _build_rotors(model, spec, exposure_s, is_randomized, rotor_state)
    parts += [
        make_ellipsoid(
            motor_position * (0.88, 0.88, 1) - (0, 0, 0.03),
            led_size,
            led_materials[int(motor_position[1] > 0)],
            1,
            4,
        )
        for motor_position in spec.motor_positions
    ]
    if is_randomized:
        parts += _build_accessories(spec)
    if with_camera and not (is_randomized and rng.random() < NO_CAMERA_PROBABILITY):
        parts.append(_build_camera(model, spec))
    return merge_meshes(parts), -0.45 * height


def _compute_motor_positions(model: DroneModel) -> FloatArray:
    arm_count = max(model.rotors // 2, 3) if model.coaxial else model.rotors
    angles, arm_length = (np.arange(arm_count) + 0.5) * 2 * np.pi / arm_count, 0.5 - model.rotor_radius
    height_by_frame: dict[str, NumericArrayLike] = {
        "folding": np.where(np.cos(angles) > 0, 0.035, -0.005),
        "raised": 0.11,
        "plates": 0,
        "slab": 0,
    }
    return stack_xyz(
        arm_length * np.sin(angles) / model.stretch**0.5,
        arm_length * np.cos(angles) * model.stretch**0.5,
        height_by_frame.get(model.frame, 0.03),
    )


def _build_rotors(
    model: DroneModel, spec: AirframeSpec, exposure_s: float, is_randomized: bool, rotor_state: RotorState
) -> list[Mesh]:
    rng, radius = spec.rng, spec.motor_radius
    blade_material = (
        spec.sample_accent()
        if rng.random() < (0.5 if model.frame == "plates" else COLOURED_ROTOR_PROBABILITY * is_randomized)
        else spec.trim_material
        if model.frame == "shell"
        else RUBBER
    )
    # Smaller rotors have a higher angular speed.
    sweep_angle = (
        ROTOR_SPEED_RAD_S
        * exposure_s
        * rng.uniform(0.7, 1.3)
        * (0.12 / (model.rotor_radius * model.size_m)) ** 0.7
    )
    blades = build_propeller(
        model.rotor_radius, model.blades, 0 if rotor_state == "stopped" else sweep_angle, blade_material
    )
    motor = build_motor(radius, METAL if rng.random() < 0.5 else RUBBER)
    build_guard = {"rings": build_ring_guard, "ducts": build_duct}.get(model.guards)
    parts = []
    for index, motor_position in enumerate(spec.motor_positions):
        for side in (1, -1) if model.coaxial else (1,):
            base = motor_position - (0, 0, 1.4 * radius * (side < 0))
            top = base + np.array([0, 0, 1.6 * radius * side])
            rotor = blades.apply_transform(top, rng.uniform(0, np.pi))
            parts.append(motor.apply_matrix(np.diag([1.0, 1, side]), base))
            if rotor_state == "blurred":
                parts.append(rotor.with_hinge(top, (0, 0, side * (-1) ** index)))
            elif rotor_state == "stopped":
                parts.append(rotor.with_attribute(TRANSPARENCY, 0))
        if build_guard:
            parts.append(
                build_guard(1.06 * model.rotor_radius, spec.trim_material).apply_transform(
                    motor_position, -np.arctan2(motor_position[0], motor_position[1])
                )
            )
    return parts


def _build_camera(model: DroneModel, spec: AirframeSpec) -> Mesh:
    body = merge_meshes(
        [
            make_ellipsoid(
                (0, 0, 0),
                (0.066, 0.06, 0.056),
                spec.trim_material if spec.rng.random() < 0.5 else METAL,
                0.45,
            ),
            make_tube(stack_xyz(0, [0.02, 0.043, 0.043, 0.04], 0), (0.022, 0.022, 0.018, 0.017), RUBBER, 12),
            make_ellipsoid((0, 0.038, 0), (0.036, 0.012, 0.036), GLASS, 1, 10),
        ]
    )
    length, height = spec.length, spec.height
    if model.frame in ("toy", "slab"):  # fixed under the nose
        return body.apply_transform((0, 0.38 * length, -0.3 * height), scale=0.85)
    if model.frame == "plates" or model.guards == "ducts":  # fixed on top, as on a racing drone
        return body.apply_transform((0, 0.36 * length, 0.45 * height + 0.02), scale=1.4)
    yoke = make_tube(
        smooth_polyline(
            [(0, -0.02, 0.075), (0, -0.045, 0.03), (0, -0.045, 0), (0.045, -0.04, 0), (0.04, 0, 0)], 1
        ),
        0.009,
        METAL,
    )
    if model.frame == "folding":
        return merge_meshes([body, yoke]).apply_transform((0, 0.43 * length, -0.24 * height), scale=0.95)
    y_fraction = 0.36 if model.frame == "raised" else 0.12
    return merge_meshes([body, yoke]).apply_transform(
        (0, y_fraction * length, -0.5 * height - 0.06), spec.rng.uniform(-0.5, 0.5), 1.15
    )


def _build_accessories(spec: AirframeSpec) -> list[Mesh]:
    """Return the meshes of randomly selected accessories: LED strips, a canopy and underslung equipment."""
    rng, parts = spec.rng, []
    body_size = np.array([spec.width, spec.length, spec.height])
    if rng.random() < LED_STRIP_PROBABILITY:
        start_fraction = rng.uniform(0.35, 0.85)
        strips, radius = spec.get_arm_points([start_fraction, 1]), rng.uniform(0.014, 0.03)
        front_material, back_material = (
            make_material(hex_colour, emission=rng.uniform(0.6, 2.5))
            for hex_colour in rng.choice(_LED_STRIP_COLOURS, 2)
        )
        for strip in strips:
            parts.append(make_tube(strip, radius, front_material if strip[-1, 1] > 0 else back_material))
    if rng.random() < CANOPY_PROBABILITY:
        material = spec.sample_accent() if rng.random() < 0.6 else CARBON
        parts.append(
            make_ellipsoid(
                body_size * (0, 0, 0.4), body_size * rng.uniform(0.5, 1, 3), material, rng.uniform(0.5, 1)
            )
        )
    if rng.random() < EQUIPMENT_PROBABILITY:
        for _ in range(rng.integers(2, 6)):
            position = (*rng.normal(0, 0.045, 2), -spec.height / 2 - rng.uniform(0, 0.15))
            material = (RUBBER, CARBON, METAL, spec.sample_accent())[rng.integers(4)]
            parts.append(make_ellipsoid(position, rng.uniform(0.04, 0.15, 3), material, 0.35, 8))
            parts.append(make_tube([(0, 0, 0), position], 0.008, CARBON, 4))
    return parts
