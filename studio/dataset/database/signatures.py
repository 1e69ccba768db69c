"""The `image_signatures` table: perceptual signatures and near-duplicate clusters, by image fingerprint."""

import json
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing

from studio.dataset.database.project import Project
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.records import IMPORTED_SUBSET


def iterate_images_without_signature(project: Project) -> Generator[tuple[int, str, int, int], None, None]:
    """Yield (fingerprint, path, shorter side, file size) for each imported image that has no signature."""
    sql = """SELECT fingerprint, path, min(width, height), file_size FROM images WHERE subset = ?
             AND fingerprint NOT IN (SELECT fingerprint FROM image_signatures)"""
    with closing(project.db.execute(sql, [IMPORTED_SUBSET])) as cursor:
        yield from cursor


def read_signatures(project: Project, fingerprints: Iterable[int]) -> dict[int, bytes]:
    """Return the signature of each of `fingerprints` that has one."""
    sql = f"SELECT fingerprint, signature FROM image_signatures WHERE fingerprint {IN_JSON_ARRAY}"
    return dict(project.db.execute(sql, [json.dumps(list(fingerprints))]).fetchall())


def write_signatures(project: Project, signatures: Mapping[int, bytes]) -> None:
    """Store `signatures`, keyed by fingerprint, without a cluster. Existing rows are unchanged."""
    sql = "INSERT OR IGNORE INTO image_signatures (fingerprint, signature) VALUES (?, ?)"
    with project.derived_data_transaction():
        project.db.conn.executemany(sql, signatures.items())


def has_unclustered_signatures(project: Project) -> bool:
    return bool(project.query_value("SELECT 1 FROM image_signatures WHERE cluster IS NULL LIMIT 1"))


def list_signature_rows(project: Project) -> list[tuple[int, int | None, bytes]]:
    """Return (fingerprint, cluster, signature) for every row. `cluster` is None until it is computed."""
    return project.db.execute("SELECT fingerprint, cluster, signature FROM image_signatures").fetchall()


def write_clusters(project: Project, clusters: Mapping[int, int]) -> None:
    """Store `clusters`, which maps each fingerprint to its cluster id."""
    sql = "UPDATE image_signatures SET cluster = ? WHERE fingerprint = ?"
    with project.derived_data_transaction():
        project.db.conn.executemany(sql, zip(clusters.values(), clusters, strict=True))
