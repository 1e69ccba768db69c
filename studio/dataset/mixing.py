"""Sampling real and synthetic images in a requested ratio, for exports and training."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

from studio.errors import StudioError

_ItemT = TypeVar("_ItemT")


def sample_in_ratio(
    first: Sequence[_ItemT], second: Sequence[_ItemT], first_fraction: float, seed: int
) -> list[_ItemT]:
    """Return the largest random sample of `first` and `second` in which `first_fraction` is from `first`.

    Items are drawn without replacement, using `seed`.
    """
    second_fraction = 1 - first_fraction
    sample_size = min(
        len(first) / first_fraction if first_fraction else math.inf,
        len(second) / second_fraction if first_fraction < 1 else math.inf,
    )
    rng = random.Random(seed)
    return rng.sample(first, round(sample_size * first_fraction)) + rng.sample(
        second, round(sample_size * second_fraction)
    )


def validate_real_fraction(fraction: float | None) -> None:
    if fraction is not None and not 0 <= fraction <= 1:
        raise StudioError(f"The share of real images must be from 0 to 1, not {fraction:g}.")


def create_mixing_error(real_count: int, synthetic_count: int, real_fraction: float) -> StudioError:
    return StudioError(
        f"The train split has {real_count:,} imported and {synthetic_count:,} captured images, "
        f"so they cannot be mixed with a real share of {real_fraction:g}."
    )
