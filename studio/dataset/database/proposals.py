"""Rows of the `proposals` table: boxes from a model or from interpolation that are not labels yet."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.records import BoxOrigin, Proposal

INCOMPLETE_IMAGES_QUERY = """SELECT image_id FROM proposals WHERE origin = 'interpolation'
                             AND NOT EXISTS (SELECT 1 FROM boxes WHERE boxes.id = target_box_id)"""
_MODEL_COLUMNS = ("class_id", "x1", "y1", "x2", "y2", "confidence", "detector", "track")
_INTERPOLATED_COLUMNS = (*_MODEL_COLUMNS, "origin", "start_box_id", "end_box_id", "target_box_id")


@dataclass(frozen=True)
class InterpolatedProposal(Proposal):
    """A box interpolated between the keyframe boxes `start_box_id` and `end_box_id`, on any image.

    Accepting it moves the label `target_box_id`, or adds a label if that is None. A box that was followed
    from a single keyframe has that keyframe as both its start and its end.
    """

    origin: BoxOrigin = "interpolation"
    start_box_id: int | None = None
    end_box_id: int | None = None
    target_box_id: int | None = None

    @property
    def is_followed(self) -> bool:
        return self.start_box_id is not None and self.start_box_id == self.end_box_id


def read_proposals(db: Database, proposal_ids: Sequence[int]) -> Iterator[tuple[int, Proposal]]:
    """Yield (image id, proposal) for each of the negative `proposal_ids` that exists, oldest first."""
    sql = f"""SELECT image_id, -id, {", ".join(_INTERPOLATED_COLUMNS)} FROM proposals
              WHERE id IN (SELECT -value FROM json_each(?)) ORDER BY id"""
    for image_id, proposal_id, *values in db.execute(sql, [json.dumps(proposal_ids)]):
        row = dict(zip(_INTERPOLATED_COLUMNS, values, strict=True))
        if row["origin"] == "interpolation":
            yield image_id, InterpolatedProposal(id=proposal_id, **row)
        else:
            yield image_id, Proposal(id=proposal_id, **{column: row[column] for column in _MODEL_COLUMNS})


def read_interpolated_proposals(
    db: Database, image_ids: Sequence[int]
) -> dict[int, list[InterpolatedProposal]]:
    """Return the interpolated proposals by image id, for those of `image_ids` that have any."""
    sql = f"SELECT -id FROM proposals WHERE origin = 'interpolation' AND image_id {IN_JSON_ARRAY}"
    proposal_ids = [row[0] for row in db.execute(sql, [json.dumps(image_ids)])]
    proposals_by_image: dict[int, list[InterpolatedProposal]] = {}
    for image_id, proposal in read_proposals(db, proposal_ids):
        assert isinstance(proposal, InterpolatedProposal)
        proposals_by_image.setdefault(image_id, []).append(proposal)
    return proposals_by_image


def get_proposal_row(proposal: Proposal) -> dict[str, Any]:
    """Return the column values of `proposal`, except `id` and `image_id`."""
    columns = _INTERPOLATED_COLUMNS if isinstance(proposal, InterpolatedProposal) else _MODEL_COLUMNS
    return {column: getattr(proposal, column) for column in columns}


def find_incomplete_image_ids(db: Database) -> set[int]:
    """Return the ids of the images on which an interpolated proposal marks an object without a label.

    Exports, training and evaluation must exclude them, or the object would count as background.
    """
    return {row[0] for row in db.execute(INCOMPLETE_IMAGES_QUERY)}
