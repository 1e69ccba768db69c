"""The interface and input of the label writers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from studio.dataset.records import Box

MANIFEST_NAME = "simd3-export.json"  # written last; its `files` key lists every other file


@dataclass(slots=True)
class ExportEntry:
    """One exported image. The stem of `name` is unique within the export.

    In formats that have clips, the image is frame `frame_index` of `clip_name`, which is unique too.
    `track_ids` has one id for each of `boxes`, or 0 for a box without a track.
    """

    id: int
    name: str
    split: str
    width: int
    height: int
    boxes: Sequence[Box]
    time_s: float | None = None
    clip_name: str = ""
    frame_index: int = 0
    track_ids: Sequence[int] = ()

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def suffix(self) -> str:
        return self.name[self.name.rfind(".") :]


class FormatWriter(Protocol):
    DIRECTORIES: list[str]

    def get_image_path(self, entry: ExportEntry) -> str: ...

    def generate_label_files(
        self, entries: Sequence[ExportEntry], classes: Mapping[int, str]
    ) -> Iterable[tuple[str, str]]:
        """Yield the relative path and text of each label or configuration file for `entries`."""


def group_by_clip(entries: Iterable[ExportEntry]) -> list[list[ExportEntry]]:
    """Return the `entries` of each clip, in frame order."""
    entries_by_clip = defaultdict(list)
    for entry in entries:
        entries_by_clip[entry.clip_name].append(entry)
    return [sorted(frames, key=lambda entry: entry.frame_index) for frames in entries_by_clip.values()]


def format_number(value: float) -> str:
    return f"{value:.3f}".rstrip("0").rstrip(".")
