"""Low-latency evaluation of a `Selection` to NumPy arrays of ids, for interactive use.

Each filter runs as a single-pass query on its own connection, and the results are intersected as boolean
masks. Unlike `Project.images`, the queries do not take part in the caller's transaction.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_, or_

import numpy as np
from numpy.typing import NDArray

from studio.dataset.database.project import BROWSING_ORDER, Project
from studio.dataset.database.selection import (
    BOX_MEASURES,
    COMPOSITION_RULES,
    DEFAULT_COMPOSITION,
    REVIEW_MEASURES,
    Selection,
    SqlFragment,
    list_choices,
)
from studio.processes import count_usable_cores

IdArray = NDArray[np.int64]
Mask = NDArray[np.bool_]  # indexed by image id

_ORDERED_IMAGES_QUERY: SqlFragment = f"SELECT id FROM images {BROWSING_ORDER}", ()
_ALL_IMAGES_QUERY: SqlFragment = "SELECT id FROM images", ()
_SORT_MEASURES = {"class": "class_id", "size": BOX_MEASURES["size"], **REVIEW_MEASURES}
_SORT_KEY_SCALE = 10**6  # sort keys are fetched as integers


@dataclass(frozen=True)
class BoxOrder:
    """A sort order by `measure`: class, size, confidence or score. Boxes that lack the measure come last."""

    measure: str = "class"
    is_descending: bool = False

    def build_sort_key(self) -> str:
        """Return an integer SQL expression whose ascending order is this order."""
        scale = -_SORT_KEY_SCALE if self.is_descending else _SORT_KEY_SCALE
        return f"coalesce(CAST({_SORT_MEASURES[self.measure]} * {scale} AS INTEGER), {2**62})"


def create_empty_ids() -> IdArray:
    return np.empty(0, np.int64)


def query_id_columns(
    project: Project, columns: Sequence[str], query: str, parameters: Sequence[object] = ()
) -> list[IdArray]:
    """Run `query` and return one array for each of its integer `columns`.

    Each column is fetched as one comma-separated string, which is faster than fetching rows.
    """
    sql = f"SELECT {', '.join(f'group_concat({column})' for column in columns)} FROM ({query})"
    texts = project.db.execute(sql, parameters).fetchone()
    return [np.fromstring(text, np.int64, sep=",") if text else create_empty_ids() for text in texts]


def query_image_ids(project: Project, selection: Selection) -> IdArray:
    """Return the ids of the images that match `selection`, ordered by sequence, camera and step."""
    results = _QueryResults(project, [selection], [_ORDERED_IMAGES_QUERY])
    image_ids = results.ids_by_query[_ORDERED_IMAGES_QUERY]
    return image_ids[results.compute_selection_mask(selection)[image_ids]]


def query_box_ids(project: Project, selection: Selection, order: BoxOrder | None = None) -> IdArray:
    """Return the ids of the boxes and proposals that match `selection`, sorted by `order`, then by image."""
    image_ids = query_image_ids(project, selection.remove_box_filters())
    variants = [selection]
    if not (selection.marks or selection.is_for_proposals):
        variants.append(replace(selection, marks=("proposed",)))
    columns = f"boxes.id AS id, image_id, {(order or BoxOrder()).build_sort_key()} AS sort_key"
    queries = (variant.build_box_query(columns) for variant in variants)
    box_ids, box_image_ids, sort_keys = np.hstack(
        [query_id_columns(project, ("id", "image_id", "sort_key"), *query) for query in queries]
    )
    index_by_image_id = np.full(project.get_last_id("images") + 1, -1)
    index_by_image_id[image_ids] = np.arange(len(image_ids))
    image_indices = index_by_image_id[box_image_ids]
    is_selected = image_indices >= 0
    return box_ids[is_selected][np.lexsort((image_indices[is_selected], sort_keys[is_selected]))]


def count_images_by_choice(project: Project, selection: Selection, field: str) -> dict[str, int]:
    """Return the number of matching images for each valid value of the `Selection` field `field`.

    Each count uses `selection` with `field` replaced by that one value.
    """

    def create_variant(value: str) -> Selection:
        changes: dict = {field: (value,)}
        return replace(selection, **changes)

    variants = {value: create_variant(value) for value in list_choices(project.db, field)}
    # The ids of deleted images satisfy no predicate, so they would count as the default composition.
    needs_all_ids = field == "compositions"
    results = _QueryResults(project, variants.values(), [_ALL_IMAGES_QUERY] if needs_all_ids else [])
    existence_mask = results.create_mask(_ALL_IMAGES_QUERY) if needs_all_ids else True
    return {
        value: int((results.compute_selection_mask(variant) & existence_mask).sum())
        for value, variant in variants.items()
    }


def _build_filter_queries(selection: Selection) -> list[SqlFragment]:
    """Return an image id query for each filter except `compositions`, the slowest query first."""
    box_queries = [selection.build_box_query("image_id AS id")] if selection.has_box_filters else []
    conditions = replace(selection, compositions=()).build_image_conditions()
    return box_queries + [(f"SELECT id FROM images WHERE {sql}", values) for sql, values in conditions]


class _QueryResults:
    """Runs the filter queries of `selections` and `extra_queries` in parallel, and stores the image ids."""

    def __init__(
        self, project: Project, selections: Iterable[Selection], extra_queries: list[SqlFragment]
    ) -> None:
        def run_query(query: SqlFragment) -> IdArray:
            with Project(project.directory) as reader:
                reader.db.execute("PRAGMA cache_size = -2000")  # filling a large cache slows a single pass
                return query_id_columns(reader, ["id"], *query)[0]

        queries = []
        for selection in selections:
            queries += _build_filter_queries(selection)
            if selection.compositions:
                # One query per predicate is about four times faster than `COMPOSITION_SQL`.
                queries += [
                    predicate.build_id_query() for rule in COMPOSITION_RULES.values() for predicate in rule
                ]
        queries = list(dict.fromkeys(queries + extra_queries))
        with ThreadPoolExecutor(count_usable_cores()) as pool:
            self.ids_by_query = dict(zip(queries, pool.map(run_query, queries), strict=True))
        self._mask_length = project.get_last_id("images") + 1  # read last, since a capture may add images

    def create_mask(self, query: SqlFragment) -> Mask:
        mask = np.zeros(self._mask_length, bool)
        mask[self.ids_by_query[query]] = True
        return mask

    def compute_selection_mask(self, selection: Selection) -> Mask:
        mask = np.ones(self._mask_length, bool)
        for query in _build_filter_queries(selection):
            mask &= self.create_mask(query)
        if selection.compositions:
            masks = [self._composition_masks.get(name, False) for name in selection.compositions]
            mask &= reduce(or_, masks)
        return mask

    @cached_property
    def _composition_masks(self) -> dict[str, Mask]:
        masks, is_unmatched = {}, np.ones(self._mask_length, bool)
        for name, predicates in COMPOSITION_RULES.items():
            predicate_masks = (self.create_mask(predicate.build_id_query()) for predicate in predicates)
            masks[name] = reduce(and_, predicate_masks, is_unmatched)
            is_unmatched = is_unmatched & ~masks[name]
        return masks | {DEFAULT_COMPOSITION: is_unmatched}
