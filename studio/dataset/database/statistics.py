"""Image and label counts of a project."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from studio.dataset.database.project import Project
from studio.dataset.database.rows import IMAGES_WITH_SEQUENCES
from studio.dataset.database.selection import COMPOSITION_SQL, COMPOSITIONS, Selection
from studio.dataset.database.splits import is_split_by_time
from studio.dataset.records import SPLITS, STATUSES, USABLE_STATUSES

Counts = dict[str, int]
CrossCounts = dict[str, Counts]  # by row, then by column

# The SQL expression of each dimension that images are grouped by.
_DIMENSIONS = {
    "composition": COMPOSITION_SQL,
    "subset": "subset",
    "environment": "environment",
    "weather": "weather",
    "camera": "iif(environment IS NULL, NULL, 'cam' || camera)",
    "source": "sources.name",
    "split": "coalesce(split, 'unassigned')",
    "status": "status",
}


@dataclass(frozen=True)
class DatasetStatistics:
    """The counts that `simd3 stats` prints.

    `boxes` and `split_boxes` count labels by class, `split_boxes` only in usable images. `ignored` counts
    boxes, including the `unsure` ones, and `backdrops` distinct backgrounds. `proposals` are not included in
    any box count. All other fields count images.
    """

    images: int
    boxes: Counts
    ignored: int
    unsure: int
    proposals: int
    composition: Counts
    subsets: Counts
    environments: Counts
    weathers: Counts
    cameras: Counts
    sources: Counts
    splits: Counts
    statuses: Counts
    backdrops: int
    subset_composition: CrossCounts
    weather_composition: CrossCounts
    environment_subsets: CrossCounts
    source_splits: CrossCounts
    environment_splits: CrossCounts
    split_boxes: CrossCounts
    split_by_time: bool

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under the `--json` keys of `simd3 stats`."""
        return {
            "images": self.images,
            "boxes": self.boxes,
            "ignored": self.ignored,
            "unsure": self.unsure,
            "proposals": self.proposals,
            "composition": self.composition,
            "subsets": self.subsets,
            "environments": self.environments,
            "weathers": self.weathers,
            "cameras": self.cameras,
            "sources": self.sources,
            "splits": self.splits,
            "statuses": self.statuses,
            "backdrops": self.backdrops,
            "subset_composition": self.subset_composition,
            "weather_composition": self.weather_composition,
            "environment_subsets": self.environment_subsets,
            "source_splits": self.source_splits,
            "environment_splits": self.environment_splits,
            "split_boxes": self.split_boxes,
            "split_by_time": self.split_by_time,
        }


def compute_statistics(project: Project, selection: Selection | None = None) -> DatasetStatistics:
    """Count the images that match `selection` and their boxes, in one read transaction."""
    condition, parameters = (selection or Selection()).resolve_names(project.db).build_condition()
    with project.read_transaction():
        # One pass over the images. Every image count is a sum over these groups.
        sql = f"""SELECT {", ".join(_DIMENSIONS.values())}, count(*)
                  FROM {IMAGES_WITH_SEQUENCES} JOIN sources ON sources.id = source_id
                  WHERE {condition} GROUP BY {", ".join(str(n + 1) for n in range(len(_DIMENSIONS)))}"""
        image_groups = [
            (dict(zip(_DIMENSIONS, values, strict=True)), count)
            for *values, count in project.db.execute(sql, parameters)
        ]
        sql = f"""SELECT class_id, ignored, split, status, sum(unsure), count(*)
                  FROM boxes JOIN images ON images.id = image_id
                  WHERE {condition} GROUP BY 1, 2, 3, 4"""
        box_groups = project.db.execute(sql, parameters).fetchall()
        background_count = project.query_value(
            f"SELECT count(DISTINCT backdrop) FROM images WHERE backdrop NOT NULL AND {condition}",
            *parameters,
        )
        proposal_count = project.query_value(
            f"SELECT count(*) FROM open_proposals JOIN images ON images.id = image_id WHERE {condition}",
            *parameters,
        )
        classes, has_temporal_split = project.classes(), is_split_by_time(project)

    def count_images(dimension: str, required_keys: Sequence[str] = (), **filters: str) -> Counts:
        counts: Counter[str] = Counter()
        for group, count in image_groups:
            if group[dimension] is not None and filters.items() <= group.items():
                counts[group[dimension]] += count
        return dict.fromkeys(required_keys, 0) | dict(sorted(counts.items()))

    def cross_tabulate(rows: str, columns: str, required_columns: Sequence[str] = ()) -> CrossCounts:
        column_names = [
            name
            for name in count_images(columns, required_columns)
            if name in required_columns or count_images(rows, **{columns: name})
        ]
        return {name: count_images(columns, column_names, **{rows: name}) for name in count_images(rows)}

    label_counts = dict.fromkeys(classes.values(), 0)
    split_label_counts = {split: dict(label_counts) for split in SPLITS}
    for class_id, is_ignored, split, status, _, count in box_groups:
        if not is_ignored:
            label_counts[classes[class_id]] += count
            if split in SPLITS and status in USABLE_STATUSES:
                split_label_counts[split][classes[class_id]] += count
    return DatasetStatistics(
        images=sum(count for _, count in image_groups),
        boxes=label_counts,
        ignored=sum(count for _, is_ignored, *_, count in box_groups if is_ignored),
        unsure=sum(unsure_count for *_, unsure_count, _ in box_groups),
        proposals=proposal_count,
        composition=count_images("composition", COMPOSITIONS),
        subsets=count_images("subset"),
        environments=count_images("environment"),
        weathers=count_images("weather"),
        cameras=count_images("camera"),
        sources=count_images("source"),
        splits=count_images("split", SPLITS),
        statuses=count_images("status", STATUSES),
        backdrops=background_count,
        subset_composition=cross_tabulate("subset", "composition", COMPOSITIONS),
        weather_composition=cross_tabulate("weather", "composition", COMPOSITIONS),
        environment_subsets=cross_tabulate("environment", "subset"),
        source_splits=cross_tabulate("source", "split", SPLITS),
        environment_splits=cross_tabulate("environment", "split", SPLITS),
        split_boxes=split_label_counts,
        split_by_time=has_temporal_split,
    )


def count_cross_split_duplicates(project: Project) -> int:
    """Return the number of fingerprints that occur in more than one split, ignoring rejected images."""
    sql = f"""SELECT count(*) FROM (SELECT 1 FROM images WHERE split IN {SPLITS} AND status != 'rejected'
              GROUP BY fingerprint HAVING min(split) != max(split))"""
    return project.query_value(sql)


def list_unannotated_classes(project: Project) -> list[tuple[str, str]]:
    """Return (source name, class name) for each class that a source is not annotated for."""
    sql = """SELECT sources.name, classes.name FROM sources, classes
             WHERE (sources.id, classes.id) NOT IN (SELECT source_id, class_id FROM source_classes)"""
    return project.db.execute(sql).fetchall()
