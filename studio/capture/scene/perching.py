"""Assignment of perching birds to a site's perch positions."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from studio.capture.scene.actors import Actor

NO_PERCHES = np.empty((0, 3))
_MIN_SEPARATION_M = 1.0
_HEIGHT_WEIGHT = 2.5  # height error outweighs horizontal error, since it moves a bird out of view


def compute_perch_offsets(
    actors: Iterable[Actor], perches: NDArray[np.floating]
) -> dict[str, NDArray[np.floating]]:
    """Return, by actor name, the translation that moves each `perch` path to its nearest unused perch.

    `perches` has shape (N, 3). If all perches are used, the translation moves the path to the ground.
    """
    offsets = {}
    for actor in (actor for actor in actors if actor.path.kind == "perch"):
        anchor = np.array(actor.path.get_anchor())
        distances = np.linalg.norm((perches - anchor) * (1, 1, _HEIGHT_WEIGHT), axis=1)
        perch = perches[distances.argmin()] if len(perches) else anchor * (1, 1, 0)
        offsets[actor.name] = perch - anchor
        perches = perches[np.linalg.norm(perches - perch, axis=1) > _MIN_SEPARATION_M]
    return offsets
