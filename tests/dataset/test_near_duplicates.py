from collections import Counter

import cv2
import numpy as np
import pytest

from studio.dataset.near_duplicates import SIGNATURE, cluster_signatures, compute_signature
from studio.dataset.splits import assignment
from tests.dataset.split_samples import (
    count_splits,
    encode_image,
    import_images,
    render_scene,
    render_sky,
)


def add_caption(image):
    return cv2.putText(image.copy(), "12:00", (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)


REENCODINGS = {
    "recompressed": lambda image: cv2.imdecode(np.frombuffer(encode_image(image, 40), np.uint8), 1),
    "halved": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "stretched": lambda image: cv2.resize(image, (640, 640)),
}
EDITS = {
    "brightened": lambda image: cv2.convertScaleAbs(image, alpha=1.05, beta=8),
    "cropped": lambda image: image[2:-2, 4:-4],
    "captioned": add_caption,
}


@pytest.fixture
def cluster_images(tmp_path):
    def cluster(images):
        signatures = []
        for image in images:
            (path := tmp_path / "image.jpg").write_bytes(encode_image(image))
            signatures.append(compute_signature(str(path), min(image.shape[:2])))
        array = np.frombuffer(b"".join(signatures), SIGNATURE)
        return cluster_signatures(array, list(range(len(array))), np.ones(len(array), bool))

    return cluster


@pytest.mark.parametrize("change", REENCODINGS | EDITS)
def test_modified_copy_is_clustered_only_with_its_original(cluster_images, change):
    originals = [render_scene(str(n)) for n in range(20)]
    clusters = cluster_images([*originals, *map((REENCODINGS | EDITS)[change], originals)])
    assert clusters[:20] == clusters[20:] and len(set(clusters)) == 20


@pytest.mark.parametrize("change", REENCODINGS)
def test_textureless_images_match_only_their_copies(cluster_images, change):
    originals = [render_sky(seed) for seed in range(60)]
    clusters = cluster_images([*originals, *map(REENCODINGS[change], originals)])
    assert clusters[:60] == clusters[60:] and len(set(clusters)) >= 57


def test_textureless_images_without_objects_do_not_match(cluster_images):
    assert len(set(cluster_images([render_sky(seed, has_drone=False) for seed in range(40)]))) == 40


def test_two_static_clips_of_one_scene_are_one_cluster(cluster_images):
    scene = render_scene("yard")
    assert len(set(cluster_images([scene] * 30 + [add_caption(scene)] * 30))) == 1


def test_unreadable_file_has_no_signature(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("no image")
    for name in ("empty.jpg", "text.jpg", "missing.jpg"):
        assert compute_signature(str(tmp_path / name), 100) is None


def test_clustering_of_a_large_import_is_deferred_to_finalize_splits(project, tmp_path, monkeypatch):
    monkeypatch.setattr(assignment, "MAX_BYTES_COMPARED_EAGERLY", 500_000)
    scenes = {name: render_scene(name) for name in "abcdefghijklmnop"}
    import_images(project, tmp_path / "originals", scenes, link=True)
    copies = {f"{name}_small": REENCODINGS["halved"](scenes[name]) for name in "acegikmop"}
    import_images(project, tmp_path / "copies", copies, link=True)
    assert project.query_value("SELECT count(*) FROM image_signatures") == 0
    assignment.finalize_splits(project)
    assert len({(image.name[0], image.split) for image in project.images()}) == 16
    assert count_splits(project)["train"] >= 16 and count_splits(project)["val"] >= 3


def test_temporal_split_keeps_near_duplicates_together(project, tmp_path):
    scenes = [render_scene(str(n)) for n in range(20)]
    images = [*scenes, scenes[0], scenes[1], REENCODINGS["halved"](scenes[2]), add_caption(scenes[3])]
    import_images(project, tmp_path / "set", {f"img_{n:03d}": image for n, image in enumerate(images)})
    image_splits = [image.split for image in project.images()]
    assert image_splits[20:] == image_splits[:4] and Counter(image_splits)["val"] >= 3


def test_single_static_clip_has_a_val_split(project, tmp_path):
    frames = {
        f"yard-{n}": cv2.circle(render_scene("yard"), (20 + n, 20), 3, (0, 0, 0), -1) for n in range(10)
    }
    import_images(project, tmp_path / "set", frames)
    assert [image.split for image in project.images()] == ["train"] * 8 + ["val"] * 2


def test_few_unrelated_signatures_stay_apart():
    for seed in range(200):  # a k-d tree fails for about 1 % of such sets
        rng = np.random.default_rng(seed)
        signatures = np.zeros(7, SIGNATURE)
        signatures["texture"], signatures["texture_level"] = (
            rng.integers(-127, 128, (len(signatures), 256)),
            5,
        )
        clusters = list(range(len(signatures)))
        assert cluster_signatures(signatures, clusters, np.ones(len(signatures), bool)) == clusters
