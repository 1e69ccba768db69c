"""Tiling patterns for walls, roofs, roads, bark, cloth, feathers and signs."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.capture.builtin.textures.noise import TEXTURE_SIDE_PX, ScalarField, generate_noise_fields
from studio.dataset.media.images import ImageArray

# The default tile size of each pattern, in the order of the texture's layers.
PATTERN_SIDES_M = {
    "plain": 2.0,
    "plaster": 5,
    "concrete": 9,
    "brick": 3.3,
    "stone": 6.6,
    "planks": 4.4,
    "tiles": 5,
    "corrugated": 4.8,
    "bark": 1.5,
    "rock": 4,
    "asphalt": 11,
    "paving": 9,
    "weave": 0.08,
    "camouflage": 0.6,
    "feathers": 0.25,
    "vanes": 0.4,
    "frontier signs": 1,
    "city signs": 1,
}
SIGN_TEXTS = {
    "frontier signs": (
        "SALOON",
        "BANK",
        "HOTEL",
        "SHERIFF",
        "GENERAL STORE",
        "LIVERY",
        "BARBER",
        "TELEGRAPH",
    ),
    "city signs": ("CAFE", "MARKET", "HOTEL", "PHARMACY", "CINEMA", "BOOKS", "PIZZA", "METRO"),
}


@cache
def generate_pattern_layers() -> ImageArray:
    """Return one texture layer for each pattern in `PATTERN_SIDES_M`.

    Channel 0 is the brightness. Channel 1 is the weight of a light-coloured inlay, such as mortar or text.
    """
    rng = np.random.default_rng(5)
    smooth_noise, soft_noise, rough_noise, fine_noise = generate_noise_fields()
    v, u = (np.mgrid[:TEXTURE_SIDE_PX, :TEXTURE_SIDE_PX] / TEXTURE_SIDE_PX).astype(np.float32)
    zeros = np.zeros_like(u)

    def generate_cells(
        column_count: int, row_count: int, joint_width: float, stagger: float = 0.5
    ) -> tuple[ScalarField, ScalarField, ScalarField, ScalarField]:
        """Divide the texture into `column_count` × `row_count` cells, and return four per-texel arrays.

        They are the cell's random brightness, a mask of the joints between cells, and the u and v coordinates
        within the cell.
        """
        row = (v * row_count).astype(int)
        cell_u = u * column_count + stagger * row
        cell_brightness = rng.standard_normal((row_count, column_count), np.float32)[
            row, cell_u.astype(int) % column_count
        ]
        joints = (cell_u % 1 < joint_width * column_count) | (v * row_count % 1 < joint_width * row_count)
        return cell_brightness, joints.astype(np.float32), (cell_u % 1).astype(np.float32), v * row_count % 1

    fibres = cv2.resize(
        np.hstack([fine_noise[:, :16], fine_noise[:, 15::-1]]), (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX)
    )
    panel, panel_joint, *_ = generate_cells(4, 4, 0.004, 0)
    brick, mortar, *_ = generate_cells(13, 40, 0.004)
    ashlar, ashlar_joint, *_ = generate_cells(6, 12, 0.004)
    plank, gap, _, plank_v = generate_cells(2, 20, 0.004, 0.37)
    tile, _, tile_u, tile_v = generate_cells(20, 14, 0)
    sheet, sheet_joint, *_ = generate_cells(6, 2, 0.003, 0)
    slab, slab_joint, *_ = generate_cells(10, 10, 0.005)
    thread, _, thread_u, _ = generate_cells(16, 32, 0)
    feather, _, feather_u, feather_v = generate_cells(14, 12, 0)
    vane, _, _, vane_v = generate_cells(1, 16, 0)
    scallop = np.hypot(2 * feather_u - 1, feather_v)
    channels_by_pattern = {
        "plain": (0.012 * rough_noise + 0.01 * fine_noise, zeros),
        "plaster": (0.04 * rough_noise + 0.04 * fine_noise, zeros),
        "concrete": (0.05 * panel - 0.4 * panel_joint + 0.05 * rough_noise + 0.04 * fibres.T, zeros),
        "brick": (0.16 * brick * (1 - mortar) + 0.06 * fine_noise - 0.35 * mortar, 0.6 * mortar),
        "stone": (0.09 * ashlar - 0.4 * ashlar_joint + 0.06 * fine_noise, zeros),
        "planks": (
            0.13 * plank - 0.7 * gap + 0.1 * fibres - 0.2 * (plank_v - 0.5),
            np.clip(0.1 * (fibres + soft_noise - 1), 0, 1),
        ),
        "tiles": (
            0.1 * tile + 0.3 * np.sin(np.pi * tile_u) - 0.6 * tile_v**4 - 0.08 + 0.06 * soft_noise,
            zeros,
        ),
        "corrugated": (
            0.2 * np.sin(96 * np.pi * u) + 0.1 * sheet - 0.4 * sheet_joint + 0.08 * fibres.T,
            zeros,
        ),
        "bark": (0.24 * fibres.T + 0.15 * rough_noise, zeros),
        "rock": (0.18 * rough_noise + 0.1 * fine_noise - 0.4 * (np.abs(soft_noise) < 0.05), zeros),
        "asphalt": (
            0.07 * fine_noise + 0.06 * soft_noise - 0.3 * (np.abs(soft_noise + smooth_noise) < 0.02),
            zeros,
        ),
        "paving": (0.1 * slab - 0.4 * slab_joint + 0.04 * fine_noise, zeros),
        "weave": (0.4 * np.sin(np.pi * thread_u) - 0.25 + 0.03 * thread, zeros),
        "camouflage": (0.45 * (smooth_noise > 0.4) - 0.5 * (soft_noise.T > 0.4), zeros),
        "feathers": (0.12 * feather + 0.35 * (np.minimum(scallop, 1) - 0.7) - 0.3 * (scallop > 1), zeros),
        "vanes": (0.09 * vane + 0.3 * (vane_v - 0.5) + 0.04 * fibres, zeros),
        "frontier signs": (
            0.08 * fibres,
            _render_sign_texts(SIGN_TEXTS["frontier signs"]) * (fine_noise < 1.4),
        ),
        "city signs": (zeros, _render_sign_texts(SIGN_TEXTS["city signs"])),
    }
    layers = np.zeros((len(PATTERN_SIDES_M), TEXTURE_SIDE_PX, TEXTURE_SIDE_PX, 4), np.uint8)
    for layer, name in zip(layers, PATTERN_SIDES_M, strict=True):
        brightness, inlay = channels_by_pattern[name]
        layer[..., 0], layer[..., 1] = 127.5 * np.sqrt(np.clip(1 + brightness, 0, 4)), 255 * inlay
    return layers


def _render_sign_texts(texts: Sequence[str]) -> NDArray[np.floating]:
    """Return a mask with one horizontal band for each of `texts`, each with a border."""
    bands = []
    for text in texts:
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_TRIPLEX, 2, 3)
        band = np.zeros((round(1.7 * height), max(width + 50, 400)), np.uint8)
        corner = (band.shape[1] - width) // 2, round(1.3 * height)
        cv2.putText(band, text, corner, cv2.FONT_HERSHEY_TRIPLEX, 2, [255], 3, cv2.LINE_AA)
        cv2.rectangle(band, (3, 3), (band.shape[1] - 4, len(band) - 4), [255], 2)
        bands.append(
            cv2.resize(band, (TEXTURE_SIDE_PX, TEXTURE_SIDE_PX // len(texts)), interpolation=cv2.INTER_AREA)[
                ::-1
            ]
        )
    return np.vstack(bands) / 255
