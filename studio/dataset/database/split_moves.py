"""The undo history of manual moves between splits: the `split_moves` and `moved_layouts` tables."""

from collections.abc import Iterable

from studio.dataset.database.project import Project
from studio.dataset.database.rows import IMAGES_WITH_SEQUENCES
from studio.dataset.database.splits import Assigner, set_layout_split

LayoutState = tuple[str, str | None, int]  # key, split, assigner


def count_source_images(project: Project, source_id: int) -> Iterable[tuple[int, str, str, int]]:
    """Return rows of (layout id, layout key, split or "unassigned", image count) for `source_id`."""
    sql = f"""SELECT layout_id, key, coalesce(images.split, 'unassigned'), count(*)
              FROM {IMAGES_WITH_SEQUENCES} JOIN layouts ON layouts.id = layout_id
              WHERE source_id = ? GROUP BY 1, 3"""
    return project.db.execute(sql, [source_id])


def iterate_image_parents(project: Project) -> Iterable[tuple[int, int, int]]:
    """Return rows of (image id, source id, layout id) for all images."""
    return project.db.execute(f"SELECT images.id, source_id, layout_id FROM {IMAGES_WITH_SEQUENCES}")


def get_layout_states(project: Project) -> dict[int, LayoutState]:
    return {row[0]: row[1:] for row in project.db.execute("SELECT id, key, split, fixed FROM layouts")}


def insert_move(
    project: Project, source_id: int, split: str | None, description: str, *, is_whole_source: bool
) -> int:
    """Record a move of `source_id` to `split`, where None means automatic assignment. Return its id."""
    row = {"source_id": source_id, "whole_source": is_whole_source, "split": split}
    return project.insert_row("split_moves", row | {"description": description})


def record_layout_states(project: Project, move_id: int, states: Iterable[LayoutState]) -> None:
    """Store the `states` that undoing `move_id` restores. The first state recorded for a layout is kept."""
    sql = "INSERT OR IGNORE INTO moved_layouts VALUES (?, ?, ?, ?)"
    project.db.conn.executemany(sql, [(move_id, *state) for state in states])


def describe_last_move(project: Project) -> str | None:
    """Return the description of the newest move, or None if there is no move to undo."""
    return project.query_value("SELECT description FROM split_moves ORDER BY id DESC LIMIT 1")


def revert_last_move(project: Project) -> None:
    """Restore the layout states that the newest move recorded, and delete the move."""
    move_id = project.query_value("SELECT max(id) FROM split_moves")
    sql = """SELECT id, previous_split, previous_fixed FROM moved_layouts
             JOIN layouts ON key = layout_key WHERE move_id = ?"""
    for layout_id, split, assigner in project.db.execute(sql, [move_id]).fetchall():
        set_layout_split(project, layout_id, split, assigner)
    project.db.table("split_moves").delete(move_id)


def extend_source_moves(project: Project) -> None:
    """Apply the newest whole-source move of each source to the layouts added to it after that move."""
    sql = """SELECT id, source_id, split FROM split_moves WHERE split NOT NULL
             AND id IN (SELECT max(id) FROM split_moves WHERE whole_source GROUP BY source_id)"""
    for move_id, source_id, split in project.db.execute(sql).fetchall():
        sql = """SELECT id, key, split, fixed FROM layouts
                 WHERE id IN (SELECT layout_id FROM sequences WHERE source_id = ?)
                 AND key NOT IN (SELECT layout_key FROM moved_layouts WHERE move_id >= ?)"""
        for row in project.db.execute(sql, [source_id, move_id]).fetchall():
            record_layout_states(project, move_id, [row[1:]])
            set_layout_split(project, row[0], split, Assigner.USER)
