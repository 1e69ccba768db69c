"""Tests of the fine-tuning of the starter's heads."""

import numpy as np
import pytest

from studio.dataset.media.images import encode_jpeg
from studio.dataset.records import BIRD, DRONE, Box
from studio.inference.detections import DetectionArray
from studio.models.registry import get_starter_model
from studio.train.adaptation.sampler import SiteSampler
from studio.train.adaptation.spec import FineTuningSpec
from studio.train.data.samples import TrainingSample
from tests.models.torch_checks import call_in_torch_process


@pytest.fixture
def spec(tmp_path):
    """Return a spec whose image has birds of 3 px: a dark and a bright one in the sky, and one in clutter."""
    image = np.full((96, 96, 3), 130, np.uint8)
    image[48:] = np.random.default_rng(0).integers(256, size=(48, 96, 3))
    (tmp_path / "scenery.jpg").write_bytes(encode_jpeg(image, 95))
    image[20:23, 30:33] = image[70:73, 30:33] = 40
    image[20:23, 70:73] = 220
    (tmp_path / "birds.jpg").write_bytes(encode_jpeg(image, 95))
    boxes = [Box(BIRD, x, y, x + 3, y + 3, origin="simulator") for x, y in ((30, 20), (70, 20), (30, 70))]
    synthetic = TrainingSample(tmp_path / "birds.jpg", boxes, {DRONE, BIRD})
    scenery, starter = TrainingSample(tmp_path / "scenery.jpg", [], {DRONE, BIRD}), get_starter_model()
    paths = starter.path, tmp_path / "adapted.pt", tmp_path / "checkpoint"
    return FineTuningSpec(*paths, starter.metadata, [synthetic], [], [scenery], [], step_count=3)


def test_only_a_bright_spot_in_the_sky_becomes_a_drone_and_only_scenery_is_mined(spec):
    sampler = SiteSampler(spec, lambda _: DetectionArray(np.empty((0, 4)), np.empty(0), np.empty(0, int)))
    rng = np.random.default_rng(0)
    crops = [sampler.sample_site_crop(64, True, rng) for _ in range(40)]
    outcomes = set()
    for (image, [box], _), _, spot_confidence in (crop for crop in crops if not crop.mined_region):
        x1, y1, x2, y2 = map(round, box.corners)
        outcomes.add((image[y1:y2, x1:x2].mean() > np.median(image), box.class_id, spot_confidence > 0))
    assert outcomes == {(True, DRONE, True), (False, BIRD, False)}
    assert {crop.mined_region.image_index for crop in crops if crop.mined_region} == {1}


def test_resumed_training_equals_uninterrupted_training_and_leaves_the_backbones(spec):
    step_counts, differing_names, changed_names = call_in_torch_process("fine_tune_with_interruption", spec)
    assert step_counts == [1, 2, 3, 2, 3] and differing_names == []
    assert {name.partition(".")[0] for name in changed_names} == {"model", "proposer"}
    assert not any("model.1." in name or "running" in name for name in changed_names)
