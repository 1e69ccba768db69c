"""The `suspects` table, which stores label issues, and `looks`, which caches appearance scores."""

from collections.abc import Iterable, Sequence

from studio.dataset.database.id_queries import IdArray, query_id_columns
from studio.dataset.database.project import Project


def replace_issue_rows(
    project: Project, image_ids: Iterable[int], rows: Sequence[tuple[float, str, int]]
) -> None:
    """Delete the issues of `image_ids`, and insert the (score, findings JSON, image id) `rows`.

    A row for an image that has been removed is skipped.
    """
    with project.transaction():
        connection = project.db.conn
        connection.executemany("DELETE FROM suspects WHERE image_id = ?", zip(image_ids))
        connection.executemany("INSERT INTO suspects SELECT id, ?, ? FROM images WHERE id = ?", rows)


def query_issue_image_ids(project: Project, min_score: float) -> IdArray:
    """Return the ids of the images with a label issue of at least `min_score`, by descending score."""
    sql = "SELECT image_id FROM suspects WHERE score >= ? ORDER BY score DESC, image_id"
    return query_id_columns(project, ["image_id"], sql, [min_score])[0]


def read_issue_row(project: Project, image_id: int) -> tuple[str, str] | None:
    """Return the name and findings JSON of `image_id`, or None if the image has no label issue."""
    sql = "SELECT name, findings FROM suspects JOIN images ON images.id = image_id WHERE image_id = ?"
    return project.db.execute(sql, [image_id]).fetchone()


def read_appearance_scores(project: Project, image_id: int, cache_key: str) -> bytes | None:
    """Return the appearance scores of `image_id` that were cached under `cache_key`, or None."""
    return project.query_value(
        "SELECT measures FROM looks WHERE image_id = ? AND state = ?", image_id, cache_key
    )


def write_appearance_scores(project: Project, rows: Sequence[tuple[str, bytes, int]]) -> None:
    """Store the (cache key, scores, image id) `rows`, skipping images that have been removed."""
    with project.transaction():
        project.db.conn.executemany(
            "INSERT OR REPLACE INTO looks SELECT id, ?, ? FROM images WHERE id = ?", rows
        )
