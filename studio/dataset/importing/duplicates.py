"""Reporting the imported images whose files are identical to those of other images."""

from collections import defaultdict
from contextlib import suppress

from studio.dataset.database.imports import DuplicateCandidate, find_duplicate_candidates
from studio.dataset.database.project import Project
from studio.dataset.database.sources import Source
from studio.dataset.fingerprints import FingerprintCache
from studio.dataset.importing.report import ImportReport
from studio.dataset.records import SPLITS

_Group = list[DuplicateCandidate]


def report_duplicates(project: Project, source: Source, report: ImportReport) -> None:
    """Add to `report` each group of identical images that includes an image of `source`."""
    cache = FingerprintCache()
    groups = [
        group
        for candidates in find_duplicate_candidates(project, source)
        for group in _group_identical_files(project, candidates, cache)
        if any(image.source_name == source.name for image in group)
    ]
    leaking_groups = [group for group in groups if len({image.split for image in group} & set(SPLITS)) > 1]

    def list_names(group: _Group) -> list[str]:
        return [
            image.name if image.source_name == source.name else f"{image.name} of {image.source_name}"
            for image in group
        ]

    report.identical = [list_names(group) for group in groups]
    if groups:
        example = " and ".join(list_names((leaking_groups or groups)[0])[:2])
        report.notes.append(f"Groups of identical images, all kept: {len(groups):,}, such as {example}.")
    if leaking_groups:
        report.notes.append(
            f"Identical images across splits, which inflate metrics: {len(leaking_groups):,}."
        )


def _group_identical_files(project: Project, candidates: _Group, cache: FingerprintCache) -> list[_Group]:
    """Return the groups of two or more `candidates` whose files have identical content.

    Rows from database formats 1 to 4 have no full-file hash, so their files are read and hashed.
    """
    groups: dict[int, _Group] = defaultdict(list)
    for image in candidates:
        with suppress(OSError):  # `simd3 check` reports missing files
            fingerprint = image.file_fingerprint or cache.get_fingerprint(
                project.get_absolute_path(image.path)
            )
            groups[fingerprint].append(image)
    return [group for group in groups.values() if len(group) > 1]
