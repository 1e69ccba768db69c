"""Choosing a split for each group of layouts. This module does not access the database."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

TARGET_FRACTIONS = {"train": 0.75, "val": 0.15, "test": 0.10}
MIN_TRAIN_GROUPS_FOR_TEST = 4
IMAGE_COUNT = ("images",)

# The keys are `IMAGE_COUNT`, ("environment", name or import source id) and ("class", class id).
ContentCounts = Counter[tuple[object, ...]]


@dataclass(eq=False, slots=True)
class SplitUnit:
    """A group of layouts, or one fixed layout, that is assigned to a split as a whole.

    `is_divisible` is true for a numbered set of still images, which train and val may share.
    """

    contents: ContentCounts
    split: str | None
    is_movable: bool
    is_real: bool
    has_labels: bool
    is_divisible: bool = False
    is_new: bool = False

    @property
    def image_count(self) -> int:
        return self.contents[IMAGE_COUNT]


def choose_splits(units: Sequence[SplitUnit]) -> SplitUnit | None:
    """Set the `split` of each of `units`. Return the unit, if any, that train and val have to share.

    An existing split changes only so that train and val both have labels, with real images in val and
    synthetic images in train.
    """
    for unit in units:
        unit.is_new = unit.split is None
    for is_real in (True, False):
        _balance_new_units([unit for unit in units if unit.is_real == is_real])
    labelled_units = [unit for unit in units if unit.has_labels] or list(units)
    real_units = [unit for unit in labelled_units if unit.is_real]
    synthetic_units = [unit for unit in labelled_units if not unit.is_real]

    shared_unit = None
    if synthetic_units:
        _fill_split("train", synthetic_units, emptiable_splits=("val", "test"))
    if _has_split(synthetic_units, "train"):
        if (
            len(real_units) == 1
            and real_units[0].is_movable
            and real_units[0].is_divisible
            and real_units[0].split == "train"
        ):
            shared_unit = real_units[0]
        else:
            _fill_split("val", real_units, emptiable_splits=("train", "test"))
    else:
        _fill_split("train", real_units, emptiable_splits=("val", "test"))
        _fill_split("val", real_units)
    if shared_unit or _has_split(real_units, "val"):
        _restore_train_majority(synthetic_units)
    else:
        _fill_split("val", synthetic_units)
    if not shared_unit and not _has_split(labelled_units, "val"):
        shared_unit = next(
            (unit for unit in labelled_units if unit.is_movable and unit.split == "train"), None
        )

    # If every unit has a different environment, balancing puts all of them in train.
    new_train_units = [unit for unit in labelled_units if unit.is_new and unit.split == "train"]
    if not _has_split(units, "test") and len(new_train_units) >= MIN_TRAIN_GROUPS_FOR_TEST:
        min(reversed(new_train_units), key=lambda unit: unit.image_count).split = "test"
    return shared_unit


def _has_split(units: Sequence[SplitUnit], split: str) -> bool:
    return any(unit.split == split for unit in units)


def _balance_new_units(units: Sequence[SplitUnit]) -> None:
    totals = ContentCounts()
    counts_by_split: dict[str | None, ContentCounts] = defaultdict(ContentCounts)
    for unit in units:
        totals.update(unit.contents)
        counts_by_split[unit.split].update(unit.contents)
    for unit in sorted((unit for unit in units if unit.is_new), key=lambda unit: -unit.image_count):
        # The Sainte-Laguë method: choose the split that is furthest below its target.
        fill_ratios = {
            split: sum(
                (counts_by_split[split][key] + n / 2) / totals[key] for key, n in unit.contents.items()
            )
            / fraction
            for split, fraction in TARGET_FRACTIONS.items()
        }
        unit.split = min(fill_ratios, key=fill_ratios.__getitem__)
        counts_by_split[unit.split].update(unit.contents)


def _fill_split(split: str, units: Sequence[SplitUnit], emptiable_splits: Sequence[str] = ("test",)) -> None:
    """Move some of `units` to `split` if none is in it yet. Only `emptiable_splits` may become empty."""
    if _has_split(units, split):
        return
    unit_counts = Counter(unit.split for unit in units)

    def can_move(unit: SplitUnit) -> bool:
        return unit.is_movable and (unit_counts[unit.split] > 1 or unit.split in emptiable_splits)

    def move_unit(unit: SplitUnit) -> None:
        unit_counts[unit.split] -= 1
        unit.split = split

    if not (candidates := [unit for unit in units if can_move(unit)]):
        return

    def rank_unit(unit: SplitUnit) -> tuple[bool, bool, bool, int]:
        may_be_trained_on = unit.split == "train" and not unit.is_new
        size = -unit.image_count if split == "train" else unit.image_count
        return may_be_trained_on, unit_counts[unit.split] == 1, not unit.is_new, size

    first_unit = min(candidates, key=rank_unit)
    move_unit(first_unit)
    remaining_count = (
        TARGET_FRACTIONS[split] * sum(unit.image_count for unit in units) - first_unit.image_count
    )
    # The order is pseudo-random, because adjacent names tend to have the same class.
    for _, unit in sorted(enumerate(candidates), key=lambda item: zlib.crc32(b"%d" % item[0])):
        if unit is not first_unit and unit_counts[unit.split] > 1 and unit.image_count <= remaining_count:
            move_unit(unit)
            remaining_count -= unit.image_count


def _restore_train_majority(units: Sequence[SplitUnit]) -> None:
    """Move synthetic `units` to train, largest first, until train has the majority of their images."""
    movable_units = [unit for unit in units if unit.is_movable]
    surplus = sum(unit.image_count * (1 if unit.split == "train" else -1) for unit in movable_units)
    for unit in sorted(movable_units, key=lambda unit: -unit.image_count):
        if surplus <= 0 and unit.split != "train":
            unit.split = "train"
            surplus += 2 * unit.image_count
