"""Generating a capture plan from a detector's errors: hard negatives, and targets like its misses."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomlkit

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.assets.catalogue import load_catalogue
from studio.capture.custom_assets import add_backdrop
from studio.capture.plans.plan import Plan
from studio.capture.plans.plan_file import list_plan_names, load_plan, save_plan
from studio.capture.simulator_selection import build_builtin_spec
from studio.dataset.boxes import box_centre
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.database.snapshots import list_usable_images
from studio.dataset.database.sources import get_source_details, list_sources
from studio.dataset.media.images import encode_jpeg
from studio.dataset.names import generate_numbered_names
from studio.dataset.snapshots import load_snapshot
from studio.errors import StudioError
from studio.evaluation.evaluator import load_evaluation_snapshot
from studio.evaluation.metrics.slices import REAL
from studio.evaluation.metrics.weak_slices import WeakSlice, find_weak_slices
from studio.jobs import Job
from studio.models.registry import find_model
from studio.workflows.hard_examples.backgrounds import (
    MAX_VAL_ERRORS,
    Region,
    describe_regions,
    extract_backgrounds,
    get_clutter_fraction,
    select_regions,
)
from studio.workflows.hard_examples.errors import SplitErrors, find_errors
from studio.workflows.hard_examples.settings import Labels, Settings, build_settings, get_image_side_px

MAX_SLICES = 3
MIN_IMAGES, MAX_IMAGES, IMAGE_FRACTION = 200, 10_000, 0.5  # of the train images that the project has
BACKGROUND_JPEG_QUALITY = 97
_PLAN_HEADING = "# Hard examples, mined from the errors of a detector.\n\n"


@dataclass(frozen=True)
class WeakSlicePlan:
    """A plan saved in the project. No campaign has its `seed`, so its sites are new.

    `miss_count` and `false_alarm_count` are those of the val split. `slices` only describes the errors.
    """

    name: str
    seed: int
    image_count: int
    slices: list[WeakSlice]
    miss_count: int
    false_alarm_count: int
    background_count: int

    @property
    def summary(self) -> str:
        lines = [
            f"Validation misses: {self.miss_count:,}. False alarms on scenery: {self.false_alarm_count:,}.",
            *(f"  {weak_slice}" for weak_slice in self.slices),
            f"Plan {self.name} requests {self.image_count:,} images of targets like the misses"
            + f", on {self.background_count:,} backgrounds mined from the train split"
            * bool(self.background_count)
            + ".",
        ]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "plan": self.name,
            "seed": self.seed,
            "images": self.image_count,
            "slices": [weak_slice.to_dict() for weak_slice in self.slices],
            "misses": self.miss_count,
            "false_alarms": self.false_alarm_count,
            "backgrounds": self.background_count,
        }


def create_weak_slice_plan(project: Project, model_name: str | Path, job: Job | None = None) -> WeakSlicePlan:
    """Save and return a capture plan for the errors of `model_name`.

    The val split gives only statistics of the errors, and every background pixel is from the train split. The
    test split is not used, because that would bias later test metrics.
    """
    project.require_writable()
    job, model = job or Job(), find_model(project, model_name)
    val = find_errors(project, model, load_evaluation_snapshot(project, "val"), job)
    misses, false_alarms, images = val.list_misses(), val.list_false_alarms(), val.get_images_by_id()
    if not misses and not false_alarms:
        raise StudioError(
            f"{model.name} has no errors on the {val.domain} val images. Add harder ones to the val split."
        )
    seed = max(get_source_details(project, source).get("seed", 0) for source in list_sources(project)) + 1
    rng = np.random.default_rng(seed)
    error_regions = [Region(image, box_centre(box.corners)) for image, box in misses]
    error_regions += [Region(images[error.image_id], box_centre(error.corners)) for error in false_alarms]
    sampled_regions = [error_regions[index] for index in rng.permutation(len(error_regions))[:MAX_VAL_ERRORS]]
    descriptors = describe_regions(project, val, sampled_regions, job)

    capabilities = build_builtin_spec(project.directory).capabilities
    labels = misses or [(image, box) for image in images.values() for box in val.snapshot.get_labels(image)]
    if not labels:
        raise StudioError("The val split has too few labels. Capture or label more, with targets in view.")
    stored_plan = _load_stored_plan(project, val, labels, capabilities)
    settings = build_settings(labels, get_clutter_fraction(descriptors), stored_plan, capabilities)
    name, train_selection = _choose_name(project, model.name), Selection(splits=("train",))
    train_count = len(list_usable_images(project, train_selection))
    parts: Settings = {}
    background_count, needs_new_sites = 0, True
    if train_count:
        train = find_errors(project, model, load_snapshot(project, train_selection, "mine"), job, val.domain)
        regions = select_regions(project, train, descriptors, rng, job)
        if background_count := _add_backgrounds(
            project, name, train, regions, get_image_side_px(labels), job
        ):
            # In another split, an image with a train background would be a leak.
            parts["mined"] = {"environments": [name], "split": "train"}
            needs_new_sites = not train.domain == val.domain == REAL
    if needs_new_sites:
        parts["new_sites"] = {"environments": _count_sites(labels, capabilities)}
    image_count = min(max(int(round(train_count * IMAGE_FRACTION, -2)), MIN_IMAGES), MAX_IMAGES)
    settings["parts"] = {key: {"images": image_count // len(parts), **part} for key, part in parts.items()}
    save_plan(project.directory, name, _PLAN_HEADING + tomlkit.dumps(_omit_defaults(settings)))
    slices = find_weak_slices(val.evaluation.primary_domain.slices)[:MAX_SLICES]
    return WeakSlicePlan(name, seed, image_count, slices, len(misses), len(false_alarms), background_count)


def _choose_name(project: Project, model_name: str) -> str:
    """Return a name that neither a plan nor a catalogue entry of `project` has."""
    stem = "weakest-" + re.sub(r"[^A-Za-z0-9]+", "-", Path(model_name).stem)[:40].strip("-")
    used_names = load_catalogue(project.directory).get_reserved_names()
    used_names |= {name.casefold() for name in list_plan_names(project.directory)}
    return next(
        name for name in generate_numbered_names(stem.rstrip("-")) if name.casefold() not in used_names
    )


def _load_stored_plan(
    project: Project, val: SplitErrors, labels: Labels, capabilities: SimulatorCapabilities
) -> Plan | None:
    """Return the plan of the source with the most `labels`, or None unless `capabilities` has its actors."""
    [(source, _)] = Counter(val.snapshot.sources[image.sequence_id] for image, _ in labels).most_common(1)
    if not (values := get_source_details(project, source).get("plan")):
        return None
    plan = Plan.model_validate(values)
    try:
        for actors in (plan.drones, plan.birds, plan.distractors):
            actors.get_models(capabilities)
        capabilities.get_payloads(plan.drones.payloads)
    except StudioError:  # it names the actors of an AirSim level, or a deleted custom model
        return None
    return plan


def _add_backgrounds(
    project: Project, name: str, train: SplitErrors, regions: list[Region], side_px: int, job: Job
) -> int:
    """Store the backgrounds at `regions` as the backdrop site `name`, and return their number."""
    with TemporaryDirectory() as directory:
        paths = []
        for index, pixels in enumerate(extract_backgrounds(project, train, regions, side_px, job)):
            paths.append(Path(directory, f"{index}.jpg"))
            paths[-1].write_bytes(encode_jpeg(pixels, BACKGROUND_JPEG_QUALITY))
        if paths:
            add_backdrop(project, paths, name, panorama=False, job=job, by_name_only=True)
    return len(paths)


def _count_sites(labels: Labels, capabilities: SimulatorCapabilities) -> dict[str, int]:
    """Return a weight for each generated environment: its number of `labels`, or 1 if none has any."""
    names = [site.environment for site in capabilities.sites if not site.photographs]
    counts = Counter(image.environment for image, _ in labels)
    return {name: counts[name] for name in names if counts[name]} or dict.fromkeys(names, 1)


def _omit_defaults(settings: Settings) -> Settings:
    """Return `settings` without the actor and condition keys that have the default plan's values."""
    defaults = load_plan().model_dump(mode="json")
    return settings | {
        key: {name: value for name, value in settings[key].items() if value != defaults[key].get(name)}
        for key in ("drones", "birds", "distractors", "conditions")
        if key in settings
    }
