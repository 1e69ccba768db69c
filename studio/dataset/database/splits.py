"""Reading and writing the splits of layouts and images. `studio.dataset.splits` decides them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from studio.dataset.database.project import Project
from studio.dataset.database.rows import IMAGES_WITH_SEQUENCES, IN_JSON_ARRAY
from studio.dataset.records import IMPORTED_SUBSET, SPLITS, USABLE_STATUSES

_IMAGES_WITH_CLUSTERS = f"{IMAGES_WITH_SEQUENCES} LEFT JOIN image_signatures USING (fingerprint)"


class Assigner(IntEnum):
    """The origin of a layout's split. The values are stored in `layouts.fixed`."""

    STUDIO = 0
    IMPORT = 1
    USER = 2


@dataclass(frozen=True, slots=True)
class Layout:
    """A set of sequences that is assigned to a split as a whole.

    It has a temporal split instead if `has_assigned_images` is true and `split` is None.
    """

    id: int
    split: str | None
    assigner: int
    is_real: bool
    has_labels: bool
    has_assigned_images: bool


class ClusteredImage(NamedTuple):
    """An image with its near-duplicate `cluster`, which is its `fingerprint` if it has no signature."""

    id: int
    split: str | None
    cluster: int
    fingerprint: int


def list_layouts(project: Project) -> list[Layout]:
    """Return the layouts that have images, ordered by key."""
    images = f"{IMAGES_WITH_SEQUENCES} WHERE layout_id = layouts.id"
    sql = f"""SELECT id, split, fixed, (SELECT subset IS ? FROM {images} LIMIT 1) AS is_real,
              EXISTS (SELECT 1 FROM {images} AND +status IN {USABLE_STATUSES}
                      AND EXISTS (SELECT 1 FROM boxes WHERE image_id = images.id AND ignored = 0)),
              split NOT NULL OR EXISTS (SELECT 1 FROM {images} AND +images.split NOT NULL)
              FROM layouts WHERE is_real NOT NULL ORDER BY key"""
    return [Layout(*row) for row in project.db.execute(sql, [IMPORTED_SUBSET])]


def has_layouts(project: Project, assigner: Assigner, split: str | None = None) -> bool:
    """Return whether any layout was assigned by `assigner`. If `split` is given, check only that split."""
    sql = "SELECT 1 FROM layouts WHERE fixed = ?1 AND (?2 IS NULL OR split = ?2) LIMIT 1"
    return bool(project.query_value(sql, assigner, split))


def get_layout_keys_by_sequence(project: Project) -> dict[int, str]:
    sql = "SELECT sequences.id, key FROM sequences JOIN layouts ON layouts.id = layout_id"
    return dict(project.db.execute(sql).fetchall())


def get_fixed_splits(project: Project, source_id: int) -> dict[int, str]:
    """Return the split by layout id, for the layouts of `source_id` that an import or a user assigned."""
    sql = f"""SELECT layout_id, split FROM sequences JOIN layouts ON layouts.id = layout_id
              WHERE source_id = ? AND fixed AND split IN {SPLITS}"""
    return dict(project.db.execute(sql, [source_id]).fetchall())


def find_forced_train_layout_ids(project: Project) -> set[int]:
    """Return the layout ids of the sources that were imported with `--split train`."""
    sql = """SELECT layout_id FROM sequences JOIN sources ON sources.id = source_id
             WHERE json_extract(details, '$.options.split') = 'train'"""
    return {row[0] for row in project.db.execute(sql)}


def find_used_layout_ids(project: Project) -> set[int]:
    """Return the ids of the layouts that have an image in the snapshot of a run or an export."""
    sql = f"""SELECT DISTINCT layout_id FROM {IMAGES_WITH_SEQUENCES}
              WHERE images.id IN (SELECT image_id FROM pinned_images)"""
    return {row[0] for row in project.db.execute(sql)}


def find_duplicate_layout_ids(project: Project) -> Iterator[list[int]]:
    """Yield the layout ids of each near-duplicate cluster that has an imported image and several layouts."""
    sql = f"""SELECT json_group_array(DISTINCT layout_id) FROM {_IMAGES_WITH_CLUSTERS}
              GROUP BY coalesce(cluster, fingerprint)
              HAVING min(layout_id) != max(layout_id) AND max(subset IS ?)"""
    return (json.loads(layout_ids) for (layout_ids,) in project.db.execute(sql, [IMPORTED_SUBSET]))


def set_layout_split(project: Project, layout_id: int, split: str | None, assigner: int) -> None:
    """Assign `split` to the layout with `layout_id` and to all its images."""
    project.db.execute("UPDATE layouts SET split = ?, fixed = ? WHERE id = ?", [split, assigner, layout_id])
    sql = "UPDATE images SET split = ? WHERE sequence_id IN (SELECT id FROM sequences WHERE layout_id = ?)"
    project.db.execute(sql, [split, layout_id])


def add_layout(project: Project, key: str, split: str, assigner: Assigner) -> None:
    """Insert the layout `key` with `split`, which its future images get. An existing layout is unchanged."""
    sql = "INSERT OR IGNORE INTO layouts (key, split, fixed) VALUES (?, ?, ?)"
    project.db.execute(sql, [key, split, assigner])


def set_layout_assigner(project: Project, layout_ids: Sequence[int], assigner: Assigner) -> None:
    sql = f"UPDATE layouts SET fixed = ? WHERE id {IN_JSON_ARRAY}"
    project.db.execute(sql, [assigner, json.dumps(layout_ids)])


def set_image_splits(project: Project, image_ids: Sequence[int], split: str) -> None:
    sql = f"UPDATE images SET split = ? WHERE id {IN_JSON_ARRAY}"
    project.db.execute(sql, [split, json.dumps(image_ids)])


def assign_steps(project: Project, sequence_id: int, last_step: int, split: str) -> None:
    """Assign `split` to the unassigned images of `sequence_id` up to and including `last_step`."""
    sql = "UPDATE images SET split = ? WHERE sequence_id = ? AND step <= ? AND +split IS NULL"
    project.db.execute(sql, [split, sequence_id, last_step])


def list_unassigned_steps(project: Project, layout_ids: Sequence[int]) -> list[tuple[int, list[int], bool]]:
    """Return (sequence id, sorted steps without a split, is imported) for the sequences of `layout_ids`."""
    sql = f"""SELECT sequence_id, json_group_array(DISTINCT step), max(subset = ?)
              FROM {IMAGES_WITH_SEQUENCES} WHERE +split IS NULL AND layout_id {IN_JSON_ARRAY} GROUP BY 1"""
    rows = project.db.execute(sql, [IMPORTED_SUBSET, json.dumps(layout_ids)])
    return [(sequence_id, sorted(json.loads(steps)), bool(flag)) for sequence_id, steps, flag in rows]


def has_val_images(project: Project, sequence_id: int) -> bool:
    sql = "SELECT 1 FROM images WHERE sequence_id = ? AND +split = 'val' LIMIT 1"
    return bool(project.query_value(sql, sequence_id))


def is_split_by_time(project: Project) -> bool:
    """Return whether a layout has a temporal split, so that train and val contain the same scene."""
    sql = """SELECT 1 FROM layouts JOIN sequences ON layout_id = layouts.id
             JOIN images ON sequence_id = sequences.id
             WHERE layouts.split IS NULL AND images.split = 'val' LIMIT 1"""
    return bool(project.query_value(sql))


def list_imported_names(project: Project, source_id: int | None) -> list[tuple[int, str, int]]:
    """Return (source id, image name, layout id) for each imported image of `source_id`.

    If `source_id` is None, include all sources.
    """
    sql = f"""SELECT source_id, name, layout_id FROM {IMAGES_WITH_SEQUENCES}
              WHERE +subset = ?1 AND (?2 IS NULL OR source_id = ?2)"""
    return project.db.execute(sql, [IMPORTED_SUBSET, source_id]).fetchall()


def list_clustered_images(project: Project, layout_ids: Sequence[int]) -> list[ClusteredImage]:
    """Return the imported images of `layout_ids`, ordered by step."""
    sql = f"""SELECT images.id, split, coalesce(cluster, fingerprint), fingerprint
              FROM {_IMAGES_WITH_CLUSTERS}
              WHERE +subset = ? AND layout_id {IN_JSON_ARRAY} ORDER BY step, sequence_id"""
    return [*map(ClusteredImage._make, project.db.execute(sql, [IMPORTED_SUBSET, json.dumps(layout_ids)]))]


def get_image_splits(project: Project) -> dict[int, str | None]:
    """Return the split of every image by its id."""
    return dict(project.db.execute("SELECT id, split FROM images").fetchall())


def compute_image_checksums(project: Project) -> tuple[int | None, ...]:
    """Return aggregates that change when images are added, deleted, replaced, assigned or clustered."""
    sql = """SELECT count(*), count(split), max(id), sum(fingerprint % 1000003),
             (SELECT count(cluster) FROM image_signatures) FROM images"""
    return project.db.execute(sql).fetchall()[0]


def count_images_in_split(project: Project, split: str) -> int:
    return project.query_value("SELECT count(*) FROM images WHERE split = ?", split)


def count_images_by_split(project: Project) -> dict[str, int]:
    sql = "SELECT split, count(*) FROM images WHERE split NOT NULL GROUP BY 1"
    return dict(project.db.execute(sql).fetchall())


def count_layout_images(project: Project, layout_ids: Sequence[int], split: str) -> int:
    """Return the number of images of `layout_ids` that are in `split`."""
    sql = f"SELECT count(*) FROM {IMAGES_WITH_SEQUENCES} WHERE split = ? AND layout_id {IN_JSON_ARRAY}"
    return project.query_value(sql, split, json.dumps(layout_ids))


def count_distinct_images(project: Project, layout_ids: Sequence[int]) -> int:
    """Return the number of near-duplicate clusters among the images of `layout_ids`."""
    sql = f"""SELECT count(DISTINCT coalesce(cluster, fingerprint)) FROM {_IMAGES_WITH_CLUSTERS}
              WHERE layout_id {IN_JSON_ARRAY}"""
    return project.query_value(sql, json.dumps(layout_ids))


def count_images_by_environment(project: Project) -> Iterable[tuple[int, str | int, int]]:
    """Return rows of (layout id, environment name, image count).

    For images without an environment, the source id replaces the name.
    """
    sql = f"""SELECT layout_id, coalesce(environment, source_id), count(*) FROM {IMAGES_WITH_SEQUENCES}
              GROUP BY 1, 2"""
    return project.db.execute(sql)


def count_labels_by_class(project: Project) -> Iterable[tuple[int, int, int]]:
    """Return rows of (layout id, class id, label count)."""
    sql = f"""SELECT layout_id, class_id, count(*) FROM {IMAGES_WITH_SEQUENCES}
              JOIN boxes ON image_id = images.id WHERE ignored = 0 GROUP BY 1, 2"""
    return project.db.execute(sql)
