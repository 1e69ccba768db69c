"""Trains the track classifier on simulated clips. docs/track-classifier.md gives the commands."""

import json
import math
import os
import pickle
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import typer
from scipy.optimize import minimize
from scipy.special import expit

from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.clips import ClipRenderer
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import RENDERING_ENVIRONMENT, SimulatorSpec
from studio.inference.video.classifier import (
    CLASS_NAMES,
    CUES,
    PARAMETER_RESOURCE,
    Perceptron,
)
from studio.inference.video.records import TrackEvidence
from studio.inference.video.tracklet import crop_patch

PLAN_PATH = Path(__file__).with_name("track_classifier_plan.toml")
DEFAULT_OUTPUT_PATH = Path(__file__).parents[1].joinpath("resources", *PARAMETER_RESOURCE)
MIN_VISIBLE_FRACTION = 0.7
CROP_CONTEXT_RATIO, MIN_CROP_PX, MAX_TARGET_PX = 4, 48, 80
SAMPLES_PER_OBSERVATION = 0.08
UNCOMPENSATED_PROBABILITY, SHAKE_PROBABILITY, REPEATED_FRAME_PROBABILITY = 0.4, 0.3, 0.1
HOLDOUT_PERIOD = 5  # one clip in five is held out
BALANCED_COLUMNS = {"shape": [-4, -3, -1], "trajectory": [-2, -1]}
HIDDEN_UNITS, WEIGHT_DECAY = 8, 0.003

app = typer.Typer(help=__doc__, add_completion=False)


class Observation(NamedTuple):
    """An actor in one frame. `crop` is grey, and centred on `centre` rounded to whole pixels."""

    time_s: float
    centre: np.ndarray
    size: np.ndarray
    crop: np.ndarray


class Sample(NamedTuple):
    features: np.ndarray
    class_name: str
    is_holdout: bool


@app.command("render")
def render_clips(output_directory: Path, clip_count: int = 80, seed: int = 0) -> None:
    """Render clips, and store a grey crop around every actor in every frame. Stored clips are skipped."""
    os.environ.update(RENDERING_ENVIRONMENT)
    output_directory.mkdir(parents=True, exist_ok=True)
    plan = load_plan(PLAN_PATH)
    with closing(SimulatorSpec().open()) as simulator:
        pipeline = CapturePipeline(simulator)
        for clip_index in range(clip_count):
            if (path := output_directory / f"{clip_index:04d}.pickle").exists():
                continue
            renderer, tracks = (
                ClipRenderer(pipeline, plan.sample_scenario(seed, clip_index)),
                defaultdict(list),
            )
            for step in range(plan.clips.frames):
                [frame] = renderer.capture_frames(step, [0])
                grey_image = cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2GRAY)
                for mask in frame.view.masks:
                    box = np.array(cv2.boundingRect(mask.visible.view(np.uint8))) / mask.scale
                    centre, size = mask.rect[:2] + box[:2] + box[2:] / 2, box[2:]
                    if mask.visible_fraction >= MIN_VISIBLE_FRACTION and size.max() <= MAX_TARGET_PX:
                        side = max(MIN_CROP_PX, 2 * round(CROP_CONTEXT_RATIO * size.max() / 2))
                        crop = cv2.getRectSubPix(grey_image, (side, side), centre.round() - 0.5)
                        actor = mask.pose.actor
                        tracks[actor.actor_class, actor.model, actor.name].append(
                            (frame.time_s, centre, size, crop)
                        )
            path.write_bytes(pickle.dumps(dict(tracks)))


@app.command("fit")
def fit_classifier(clip_directory: Path, output_path: Path = DEFAULT_OUTPUT_PATH, seed: int = 0) -> None:
    """Fit the networks on the clips that `render` stored, and print their scores on the held-out clips."""
    rng, parameters = np.random.default_rng(seed), {}
    for name, samples in compute_samples(clip_directory, rng).items():
        features, class_names, is_holdout = map(np.array, zip(*samples, strict=True))
        labels = class_names == CUES[name].class_name
        weights = compute_balancing_weights(features[:, BALANCED_COLUMNS[name]], labels)
        network = fit_perceptron(features[~is_holdout], labels[~is_holdout], weights[~is_holdout], rng)
        is_positive = network.compute_logits(features) > 0
        print(f"{name}: {len(labels):,} samples. Held-out samples classified as {CUES[name].class_name}:")
        for class_name in CLASS_NAMES:
            print(f"  {class_name}: {is_positive[is_holdout & (class_names == class_name)].mean():.0%}")
        parameters[name] = {key: values.round(4).tolist() for key, values in asdict(network).items()}
    output_path.write_text(json.dumps(parameters) + "\n")


def compute_samples(clip_directory: Path, rng: np.random.Generator) -> dict[str, list[Sample]]:
    """Return the samples of each cue, from random intervals of every stored track."""
    samples: dict[str, list[Sample]] = defaultdict(list)
    for clip_index, path in enumerate(sorted(clip_directory.glob("*.pickle"))):
        for (actor_class, *_), rows in pickle.loads(path.read_bytes()).items():
            class_name = "other" if actor_class == "distractor" else actor_class
            observations = [Observation(*row) for row in rows]
            for _ in range(math.ceil(SAMPLES_PER_OBSERVATION * len(observations))):
                evidence = sample_evidence(observations, rng)
                for name, cue in CUES.items():
                    if (features := cue.compute_features(evidence)) is not None:
                        samples[name].append(Sample(features, class_name, clip_index % HOLDOUT_PERIOD == 0))
    return samples


def sample_evidence(observations: list[Observation], rng: np.random.Generator) -> TrackEvidence:
    """Return a random interval of a track, with a tracker's errors, dropped frames and a lower frame rate.

    Its trajectory is scaled too, since the apparent size of a faint target can be far from the true one.
    """
    row_count = min(round(15 * 8 ** rng.uniform(0, 1.3)), len(observations))
    start = rng.integers(len(observations) - row_count + 1)
    strided = observations[start : start + row_count : rng.choice([1, 1, 1, 1, 2, 2, 3])]
    drop_probability = rng.choice([0, 0, 0.1, 0.3])
    kept = strided[:1] + [observation for observation in strided[1:] if rng.random() >= drop_probability]
    times_s, centres, sizes = (np.array(column) for column in list(zip(*kept, strict=True))[:3])
    sizes = np.maximum(np.median(sizes, axis=0) * rng.uniform(0.85, 1.5), rng.uniform(3, 8))
    centres = centres + rng.normal(size=centres.shape) * rng.uniform(0.1, 0.4 + 0.04 * sizes.max())
    return TrackEvidence(
        times_s,
        add_camera_motion(times_s, centres * 0.6 * 4 ** rng.random(), sizes.max(), rng),
        np.tile(sizes, (len(kept), 1)),
        sample_patches(kept, centres, sizes.max(), rng),
        np.empty(0),
        np.empty((0, 2)),
    )


def sample_patches(
    observations: list[Observation], centres: np.ndarray, size_px: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the patch around each of `centres`, at random with defocus, camera shake and repeated frames.

    These change a silhouette as a wing beat does, so every class gets them with the same probability.
    """
    times_s = np.array([observation.time_s for observation in observations])
    sizes_px = size_px * (1 + rng.uniform(0, 0.15) * np.sin(math.tau * (0.4 * times_s + rng.random())))
    shake_px = rng.uniform(0.3, 1.3) * (rng.random() < SHAKE_PROBABILITY)
    shake_phases = math.tau * (times_s[:, None] * rng.uniform(0.5, 4, 2) + rng.random(2))
    sigmas_px = np.hypot(max(rng.uniform(-0.8, 1), 0.1), shake_px * np.sin(shake_phases))
    patches = []
    for observation, centre, side_px, (sigma_x, sigma_y) in zip(
        observations, centres, sizes_px, sigmas_px, strict=True
    ):
        crop = cv2.GaussianBlur(observation.crop, (7, 7), sigma_x, sigmaY=sigma_y)
        patches.append(
            crop_patch(crop, complex(*(centre - observation.centre.round() + len(crop) / 2)), side_px)
        )
    indices = np.arange(len(patches))
    if rng.random() < REPEATED_FRAME_PROBABILITY:  # as after a conversion to a higher frame rate
        indices -= indices % rng.integers(2, 7) == 1
    return np.array(patches)[indices]


def add_camera_motion(
    times_s: np.ndarray, centres: np.ndarray, size_px: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `centres`, at random with camera motion that was not compensated, as against a plain sky.

    The probability is the same for every class, so that the motion of the camera does not indicate one.
    """
    if rng.random() >= UNCOMPENSATED_PROBABILITY:
        return centres
    offsets_s = times_s[:, None] - times_s[0]
    if rng.random() < 0.6:  # the camera follows the target
        centres = centres - rng.uniform(0.7, 1.1) * (centres[-1] - centres[0]) * offsets_s / max(
            offsets_s.max(), 0.1
        )
    frequencies_hz = np.array([0.15, 0.4, 1, 2.5]) * rng.uniform(0.7, 1.4, 4)
    phases = math.tau * (offsets_s[..., None] * frequencies_hz + rng.random((2, 4)))
    return centres + size_px * 0.02 * 15 ** rng.random() * (np.sin(phases) / frequencies_hz).sum(axis=-1)


def compute_balancing_weights(nuisance_features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return weights under which both `labels` are equally frequent at every size, contrast and duration."""
    weights = np.ones(len(labels))
    for _ in range(10):  # iterative proportional fitting
        for values in nuisance_features.T:
            bins = np.searchsorted(np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9]), values)
            cells = 2 * bins + labels
            weights *= np.bincount(bins)[bins] / np.bincount(cells, weights)[cells]
    return weights / weights.mean()


def fit_perceptron(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Perceptron:
    """Return the network that minimizes the weighted cross-entropy of the boolean `labels`."""
    means, scales = features.mean(axis=0), features.std(axis=0)

    def build_network(vector: np.ndarray) -> Perceptron:
        output_weights, hidden_weights = np.split(vector, [HIDDEN_UNITS + 1])
        return Perceptron(means, scales, hidden_weights.reshape(-1, HIDDEN_UNITS), output_weights)

    def compute_loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        network = build_network(vector)
        logits, activations = network.compute_logits(features), network.compute_activations(features)
        loss = np.average(np.logaddexp(0, logits) - labels * logits, weights=weights)
        errors = (expit(logits) - labels) * weights / weights.sum()
        hidden_errors = errors[:, None] * network.output_weights[:-1] * (1 - activations**2)
        hidden_gradient = network.standardize_features(features).T @ hidden_errors
        gradient = np.r_[
            errors @ activations, errors.sum(), hidden_gradient.ravel(), hidden_errors.sum(axis=0)
        ]
        return loss + WEIGHT_DECAY / 2 * vector @ vector, gradient + WEIGHT_DECAY * vector

    initial_vector = rng.normal(0, 0.2, (len(means) + 2) * HIDDEN_UNITS + 1)
    result = minimize(
        compute_loss_and_gradient, initial_vector, jac=True, method="L-BFGS-B", options={"maxiter": 200}
    )
    return build_network(result.x)


if __name__ == "__main__":
    app()
