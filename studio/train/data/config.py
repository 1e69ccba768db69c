"""The parameters of the augmentation pipeline."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AugmentationConfig:
    """The probabilities and strengths of the augmentations.

    The defaults leave images unchanged, as validation requires. A field whose name has no unit is a
    probability.
    """

    # What a crop shows.
    mosaic: float = 0  # four crops of half the side
    negative: float = 0.25  # scenery rather than a label
    salient_negative: float = 0  # of those, centred on a hard negative
    wide_negative: float = 0  # of those, most of the image, downscaled
    refinement: float = 0  # framed as crop refinement frames a proposal
    full_weight_px: float = 1  # smaller labels are sampled less often, in proportion to their area

    # Geometry.
    flip: float = 0
    zoom_std: float = 0  # of the logarithm
    aspect_std: float = 0  # of the logarithm
    downscale: float = 0  # a label is reduced to a size in `downscaled_px`, as if it were farther away
    downscaled_px: tuple[float, float] = (9, 17)
    upscale: float = 0  # recorded at a lower resolution, then enlarged
    rotate_negative: float = 0

    # Appearance.
    colour_jitter_strength: float = 0
    channel_shuffle: float = 0
    greyscale: float = 0
    blur: float = 0
    motion_blur: float = 0
    sharpen: float = 0
    noise: float = 0
    jpeg: float = 0
    blend: float = 0  # mixed with scenery from another image, which lowers contrast and adds clutter
    caption: float = 0

    # Labels.
    min_visible_fraction: float = 0  # a label that is more occluded or cropped becomes an ignored box
    min_intensity_std: float = 0  # so does one whose pixels vary less, in grey levels
    pad_synthetic_boxes: bool = False


NO_AUGMENTATION = AugmentationConfig()

WHOLE_IMAGE_AUGMENTATION = AugmentationConfig(flip=0.5, zoom_std=0.14, colour_jitter_strength=0.7)

STANDARD_AUGMENTATION = AugmentationConfig(
    negative=0.35,
    salient_negative=0.5,
    wide_negative=0.1,
    flip=0.5,
    zoom_std=0.14,
    downscale=0.3,
    colour_jitter_strength=0.7,
    channel_shuffle=0.15,
    blur=0.25,
    noise=0.4,
)

DOMAIN_RANDOMIZATION = AugmentationConfig(
    mosaic=0.2,
    negative=0.4,
    salient_negative=0.8,
    wide_negative=0.12,
    full_weight_px=26,
    flip=0.5,
    zoom_std=0.14,
    aspect_std=0.15,
    downscale=0.45,
    downscaled_px=(8, 48),
    upscale=0.3,
    rotate_negative=0.3,
    colour_jitter_strength=1,
    channel_shuffle=0.12,
    greyscale=0.04,
    blur=0.35,
    motion_blur=0.2,
    sharpen=0.2,
    noise=0.2,
    jpeg=0.6,
    blend=0.08,
    caption=0.1,
    min_visible_fraction=0.55,
    min_intensity_std=6,
    pad_synthetic_boxes=True,
)
