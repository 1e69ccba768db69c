"""Allocation of a campaign's images to plan parts, layouts and sequences.

No sequence gets shorter when the total image count grows, so extending a campaign gives the same images as
capturing the larger count at once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count, cycle, islice

import numpy as np

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.plans.plan import Composition, Plan, PlanPart, WeatherLevel

# The first layouts are filled concurrently, so that a small campaign has enough layouts to split.
INITIAL_LAYOUT_COUNT = 10


@dataclass(frozen=True)
class SequenceSpec:
    """A sequence in the schedule, for which `image_count` images are to be captured.

    `quota` is the image count per composition of the full-length sequence. The weather variants of a layout
    differ in `number` and `weather_level`.
    """

    number: int
    layout_index: int
    environment: str
    weather_level: WeatherLevel | None
    variant_count: int
    quota: dict[Composition, int]
    max_images_per_camera: int
    image_count: int


@dataclass(frozen=True)
class _LayoutSpec:
    """A layout whose `quota` of views is captured in each of `variant_count` weather variants."""

    environment: str
    quota: dict[Composition, int]
    variant_count: int

    @property
    def image_count(self) -> int:
        return self.variant_count * sum(self.quota.values())


def apportion_total(weights: Sequence[float], total: int) -> list[int]:
    """Return integers that sum to `total` and are proportional to `weights` (Sainte-Laguë method).

    No integer decreases when `total` increases.
    """
    weight_array = np.array(weights, float)
    counts = np.maximum(np.floor(weight_array * (total - len(weight_array)) / weight_array.sum()), 0)
    for _ in range(total - int(counts.sum())):
        counts[np.argmin((counts + 0.5) / weight_array)] += 1
    return counts.astype(int).tolist()


def build_schedule(
    plan: Plan, image_count: int, capabilities: SimulatorCapabilities
) -> list[list[SequenceSpec]]:
    """Return the sequences for `image_count` images of `plan`, grouped by layout.

    Layouts are interleaved, so that every prefix of the list has about the plan's proportions of parts.
    """
    if plan.clips:
        return _build_clip_schedule(plan.clips.frames, plan.rig.cameras, image_count)
    parts = list(plan.get_parts().values())
    weights = [sum(part.images.values()) for part in parts]
    layouts = []
    for part_index, (part, part_image_count) in enumerate(
        zip(parts, apportion_total(weights, image_count), strict=True)
    ):
        initial_count = math.ceil(INITIAL_LAYOUT_COUNT * weights[part_index] / sum(weights))
        max_images_per_camera, allocated_count = plan.images_per_backdrop // (len(part.series) or 1), 0
        layout_specs = _generate_layouts(
            plan, part, plan.rig.cameras * max_images_per_camera, capabilities, 2 * part_index
        )
        for round_index, (layout_spec, layout_image_count) in enumerate(
            _allocate_images(layout_specs, part_image_count, initial_count, plan.rig.cameras)
        ):
            layout_index, variant_count = round_index * len(parts) + part_index, layout_spec.variant_count
            sequences = [
                SequenceSpec(
                    get_sequence_numbers(plan, layout_index)[variant_index],
                    layout_index,
                    layout_spec.environment,
                    level,
                    variant_count,
                    layout_spec.quota,
                    max_images_per_camera,
                    sequence_length,
                )
                for variant_index, level in enumerate(part.series[:variant_count] or [None])
                if (
                    sequence_length := (layout_image_count + variant_count - 1 - variant_index)
                    // variant_count
                )
            ]
            layouts.append((allocated_count / part_image_count, sequences))
            allocated_count += layout_image_count
    return [sequences for _, sequences in sorted(layouts, key=lambda layout: layout[0])]


def _build_clip_schedule(frame_count: int, camera_count: int, image_count: int) -> list[list[SequenceSpec]]:
    """Return one sequence per layout. Only the last has fewer than `frame_count` frames per camera."""
    full_count = frame_count * camera_count
    return [
        [
            SequenceSpec(
                index,
                index,
                "",
                None,
                1,
                {"any": full_count},
                frame_count,
                min(full_count, image_count - start),
            )
        ]
        for index, start in enumerate(range(0, image_count, full_count))
    ]


def get_part_name(plan: Plan, sequence_number: int) -> str:
    """Return the name of the plan part that contains sequence `sequence_number`."""
    names = list(plan.parts) or [""]
    return names[sequence_number // _get_max_variant_count(plan) % len(names)]


def get_sequence_numbers(plan: Plan, layout_index: int) -> range:
    """Return the numbers that are reserved for the sequences of layout `layout_index`."""
    variant_count = _get_max_variant_count(plan)
    return range(layout_index * variant_count, (layout_index + 1) * variant_count)


def _get_max_variant_count(plan: Plan) -> int:
    return max((len(part.series) or 1 for part in plan.parts.values()), default=1)


def _generate_layouts(
    plan: Plan, part: PlanPart, views_per_layout: int, capabilities: SimulatorCapabilities, site_offset: int
) -> Iterator[_LayoutSpec]:
    """Return an infinite cycle of layout specs for `part`, each with at most `views_per_layout` views.

    If `plan` has parts, one cycle contains exactly the image counts in `part.images`.
    """
    variant_count = len(part.series) or 1
    if not plan.parts:
        return (_LayoutSpec("", {"any": views_per_layout}, 1) for _ in count())
    names = [site.environment for site in capabilities.get_sites(plan.environments)]
    weights = part.environments or {
        names[(site_offset + index) % len(names)]: 1 for index in range(len(names))
    }
    view_counts = {
        composition: image_count // variant_count
        for composition, image_count in part.images.items()
        if image_count >= variant_count
    }
    # Every environment gets one layout before any gets a second.
    allocations = sorted(
        (start / view_count, -weight, order, name, min(views_per_layout, view_count - start))
        for order, ((name, weight), view_count) in enumerate(
            zip(
                weights.items(),
                apportion_total(list(weights.values()), sum(view_counts.values())),
                strict=True,
            )
        )
        for start in range(0, view_count, views_per_layout)
    )
    cumulative_counts = [
        apportion_total(list(view_counts.values()), end)
        for end in accumulate((allocation[-1] for allocation in allocations), initial=0)
        if view_counts
    ]
    layouts = [
        _LayoutSpec(
            allocation[-2],
            {
                composition: end_count - start_count
                for composition, start_count, end_count in zip(
                    view_counts, start_counts, end_counts, strict=True
                )
                if end_count != start_count
            },
            variant_count,
        )
        for allocation, start_counts, end_counts in zip(
            allocations, cumulative_counts, cumulative_counts[1:], strict=False
        )
    ]
    # A remainder of the division by `variant_count` becomes one view with fewer variants.
    layouts += [
        _LayoutSpec(next(iter(weights)), {composition: 1}, image_count % variant_count)
        for composition, image_count in part.images.items()
        if image_count % variant_count
    ]
    return cycle(layouts)


def _allocate_images(
    layouts: Iterator[_LayoutSpec], image_count: int, initial_count: int, camera_count: int
) -> Iterator[tuple[_LayoutSpec, int]]:
    """Distribute `image_count` images over `layouts`, and yield `(layout, count)` for each layout used."""
    initial_layouts = list(islice(layouts, initial_count))
    if image_count < sum(layout.image_count for layout in initial_layouts):
        yield from zip(
            initial_layouts, _allocate_interleaved(initial_layouts, image_count, camera_count), strict=False
        )
        return
    for layout in chain(initial_layouts, layouts):
        if image_count <= 0:
            return
        yield layout, min(layout.image_count, image_count)
        image_count -= layout.image_count


def _allocate_interleaved(layouts: list[_LayoutSpec], remaining_count: int, camera_count: int) -> list[int]:
    counts: list[int] = []
    for round_index in count():
        if not remaining_count:
            break
        unfilled_indices = [
            index
            for index, allocated_count in enumerate(counts)
            if allocated_count < layouts[index].image_count
        ]
        if len(counts) < min(math.isqrt(round_index) + 1, len(layouts)) or not unfilled_indices:
            unfilled_indices.append(len(counts))
            counts.append(0)
        smallest_index = min(unfilled_indices, key=counts.__getitem__)
        increment = min(
            camera_count * layouts[smallest_index].variant_count,
            layouts[smallest_index].image_count - counts[smallest_index],
            remaining_count,
        )
        counts[smallest_index] += increment
        remaining_count -= increment
    return counts
