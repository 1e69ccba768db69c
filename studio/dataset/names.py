"""Portable file names and paths for Windows, macOS and Linux."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from studio.errors import StudioError

_MAX_STEM_BYTES = 180  # a file name has at most 255 bytes; the rest is reserved for suffixes
_FORBIDDEN_CHARACTERS = str.maketrans(dict.fromkeys('<>:"\\|?*', "_"))
_WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_CLASS_SYNONYMS = {"drones": "drone", "uav": "drone", "uavs": "drone", "birds": "bird"}


def resolve_path(path: Path | str) -> Path:
    """Return `path` as an absolute path, with `~` expanded.

    Unlike `Path.expanduser`, this does not raise for a name such as `~x` that is not a user's home directory.
    """
    return Path(os.path.expanduser(path)).resolve()


def fold_case(text: str) -> str:
    """Return `text` in Unicode-normalised, case-folded form, for comparing names."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def normalize_class_name(name: str) -> str:
    """Return a key that is equal for names that an import maps to one class, such as UAV and drone."""
    return _CLASS_SYNONYMS.get(fold_case(name), fold_case(name))


def slugify_name(name: str) -> str:
    """Return a slug of `name`: up to 60 Unicode letters, digits, underscores and hyphens."""
    characters = (
        character if character in "_-" or unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFC", name)
    )
    slug = "-".join("".join(characters).split()).strip("-")[:60]
    return slug and sanitize_stem(slug)


def require_slug(name: str) -> str:
    """Return `slugify_name(name)`, or raise `StudioError` if it is empty."""
    if slug := slugify_name(name):
        return slug
    raise StudioError(f"'{name}' is not a valid name. It must contain a letter or a digit.")


def sanitize_stem(stem: str) -> str:
    """Return `stem`, minimally changed to be a valid, non-hidden file name on every platform."""
    stem = stem.translate(_FORBIDDEN_CHARACTERS).encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    stem = stem.lstrip(". ").rstrip()
    return f"_{stem}" if not stem or _WINDOWS_DEVICE_NAME.match(stem) else stem


def generate_numbered_names(stem: str) -> Iterator[str]:
    """Yield `stem`, then `stem-2`, `stem-3` and so on."""
    yield stem
    yield from (f"{stem}-{number}" for number in count(2))
