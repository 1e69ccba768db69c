"""Facade textures, each of one bay of one floor."""

from typing import NamedTuple

import numpy as np

from studio.dataset.media.images import ImageArray

_TEXTURE_SIDE_PX = 128


class _WindowDesign(NamedTuple):
    """A window's dimensions, as fractions of the bay's width and the floor's height."""

    width: float
    sill_height: float
    head_height: float
    pane_counts: tuple[int, int]
    frame_width: float = 0.02
    is_arched: bool = False
    surround_width: float = 0  # a light stone border
    has_shutters: bool = False
    spandrel_brightness: float = 1  # of the wall between vertically adjacent windows


WINDOW_DESIGNS = {
    "sash": _WindowDesign(0.42, 0.26, 0.8, (2, 2), surround_width=0.035),
    "arched": _WindowDesign(0.48, 0.22, 0.86, (2, 3), is_arched=True, surround_width=0.045),
    "paired": _WindowDesign(0.68, 0.28, 0.78, (3, 1), surround_width=0.02),
    "shuttered": _WindowDesign(0.34, 0.3, 0.76, (2, 3), has_shutters=True, surround_width=0.02),
    "french": _WindowDesign(0.6, 0.06, 0.78, (2, 1)),
    "piers": _WindowDesign(0.64, 0.3, 0.92, (2, 1), spandrel_brightness=0.4),
    "grid": _WindowDesign(0.78, 0.24, 0.86, (1, 1), frame_width=0.015),
    "ribbon": _WindowDesign(1, 0.36, 0.86, (2, 1), frame_width=0.012),
    "curtain": _WindowDesign(1, 0.2, 1, (2, 1), frame_width=0.012, spandrel_brightness=0.55),
    "sheer": _WindowDesign(1, 0, 1, (1, 1), frame_width=0.012),
    "shop": _WindowDesign(0.84, 0.1, 0.68, (2, 1), frame_width=0.025),
    "vehicle": _WindowDesign(0.92, 0.45, 0.85, (1, 1), frame_width=0.006),
}


def generate_window_layers() -> ImageArray:
    """Return one texture layer for each design in `WINDOW_DESIGNS`.

    The four channels are wall brightness, glass mask, frame mask and ambient occlusion.
    """
    return np.clip(
        255 * np.array([_render_window(design) for design in WINDOW_DESIGNS.values()]), 0, 255
    ).astype(np.uint8)


def _render_window(design: _WindowDesign) -> np.ndarray:
    v, u = (np.mgrid[:_TEXTURE_SIDE_PX, :_TEXTURE_SIDE_PX] + 0.5) / _TEXTURE_SIDE_PX
    centre_distance, half_width = np.abs(u - 0.5), design.width / 2
    edge_distance = np.minimum(
        half_width - centre_distance, np.minimum(v - design.sill_height, design.head_height - v)
    )
    if design.is_arched:
        arch_base = design.head_height - half_width
        edge_distance = np.where(
            v > arch_base, half_width - np.hypot(centre_distance, v - arch_base), edge_distance
        )
    glass_mask = edge_distance > design.frame_width
    spans = (
        (u - 0.5 + half_width, design.width),
        (v - design.sill_height, design.head_height - design.sill_height),
    )
    for (coordinate, length), pane_count in zip(spans, design.pane_counts, strict=True):
        glass_mask &= (
            np.abs((coordinate * pane_count / length + 0.5) % 1 - 0.5) * length / pane_count
            > 0.6 * design.frame_width
        )
    frame_mask = (edge_distance > 0) & ~glass_mask

    wall_brightness = np.where(
        (centre_distance < half_width) & (edge_distance <= 0), design.spandrel_brightness, 1.0
    )
    depth_below_sill = design.sill_height - v
    wall_brightness *= 1 - 0.3 * (centre_distance < half_width + 0.03) * (depth_below_sill > 0) * np.exp(
        -np.abs(depth_below_sill) / 0.07
    )  # the sill's shadow and water stains
    wall_brightness[(edge_distance <= 0) & (edge_distance > -design.surround_width)] = 1.6
    wall_brightness[
        (centre_distance < half_width + 0.04) & (depth_below_sill > 0) & (depth_below_sill < 0.035)
    ] = 1.8 if design.surround_width else 1
    if design.has_shutters:
        shutter_mask = (
            (centre_distance > half_width + 0.02)
            & (centre_distance < 1.9 * half_width)
            & (v > design.sill_height)
            & (v < design.head_height)
        )
        wall_brightness[shutter_mask] = (0.22 + 0.08 * np.sin(150 * v))[shutter_mask]
    recess = (
        np.clip(0.35 + edge_distance / 0.09 + (v < (design.sill_height + design.head_height) / 2), 0, 1)
        if half_width < 0.5
        else 1 + 0 * v
    )
    return np.dstack([np.sqrt(wall_brightness) / 2, glass_mask, frame_mask, recess])
