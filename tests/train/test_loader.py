from collections import Counter
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from studio.dataset.records import BIRD, DRONE, Box
from studio.train.data import loader_workers
from studio.train.data.config import NO_AUGMENTATION, AugmentationConfig
from studio.train.data.geometry import resize_to
from studio.train.data.photometric import apply_camera_effects
from studio.train.data.pipeline import AugmentationPipeline, SourceImage
from studio.train.data.samples import LabelledImage, SampleTable, TrainingBox, TrainingSample
from studio.train.data.shuffle_buffer import CROPS_PER_ITEM, MAX_REUSE, CropShuffleBuffer


def generate_crop_sources(item_count, max_reuse, ramp_image_count):
    """Return the index of each crop's source image, and the number of images that were read."""
    pipeline, read_counter = AugmentationPipeline(NO_AUGMENTATION, np.random.default_rng(0)), Counter()

    def read_source():
        read_counter["images"] += 1
        return SourceImage(
            LabelledImage(np.full((8, 8, 3), read_counter["images"], np.uint8), [], frozenset())
        )

    buffer = CropShuffleBuffer(8, max_reuse, ramp_image_count)
    crops = [crop for _ in range(item_count) for crop in buffer.take_crops(pipeline, read_source)]
    return [int(crop.image[0, 0, 0]) for crop in crops], read_counter["images"]


def test_reuse_saves_decoding_and_keeps_batches_varied():
    source_indices, read_count = generate_crop_sources(2000, MAX_REUSE, 20)
    assert read_count < 2000 / 10
    batches = np.reshape(source_indices[-1600:], (-1, 16))
    assert np.mean([len(set(batch)) for batch in batches]) > 13
    crop_counts = Counter(source_indices)
    assert max(crop_counts.values()) < 1.5 * CROPS_PER_ITEM * MAX_REUSE


def test_a_short_run_reads_an_image_for_every_item():
    assert generate_crop_sources(100, MAX_REUSE, 1000)[1] == 100
    assert generate_crop_sources(100, 1, 10)[1] == 100


def test_the_sample_table_reads_what_its_samples_describe(tmp_path):
    (path := tmp_path / "é.png").write_bytes(cv2.imencode(".png", np.full((4, 6, 3), 7, np.uint8))[1])
    boxes = [Box(BIRD, 1, 2, 3.5, 4, "simulator", visible_fraction=0.5), Box(DRONE, 0, 0, 2, 2, ignored=True)]
    samples = [
        TrainingSample(path, [], [DRONE]),
        TrainingSample(path, boxes, [DRONE, BIRD]),
        TrainingSample(path, boxes[:1], [DRONE]),
    ]
    table = SampleTable(samples)
    assert [table.read(index)[1:] for index in range(3)] == [LabelledImage.read(item)[1:] for item in samples]
    assert table.read(1).size == (6, 4)


def test_downscaling_does_not_alias_and_keeps_boxes_on_their_pixels():
    image = np.zeros((1003, 1003, 3), np.uint8)
    image[:, ::2], image[880:990, 880:990] = 100, 255
    resized = resize_to(
        LabelledImage(image, [TrainingBox((880, 880, 990, 990), DRONE)], frozenset()), (90, 90)
    )
    assert abs(resized.image[:70].astype(int) - 50).max() <= 1
    left, top, width, height = cv2.boundingRect((resized.image[..., 0] > 152).view(np.uint8))
    assert np.allclose(resized.boxes[0].corners, (left, top, left + width, top + height), atol=0.6)


def test_noise_is_grey_and_unbiased_and_differs_between_crops():
    image, rng = np.full((128, 300, 3), 100, np.uint8), np.random.default_rng(0)
    noise = (
        np.array([apply_camera_effects(image, AugmentationConfig(noise=1), rng, 0) for _ in range(30)])
        - 100.0
    )
    deviations = noise.std(axis=(1, 2, 3))
    assert abs(noise.mean()) < 0.05 and deviations.min() < 1.5 and 5 < deviations.max() < 6.2
    assert (noise[..., 0] == noise[..., 2]).all()
    assert abs(np.corrcoef(noise.reshape(30, -1)) - np.eye(30)).max() < 0.05


@pytest.mark.parametrize(
    ("core_count", "memory_bytes", "shared_bytes", "gpu_count", "expected_counts"),
    [
        (16, 128e9, 64e9, 1, [15]),
        (128, 1e12, 5e11, 1, [16]),
        (16, 128e9, 64e9, 4, [3]),
        (16, 4e9, 8e9, 1, range(1, 5)),
        (16, 128e9, 64e6, 1, [0]),
    ],
)
def test_loader_workers_fit_the_cores_the_memory_and_the_shared_memory(
    monkeypatch, tmp_path, core_count, memory_bytes, shared_bytes, gpu_count, expected_counts
):
    monkeypatch.setattr(loader_workers, "count_usable_cores", lambda: core_count)
    monkeypatch.setattr(loader_workers, "SHARED_MEMORY_DIRECTORY", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=memory_bytes))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=shared_bytes))
    assert loader_workers.choose_worker_count(25_000_000, gpu_count) in expected_counts
