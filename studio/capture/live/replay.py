"""Reading a stored recording back as preview frames."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from studio.capture.live.preview import PreviewFrame, PreviewView
from studio.capture.rendering.labeller import merge_flock_boxes
from studio.capture.rerendering import apply_image_conditions
from studio.capture.scene.scenario import Scenario
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.sources import Source, get_sequence_scenario
from studio.dataset.media.images import read_image
from studio.dataset.records import Image
from studio.errors import StudioError


@dataclass(frozen=True)
class ReplayStep:
    """The stored `images` of one instant of a recording. `time_s` is the session time."""

    scenario: Scenario
    time_s: float
    images: list[Image]

    def create_snapshot(self) -> Scenario:
        """Return the scenario with this step's weather and light, shifted so that this step is at time 0."""
        return apply_image_conditions(self.scenario, self.images[0]).shift_time(-self.time_s)

    def read_frame(self, project: Project, width: int) -> PreviewFrame:
        """Return the images, at most `width` pixels wide, with their current boxes.

        The view of a camera whose image was not stored, or is unreadable, is black.
        """
        views = {
            camera: PreviewView(camera, np.zeros((1, 1, 3), np.uint8), [])
            for camera in range(self.scenario.rig.cameras)
        }
        for image in self.images:
            with suppress(StudioError):
                pixels = read_image(project.file_of(image))
                if (scale := width / image.width) < 1:
                    pixels = np.asarray(
                        cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                    )
                boxes = project.boxes(image.id)
                tracked_boxes = merge_flock_boxes([box for box in boxes if box.track])
                untracked_boxes = [box for box in boxes if not box.track]
                views[image.camera] = PreviewView(image.camera, pixels, tracked_boxes + untracked_boxes)
        return PreviewFrame(self.scenario, self.time_s, list(views.values()))


def list_replay_steps(project: Project, source: Source) -> list[ReplayStep]:
    """Return the steps of the recording `source` in order of time, or raise `StudioError` if it has none."""
    images_by_step: dict[int, list[Image]] = defaultdict(list)
    for image in project.images(Selection(sources=(source.name,))):
        images_by_step[image.step].append(image)
    if not images_by_step:
        raise StudioError(f"{source.name} has no images to replay.")
    scenarios = {
        sequence_id: Scenario.model_validate_json(get_sequence_scenario(project, sequence_id) or "")
        for sequence_id in {images[0].sequence_id for images in images_by_step.values()}
    }
    return [
        ReplayStep(scenarios[images[0].sequence_id], images[0].time_s or 0, images)
        for _, images in sorted(images_by_step.items())
    ]
