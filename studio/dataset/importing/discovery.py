"""Listing the files of an import source: a directory, a zip archive or a single file."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from studio.dataset.database.project import DATABASE_NAME
from studio.dataset.files import require_free_space
from studio.dataset.formats.file_index import FileIndex
from studio.dataset.formats.parsing import NON_PRINTABLE_PATTERN, ImportProblem
from studio.dataset.importing.clip_index import strip_label_words
from studio.dataset.importing.unpacking import UnpackDirectory
from studio.dataset.media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from studio.dataset.names import fold_case
from studio.errors import StudioError
from studio.jobs import Job

MAX_FILES = 5_000_000
MAX_DEPTH = 40
# Images compress poorly, so an archive that exceeds both limits is treated as a zip bomb.
MAX_COMPRESSION_RATIO, MAX_UNCHECKED_UNPACKED_BYTES = 200, 200_000_000
_UTF8_FLAG = 0x800
_MASK_DIRECTORIES = {"segmentationclass", "segmentationobject"}
_LABEL_SUFFIXES = {".yaml", ".yml", ".json", ".xml", ".csv", ".tsv", ".ndjson", ".jsonl"}


def index_source(
    source: Path, unpack_directory: UnpackDirectory, problems: list[ImportProblem], job: Job
) -> FileIndex:
    """Return the index of the files of `source`. A zip archive is extracted to `unpack_directory`.

    If `source` is a label file, index the dataset directory that contains it, but omit the other files with
    the same suffix in the directory of `source`. A video is indexed with the label files that have its name.
    """
    suffix = source.suffix.lower()
    if source.is_dir():
        root = source
    elif not source.is_file():
        raise StudioError(f"{source} does not exist. Give a dataset's directory or zip file.")
    elif suffix == ".zip":
        _extract_archive(source, root := unpack_directory.create(), problems, job)
    elif suffix in IMAGE_SUFFIXES:
        return FileIndex(source.parent, [source.name])
    elif suffix in VIDEO_SUFFIXES:
        return FileIndex(source.parent, [source.name, *_list_sidecar_names(source)])
    elif suffix in _LABEL_SUFFIXES:
        root = source.parents[1] if source.parent.name.lower() == "annotations" else source.parent
        sibling_paths = {
            path.relative_to(root).as_posix() for path in source.parent.glob(f"*{suffix}") if path != source
        }
        return FileIndex(
            root, (path for path in _walk_files(root, problems, job) if path not in sibling_paths)
        )
    else:
        raise StudioError(f"{source} cannot be imported. Give a directory, a zip file, an image or a video.")
    return FileIndex(root, _walk_files(root, problems, job))


def _list_sidecar_names(video_path: Path) -> list[str]:
    """Return the names of the label files beside `video_path` that are named after it."""
    try:
        names = os.listdir(video_path.parent)
    except OSError:
        return []
    return [
        name
        for name in names
        if os.path.splitext(name)[1].lower() in (".txt", ".json", ".xml", ".csv", ".tsv")
        and strip_label_words(name) == fold_case(video_path.stem)
        and (video_path.parent / name).is_file()
    ]


def _walk_files(root: Path, problems: list[ImportProblem], job: Job) -> Iterator[str]:
    """Yield the relative paths of the files under `root`, except hidden files and nested projects."""
    pending_prefixes, visited_paths, entry_count = [""], set(), 0
    while pending_prefixes:
        job.raise_if_stopping()
        job.report_progress("Listing files", note=f"{entry_count:,}")
        prefix = pending_prefixes.pop()
        try:
            if (
                real_path := os.path.realpath(root / prefix)
            ) in visited_paths:  # a symbolic link to a visited directory
                continue
            visited_paths.add(real_path)
            entries = [
                entry
                for entry in os.scandir(real_path)
                if entry.name[0] != "." and entry.name.lower() != "__macosx"
            ]
        except OSError as error:
            problems.append(ImportProblem(prefix or str(root), "", f"it cannot be listed ({error.strerror})"))
            continue
        if any(entry.name == DATABASE_NAME for entry in entries):
            problems.append(
                ImportProblem(prefix or str(root), "", "it is a project; export it, and import that", True)
            )
            continue
        if (entry_count := entry_count + len(entries)) > MAX_FILES or prefix.count("/") > MAX_DEPTH:
            raise StudioError(f"{root} exceeds the limit of {MAX_FILES:,} files or {MAX_DEPTH} levels.")
        for entry in entries:
            if not entry.name.isprintable() and NON_PRINTABLE_PATTERN.search(entry.name):
                problems.append(
                    ImportProblem(
                        ascii(prefix + entry.name), "", "its name has non-printable characters; rename it"
                    )
                )
            elif entry.is_dir() and entry.name.lower() in _MASK_DIRECTORIES:
                problems.append(
                    ImportProblem(prefix + entry.name, "", "its masks are not read", harmless=True)
                )
            elif entry.is_dir():
                pending_prefixes.append(f"{prefix}{entry.name}/")
            elif entry.is_file():
                yield prefix + entry.name
            else:
                problems.append(
                    ImportProblem(prefix + entry.name, "", "it is a broken link, or not a regular file")
                )


def _extract_archive(archive_path: Path, directory: Path, problems: list[ImportProblem], job: Job) -> None:
    try:
        with zipfile.ZipFile(archive_path) as zip_file:
            members = zip_file.infolist()
            unpacked_bytes = sum(member.file_size for member in members)
            if len(members) > MAX_FILES or unpacked_bytes > max(
                MAX_UNCHECKED_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * archive_path.stat().st_size
            ):
                raise StudioError(
                    f"{archive_path} would unpack to {len(members):,} files of "
                    f"{unpacked_bytes / 1e6:,.0f} MB, past the limit of {MAX_FILES:,} files or "
                    f"{MAX_COMPRESSION_RATIO} times its size. Unpack it yourself."
                )
            require_free_space(directory, unpacked_bytes, f"unpacking {archive_path.name}")
            for index, member in enumerate(members):
                job.report_file_progress("Unpacking", index, len(members))
                member.filename = name = _decode_member_name(member)
                if name.startswith("/") or ".." in name.split("/"):
                    problems.append(ImportProblem(name, "", "it points outside the archive, and is left out"))
                elif os.path.isfile(f"{directory}/{name}"):  # in another letter case, on Windows and macOS
                    problems.append(
                        ImportProblem(name, "", "the archive has it twice, and the first is taken")
                    )
                else:
                    zip_file.extract(member, directory)
    except (StudioError, MemoryError):
        raise
    except Exception as error:  # each decompressor raises its own exception types
        cause = "it needs a password" if "encrypted" in str(error) else error
        raise StudioError(
            f"{archive_path} cannot be unpacked: {cause}. Unpack it yourself, or download it again."
        ) from error


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the file name of the zip `member`, with forward slashes.

    A name without the UTF-8 flag is decoded as UTF-8 if possible, since macOS does not set the flag.
    """
    name = member.filename.replace("\\", "/")
    with suppress(UnicodeError):
        name = name if member.flag_bits & _UTF8_FLAG else name.encode("cp437").decode()
    return name
