"""Domain randomization of the catalogue's drone and bird models."""

from typing import Any

import numpy as np

from studio.capture.assets.entries import BirdModel, DroneModel

_PLUMAGE_COLOURS = (
    "#f0f0ec",
    "#e0dcd0",
    "#a0a4ac",
    "#6c7078",
    "#1c1c20",
    "#2c2824",
    "#5c4430",
    "#94744c",
    "#c4ac84",
)
_BRIGHT_PLUMAGE_COLOURS = ("#c83820", "#e0b020", "#3060b0", "#588838", "#e09890", "#c86828")
_DRONE_COLOURS = (
    "#f2f2f0",
    "#f2f2f0",
    "#e8e8ea",
    "#1c1c1e",
    "#26272a",
    "#44474c",
    "#74777c",
    "#b82420",
    "#2858a8",
    "#48a030",
    "#e0a018",
)


def randomize_bird_model(model: BirdModel, rng: np.random.Generator) -> BirdModel:
    """Return a copy of `model` with its proportions varied by up to 30 % and up to three random colours."""
    proportions = {
        name: getattr(model, name) * rng.uniform(0.7, 1.3)
        for name in ("length", "girth", "beak", "chord", "tail", "sweep", "neck", "legs")
    }
    dorsal_colour, ventral_colour, marking_colour = rng.choice(_PLUMAGE_COLOURS, 3)
    marking_colour = rng.choice(_BRIGHT_PLUMAGE_COLOURS) if rng.random() < 0.15 else marking_colour
    ventral_colour = dorsal_colour if rng.random() < 0.5 else ventral_colour
    colours = {
        **dict.fromkeys(("back", "wing"), dorsal_colour),
        **dict.fromkeys(("belly", "underwing"), ventral_colour),
        **{
            part: rng.choice([dorsal_colour, ventral_colour, marking_colour])
            for part in ("head", "flight_feather", "tip", "tail")
        },
    }
    plumage = {f"{part}_colour": str(colour) for part, colour in colours.items()}
    return model.model_copy(
        update={**proportions, **plumage, "tip": rng.random(), "mottling": rng.random() ** 2}
    )


def randomize_drone_model(model: DroneModel, rng: np.random.Generator) -> DroneModel:
    """Return a copy of `model` with random proportions and colours, and possibly other legs and guards."""
    changes: dict[str, Any] = {
        "body": tuple(np.array(model.body) * rng.uniform(0.6, 1.4, 3)),
        "rotor_radius": model.rotor_radius * rng.uniform(0.7, 1.05),
        "stretch": rng.uniform(0.8, 1.2),
        "colours": _DRONE_COLOURS,
    }
    if rng.random() < 0.5:
        changes["legs"] = rng.choice(["none", "none", "feet", "hoops", "skids", "stilts"])
    if model.rotors == 4 and rng.random() < 0.3:
        changes["guards"] = "rings"
    return model.model_copy(update=changes)
