"""Schemas of catalogue entries. The files in `resources/catalogues/` document their keys."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from studio.capture.frozen_model import Fraction, OneOrMany
from studio.capture.toml_config import TomlTable

MAX_BACKDROP_IMAGES = 500

Colour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]
Size = Annotated[float, Field(ge=0.02, le=30)]
Proportion = Annotated[float, Field(ge=0.01, le=1)]


class DroneModel(TomlTable):
    size_m: Size
    rotors: int = Field(ge=3, le=12)
    rotor_radius: float = Field(ge=0.03, le=0.25)
    body: tuple[Proportion, Proportion, Proportion]
    frame: Literal["shell", "folding", "plates", "hub", "raised", "toy", "slab"]
    legs: Literal["none", "feet", "hoops", "tall-hoops", "skids", "stilts"] = "none"
    guards: Literal["none", "rings", "ducts"] = "none"
    blades: int = Field(default=2, ge=2, le=5)
    coaxial: bool = False
    stretch: float = Field(default=1, ge=0.6, le=1.6)
    payloads: OneOrMany[str] = ()
    colours: OneOrMany[Colour] = Field(min_length=1)
    by_name_only: bool = Field(default=False, exclude=True)


class BirdModel(TomlTable):
    size_m: Size
    length: Proportion
    girth: Proportion
    neck: Fraction = 0
    beak: Proportion
    legs: Proportion
    chord: Proportion
    sweep: Fraction
    tip: Fraction
    tail: Proportion
    tail_shape: float = Field(default=0, ge=-1, le=1)
    flap_hz: float = Field(gt=0, le=60)
    glide_share: Fraction
    mottling: Fraction = 0.2
    head_colour: Colour
    back_colour: Colour
    belly_colour: Colour
    wing_colour: Colour
    underwing_colour: Colour
    flight_feather_colour: Colour
    tip_colour: Colour
    tail_colour: Colour
    beak_colour: Colour
    leg_colour: Colour
    swim_share: Fraction = Field(default=0, exclude_if=lambda fraction: not fraction)
    by_name_only: bool = Field(default=False, exclude=True)


class ModelFile(TomlTable):
    """A custom drone or payload mesh. `size_m` is its longest side, and `up` its vertical axis."""

    file: Path
    size_m: Size
    up: Literal["x", "y", "z"] | None = None
    payloads: OneOrMany[str] = ()


class BackdropImages(TomlTable):
    """A catalogue entry for a site made of image `files`, which are 360° panoramas if `panorama` is set.

    `horizons` maps a flat image's file name to its horizon's row, as a fraction of its height.
    """

    files: OneOrMany[Path] = Field(min_length=1, max_length=MAX_BACKDROP_IMAGES)
    panorama: bool = False
    horizons: dict[str, float] = Field(default_factory=dict, exclude_if=lambda horizons: not horizons)
    by_name_only: bool = Field(default=False, exclude=True)  # used only by plans that list it
