"""The user's recently opened video sources. Only names without credentials are stored."""

from pathlib import Path

from studio.inference.streams.sources import ENVIRONMENT_PREFIX, REDACTED, VideoSource
from studio.ui.settings import get_settings

MAX_RECENT_SOURCE_COUNT = 10
_SETTINGS_KEY = "recent sources"


def list_recent_sources() -> list[str]:
    texts = get_settings().value(_SETTINGS_KEY, [], list)
    return [str(text) for text in texts] if isinstance(texts, list) else []


def add_recent_source(source: VideoSource, text: str) -> None:
    """Remember `source`, which was parsed from `text`, unless its name is too redacted to open it."""
    entry = text.strip()
    if not entry.startswith(ENVIRONMENT_PREFIX):
        if source.is_live and REDACTED in source.name:
            return
        entry = source.name if source.is_live else source.location
    entries = dict.fromkeys([entry, *list_recent_sources()])
    get_settings().setValue(_SETTINGS_KEY, [*entries][:MAX_RECENT_SOURCE_COUNT])


def clear_recent_sources() -> None:
    get_settings().remove(_SETTINGS_KEY)


def get_recent_video_directory() -> str:
    """Return the directory of the most recent video file, or "" if there is none."""
    return next((str(path.parent) for path in map(Path, list_recent_sources()) if path.is_absolute()), "")
