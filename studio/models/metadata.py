"""The thresholds and training record inside a weights or ONNX file, accessed without torch.

A weights file is a zip archive, and the metadata is a JSON member that follows all of its original bytes.
An ONNX file has one JSON metadata property for each key. Neither is part of the model's digest.
"""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from studio.dataset.files import write_atomic
from studio.errors import StudioError
from studio.models.thresholds import Thresholds, ThresholdSource
from studio.models.training_data import TrainingData

MEMBER_NAME = "simd3.json"


@dataclass(frozen=True)
class ModelMetadata:
    """The thresholds and training record that are stored in a model file.

    `training_data` is None for weights from another program, or from database formats 1 to 4.
    """

    thresholds: dict[str, float] = field(default_factory=dict)
    threshold_source: ThresholdSource = "validation"
    training_data: TrainingData | None = None

    def get_thresholds(self) -> Thresholds:
        return Thresholds(self.thresholds, source=self.threshold_source) if self.thresholds else Thresholds()

    def to_dict(self) -> dict[str, Any]:
        return {
            "thresholds": self.thresholds,
            "threshold_source": self.threshold_source,
            "training_data": self.training_data and self.training_data.to_dict(),
        }


class _StoredMetadata(BaseModel):
    thresholds: dict[str, float] = {}
    threshold_source: ThresholdSource = "validation"
    training_data: dict[str, str] | None = None


def is_onnx_file(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def read_metadata(path: Path) -> ModelMetadata:
    """Return the metadata in `path`. It is empty if the file has none or is not a model."""
    try:
        if is_onnx_file(path):
            stored_values = {key: json.loads(text) for key, text in _split_onnx(path.read_bytes())[1].items()}
        elif member := _find_member(path):
            with zipfile.ZipFile(path) as archive:
                stored_values = json.loads(archive.read(member.filename))
        else:
            stored_values = {}
        stored_metadata = _StoredMetadata.model_validate(stored_values)
        training_data = (
            None
            if stored_metadata.training_data is None
            else TrainingData.from_dict(stored_metadata.training_data)
        )
    except (ValueError, zipfile.BadZipFile) as error:
        raise StudioError(f"The metadata in {path} is damaged. Copy or export the model again.") from error
    return ModelMetadata(stored_metadata.thresholds, stored_metadata.threshold_source, training_data)


def compute_model_digest(path: Path) -> str:
    """Return the SHA-256 of the file without the studio's metadata."""
    content = path.read_bytes()
    if is_onnx_file(path):
        content = _split_onnx(content)[0]
    elif member := _find_member(io.BytesIO(content)):
        content = content[: member.header_offset]
    return hashlib.sha256(content).hexdigest()


def write_metadata(path: Path, metadata: ModelMetadata, source_path: Path | None = None) -> None:
    """Atomically write the model in `source_path`, by default `path` itself, with `metadata` to `path`."""
    embed_metadata = _embed_in_onnx if is_onnx_file(path) else _embed_in_weights
    try:
        content = embed_metadata((source_path or path).read_bytes(), metadata.to_dict())
    except zipfile.BadZipFile as error:
        raise StudioError(f"{source_path or path} is not a weights file, or is damaged.") from error
    write_atomic(path, content)


def _find_member(source: Path | io.BytesIO) -> zipfile.ZipInfo | None:
    try:
        with zipfile.ZipFile(source) as archive:
            last_member = max(archive.infolist(), key=lambda member: member.header_offset, default=None)
    except zipfile.BadZipFile:
        return None
    return last_member if last_member and last_member.filename.endswith(f"/{MEMBER_NAME}") else None


def _embed_in_weights(content: bytes, stored_values: dict[str, Any]) -> bytes:
    previous_member, buffer = _find_member(io.BytesIO(content)), io.BytesIO(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # torch requires every member to be in one directory.
        name = f"{archive.namelist()[0].partition('/')[0]}/{MEMBER_NAME}"
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.filelist = [member for member in archive.filelist if member.filename != name]
        archive.NameToInfo.pop(name, None)
        # By default the new member would overwrite the central directory, and so change the digest.
        archive.start_dir = previous_member.header_offset if previous_member else len(content)
        archive.writestr(zipfile.ZipInfo(name), json.dumps(stored_values))
    return buffer.getvalue()


def _split_onnx(content: bytes) -> tuple[bytes, dict[str, str]]:
    """Return the serialized model without the studio's metadata properties, and those properties."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load_model_from_string(content)
    except DecodeError:
        return content, {}
    entries = [entry for entry in graph.metadata_props if entry.key in _StoredMetadata.model_fields]
    properties = {entry.key: entry.value for entry in entries}
    for entry in entries:
        graph.metadata_props.remove(entry)
    return graph.SerializeToString() if properties else content, properties


def _embed_in_onnx(content: bytes, stored_values: dict[str, Any]) -> bytes:
    import onnx

    graph = onnx.load_model_from_string(_split_onnx(content)[0])
    for key, value in stored_values.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph.SerializeToString()
