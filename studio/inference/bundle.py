"""Exporting a model with the source modules that run it, for a machine without the studio."""

import ast
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

import studio
from studio.dataset.database.project import Project
from studio.dataset.files import replace_directory_atomic
from studio.dataset.names import resolve_path
from studio.errors import StudioError
from studio.inference.files import export_onnx
from studio.jobs import Job
from studio.models.registry import Model
from studio.resource_files import get_resource, list_resource_names

RESOURCE_DIRECTORIES = ("tracking",)  # those that the bundle's modules read
_PACKAGE_DIRECTORY = Path(studio.__file__).parent
_DISTRIBUTION_NAMES = {"cv2": "opencv-python-headless"}  # where the import name differs


def export_bundle(
    model: Model, output_directory: Path, job: Job | None = None, project: Project | None = None
) -> Path:
    """Write the deployment bundle of `model` to `output_directory`, and return the resolved directory.

    The directory must be new or empty. `project` is the project that contains the model's run, if any.
    """
    from studio.inference import standalone  # which imports the whole pipeline, and is slow

    output_directory = resolve_path(output_directory)
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise StudioError(f"{output_directory} already exists. Give a new or empty directory for the bundle.")
    module_paths, libraries = find_imported_modules(standalone.__name__)
    contents = {
        path.relative_to(_PACKAGE_DIRECTORY.parent).as_posix(): path.read_bytes() for path in module_paths
    }
    for directory in RESOURCE_DIRECTORIES:
        for name in list_resource_names(directory, ""):
            contents[f"studio/resources/{directory}/{name}"] = get_resource(directory, name).read_bytes()
    for name in ("example.py", "README.md"):
        contents[name] = get_resource("bundle", name).read_bytes()
    if licence := metadata.distribution("simd3-studio").read_text("licenses/LICENSE"):
        contents["LICENSE"] = licence.encode()
    contents["studio/resources/__init__.py"] = b""
    contents[standalone.THRESHOLDS_NAME] = json.dumps(asdict(model.thresholds), indent=2).encode()
    distributions = sorted(_DISTRIBUTION_NAMES.get(library, library) for library in libraries)
    contents["requirements.txt"] = "".join(
        f"{name}=={metadata.version(name)}\n" for name in distributions
    ).encode()
    with replace_directory_atomic(output_directory) as staging_directory:
        export_onnx(model, staging_directory / standalone.MODEL_NAME, job, project)
        for name, content in contents.items():
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / name).write_bytes(content)
    return output_directory


def find_imported_modules(entry_module: str) -> tuple[set[Path], set[str]]:
    """Return the studio's source files that `entry_module` imports, and the third-party libraries."""
    paths: set[Path] = set()
    libraries, pending_names = set(), [entry_module]
    while pending_names:
        name = pending_names.pop()
        package, *parts = name.split(".")
        if package != studio.__name__:
            libraries.add(package)
            continue
        base_path = _PACKAGE_DIRECTORY.joinpath(*parts)
        path = base_path / "__init__.py" if base_path.is_dir() else base_path.with_suffix(".py")
        if path.is_file() and path not in paths:
            paths.add(path)
            pending_names += [name.rpartition(".")[0] or name, *_list_imported_names(path)]
    return paths, libraries - sys.stdlib_module_names


def _list_imported_names(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)  # which may be modules
