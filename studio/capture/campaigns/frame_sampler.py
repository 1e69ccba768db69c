"""Selection of the frames that a sequence stores, to meet its quota for each composition.

A frame's composition is the set of target classes in it: drone, bird, both or empty.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ConfigDict, Field

from studio.capture.campaigns.schedule import SequenceSpec
from studio.capture.frozen_model import FrozenModel
from studio.capture.plans.plan import Composition, Plan
from studio.capture.scene.actors import ActorClass
from studio.dataset.records import BIRD, DRONE, Box

# After this many steps without an accepted frame, the quota is unreachable and all frames are accepted.
MAX_REJECTED_STEPS = 2000
# After this many, the view filter is disabled, in case a predicted target is permanently occluded.
MAX_FILTERED_STEPS = 200
_MAX_QUOTA_LEAD = 4  # images by which a composition may exceed its proportion, to reject fewer frames

_COMPOSITIONS: dict[tuple[bool, bool], Composition] = {
    (True, False): "drone",
    (False, True): "bird",
    (True, True): "both",
    (False, False): "empty",
}


class SequenceCursor(FrozenModel):
    """The resume position of a sequence: its last accepted frame, and its image counts."""

    model_config = ConfigDict(validate_by_name=True)  # the aliases are the keys in `sequences.cursor`

    step: int = 0
    camera: int = -1
    camera_counts: dict[int, int] = Field(
        default_factory=dict, validation_alias="kept", serialization_alias="kept"
    )
    composition_counts: dict[Composition, int] = Field(
        default_factory=dict, validation_alias="held", serialization_alias="held"
    )
    keep_all: bool = False


def get_composition(boxes: Sequence[Box]) -> Composition:
    classes = {box.class_id for box in boxes if not box.ignored}
    return _COMPOSITIONS[DRONE in classes, BIRD in classes]


@dataclass
class FrameSampler:
    """Decides which rendered frames of the sequence `spec` are stored.

    Each decision depends only on the frame and on `cursor`, so weather variants and resumed sequences select
    the same frames.
    """

    plan: Plan
    spec: SequenceSpec
    cursor: SequenceCursor

    def get_pending_cameras(self, step: int) -> list[int]:
        """Return the cameras that are below their image limit and not yet processed at `step`."""
        cursor = self.cursor
        return [
            camera
            for camera in range(self.plan.rig.cameras)
            if cursor.camera_counts.get(camera, 0) < self.spec.max_images_per_camera
            and (step, camera) > (cursor.step, cursor.camera)
        ]

    def should_render(self, step: int, classes: set[ActorClass]) -> bool:
        """Return whether to render a view at `step` that is predicted to contain targets of `classes`."""
        cursor, composition = self.cursor, _COMPOSITIONS["drone" in classes, "bird" in classes]
        return (
            cursor.keep_all or step - cursor.step > MAX_FILTERED_STEPS or self._needs_composition(composition)
        )

    def accept_frame(self, step: int, camera: int, boxes: Sequence[Box]) -> bool:
        """Return whether to store the frame of `camera` at `step`, given the frame's `boxes`.

        If the result is True, `cursor` is advanced to that frame.
        """
        cursor, composition = self.cursor, get_composition(boxes)
        keep_all = cursor.keep_all or step - cursor.step > MAX_REJECTED_STEPS
        if not (keep_all or (self._needs_composition(composition) and self._are_boxes_within_limit(boxes))):
            return False
        camera_counts = {**cursor.camera_counts, camera: cursor.camera_counts.get(camera, 0) + 1}
        composition_counts = {
            **cursor.composition_counts,
            composition: cursor.composition_counts.get(composition, 0) + 1,
        }
        self.cursor = SequenceCursor(
            step=step,
            camera=camera,
            camera_counts=camera_counts,
            composition_counts=composition_counts,
            keep_all=keep_all,
        )
        return True

    def _needs_composition(self, composition: Composition) -> bool:
        plan, quota = self.plan, self.spec.quota
        stored_count = self.cursor.composition_counts.get(composition, 0)
        next_total = sum(self.cursor.composition_counts.values()) + 1
        if "any" in quota:
            return (
                plan.keep == "all"
                or composition != "empty"
                or stored_count + 0.5 < plan.empty_share * next_total
            )
        expected_count = quota.get(composition, 0) * next_total / sum(quota.values())
        return stored_count < min(
            quota.get(composition, 0), expected_count + (_MAX_QUOTA_LEAD - 1) / self.spec.variant_count**2
        )

    def _are_boxes_within_limit(self, boxes: Sequence[Box]) -> bool:
        plan = self.plan
        max_area = plan.largest_share * plan.rig.width * plan.rig.height
        return plan.keep == "all" or all(box.width * box.height <= max_area for box in boxes)
