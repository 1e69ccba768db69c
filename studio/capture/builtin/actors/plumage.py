"""The markings of a resting bird, as vertex colours."""

from dataclasses import dataclass

import numpy as np

from studio.capture.assets.entries import BirdModel
from studio.capture.builtin.materials import Material, blend_colours, make_material, scale_brightness
from studio.capture.builtin.mesh import FloatArray, smoothstep

PATCH_PROBABILITY = 0.25  # the probability of each patch in `_PATCH_REGIONS`
_PATCH_COLOURS = ("#f0eee8", "#e8e4d8", "#18181a", "#1c1c20", "#7c4424", "#b89c6c", "#70747c")
_BRIGHT_PATCH_COLOURS = ("#c83020", "#e8c020", "#d87020", "#2c68c0", "#489038")
# Each is (axial centre, axial half-extent, dorsal centre, dorsal half-extent). The axial coordinate is 0 at
# the tail, 1 at the shoulder, 2 at the nape and 3 at the beak. The dorsal one is -1 below and 1 above.
_PATCH_REGIONS = (
    (2.5, 0.6, 1, 0.6),  # cap
    (2.45, 0.35, -0.15, 0.4),  # cheek
    (2.6, 0.6, 0.25, 0.2),  # eye stripe
    (2.1, 0.7, -1, 0.6),  # throat
    (1.5, 0.25, 0, 2),  # collar
    (0.95, 0.35, -0.8, 0.9),  # breast
    (0.05, 0.2, 0, 2),  # rump
)


@dataclass(frozen=True)
class Plumage:
    """The markings and proportions of one bird, common to all its postures."""

    model: BirdModel
    patches: list[tuple[int, Material]]
    wing_bars: list[tuple[float, Material]]
    countershading_level: float
    girth_scale: float
    crest_length: float
    noise_seed: int

    def compute_body_materials(self, axial: FloatArray, dorsal: FloatArray) -> Material:
        """Return the material of each body vertex at the coordinates `axial` and `dorsal`.

        `axial` runs from 0 at the tail to 3 at the beak, and `dorsal` from -1 at the belly to 1 at the back.
        """
        model, level = self.model, self.countershading_level
        dorsal_weight = smoothstep(dorsal + 0 * axial, level - 0.25, level + 0.25)
        materials = blend_colours(
            self._make_feather_material(model.belly_colour), make_material(model.back_colour), dorsal_weight
        )
        materials = blend_colours(
            materials, make_material(model.head_colour), smoothstep(axial + 0.3 * dorsal, 1.1, 1.6)
        )
        for region_index, patch_material in self.patches:
            axial_centre, axial_extent, dorsal_centre, dorsal_extent = _PATCH_REGIONS[region_index]
            distance = np.hypot(
                (axial - axial_centre) / axial_extent, (dorsal - dorsal_centre) / dorsal_extent
            )
            materials = blend_colours(materials, patch_material, smoothstep(distance, 1.15, 0.8))
        return self._add_mottling(materials, 0.3)

    def compute_wing_materials(self, axial: FloatArray, dorsal: FloatArray) -> Material:
        """Return the material of each wing vertex. `axial` is 0 at the shoulder and 1 at the wing tip."""
        model, slanted_position = self.model, axial - 0.12 * dorsal
        materials = blend_colours(
            self._make_feather_material(model.wing_colour),
            make_material(model.flight_feather_colour),
            smoothstep(slanted_position, 0.45, 0.6),
        )
        materials = blend_colours(
            materials, make_material(model.tip_colour), smoothstep(slanted_position, 0.72, 0.82)
        )
        for centre, bar_material in self.wing_bars:
            materials = blend_colours(
                materials, bar_material, smoothstep(np.abs(slanted_position - centre), 0.06, 0.02)
            )
        feather_edges = 1 + 0.3 * np.sin(11 * dorsal) * smoothstep(slanted_position, 0.35, 0.55) * (
            0.3 + model.mottling
        )
        return self._add_mottling(scale_brightness(materials, feather_edges), 0.55)

    def _make_feather_material(self, colour: str) -> Material:
        return make_material(colour, "feathers", gloss=0.08, pattern_side_m=0.1 + 0.25 * self.model.mottling)

    def _add_mottling(self, materials: Material, strength: float) -> Material:
        noise = np.random.default_rng(self.noise_seed).normal(size=materials.shape[:-1])
        return scale_brightness(
            materials, np.exp(np.minimum(noise, 1.5) * (0.04 + strength * self.model.mottling))
        )


def sample_plumage(model: BirdModel, rng: np.random.Generator, is_randomized: bool) -> Plumage:
    """Return a random plumage for `model`.

    It can have patches, wing bars and a crest only if `is_randomized` is true.
    """
    palette = [
        make_material(colour)
        for colour in (*rng.choice(_PATCH_COLOURS, 3), rng.choice(_BRIGHT_PATCH_COLOURS))
    ]
    has_patch = rng.random(len(_PATCH_REGIONS)) < PATCH_PROBABILITY * is_randomized
    bar_centres = rng.uniform(0.2, 0.6, rng.integers(3) * is_randomized)
    return Plumage(
        model=model,
        patches=[(int(index), palette[rng.integers(len(palette))]) for index in np.flatnonzero(has_patch)],
        wing_bars=[(centre, palette[0]) for centre in bar_centres],
        countershading_level=rng.uniform(-0.1, 0.5),
        girth_scale=rng.uniform(1, 1.3),
        crest_length=rng.uniform(0.8, 1.8) if is_randomized and rng.random() < 0.12 else 0,
        noise_seed=int(rng.integers(2**32)),
    )
