"""Perceptual signatures of imported images, and their clusters of near-identical content."""

import os
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Generic, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from studio.dataset.database.project import Project
from studio.dataset.database.signatures import (
    has_unclustered_signatures,
    iterate_images_without_signature,
    list_signature_rows,
    write_clusters,
    write_signatures,
)
from studio.jobs import Job

GRID_SIZE, PEAK_GRID_SIZE = 16, 64
SIGNATURE = np.dtype(
    [
        ("texture", "i1", GRID_SIZE**2),  # high-pass luminance, clipped so that no small object dominates
        ("texture_level", "<f2"),  # its upper quartile, in grey levels
        ("colours", "u1", 12),  # the mean of each quadrant
        ("peak", "<f2", 2),  # x and y of the strongest small feature, as fractions of the size
        ("peak_level", "<f2"),  # its contrast, in grey levels
    ]
)
MIN_TEXTURE_LEVEL, MIN_TEXTURE_CORRELATION = 1.0, 0.75
MIN_PEAK_LEVEL, MAX_PEAK_DISTANCE, MAX_COLOUR_DIFFERENCE = 3.0, 0.012, 3
NEIGHBOUR_COUNT, BATCH_SIZE = 8, 512
MIN_COST_BYTES = 100_000  # the minimum cost of one file, since decoding has a fixed overhead
_SEARCH_FREQUENCIES = 7  # per axis, of the texture's cosine transform
_FLANN_KD_TREES: dict[str, bool | int | float | str] = {"algorithm": 1, "trees": 4}
_FLANN_LINEAR: dict[str, bool | int | float | str] = {"algorithm": 0}
# FLANN's queue of branches holds one for each row. With few rows it overflows, and the search fails.
_MIN_KD_TREE_ROWS = 256
_REDUCTIONS = (
    (8, cv2.IMREAD_REDUCED_COLOR_8),
    (4, cv2.IMREAD_REDUCED_COLOR_4),
    (2, cv2.IMREAD_REDUCED_COLOR_2),
)

Item = TypeVar("Item", bound=Hashable)


class DisjointSets(Generic[Item]):
    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def find_root(self, item: Item) -> Item:
        root = item
        while root in self._parents:
            root = self._parents[root]
        while item != root:
            self._parents[item], item = root, self._parents[item]
        return root

    def merge_sets(self, first: Item, second: Item) -> bool:
        """Merge the sets of `first` and `second`, and return whether they were distinct."""
        first, second = self.find_root(first), self.find_root(second)
        if first != second:
            self._parents[second] = first
        return first != second


def compute_signature(path: str, min_side: int) -> bytes | None:
    """Return the `SIGNATURE` bytes of the image at `path`, or None if it cannot be decoded.

    `min_side` is the image's shorter side in pixels, and determines how far the image is downscaled during
    decoding.
    """
    flag = next((flag for n, flag in _REDUCTIONS if min_side >= n * PEAK_GRID_SIZE), cv2.IMREAD_COLOR)
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flag)
    except (OSError, cv2.error):
        return None
    if image is None:
        return None
    colour_image = _resize_square(image, PEAK_GRID_SIZE).astype(np.float32)
    grey_image = cv2.cvtColor(colour_image, cv2.COLOR_BGR2GRAY)

    texture = _resize_square(grey_image, GRID_SIZE)
    texture = texture - cv2.GaussianBlur(texture, (0, 0), 2)
    # Sky gradients and level horizons are common to unrelated images.
    texture -= texture.mean(0)
    texture -= texture.mean(1, keepdims=True)
    quartile_index = texture.size * 3 // 4
    texture_level = float(np.partition(np.abs(texture).ravel(), quartile_index)[quartile_index])
    texture = np.clip(texture * (127 / max(texture_level, 1e-3)), -127, 127)

    contrast = cv2.absdiff(grey_image, cv2.medianBlur(grey_image, 5))
    peak_level = float(contrast.max())
    moments = cv2.moments(np.maximum(contrast - peak_level / 2, 0))
    peak = [moments[name] / (moments["m00"] or 1) / PEAK_GRID_SIZE for name in ("m10", "m01")]
    colours = _resize_square(colour_image, 2).round().ravel()
    return np.array((texture.ravel(), texture_level, colours, peak, peak_level), SIGNATURE).tobytes()


def _resize_square(image: NDArray, size: int) -> NDArray:
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)


def match_signatures(first: NDArray, second: NDArray) -> NDArray[np.bool_]:
    """Return, element by element, whether `first` and `second` are signatures of near-duplicates.

    Textureless images, such as clear sky, match only with equal colours and an object at the same position.
    """
    first_textures, second_textures = (
        signatures["texture"].astype(np.float32) for signatures in (first, second)
    )
    correlation = np.einsum("ij,ij->i", first_textures, second_textures) / np.maximum(
        np.sqrt((first_textures * first_textures).sum(1) * (second_textures * second_textures).sum(1)), 1
    )
    is_textured = np.minimum(first["texture_level"], second["texture_level"]) >= MIN_TEXTURE_LEVEL
    has_same_object = (
        (np.minimum(first["peak_level"], second["peak_level"]) >= MIN_PEAK_LEVEL)
        & (np.abs(first["peak"] - second["peak"]).max(1) <= MAX_PEAK_DISTANCE)
        & (np.abs(first["colours"].astype(np.int16) - second["colours"]).max(1) <= MAX_COLOUR_DIFFERENCE)
    )
    return np.where(is_textured, correlation >= MIN_TEXTURE_CORRELATION, has_same_object)


def cluster_signatures(
    signatures: NDArray, clusters: list[int], is_new: NDArray[np.bool_], job: Job | None = None
) -> list[int]:
    """Return a cluster id for each of `signatures`, after merging the `clusters` of near-duplicates.

    The search starts only from the signatures for which `is_new` is true.
    """
    sets = DisjointSets[int]()
    levels = signatures["texture_level"]
    searches = (
        (levels >= MIN_TEXTURE_LEVEL, _compute_texture_features),
        # The margin admits a pair with one image on each side of the threshold.
        (
            (levels < 2 * MIN_TEXTURE_LEVEL) & (signatures["peak_level"] >= MIN_PEAK_LEVEL),
            _compute_peak_features,
        ),
    )
    for is_eligible, compute_features in searches:
        rows, is_query = np.flatnonzero(is_eligible), is_new
        while len(rows) > 1 and is_query[rows].any():
            searched_signatures = signatures[rows]
            pairs = _find_matches(
                searched_signatures, compute_features(searched_signatures), is_query[rows], job or Job()
            )
            merged_rows = [a for a, b in rows[pairs].tolist() if sets.merge_sets(clusters[a], clusters[b])]
            # A static clip's frames are each other's nearest neighbours, which hides other matches.
            # So the clusters that grew are searched again, among one row per cluster.
            is_query = np.isin(np.arange(len(signatures)), merged_rows)
            ordered_rows = rows[np.argsort(is_query[rows], kind="stable")].tolist()
            rows = np.array([*{sets.find_root(clusters[row]): row for row in ordered_rows}.values()])
    return [sets.find_root(cluster) for cluster in clusters]


def _compute_texture_features(signatures: NDArray) -> NDArray[np.float32]:
    frequencies, positions = np.arange(1, _SEARCH_FREQUENCIES), np.arange(GRID_SIZE) + 0.5
    cosines = np.cos(np.outer(frequencies, positions) * np.pi / GRID_SIZE)
    basis = np.kron(cosines, cosines).T.astype(np.float32)
    chunks = np.array_split(signatures["texture"], len(signatures) // BATCH_SIZE + 1)
    features = np.concatenate([chunk @ basis for chunk in chunks])
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1)


def _compute_peak_features(signatures: NDArray) -> NDArray[np.float32]:
    scaled_features = signatures["peak"] / MAX_PEAK_DISTANCE, signatures["colours"] / MAX_COLOUR_DIFFERENCE
    return np.hstack(scaled_features).astype(np.float32)


def _find_matches(
    signatures: NDArray, features: NDArray, is_query: NDArray[np.bool_], job: Job
) -> NDArray[np.intp]:
    """Return the index pairs of near-duplicate `signatures`, with shape (n, 2).

    Each row for which `is_query` is true is compared with its approximate nearest neighbours in `features`.
    """
    cv2.setRNGSeed(0)  # the trees are randomized
    index = cv2.flann.Index(
        features, _FLANN_KD_TREES if len(features) >= _MIN_KD_TREE_ROWS else _FLANN_LINEAR
    )
    queries, neighbour_count, matches = np.flatnonzero(is_query), min(NEIGHBOUR_COUNT, len(features)), []
    for start in range(0, len(queries), BATCH_SIZE):
        if start:
            job.raise_if_stopping()
            job.report_image_progress("Comparing images", start, len(queries))
        batch = queries[start : start + BATCH_SIZE]
        neighbours, _ = index.knnSearch(features[batch], neighbour_count, params={"checks": 48})
        pairs = np.column_stack([batch.repeat(neighbour_count), neighbours.ravel()])
        pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] >= 0)]
        matches.append(pairs[match_signatures(signatures[pairs[:, 0]], signatures[pairs[:, 1]])])
    return np.concatenate(matches)


def update_clusters(project: Project, job: Job, max_bytes: int | None = None) -> None:
    """Cluster the imported images that have no signature, unless their files exceed `max_bytes` in total.

    Signatures are stored in batches, so a stopped `job` loses at most one batch.
    """
    pending_images: dict[int, tuple[str, int]] = {}
    pending_bytes = 0
    with closing(iterate_images_without_signature(project)) as rows:
        for fingerprint, path, min_side, file_size in rows:
            if fingerprint not in pending_images:
                pending_bytes += max(file_size, MIN_COST_BYTES)
            pending_images[fingerprint] = project.get_absolute_path(path), min_side
            if max_bytes is not None and pending_bytes > max_bytes:
                return
    fingerprints = list(pending_images)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for start in range(0, len(fingerprints), BATCH_SIZE):
            if start:
                job.raise_if_stopping()
            job.report_image_progress("Finding near-duplicate images", start, len(fingerprints))
            batch = fingerprints[start : start + BATCH_SIZE]
            results = zip(
                batch, pool.map(lambda key: compute_signature(*pending_images[key]), batch), strict=True
            )
            # An unreadable file gets no row, so the next call retries it.
            write_signatures(project, {key: signature for key, signature in results if signature})
    if has_unclustered_signatures(project):
        _cluster_new_signatures(project, job)


def _cluster_new_signatures(project: Project, job: Job) -> None:
    rows = list_signature_rows(project)
    clusters = cluster_signatures(
        np.frombuffer(b"".join(signature for *_, signature in rows), SIGNATURE),
        [fingerprint if cluster is None else cluster for fingerprint, cluster, _ in rows],
        np.array([cluster is None for _, cluster, _ in rows]),
        job,
    )
    changes = {
        key: new_cluster
        for (key, old_cluster, _), new_cluster in zip(rows, clusters, strict=True)
        if new_cluster != old_cluster
    }
    write_clusters(project, changes)
