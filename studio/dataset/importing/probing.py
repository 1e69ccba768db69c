"""Probing the image files of a dataset, in a worker process if there are many.

This module imports no image library, so that the worker starts quickly.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from studio.dataset.fingerprints import get_file_version
from studio.dataset.media.probe import FileProbe, probe_content
from studio.jobs import Job
from studio.processes import ParentConnection, ProcessGroup

MIN_FILES_FOR_WORKER = 3000
MAX_FILE_BYTES = 2**31
_BATCH_SIZE = 256


@contextmanager
def probe_files(paths: Sequence[str], job: Job) -> Iterator[Iterator[FileProbe]]:
    """Start probing the files at `paths`, and yield an iterator over their `FileProbe` results, in order."""
    if len(paths) < MIN_FILES_FOR_WORKER:
        yield map(_create_prober(), paths)
        return
    with ProcessGroup("import") as processes:
        processes.start(f"{__name__}:send_probes", paths)
        yield (
            probe
            for _ in range(0, len(paths), _BATCH_SIZE)
            for probe in processes.wait_for_message(list, job)
        )


def send_probes(parent: ParentConnection, paths: Sequence[str]) -> None:
    """Probe `paths` in the worker process, and send the results to `parent` in batches."""
    probe_file = _create_prober()
    for start in range(0, len(paths), _BATCH_SIZE):
        parent.send([probe_file(path) for path in paths[start : start + _BATCH_SIZE]])


def _create_prober() -> Callable[[str], FileProbe]:
    """Return a function that maps a file path to its `FileProbe`.

    The function reads each file only once, even if several links lead to it.
    """
    probes: dict[tuple, FileProbe] = {}

    def probe_file(path: str) -> FileProbe:
        has_jpeg_suffix = path[-5:].lower().endswith((".jpg", ".jpeg"))
        try:
            if (key := (get_file_version(path), has_jpeg_suffix)) not in probes:
                with open(path, "rb", 0) as stream:
                    if stream.seek(0, 2) > MAX_FILE_BYTES:
                        return FileProbe(error=f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes")
                    stream.seek(0)
                    probes[key] = probe_content(stream.readall(), has_jpeg_suffix)
        except OSError as error:
            return FileProbe(error=f"it cannot be read ({error.strerror})")
        return probes[key]

    return probe_file
