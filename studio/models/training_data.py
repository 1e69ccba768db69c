"""A record of a model's training images by content and scene, which is valid in any project."""

import base64
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from studio.dataset.database.project import Project
from studio.dataset.database.runs import iterate_fingerprints
from studio.dataset.database.signatures import read_signatures, write_signatures
from studio.dataset.database.splits import get_layout_keys_by_sequence
from studio.dataset.fingerprints import (
    compute_file_fingerprint,
    compute_fingerprint,
    compute_legacy_file_fingerprint,
)
from studio.dataset.near_duplicates import SIGNATURE, cluster_signatures, compute_signature
from studio.dataset.records import IMPORTED_SUBSET, Image

Hashes = NDArray[np.int64]
Items = TypeVar("Items", list, np.ndarray)
MAX_SIGNATURES = 2000  # 274 bytes each
_DTYPES: dict[str, DTypeLike] = {"contents": "<i8", "scenes": "<i8", "signatures": SIGNATURE}


def _to_hashes(values: Iterable[int | None] = ()) -> Hashes:
    return np.unique(np.fromiter(filter(None, values), np.int64))


def _sample_evenly(items: Items) -> Items:
    return items[:: math.ceil(len(items) / MAX_SIGNATURES) or 1]


def _hash_layout_key(key: str) -> int:
    return compute_fingerprint(key.encode())


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A record that identifies a model's training images.

    `contents` are 64-bit hashes of the image files, and `scenes` are 64-bit hashes of the layout keys of
    captured images. `signatures` are the perceptual signatures of an even sample of the imported images.
    """

    contents: Hashes = field(default_factory=_to_hashes)
    scenes: Hashes = field(default_factory=_to_hashes)
    signatures: NDArray = field(default_factory=lambda: np.empty(0, SIGNATURE))

    @classmethod
    def from_layout_keys(cls, keys: Iterable[str]) -> Self:
        return cls(scenes=_to_hashes(map(_hash_layout_key, keys)))

    @classmethod
    def from_dict(cls, encoded: dict[str, str]) -> Self:
        return cls(
            *(np.frombuffer(base64.b64decode(encoded.get(key, "")), dtype) for key, dtype in _DTYPES.items())
        )

    def to_dict(self) -> dict[str, str]:
        return {
            key: base64.b64encode(getattr(self, key).astype(dtype).tobytes()).decode()
            for key, dtype in _DTYPES.items()
        }

    def __or__(self, other: "TrainingData") -> "TrainingData":
        signatures = dict.fromkeys(row.tobytes() for record in (self, other) for row in record.signatures)
        return TrainingData(
            np.union1d(self.contents, other.contents),
            np.union1d(self.scenes, other.scenes),
            _sample_evenly(np.frombuffer(b"".join(signatures), SIGNATURE)),
        )


@dataclass(frozen=True)
class TrainingOverlap:
    """The ids of images that overlap the training data. `same_scene` excludes those in `same_content`."""

    same_content: set[int]
    same_scene: set[int]


def describe_training_data(project: Project, images: Sequence[Image]) -> TrainingData:
    # The layout key of an import is made of row ids, so it means nothing in another project.
    layout_keys = get_layout_keys_by_sequence(project)
    captured_layout_keys = {
        layout_keys.get(image.sequence_id, "") for image in images if image.subset != IMPORTED_SUBSET
    }
    return TrainingData(
        _to_hashes(value for image in images for value in (image.fingerprint, image.file_fingerprint)),
        TrainingData.from_layout_keys(captured_layout_keys).scenes,
        _load_signatures(
            project, _sample_evenly([image for image in images if image.subset == IMPORTED_SUBSET])
        )[1],
    )


def find_training_overlap(project: Project, data: TrainingData, images: Sequence[Image]) -> TrainingOverlap:
    """Return the ids of the `images` that are in `data`, or share a site, clip or appearance with one."""
    contents, scenes = set(data.contents.tolist()), set(data.scenes.tolist())
    layout_keys = get_layout_keys_by_sequence(project)
    trained_layouts = {key for key in set(layout_keys.values()) if _hash_layout_key(key) in scenes}
    same_content: set[int] = set()
    if contents:
        same_content = {
            image.id for image in images if not contents.isdisjoint(_list_fingerprints(project, image))
        }
        trained_layouts |= {
            layout_keys.get(image.sequence_id, "") for image in images if image.id in same_content
        }
        scored_layouts = {layout_keys.get(image.sequence_id) for image in images}
        sequence_ids = [sequence_id for sequence_id, key in layout_keys.items() if key in scored_layouts]
        trained_layouts |= {
            layout_keys[sequence_id]
            for sequence_id, *fingerprints in iterate_fingerprints(project, sequence_ids)
            if not contents.isdisjoint(fingerprints)
        }
    same_scene = {image.id for image in images if layout_keys.get(image.sequence_id) in trained_layouts}
    if len(data.signatures):
        remaining_images = [
            image for image in images if image.subset == IMPORTED_SUBSET and image.id not in same_scene
        ]
        same_scene |= _find_near_duplicates(project, data.signatures, remaining_images)
    return TrainingOverlap(same_content, same_scene - same_content)


def _find_near_duplicates(project: Project, references: NDArray, images: list[Image]) -> set[int]:
    image_ids, queries = _load_signatures(project, images)
    signatures, reference_count = np.concatenate([references, queries]), len(references)
    indices = np.arange(len(signatures))
    clusters = cluster_signatures(signatures, indices.tolist(), indices >= reference_count)
    training_clusters = set(clusters[:reference_count])
    pairs = zip(image_ids, clusters[reference_count:], strict=True)
    return {image_id for image_id, cluster in pairs if cluster in training_clusters}


def _load_signatures(project: Project, images: list[Image]) -> tuple[list[int], NDArray]:
    """Return the ids and signatures of the readable `images`. Missing signatures are computed and stored."""
    stored_signatures = read_signatures(project, (image.fingerprint for image in images))
    computed_signatures = {
        image.fingerprint: signature
        for image in images
        if image.fingerprint not in stored_signatures
        and (
            signature := compute_signature(
                project.get_absolute_path(image.path), min(image.width, image.height)
            )
        )
    }
    if computed_signatures:
        write_signatures(project, computed_signatures)
    stored_signatures |= computed_signatures
    signatures = {
        image.id: stored_signatures[image.fingerprint]
        for image in images
        if stored_signatures.get(image.fingerprint)
    }
    return list(signatures), np.frombuffer(b"".join(signatures.values()), SIGNATURE)


def _list_fingerprints(project: Project, image: Image) -> list[int | None]:
    """Return the current and legacy fingerprints of `image`. Database formats 1 to 4 used the legacy one."""
    fingerprints, path = [image.fingerprint, image.file_fingerprint], project.get_absolute_path(image.path)
    with suppress(OSError):
        fingerprints.append(compute_legacy_file_fingerprint(path))
        if fingerprints[-1] == image.fingerprint:
            fingerprints.append(compute_file_fingerprint(path))
    return fingerprints
