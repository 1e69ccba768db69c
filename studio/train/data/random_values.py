"""Random scalars. NumPy's `uniform`, `integers` and `choice` take ten times as long for a single value."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TypeVar

from numpy.random import Generator

Item = TypeVar("Item")


def sample_uniform(rng: Generator, low: float, high: float) -> float:
    return low + (high - low) * rng.random()


def sample_integer(rng: Generator, low: int, high: int) -> int:
    """Return an integer from `low` to `high`, inclusive."""
    return low + int((high - low + 1) * rng.random())


def choose_item(rng: Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.random() * len(items))]


def choose_weighted_item(rng: Generator, items: Sequence[Item], weights: Iterable[float]) -> Item:
    bounds = list(accumulate(weights))
    return items[min(bisect_right(bounds, rng.random() * bounds[-1]), len(items) - 1)]
