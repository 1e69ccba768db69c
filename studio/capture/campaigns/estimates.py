"""Estimates of a campaign's worker count, duration and disk usage."""

import time
from dataclasses import dataclass
from functools import cache

import numpy as np
import psutil

from studio.capture.campaigns.progress import PendingLayouts
from studio.capture.plans.plan import Plan
from studio.capture.rendering.simulator import SimulatorSpec
from studio.dataset.database.project import Project
from studio.dataset.media.images import encode_jpeg
from studio.jobs import format_duration
from studio.processes import count_usable_cores

TYPICAL_JPEG_BYTES_PER_PIXEL = 0.165
_CLIP_BYTES_PER_PIXEL = 0.25
_ROW_BYTES = 4000  # per image: database rows and file system block padding
_WORKER_BYTES, _WORKER_BYTES_PER_RIG_PIXEL = 500e6, 25
# CPU costs in units of one full-HD JPEG encoding: (fixed cost, cost per full-HD image area).
_IMAGE_COST, _BACKDROP_COST, _LAYOUT_COST = (0.8, 2.4), (25, 130), 170
_CLIP_IMAGE_COST = 2, 7  # with H.264 encoding and decoding, and with most actors in view
_FULL_HD_PIXELS = 1920 * 1080
_STARTUP_S = 1.5
_MIN_MEASURED_DURATION_S = 10  # a shorter capture gives an unreliable rate


@dataclass(frozen=True)
class CampaignEstimate:
    """The remaining image count, disk usage and duration of a campaign.

    `seconds` is None for an external simulator whose capture rate the project has not measured.
    """

    images: int
    disk_bytes: float
    seconds: float | None

    @property
    def summary(self) -> str:
        if not self.images:
            return "This campaign is finished. Request more images, or use another seed."
        size = (
            f"{self.disk_bytes / 1e9:,.1f} GB"
            if self.disk_bytes >= 1e9
            else f"{self.disk_bytes / 1e6:,.0f} MB"
        )
        if self.seconds is None:
            return (
                f"{self.images:,} images to capture: about {size} of disk. The first run measures the rate."
            )
        return f"{self.images:,} images to capture: about {format_duration(self.seconds)} and {size} of disk."

    def to_dict(self) -> dict[str, object]:
        """Return the `--json` output of `simd3 capture --estimate`."""
        return {"images": self.images, "disk_bytes": self.disk_bytes, "seconds": self.seconds}


def estimate_worker_bytes(plan: Plan) -> float:
    return _WORKER_BYTES + _WORKER_BYTES_PER_RIG_PIXEL * plan.rig.cameras * plan.rig.width * plan.rig.height


def get_default_worker_count(plan: Plan) -> int:
    return max(
        1, min(count_usable_cores(), int(psutil.virtual_memory().available / estimate_worker_bytes(plan)))
    )


def estimate_disk_bytes(plan: Plan, image_count: int) -> float:
    bytes_per_pixel = _CLIP_BYTES_PER_PIXEL if plan.clips else TYPICAL_JPEG_BYTES_PER_PIXEL
    return image_count * (_ROW_BYTES + plan.rig.width * plan.rig.height * bytes_per_pixel)


def estimate_work(
    project: Project, plan: Plan, layouts: PendingLayouts, spec: SimulatorSpec, worker_count: int
) -> CampaignEstimate:
    """Return the estimated image count, disk usage and duration of capturing `layouts`.

    The duration uses the capture rate stored in `project`. If none is stored, it uses this machine's JPEG
    encoding speed for the built-in simulator, and is None for an external simulator.
    """
    image_count = sum(sequence.remaining_count for sequences in layouts for sequence in sequences)
    stored_rate = project.get_setting(_get_rate_key(spec))
    seconds_per_cost = (
        float(stored_rate) if stored_rate else None if spec.is_external else _measure_jpeg_encoding_s()
    )
    seconds = seconds_per_cost and _STARTUP_S + seconds_per_cost * compute_work_cost(
        plan, layouts, spec, worker_count
    )
    return CampaignEstimate(image_count, estimate_disk_bytes(plan, image_count), seconds)


def save_measured_rate(project: Project, spec: SimulatorSpec, cost: float, seconds: float) -> None:
    if cost and seconds > _MIN_MEASURED_DURATION_S:
        project.set_setting(_get_rate_key(spec), str((seconds - _STARTUP_S) / cost))


def compute_work_cost(plan: Plan, layouts: PendingLayouts, spec: SimulatorSpec, worker_count: int) -> float:
    """Return the estimated cost of `layouts` for the busiest of `worker_count` workers.

    The unit is the CPU time of encoding one full-HD JPEG image.
    """
    cost_factors = np.array([1, plan.rig.width * plan.rig.height / _FULL_HD_PIXELS])
    scenery_cost = 0 if spec.exclusive else _LAYOUT_COST + plan.rig.cameras * (cost_factors @ _BACKDROP_COST)
    image_cost = cost_factors @ (_CLIP_IMAGE_COST if plan.clips else _IMAGE_COST)
    costs = [
        scenery_cost + sum(sequence.remaining_count for sequence in sequences) * image_cost
        for sequences in layouts
    ]
    return float(max(sum(costs) / worker_count, *costs, 0))


def _get_rate_key(spec: SimulatorSpec) -> str:
    return f"pace of {spec.kind}"


@cache
def _measure_jpeg_encoding_s() -> float:
    noise_image = np.tile(np.random.default_rng(0).integers(110, 122, (120, 120, 3), np.uint8), (9, 16, 1))
    start_time = time.perf_counter()
    for _ in range(4):
        encode_jpeg(noise_image, 92)
    return (time.perf_counter() - start_time) / 4
