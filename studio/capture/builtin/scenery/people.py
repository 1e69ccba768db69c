"""Static pedestrians."""

import numpy as np

from studio.capture.builtin.materials import make_material
from studio.capture.builtin.mesh import stack_xyz
from studio.capture.builtin.primitives import make_ellipsoid, make_tube
from studio.capture.builtin.scenery.prop import Prop
from studio.capture.builtin.scenery.scenery import Scenery

_SKIN_COLOURS, _HAIR_COLOURS = ("#d8a888", "#b88058", "#6c4830"), ("#201814", "#5c4028", "#a08858")
_SHIRT_COLOURS = ("#e8e8e4", "#202228", "#b02828", "#2850a0", "#488858", "#d8b830", "#808488", "#30a0b0")
_TROUSER_COLOURS = ("#28344c", "#1c1c20", "#8c8068", "#586880")


def add_people(scenery: Scenery, count: int, max_distance_m: float) -> None:
    rng = scenery.rng
    distances, angles = rng.uniform(8, max_distance_m, count), rng.uniform(0, 2 * np.pi, count)
    positions = scenery.terrain.project_to_ground(distances * np.cos(angles), distances * np.sin(angles))
    scenery.scatter_props(
        [build_person(rng) for _ in range(8)],
        positions[scenery.terrain.is_dry(positions)],
        scale_range=(0.9, 1.08),
    )


def build_person(rng: np.random.Generator) -> Prop:
    skin, hair = make_material(rng.choice(_SKIN_COLOURS), gloss=0.1), make_material(rng.choice(_HAIR_COLOURS))
    shirt = make_material(
        rng.choice(_SHIRT_COLOURS), rng.choice(["plaster", "camouflage", "planks"]), pattern_side_m=1
    )
    side_signs, stride = np.array([[-1], [1]]), rng.uniform(0, 0.28)
    legs = stack_xyz(
        side_signs * np.array([0.09, 0.11, 0.11]),
        side_signs * stride * np.array([0, 0.6, 1]),
        [0.95, 0.5, 0.04],
    )
    arm_extension = rng.uniform(0, 1, (2, 1)) ** 3
    arms = stack_xyz(
        side_signs * np.array([0.19, 0.26, 0.22]),
        arm_extension * (0, 0.1, 0.4),
        (1.43, 1.15, 0.86) + arm_extension * (0, 0, 0.4),
    )
    return Prop.from_meshes(
        make_tube(
            legs,
            (0.095, 0.07, 0.05),
            make_material(rng.choice(_TROUSER_COLOURS), "plaster", pattern_side_m=1),
            8,
        ),
        make_ellipsoid(legs[:, -1] + (0, 0.05, 0), (0.11, 0.27, 0.11), hair, 0.7, 8),
        make_ellipsoid((0, 0, 1.19), (0.4, 0.25, 0.66), shirt, 0.6),
        make_tube(arms[:, :2], 0.055, shirt),
        make_tube(arms[:, 1:], (0.047, 0.033), skin if rng.random() < 0.5 else shirt),
        make_ellipsoid(arms[:, -1], (0.07, 0.1, 0.11), skin, 1, 6),
        make_tube([(0, 0, 1.48), (0, 0.01, 1.6)], 0.05, skin),
        make_ellipsoid((0, 0.015, 1.66), (0.16, 0.19, 0.23), skin, 0.9),
        make_ellipsoid((0, -0.012, 1.7), (0.175, 0.195, 0.19), hair, 0.9),
    )
