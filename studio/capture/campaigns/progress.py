"""Tracking of a campaign's stored and remaining images."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.campaigns.frame_sampler import FrameSampler, SequenceCursor
from studio.capture.campaigns.schedule import build_schedule, get_part_name
from studio.capture.campaigns.tasks import PendingSequence
from studio.capture.plans.plan import Composition, Plan
from studio.capture.rendering.worker import ImageBatch

PendingLayouts = list[list[PendingSequence]]  # by layout

_COMPOSITION_LABELS: dict[Composition, str] = {
    "drone": "Drones only",
    "bird": "Birds only",
    "both": "Both",
    "empty": "Empty",
}


@dataclass(frozen=True)
class ProgressCount:
    """The image counts of one category. `requested` is None if the plan has no quota for it."""

    name: str
    stored: int
    requested: int | None


class CampaignProgress:
    def __init__(
        self,
        plan: Plan,
        requested_count: int,
        capabilities: SimulatorCapabilities,
        stored: dict[int, tuple[int, str]],
    ) -> None:
        """Compute which sequences of `plan` remain to be captured to reach `requested_count` images.

        `stored` maps each stored sequence's number to its image count and its cursor JSON.
        """
        self.plan, self.requested_count = plan, requested_count
        self.stored_count = sum(image_count for image_count, _ in stored.values())
        self.pending_layouts: PendingLayouts = []
        self._pending_sequences: dict[int, PendingSequence] = {}
        self._stored_by_part, self._requested_by_part = Counter[str](), Counter[str]()
        self._stored_by_composition = Counter[Composition]()
        self._requested_by_composition = dict.fromkeys(get_args(Composition), 0.0)

        cursors = {
            number: SequenceCursor.model_validate_json(cursor) for number, (_, cursor) in stored.items()
        }
        for number, cursor in cursors.items():
            self._stored_by_part[get_part_name(plan, number)] += stored[number][0]
            self._stored_by_composition.update(cursor.composition_counts)
        # An interrupted larger capture may have exceeded this schedule in some sequences; those images count.
        remaining_count, initial_cursor = requested_count - self.stored_count, SequenceCursor()
        for specs in build_schedule(plan, requested_count, capabilities):
            sequences, part = [], get_part_name(plan, specs[0].number)
            for spec in specs:
                number, quota_total = spec.number, sum(spec.quota.values())
                self._requested_by_part[part] += spec.image_count
                for composition, quota in spec.quota.items():
                    self._requested_by_composition[composition] += quota * spec.image_count / quota_total
                if (count := min(spec.image_count - stored.get(number, (0,))[0], remaining_count)) > 0:
                    self._pending_sequences[number] = PendingSequence(
                        FrameSampler(plan, spec, cursors.get(number, initial_cursor)), count
                    )
                    sequences.append(self._pending_sequences[number])
                    remaining_count -= count
            self.pending_layouts += [sequences] if sequences else []

    def record_batch(self, batch: ImageBatch) -> None:
        """Add the stored `batch` to the image counts, and advance the cursor of its sequence.

        Another worker can resume the sequence from that cursor.
        """
        sequence, image_count = self._pending_sequences[batch.sequence_number], len(batch.images)
        self._stored_by_composition.subtract(sequence.sampler.cursor.composition_counts)
        sequence.sampler.cursor = SequenceCursor.model_validate_json(batch.metadata["cursor"])
        self._stored_by_composition.update(sequence.sampler.cursor.composition_counts)
        sequence.remaining_count -= image_count
        self.stored_count += image_count
        self._stored_by_part[get_part_name(self.plan, batch.sequence_number)] += image_count

    def get_counts(self) -> list[ProgressCount]:
        """Return the total count, then the counts by composition and by plan part."""
        is_unconstrained = bool(self._requested_by_composition["any"])
        compositions = [
            ProgressCount(
                name,
                self._stored_by_composition[composition],
                None if is_unconstrained else round(self._requested_by_composition[composition]),
            )
            for composition, name in _COMPOSITION_LABELS.items()
            if is_unconstrained or self._requested_by_composition[composition]
        ]
        parts = [
            ProgressCount(name, self._stored_by_part[name], self._requested_by_part[name])
            for name in self.plan.parts
        ]
        return [ProgressCount("Images", self.stored_count, self.requested_count), *compositions, *parts]
