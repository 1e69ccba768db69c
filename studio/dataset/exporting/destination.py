"""Checking that an export can replace its output directory without deleting a user's files."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from studio.dataset.database.exports import has_linked_images_in
from studio.dataset.database.project import Project
from studio.dataset.fingerprints import FingerprintCache, compute_legacy_file_fingerprint
from studio.dataset.formats.writing import MANIFEST_NAME
from studio.dataset.records import SPLITS
from studio.errors import StudioError

_ULTRALYTICS_CACHES = {f"labels/{split}.cache" for split in SPLITS}


def require_replaceable(project: Project, directory: Path, cache: FingerprintCache) -> None:
    """Raise `StudioError` unless `directory` is absent, empty, or an unmodified export."""
    if directory.is_relative_to(project.directory / "images"):
        raise StudioError(f"{directory} is inside the project's image directory. Export elsewhere.")
    if not directory.exists():
        return
    if not directory.is_dir():
        raise StudioError(f"{directory} is a file. Export to a new or empty directory.")
    if Path.cwd().is_relative_to(directory):
        raise StudioError(
            f"{directory} is the working directory. Export to a new directory inside or beside it."
        )
    if has_linked_images_in(project, directory):
        raise StudioError(f"The project links to images in {directory}. Export elsewhere.")
    if not (paths := _list_files(directory)):
        return
    reason: str | None
    try:
        manifest = json.loads((directory / MANIFEST_NAME).read_bytes())
        expected_paths = {MANIFEST_NAME, *manifest["files"], *_ULTRALYTICS_CACHES}
        if foreign_path := next((path for path in paths if path not in expected_paths), None):
            reason = f"{foreign_path}, which is not from an export"
        elif "fingerprints" in manifest:
            reason = _find_changed_file(directory, paths, manifest, cache)
        else:
            reason = _verify_legacy_export(directory, manifest)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        reason = f"{paths[0]}, which is not from an export"
    if reason:
        raise StudioError(f"{directory} holds {reason}. Export to a new or empty directory.")


def format_fingerprint(fingerprint: int) -> str:
    """Return `fingerprint` as a hexadecimal string, since many JSON parsers round 64-bit integers."""
    return fingerprint.to_bytes(8, signed=True).hex()


def _list_files(directory: Path) -> list[str]:
    """Return the relative paths of all files under `directory`, including symbolic links to directories."""
    paths = []
    for parent, directory_names, names in os.walk(directory):
        prefix = f"{parent}/".replace(os.sep, "/").removeprefix(f"{directory.as_posix()}/")
        links = [name for name in directory_names if os.path.islink(f"{parent}/{name}")]
        paths += [prefix + name for name in (*names, *links)]
    return paths


def _find_changed_file(
    directory: Path, paths: list[str], manifest: dict[str, Any], cache: FingerprintCache
) -> str | None:
    """Return a description of the first of `paths` that differs from its fingerprint in `manifest`.

    Return None if no file differs. An image that was exported as a link has no fingerprint, and counts as
    unchanged while it is a link.
    """
    fingerprints = dict(zip(manifest["files"], manifest["fingerprints"], strict=True))
    for path in paths:
        if path in fingerprints:
            absolute_path, expected_fingerprint = f"{directory}/{path}", fingerprints[path]
            if expected_fingerprint is None and os.path.islink(absolute_path):
                continue
            if format_fingerprint(cache.get_fingerprint(absolute_path)) != expected_fingerprint:
                return f"{path}, which was changed after the export"
    return None


def _verify_legacy_export(directory: Path, manifest: dict[str, Any]) -> str | None:
    """Return a description of the changes to the export in `directory`, or None if it is unchanged.

    This is for a `manifest` without per-file fingerprints. Its `content_hash` covers the label files and the
    legacy fingerprints of the images.
    """
    finished_ns = (directory / MANIFEST_NAME).stat().st_mtime_ns
    image_paths, label_paths = (
        manifest["files"][: manifest["images"]],
        manifest["files"][manifest["images"] : -1],
    )
    with suppress(FileNotFoundError):
        for path in manifest["files"]:
            if os.lstat(f"{directory}/{path}").st_mtime_ns > finished_ns:
                return f"{path}, which was changed after the export"
        fingerprints = [compute_legacy_file_fingerprint(f"{directory}/{path}") for path in image_paths]
        hasher = hashlib.sha256(repr((image_paths, fingerprints)).encode())
        for path in label_paths:
            hasher.update((directory / path).read_bytes())
        if hasher.hexdigest() == manifest["content_hash"]:
            return None
    return "an export of an earlier version, whose files may have been changed"
