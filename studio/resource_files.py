"""Access to the files in `resources/`."""

from importlib.resources import files
from importlib.resources.abc import Traversable


def get_resource(directory: str, name: str) -> Traversable:
    return files("studio.resources") / directory / name


def read_resource_text(directory: str, name: str) -> str:
    return get_resource(directory, name).read_text(encoding="utf-8")


def list_resource_names(directory: str, suffix: str) -> list[str]:
    entries = (files("studio.resources") / directory).iterdir()
    return sorted(entry.name.removesuffix(suffix) for entry in entries if entry.name.endswith(suffix))
