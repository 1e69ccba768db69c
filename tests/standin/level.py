"""The contents of the fake AirSim server's level: cuboids in north-east-down coordinates."""

import math
import zlib
from dataclasses import dataclass, field

import numpy as np

GROUND_DOWN_M = 2.0  # the player start is not on the ground
VEHICLE_ORIGIN = np.array([3.0, -4.0, 0.5])  # nor is it where the vehicle spawns
IDENTITY_QUATERNION = (1.0, 0.0, 0.0, 0.0)

# Each component is a mesh's name, its centre, its half sizes and its colour as red, green and blue.
DRONE_RED, BIRD_WHITE = (200, 30, 30), (250, 250, 235)
_DRONE = [
    ("Body", (0, 0, 0), (0.12, 0.12, 0.1), DRONE_RED),
    ("ArmsA", (0, 0, -0.04), (0.3, 0.03, 0.025), DRONE_RED),
    ("ArmsB", (0, 0, -0.04), (0.03, 0.3, 0.025), DRONE_RED),
]
_BIRD = [
    ("Trunk", (0, 0, 0), (0.25, 0.07, 0.07), BIRD_WHITE),
    ("Wings", (0, 0, 0), (0.1, 0.45, 0.02), BIRD_WHITE),
]
MESHES = {
    "SM_Drone": _DRONE,
    "SM_Gull": _BIRD,
    "SM_Crate": [("Crate", (0, 0, 0), (0.15, 0.15, 0.15), (150, 110, 50))],
    "SM_BirdBath": [("Bowl", (0, 0, 0), (0.5, 0.5, 0.4), (120, 120, 120))],
}
BLUEPRINTS = {
    "BP_Crow": _BIRD,
    "BP_Flock": [
        (f"Member{n}", (0.8 * n, 0.8 * n, 0.7 * n), (0.2, 0.2, 0.08), BIRD_WHITE) for n in (-1, 0, 1)
    ],
}
LEVELS = {"Plain": (70, 120, 60), "Desert": (190, 160, 100)}  # and the colour of their ground


@dataclass
class LevelActor:
    components: list
    position: tuple
    orientation: tuple = IDENTITY_QUATERNION
    scale: tuple = (1, 1, 1)
    movable: bool = True
    spawned: bool = False
    parent: str | None = None  # a child actor moves with its parent
    skeletal: bool = False
    stencil: int | None = None  # AirSim and Colosseum: one id for the actor
    indices: dict = field(default_factory=dict)  # Cosys: one for each registered component


def hash_stencil_id(name):
    """Return the initial segmentation id, from 1 to 255, of the actor `name`.

    The hash ignores digits, so Drone_1 and Drone_10 get the same id.
    """
    return 1 + zlib.crc32("".join(c for c in name.lower() if not c.isdigit()).encode()) % 255


def create_actors():
    actors = {
        "Ground": LevelActor([], (0, 0, GROUND_DOWN_M), movable=False),
        "Drone_1": LevelActor(_DRONE, (8, 1, -1)),
        "Drone_10": LevelActor(_DRONE, (8, 3, -1)),
        "BP_Crow_C_0": LevelActor(_BIRD, (9, -2, -2)),
        "Swarm": LevelActor(BLUEPRINTS["BP_Flock"], (0, 0, 900)),
    }
    for index, bearing in enumerate((0.35, 1.9, 3.3, 5.0)):
        tower = [("Walls", (0, 0, 0), (1.2, 1.2, 14), (90, 95, 110))]
        actors[f"Tower_{index}"] = LevelActor(
            tower, (24 * math.cos(bearing), 24 * math.sin(bearing), -12), movable=False
        )
    return actors


def to_rotation_matrix(quaternion):
    w, x, y, z = quaternion
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def multiply_quaternions(a, b):
    return (
        a[0] * b[0] - np.dot(a[1:], b[1:]),
        *(a[0] * np.array(b[1:]) + b[0] * np.array(a[1:]) + np.cross(a[1:], b[1:])),
    )


def euler_to_quaternion(yaw, pitch, roll):
    (cy, sy), (cp, sp), (cr, sr) = (
        (math.cos(math.radians(a) / 2), math.sin(math.radians(a) / 2)) for a in (yaw, pitch, roll)
    )
    return multiply_quaternions(multiply_quaternions((cy, 0, 0, sy), (cp, 0, sp, 0)), (cr, sr, 0, 0))
