"""The JSON in the `changes` table.

The keys and their order are a storage format: merges store a digest of this text. They are listed here,
each with the attribute that it stores, so that renaming or adding an attribute changes no stored data.
"""

import json
from dataclasses import dataclass
from types import NoneType
from typing import Any, get_args

from sqlite_utils import Database

from studio.dataset.database.proposals import InterpolatedProposal
from studio.dataset.records import STATUSES, Box, BoxOrigin, Proposal, ReviewStatus
from studio.errors import StudioError

ChangeValue = Box | ReviewStatus | None  # None is a box that does not exist
REIMPORT_BOX_ID = 0  # the `box_id` of the row that records a re-import of an image's labels
MERGE_CLASSES_ACTION = "merge classes"  # the action of an entry that `class_merges` replays

_NUMBER, _OPTIONAL_NUMBER = (float, int), (float, int, NoneType)
_OPTIONAL_TEXT, _OPTIONAL_ID, _FLAG = (str, NoneType), (int, NoneType), (bool, int)
# Stored key: (attribute, accepted JSON types, starting with the attribute's type)
_Keys = dict[str, tuple[str, tuple[type, ...]]]
_BOX_KEYS: _Keys = {
    "class_id": ("class_id", (int,)),
    "x1": ("x1", _NUMBER),
    "y1": ("y1", _NUMBER),
    "x2": ("x2", _NUMBER),
    "y2": ("y2", _NUMBER),
    "origin": ("origin", (str,)),
    "ignored": ("ignored", _FLAG),
    "track": ("track", _OPTIONAL_TEXT),
    "actor_model": ("actor_model", _OPTIONAL_TEXT),
    "payload": ("payload", _OPTIONAL_TEXT),
    "range_m": ("range_m", _OPTIONAL_NUMBER),
    "visible_share": ("visible_fraction", _OPTIONAL_NUMBER),
    "contrast": ("contrast", _OPTIONAL_NUMBER),
    "unsure": ("unsure", _FLAG),
    "checked": ("checked", _FLAG),
    "id": ("id", (int,)),
}
_KEYS_ADDED_IN_FORMAT_4 = {"unsure", "checked"}
_PROPOSAL_KEYS: _Keys = _BOX_KEYS | {"confidence": ("confidence", _NUMBER), "detector": ("detector", (str,))}
_KEYS_BY_TYPE: dict[type[Box], _Keys] = {
    Box: _BOX_KEYS,
    Proposal: _PROPOSAL_KEYS,
    InterpolatedProposal: _PROPOSAL_KEYS
    | {
        "start_box_id": ("start_box_id", _OPTIONAL_ID),
        "end_box_id": ("end_box_id", _OPTIONAL_ID),
        "target_box_id": ("target_box_id", _OPTIONAL_ID),
    },
}
_ORIGINS = get_args(BoxOrigin)
_MAX_MAGNITUDE = 2**63  # of an SQLite integer; the comparison also rejects NaN


class CorruptJournalError(StudioError, ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The journal in project.db is damaged ({cause}). "
            "`simd3 check` lists the damaged rows; restore a backup to recover them."
        )
        self.cause = cause


@dataclass(frozen=True)
class Attribution:
    """The author, timestamp and action of a change that was made in a hand-over."""

    author: str
    timestamp: str
    action: str


def encode_state(state: ChangeValue) -> str:
    if not isinstance(state, Box):
        return json.dumps(state)
    keys = _KEYS_BY_TYPE[type(state)]
    return json.dumps({key: getattr(state, attribute) for key, (attribute, _) in keys.items()})


def decode_state(text: str, box_id: int | None) -> ChangeValue:
    """Parse `text`, the `before` or `after` column of a change to `box_id`.

    Return a review status if `box_id` is None, and otherwise a box, or None for an absent box. Raise
    `CorruptJournalError` if `text` is invalid.
    """
    parsed_state = _parse_json(text)
    if box_id is None:
        if parsed_state not in STATUSES:
            raise CorruptJournalError("unknown review status")
        return parsed_state
    if parsed_state is None:
        return None
    if not isinstance(parsed_state, dict) or parsed_state.get("id") != box_id:
        raise CorruptJournalError(f"not a version of box {box_id}")
    if parsed_state.get("origin") not in _ORIGINS:
        raise CorruptJournalError("missing or unknown origin")
    proposal_type = InterpolatedProposal if parsed_state["origin"] == "interpolation" else Proposal
    box_type = Box if box_id > 0 else proposal_type
    keys = _KEYS_BY_TYPE[box_type]
    if invalid_keys := (parsed_state.keys() - keys) | (keys.keys() - parsed_state - _KEYS_ADDED_IN_FORMAT_4):
        raise CorruptJournalError(f"missing or unknown key {min(invalid_keys)[:40]!a}")
    box = box_type(**{keys[key][0]: _convert_value(key, value, keys) for key, value in parsed_state.items()})
    if box.width < 0 or box.height < 0:
        raise CorruptJournalError("negative box size")
    return box


def encode_attribution(attribution: Attribution) -> str:
    return json.dumps([attribution.author, attribution.timestamp, attribution.action])


def decode_attribution(text: str) -> Attribution:
    """Parse `text` from the `credit` column as an `Attribution`, or raise `CorruptJournalError`."""
    match _parse_json(text):
        case [str(author), str(timestamp), str(action)]:
            return Attribution(author, timestamp, action)
    raise CorruptJournalError("invalid attribution")


def find_corrupt_changes(db: Database) -> dict[int, str]:
    """Return the error cause, keyed by row id, for each row of `changes` that cannot be decoded."""
    causes = {}
    sql = "SELECT id, box_id, before, after, credit FROM changes"
    for row_id, box_id, before, after, credit in db.execute(sql):
        try:
            for text in (before, after):
                if box_id == REIMPORT_BOX_ID:
                    _parse_json(text)
                else:
                    decode_state(text, box_id)
            if credit is not None:
                decode_attribution(credit)
        except CorruptJournalError as error:
            causes[row_id] = error.cause
    return causes


def _convert_value(key: str, value: Any, keys: _Keys) -> Any:
    types = keys[key][1]
    if type(value) not in types or (isinstance(value, int | float) and not abs(value) < _MAX_MAGNITUDE):
        raise CorruptJournalError(f"invalid value of {key!a}")
    return None if value is None else types[0](value)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise CorruptJournalError("invalid JSON") from error
