"""Selections: the image filters that review, statistics, export, training and evaluation share.

Each filter and each composition is defined once, here. `Selection.build_condition` joins the filters into one
SQL condition, and `id_queries` runs the same filters as parallel queries.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlite_utils import Database

from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.records import BIRD, DRONE, SPLITS, STATUSES
from studio.errors import StudioError

WEATHERS = ("clear", "fog", "snow", "rain", "mixed")
COMPOSITIONS = ("drone", "bird", "both", "empty")  # always reported, even with no images
NO_PAYLOAD = "no payload"  # in `Selection.payloads`, matches a simulated actor that carries none
GAP_SPLIT = "gap"  # the unused images between train and val in a temporal split

Interval = tuple[str, float, float]  # measure name, inclusive minimum, exclusive maximum
SqlFragment = tuple[str, tuple[object, ...]]  # SQL text and its parameters


@dataclass(frozen=True)
class ImagePredicate:
    """An SQL `condition` on an image or, with `is_on_labels`, on at least one of its labels."""

    condition: str
    is_on_labels: bool = True

    def build_id_query(self) -> SqlFragment:
        if self.is_on_labels:
            return f"SELECT image_id AS id FROM boxes WHERE ignored = 0 AND {self.condition}", ()
        return f"SELECT id FROM images WHERE {self.condition}", ()

    def build_aggregate(self) -> str:
        """Return the predicate as an expression in an aggregate query over one image's labels."""
        return f"max({self.condition})" if self.is_on_labels else self.condition


_HAS_DRONE, _HAS_BIRD = ImagePredicate(f"class_id = {DRONE}"), ImagePredicate(f"class_id = {BIRD}")
# An image has the first composition whose predicates all hold, or else `DEFAULT_COMPOSITION`.
COMPOSITION_RULES = {
    "both": (_HAS_DRONE, _HAS_BIRD),
    "drone": (_HAS_DRONE,),
    "bird": (_HAS_BIRD,),
    "other": (ImagePredicate(f"class_id > {BIRD}"),),
    "unknown": (ImagePredicate("images.status IN ('unlabelled', 'flagged')", is_on_labels=False),),
}
DEFAULT_COMPOSITION = "empty"
_COMPOSITION_CASES = " ".join(
    f"WHEN {' AND '.join(predicate.build_aggregate() for predicate in predicates)} THEN '{name}'"
    for name, predicates in COMPOSITION_RULES.items()
)
COMPOSITION_SQL = f"""(SELECT CASE {_COMPOSITION_CASES} ELSE '{DEFAULT_COMPOSITION}' END
                      FROM boxes WHERE image_id = images.id AND ignored = 0)"""

# The SQL expression of each measure that an `Interval` can name. `frame` is the image of the box.
BOX_MEASURES = {
    "size": "max(x2 - x1, y2 - y1)",
    "range": "range_m",
    "contrast": "contrast",
    "x": "(x1 + x2) / 2 / frame.width",
    "y": "(y1 + y2) / 2 / frame.height",
}
# These are not stored with a box. Only a model's proposal has a confidence, and `score` is that of the box's
# label issue, or 0.
REVIEW_MEASURES = {
    "confidence": "(SELECT confidence FROM proposals WHERE proposals.id = -boxes.id AND origin = 'model')",
    "score": """coalesce((SELECT max(json_extract(value, '$.score')) FROM suspects, json_each(findings)
                WHERE suspects.image_id = boxes.image_id
                AND json_extract(value, '$.box_id') = boxes.id), 0)""",
}
IMAGE_MEASURES = {name: f"images.{name}" for name in ("hour", "fog", "snow", "rain", "cloud")} | {
    "daylight": "6 - abs(images.hour - 12)"  # hours to the nearer of sunrise and sunset; negative at night
}
_JOIN_IMAGES = " JOIN images AS frame ON frame.id = image_id"
BOXES_WITH_IMAGES = f"boxes{_JOIN_IMAGES}"

# Each value is a table and a condition on its rows.
_LABEL_CONDITION = ("boxes", "ignored = 0")
_MARK_CONDITIONS = {
    "unsure": ("boxes", "unsure = 1"),
    "ignored": ("boxes", "+ignored = 1 AND unsure = 0"),
    "corrected": ("boxes", "origin IN ('person', 'interpolation')"),
    "interpolated": ("boxes", "origin = 'interpolation' AND NOT checked"),
    "proposed": ("(SELECT *, NULL AS actor_model FROM open_proposals)", "1"),
}
MARKS = tuple(_MARK_CONDITIONS)

ALIASES_SETTING = "class aliases"  # a JSON object of class ids, keyed by former and user-defined names
ALIASES_QUERY = f"""SELECT key AS name, value AS id
                    FROM json_each((SELECT value FROM settings WHERE key = '{ALIASES_SETTING}'))"""

FORMER_NAMES_KEY = "former_names"  # in `sources.details`
# The current and former names of each source. Runs and exports store selections by name.
SOURCE_NAMES_QUERY = f"""SELECT name, id FROM sources UNION ALL
                         SELECT value, sources.id FROM sources, json_each(details, '$.{FORMER_NAMES_KEY}')
                         WHERE NOT EXISTS (SELECT 1 FROM sources WHERE name = value)"""

# By field of `Selection`.
_IMAGE_CONDITIONS = {
    "subsets": f"images.subset {IN_JSON_ARRAY}",
    "environments": f"images.environment {IN_JSON_ARRAY}",
    "weathers": f"images.weather {IN_JSON_ARRAY}",
    "splits": f"images.split {IN_JSON_ARRAY}",
    "statuses": f"images.status {IN_JSON_ARRAY}",
    "compositions": f"{COMPOSITION_SQL} {IN_JSON_ARRAY}",
    "sources": "images.sequence_id IN (SELECT sequences.id FROM sequences "
    f"JOIN ({SOURCE_NAMES_QUERY}) AS names ON names.id = source_id WHERE names.name {IN_JSON_ARRAY})",
}
_BOX_CONDITIONS = {
    "classes": f"""class_id IN (SELECT id FROM (SELECT name, id FROM classes UNION {ALIASES_QUERY})
                    WHERE name COLLATE NOCASE {IN_JSON_ARRAY})""",
    "payloads": f"payload {IN_JSON_ARRAY}",
    "actor_models": f"actor_model {IN_JSON_ARRAY}",
}
# Used only when `NO_PAYLOAD` is selected, because it cannot use the payload index.
_OPTIONAL_PAYLOAD_CONDITION = f"actor_model NOT NULL AND coalesce(payload, '{NO_PAYLOAD}') {IN_JSON_ARRAY}"
_FIXED_CHOICES = {
    "weathers": WEATHERS,
    "splits": (*SPLITS, GAP_SPLIT),
    "statuses": STATUSES,
    "marks": MARKS,
    "compositions": tuple(dict.fromkeys([*COMPOSITIONS, *COMPOSITION_RULES])),
}
_CHOICE_QUERIES = {
    "subsets": "SELECT DISTINCT subset FROM images WHERE subset NOT NULL ORDER BY 1",
    "environments": "SELECT DISTINCT environment FROM images WHERE environment NOT NULL ORDER BY 1",
    "sources": "SELECT name FROM sources ORDER BY id",
    "classes": "SELECT name FROM classes ORDER BY id",
    "payloads": "SELECT DISTINCT payload FROM boxes WHERE payload NOT NULL ORDER BY 1",
    "actor_models": "SELECT DISTINCT actor_model FROM boxes WHERE actor_model NOT NULL ORDER BY 1",
}
_ALIAS_QUERIES = {
    "classes": ALIASES_QUERY,
    "sources": SOURCE_NAMES_QUERY,
}  # by field, which is the table's name

# The keys are a storage format: runs, export manifests and the review state contain them.
_FIELD_BY_STORED_KEY = {
    "classes": "classes",
    "payloads": "payloads",
    "min_size": "min_size",
    "max_size": "max_size",
    "subsets": "subsets",
    "environments": "environments",
    "weathers": "weathers",
    "compositions": "compositions",
    "sources": "sources",
    "splits": "splits",
    "statuses": "statuses",
    "spans": "intervals",
    "marks": "marks",
}


@dataclass(frozen=True)
class Selection:
    """A filter for the images that match every non-empty field, and any value within a field.

    `classes`, `payloads`, `actor_models`, `min_size`, `max_size` (the longer side, in pixels) and the
    `intervals` of box measures must all match the same label. With `marks`, they apply to boxes with one of
    those marks instead.
    """

    classes: tuple[str, ...] = ()
    payloads: tuple[str, ...] = ()
    min_size: float | None = None
    max_size: float | None = None
    subsets: tuple[str, ...] = ()
    environments: tuple[str, ...] = ()
    weathers: tuple[str, ...] = ()
    compositions: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ()
    intervals: tuple[Interval, ...] = ()
    marks: tuple[str, ...] = ()
    actor_models: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Create a selection from `stored`, a result of `to_dict` that may have lists in place of tuples."""

        def convert_lists(value: Any) -> Any:
            return tuple(map(convert_lists, value)) if isinstance(value, list | tuple) else value

        return cls(
            **{_FIELD_BY_STORED_KEY.get(key, key): convert_lists(value) for key, value in stored.items()}
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dictionary with the storage keys of `_FIELD_BY_STORED_KEY`.

        The key `actor_models` is present only if that filter is set.
        """
        stored = {key: getattr(self, field) for key, field in _FIELD_BY_STORED_KEY.items()}
        return stored | {"actor_models": self.actor_models} if self.actor_models else stored

    @property
    def has_box_filters(self) -> bool:
        return bool(self.marks or self._build_box_conditions())

    @property
    def is_for_proposals(self) -> bool:
        """Return whether the box filters apply to proposals: by their mark, or by a range of confidence."""
        has_confidence = any(name == "confidence" for name, *_ in self.intervals)
        return "proposed" in self.marks or (has_confidence and not self.marks)

    def remove_box_filters(self) -> Self:
        """Return a copy that filters only on the attributes of images."""
        intervals = tuple(interval for interval in self.intervals if interval[0] in IMAGE_MEASURES)
        return replace(
            self,
            classes=(),
            payloads=(),
            actor_models=(),
            min_size=None,
            max_size=None,
            marks=(),
            intervals=intervals,
        )

    def build_condition(self) -> SqlFragment:
        """Return this selection as one SQL condition on the `images` table, with its parameters."""
        conditions = self.build_image_conditions()
        if self.has_box_filters:
            box_query, parameters = self.build_box_query("image_id")
            conditions.append((f"images.id IN ({box_query})", parameters))
        return _join_conditions(conditions)

    def build_image_conditions(self) -> list[SqlFragment]:
        """Return one condition on the `images` table for each filter that is not a box filter."""
        conditions = self._build_field_conditions(_IMAGE_CONDITIONS)
        return conditions + self._build_interval_conditions(IMAGE_MEASURES)

    def build_box_query(self, columns: str) -> SqlFragment:
        """Return a query for the `columns` of the boxes that match the box filters, in any image."""
        condition, parameters = _join_conditions(self._build_box_conditions())
        join = _JOIN_IMAGES if "frame." in condition else ""
        marks = self.marks or ("proposed",) * self.is_for_proposals
        queries = [
            f"SELECT {columns} FROM {table} AS boxes{join} WHERE {mark_condition} AND {condition}"
            for table, mark_condition in [_MARK_CONDITIONS[mark] for mark in marks] or [_LABEL_CONDITION]
        ]
        return " UNION ".join(queries), parameters * len(queries)

    def _build_box_conditions(self) -> list[SqlFragment]:
        size_conditions: list[SqlFragment] = [
            (f"{BOX_MEASURES['size']} {operator} ?", (size,))
            for operator, size in ((">=", self.min_size), ("<=", self.max_size))
            if size is not None
        ]
        overrides = {"payloads": _OPTIONAL_PAYLOAD_CONDITION} if NO_PAYLOAD in self.payloads else {}
        field_conditions = self._build_field_conditions(_BOX_CONDITIONS | overrides)
        return (
            field_conditions
            + size_conditions
            + self._build_interval_conditions(BOX_MEASURES | REVIEW_MEASURES)
        )

    def _build_interval_conditions(self, measures: dict[str, str]) -> list[SqlFragment]:
        return [
            (f"{measures[name]} BETWEEN ? AND ?", (low, math.nextafter(high, -math.inf)))
            for name, low, high in self.intervals
            if name in measures
        ]

    def _build_field_conditions(self, conditions: dict[str, str]) -> list[SqlFragment]:
        return [
            (condition, (json.dumps(values),))
            for field, condition in conditions.items()
            if (values := getattr(self, field))
        ]

    def resolve_names(self, db: Database) -> Self:
        """Return a copy with each name in the case that `db` uses. An unknown name raises `StudioError`."""
        selection = self
        for name, *_ in self.intervals:
            if name not in (measures := BOX_MEASURES | REVIEW_MEASURES | IMAGE_MEASURES):
                raise StudioError(f"'{name}' is not a measure. Choose from: {', '.join(measures)}.")
        for field in (*_IMAGE_CONDITIONS, *_BOX_CONDITIONS, "marks"):
            if values := getattr(self, field):
                choices = {choice.casefold(): choice for choice in list_choices(db, field)}
                if field in _ALIAS_QUERIES:  # a run's stored selection may contain a former name
                    sql = f"""SELECT aliases.name, {field}.name
                              FROM ({_ALIAS_QUERIES[field]}) AS aliases JOIN {field} USING (id)"""
                    choices |= {alias.casefold(): name for alias, name in db.execute(sql)}
                if field == "payloads" and NO_PAYLOAD in values:
                    choices[NO_PAYLOAD] = NO_PAYLOAD
                for value in values:
                    if value.casefold() not in choices:
                        choice_list = ", ".join(dict.fromkeys(choices.values())) or "none"
                        raise StudioError(f"'{value}' is not among this project's {field}: {choice_list}.")
                changes: dict = {field: tuple(choices[value.casefold()] for value in values)}
                selection = replace(selection, **changes)
        return selection

    def __str__(self) -> str:
        parts = [
            " or ".join(values)
            for field in ("marks", *_BOX_CONDITIONS, *_IMAGE_CONDITIONS)
            if (values := getattr(self, field))
        ]
        size_limits = (("from", self.min_size), ("up to", self.max_size))
        parts += [f"{prefix} {size:g} px" for prefix, size in size_limits if size]
        parts += [
            f"{name} {low:.3g} to {high:.3g}" if high < 1e6 else f"{name} from {low:.3g}"
            for name, low, high in self.intervals
        ]
        return ", ".join(parts) or "everything"


def _join_conditions(conditions: list[SqlFragment]) -> SqlFragment:
    sql = " AND ".join(condition for condition, _ in conditions) or "1"
    return sql, tuple(value for _, parameters in conditions for value in parameters)


def list_choices(db: Database, field: str) -> list[str]:
    """Return the valid values of the `Selection` field named `field` in the project of `db`."""
    if field in _FIXED_CHOICES:
        return list(_FIXED_CHOICES[field])
    return [row[0] for row in db.execute(_CHOICE_QUERIES[field])]
