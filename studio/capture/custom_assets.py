"""Import of custom drone models, payloads and backdrop images into a project's catalogue.

Source files are only read. The project stores copies, so that it can be moved.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any, Literal

import tomlkit
from filelock import FileLock

from studio.capture.assets.backdrop_images import is_panorama, read_backdrop_image
from studio.capture.assets.catalogue import (
    ANY_PAYLOAD,
    CATALOGUE_DIRECTORY,
    get_catalogue_path,
    load_catalogue,
)
from studio.capture.assets.entries import MAX_BACKDROP_IMAGES, ModelFile
from studio.capture.builtin.actors.model_files import export_glb, load_model
from studio.capture.toml_config import read_toml_text, validate_model
from studio.dataset.database.project import Project
from studio.dataset.files import copy_file, write_atomic
from studio.dataset.media.images import encode_jpeg
from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from studio.dataset.names import slugify_name
from studio.errors import StudioError
from studio.jobs import Job

DEFAULT_SIZES_M = {"drone": 0.6, "payload": 0.25}
STILL_JPEG_QUALITY = 98


def add_model(
    project: Project,
    kind: Literal["drone", "payload"],
    path: Path,
    name: str = "",
    size_m: float | None = None,
    up_axis: str | None = None,
    carries_payloads: bool = False,
    job: Job | None = None,
) -> str:
    """Import the 3D model at `path` into `project` and return its catalogue name.

    `size_m` is the length of the model's longest side. With `carries_payloads`, a drone accepts any payload.
    `job` gets a warning for each texture that the model lacks.
    """
    entry: dict[str, Any] = {"size_m": DEFAULT_SIZES_M[kind] if size_m is None else size_m}
    entry |= {"payloads": [ANY_PAYLOAD]} if carries_payloads and kind == "drone" else {}
    validate_model(ModelFile, {"file": path, "up": up_axis, **entry}, path)
    mesh, warnings = load_model(path, up_axis, is_flat=kind == "drone")
    for warning in warnings:
        (job or Job()).warn(warning)
    content = export_glb(mesh)
    with _create_entry(project, f"{kind}s", name or path.stem, entry) as directory:
        write_atomic(directory / "model.glb", content)
        entry["file"] = f"{directory.name}/model.glb"
    return directory.name


def add_backdrop(
    project: Project,
    paths: Sequence[Path],
    name: str = "",
    panorama: bool | None = None,
    job: Job | None = None,
    *,
    by_name_only: bool = False,
) -> str:
    """Import the images, videos or directories in `paths` as one site, and return its catalogue name.

    A video gives one still for each of its views. If `panorama` is None, images with a 2:1 aspect ratio are
    treated as panoramas. A `by_name_only` site is used only by plans that list it.
    """
    job, file_paths = job or Job(), [file_path for path in paths for file_path in _list_file_paths(path)]
    video_paths = [path for path in file_paths if path.suffix.lower() in VIDEO_SUFFIXES]
    with TemporaryDirectory() as directory:
        horizons = _extract_stills(video_paths, Path(directory), job) if video_paths else {}
        image_paths = [*(path for path in file_paths if path not in video_paths), *horizons]
        return _add_images(
            project, image_paths, horizons, name or paths[0].resolve().stem, panorama, by_name_only, job
        )


def _extract_stills(video_paths: Sequence[Path], directory: Path, job: Job) -> dict[Path, float]:
    """Write a still of each view in `video_paths` to `directory`, and return the horizons by image path."""
    # Only a video needs FFmpeg.
    from studio.capture.footage.analysis import analyze_footage
    from studio.capture.footage.backgrounds import read_view_image

    horizons = {}
    for number, view in enumerate(analyze_footage(video_paths, job), 1):
        job.raise_if_stopping()
        path = directory / f"{view.path.stem}-{number}.jpg"
        path.write_bytes(encode_jpeg(read_view_image(view), STILL_JPEG_QUALITY))
        horizons[path] = view.horizon
    return horizons


def _add_images(
    project: Project,
    image_paths: Sequence[Path],
    horizons: dict[Path, float],
    name: str,
    panorama: bool | None,
    by_name_only: bool,
    job: Job,
) -> str:
    if not 0 < len(image_paths) <= MAX_BACKDROP_IMAGES:
        raise StudioError(
            f"A backdrop takes 1 to {MAX_BACKDROP_IMAGES} photographs, and there are {len(image_paths):,}."
        )
    examples: dict[bool, Path] = {}  # one path for each result of `is_panorama`
    for index, image_path in enumerate(image_paths):
        job.raise_if_stopping()
        job.report_image_progress("Reading photographs", index, len(image_paths))
        examples[is_panorama(read_backdrop_image(image_path))] = image_path
    if panorama is None and len(examples) > 1:
        raise StudioError(
            f"{examples[True]} is a panorama and {examples[False]} is not. Add them as separate sites."
        )
    if panorama and False in examples:
        raise StudioError(f"{examples[False]} is not a full 360° panorama, which has an aspect ratio of 2:1.")
    entry: dict[str, Any] = {"panorama": True in examples if panorama is None else panorama}
    entry |= {"by_name_only": True} if by_name_only else {}
    with _create_entry(project, "backdrops", name, entry) as directory:
        entry["files"] = [
            f"{directory.name}/{number}{image_path.suffix.lower()}"
            for number, image_path in enumerate(image_paths, 1)
        ]
        for image_path, relative_path in zip(image_paths, entry["files"], strict=True):
            copy_file(image_path, directory.parent / relative_path)
            if image_path in horizons and not entry["panorama"]:
                entry.setdefault("horizons", {})[Path(relative_path).name] = horizons[image_path]
    return directory.name


def _list_file_paths(path: Path) -> list[Path]:
    """Return `path`, or the images in that directory, or its videos if it has no images."""
    if not path.exists():
        raise StudioError(f"There is no file or directory {path}.")
    if not path.is_dir():
        return [path]
    file_paths = sorted(file_path for file_path in path.iterdir() if not file_path.name.startswith("."))
    image_paths, video_paths = (
        [file_path for file_path in file_paths if file_path.suffix.lower() in suffixes]
        for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES)
    )
    return image_paths or video_paths


@contextmanager
def _create_entry(project: Project, kind: str, name: str, entry: dict[str, Any]) -> Iterator[Path]:
    """Yield a directory for the files of asset `name`, then write `entry` to the catalogue of `kind`.

    On an exception, delete the directory if this call created it.
    """
    if not (name := slugify_name(name)):
        raise StudioError("The name must contain a letter or digit.")
    catalogue_path = get_catalogue_path(project.directory, kind)
    directory = project.directory / CATALOGUE_DIRECTORY / name
    with FileLock(project.directory / ".catalogue.lock"):
        if name.casefold() in load_catalogue(project.directory).get_reserved_names():
            raise StudioError(
                f"The name '{name}' is taken. Choose another, or delete its entry in {catalogue_path.parent}."
            )
        existed = directory.exists()
        directory.mkdir(parents=True, exist_ok=True)
        try:
            yield directory
            document = tomlkit.parse(read_toml_text(catalogue_path) if catalogue_path.exists() else "")
            document[name] = entry
            write_atomic(catalogue_path, tomlkit.dumps(document).encode())
        except BaseException:
            if not existed:
                rmtree(directory)
            raise
