"""The default parent directory of projects. It avoids cloud sync, which can corrupt an open database."""

import os
from pathlib import Path

import platformdirs

PROJECTS_DIRECTORY_NAME = "SimD3 Studio"
_ONEDRIVE_VARIABLES = ("OneDrive", "OneDriveConsumer", "OneDriveCommercial")
_SYNCED_NAMES = {"onedrive", "iclouddrive", "icloud drive", "mobile documents", "cloudstorage", "dropbox"}
_SYNCED_PREFIXES = ("onedrive - ", "onedrive-")  # followed by an organization's name
_ICLOUD_DRIVE = Path("Library/Mobile Documents/com~apple~CloudDocs")


def is_synced(directory: Path) -> bool:
    """Return whether OneDrive, iCloud or Dropbox syncs `directory`, which need not exist."""
    resolved_directory, home = directory.resolve(), Path.home()
    roots = [Path(value) for name in _ONEDRIVE_VARIABLES if (value := os.environ.get(name))]
    # With "Desktop & Documents Folders" on, macOS leaves both in place and lists them in iCloud Drive.
    roots += [
        home / name for name in ("Desktop", "Documents") if os.path.lexists(home / _ICLOUD_DRIVE / name)
    ]
    names = [part.lower() for part in resolved_directory.parts]
    return any(resolved_directory.is_relative_to(root.resolve()) for root in roots) or any(
        name in _SYNCED_NAMES or name.startswith(_SYNCED_PREFIXES) for name in names
    )


def list_default_directories() -> list[Path]:
    """Return the directories that may contain default projects, in order of preference."""
    parents = (platformdirs.user_documents_path(), Path.home(), platformdirs.user_data_path())
    return [parent / PROJECTS_DIRECTORY_NAME for parent in parents]


def get_default_directory() -> Path:
    *preferred_directories, fallback_directory = list_default_directories()
    return next(
        (directory for directory in preferred_directories if not is_synced(directory)), fallback_directory
    )
