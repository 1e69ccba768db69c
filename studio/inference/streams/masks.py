"""The file of ignore masks, which the window writes and the commands read."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from studio.dataset.files import write_atomic
from studio.dataset.records import Corners
from studio.errors import StudioError
from studio.inference.streams.messages import parse_mask
from studio.inference.streams.sources import VideoSource, redact_url
from studio.jobs import Job

MASKS_VARIABLE = "SIMD3_MASKS"
ALL_SOURCES_KEY = "*"


@dataclass(frozen=True)
class MaskSelection:
    """The masks of a command: `rectangles` for every source, and those in the file `path` or the user's."""

    rectangles: Sequence[str | Sequence[float]] = ()
    path: Path | None = None

    def get_masks(self, source: VideoSource, job: Job) -> tuple[Corners, ...]:
        """Return the masks of `source`. `job` is told of those that the command did not name."""
        stored_masks = load_masks(source, self.path)
        if stored_masks and not self.path:
            job.warn(f"Masks for {source.name}: {len(stored_masks)}, from {get_default_masks_path()}.")
        return (*map(parse_mask, self.rectangles), *stored_masks)


def get_default_masks_path() -> Path:
    return Path(
        os.environ.get(MASKS_VARIABLE) or platformdirs.user_config_path("simd3-studio") / "masks.json"
    )


def load_masks(source: VideoSource, path: Path | None = None) -> tuple[Corners, ...]:
    """Return the masks of `source` in the file at `path`, by default the user's."""
    masks_by_key = _read_masks_file(path)
    keys = dict.fromkeys([_get_key(source), source.name, ALL_SOURCES_KEY])
    return tuple(mask for key in keys for mask in masks_by_key.get(key, ()))


def save_masks(source: VideoSource, masks: Iterable[Sequence[float]]) -> None:
    """Replace the masks of `source` in the user's file."""
    path, masks_by_key = get_default_masks_path(), _read_masks_file(None)
    shared_masks = masks_by_key.get(ALL_SOURCES_KEY, [])
    masks_by_key[_get_key(source)] = [mask for mask in map(parse_mask, masks) if mask not in shared_masks]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, json.dumps({key: value for key, value in masks_by_key.items() if value}).encode())


def _get_key(source: VideoSource) -> str:
    return redact_url(source.location) if source.kind == "stream" else source.location


def _read_masks_file(path: Path | None) -> dict[str, list[Corners]]:
    if path is None:
        path = get_default_masks_path()
        if not path.exists():
            return {}
    try:
        masks_by_key = TypeAdapter(dict[str, list[Corners]]).validate_json(path.read_text("utf-8-sig"))
        return {key: list(map(parse_mask, masks)) for key, masks in masks_by_key.items()}
    except (ValueError, StudioError):
        # The cause is omitted, because it quotes the file, where a user may have written a password.
        raise StudioError(
            f'{path} is not a masks file. Correct or delete it; its form is {{"SOURCE": [[X1, Y1, X2, Y2]]}}.'
        ) from None
