"""Queries for reviewing: navigation, related images, tracks and proposals."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

from studio.dataset.database.id_queries import IdArray, query_id_columns
from studio.dataset.database.project import Project
from studio.dataset.database.proposals import InterpolatedProposal, get_proposal_row, read_proposals
from studio.dataset.database.rows import IN_JSON_ARRAY
from studio.dataset.records import Box, Image, Proposal


def query_image_ids_by_name(project: Project, substring: str) -> IdArray:
    """Return the ids of the images whose name contains `substring`, ignoring ASCII case."""
    pattern = "%" + re.sub(r"[%_\\]", r"\\\g<0>", substring) + "%"
    return query_id_columns(
        project, ["id"], "SELECT id FROM images WHERE name LIKE ? ESCAPE '\\'", [pattern]
    )[0]


def find_first_with_boxes(project: Project, image_ids: Sequence[int]) -> int | None:
    """Return the index in `image_ids` of the first image with a label, an unsure box or a proposal."""
    condition = """EXISTS (SELECT 1 FROM boxes WHERE image_id = images.id AND (unsure OR NOT ignored))
                   OR EXISTS (SELECT 1 FROM open_proposals WHERE image_id = images.id)"""
    return _find_first_index(project, image_ids, condition)


def find_first_unreviewed(project: Project, image_ids: Sequence[int]) -> int | None:
    """Return the index in `image_ids` of the first image that is neither accepted nor rejected."""
    return _find_first_index(project, image_ids, "status NOT IN ('accepted', 'rejected')")


def _find_first_index(project: Project, image_ids: Sequence[int], condition: str) -> int | None:
    sql = f"SELECT key FROM json_each(?) CROSS JOIN images ON images.id = value WHERE {condition} LIMIT 1"
    return project.query_value(sql, json.dumps(image_ids))


def find_adjacent_ids(project: Project, image: Image, frame_count: int) -> list[int]:
    """Return the ids of up to `frame_count` images after `image` in its sequence and camera, nearest first.

    A negative `frame_count` returns the images before `image`.
    """
    order = "> ? ORDER BY step" if frame_count > 0 else "< ? ORDER BY step DESC"
    sql = f"SELECT id FROM images WHERE sequence_id = ? AND camera = ? AND step {order} LIMIT ?"
    return _query_ids(project, sql, image.sequence_id, image.camera, image.step, abs(frame_count))


def find_range_ids(project: Project, first: Image, last: Image) -> list[int]:
    """Return the ids of the frames of one clip from `first` to `last` inclusive, by ascending step."""
    sql = "SELECT id FROM images WHERE sequence_id = ? AND camera = ? AND step BETWEEN ? AND ? ORDER BY step"
    return _query_ids(project, sql, first.sequence_id, first.camera, *sorted((first.step, last.step)))


def find_clip_end_id(project: Project, image: Image, direction: int) -> int:
    """Return the id of the last frame of the clip of `image`, or of the first if `direction` is -1."""
    order = "DESC" if direction > 0 else "ASC"
    sql = f"SELECT id FROM images WHERE sequence_id = ? AND camera = ? ORDER BY step {order} LIMIT 1"
    return project.query_value(sql, image.sequence_id, image.camera)


def generate_track_names(project: Project, image: Image) -> Iterator[str]:
    """Return an iterator over numeric track names that the sequence of `image` does not use.

    The names are valid until the current transaction ends.
    """
    sql = """SELECT track FROM images JOIN boxes ON image_id = images.id WHERE sequence_id = ?1 UNION
             SELECT track FROM images JOIN proposals ON image_id = images.id WHERE sequence_id = ?1"""
    used_names = {row[0] for row in project.db.execute(sql, [image.sequence_id])}
    return (name for name in map(str, count(1)) if name not in used_names)


def list_open_proposals(project: Project, image_ids: Sequence[int]) -> dict[int, list[Proposal]]:
    """Return the open proposals by image id, for those of `image_ids` that have any."""
    sql = f"SELECT id FROM open_proposals WHERE image_id {IN_JSON_ARRAY}"
    proposals_by_image: dict[int, list[Proposal]] = {}
    for image_id, proposal in read_proposals(project.db, _query_ids(project, sql, json.dumps(image_ids))):
        proposals_by_image.setdefault(image_id, []).append(proposal)
    return proposals_by_image


class TrackStart(NamedTuple):
    """The first box of a proposed track. `clip` is a sequence id and a camera."""

    clip: tuple[int, int]
    track: str
    image_id: int
    proposal_id: int


def list_proposed_track_starts(project: Project) -> list[TrackStart]:
    """Return the start of each track that has open proposals, in browsing order."""
    # SQLite takes the other columns from the row that has the minimum.
    sql = """SELECT sequence_id, camera, track, image_id, -proposals.id, min(step) FROM proposals
             CROSS JOIN images ON images.id = image_id
             WHERE track NOT NULL AND (status = 'unlabelled' OR origin = 'interpolation')
             GROUP BY sequence_id, camera, track ORDER BY sequence_id, camera, min(step), proposals.id"""
    return [TrackStart((row[0], row[1]), *row[2:5]) for row in project.db.execute(sql)]


def find_other_cameras(project: Project, image: Image) -> list[Image]:
    """Return the images that other cameras captured at the same sequence and step as `image`."""
    max_camera = project.query_value(
        "SELECT max(camera) FROM images WHERE sequence_id = ?", image.sequence_id
    )
    sql = "SELECT id FROM images WHERE sequence_id = ? AND camera = ? AND step = ?"
    cameras = range((max_camera or 0) + 1)
    image_ids = (project.query_value(sql, image.sequence_id, camera, image.step) for camera in cameras)
    return project.list_images_by_id(
        [image_id for image_id in image_ids if image_id and image_id != image.id]
    )


def find_weather_variants(project: Project, image: Image) -> list[Image]:
    """Return the images that have the camera, step and scenario of `image`, apart from its conditions."""
    sql = """SELECT images.id FROM sequences AS base
             CROSS JOIN sequences AS other ON other.layout_id = base.layout_id AND other.id != base.id
             CROSS JOIN images ON sequence_id = other.id AND camera = ? AND step = ? AND time_s = ?
             WHERE base.id = ? AND base.scenario NOT NULL
             AND json_remove(base.scenario, '$.conditions') = json_remove(other.scenario, '$.conditions')"""
    image_ids = _query_ids(project, sql, image.camera, image.step, image.time_s, image.sequence_id)
    return project.list_images_by_id(image_ids)


def find_named_track_box_ids(project: Project, image: Image, track_name: str) -> list[int]:
    """Return the box ids of the track `track_name` in the sequence and camera of `image`.

    They include its labels, and its proposals that would add a new label.
    """
    join = "ON image_id = images.id WHERE sequence_id = ?1 AND camera = ?2 AND track = ?3"
    sql = f"""SELECT boxes.id FROM images JOIN boxes {join} UNION ALL
              SELECT -proposals.id FROM images JOIN proposals {join} AND target_box_id IS NULL
              AND (status = 'unlabelled' OR origin = 'interpolation')"""
    return _query_ids(project, sql, image.sequence_id, image.camera, track_name)


def find_gap_proposals(project: Project, boxes: Sequence[Box]) -> list[tuple[int, InterpolatedProposal]]:
    """Return (image id, proposal) for the proposals of `find_gap_proposal_ids`."""
    return [
        (image_id, proposal)
        for image_id, proposal in read_proposals(project.db, [*chain(*find_gap_proposal_ids(project, boxes))])
        if isinstance(proposal, InterpolatedProposal)
    ]


def find_gap_proposal_ids(project: Project, boxes: Sequence[Box]) -> tuple[list[int], list[int]]:
    """Return the ids in each gap in which one of `boxes` is a proposal, target or keyframe.

    A gap is the set of proposals that were interpolated between one pair of keyframe boxes, or followed from
    one. The first list has the interpolated proposals, and the second the followed ones.
    """
    sql = """WITH ids AS (SELECT value FROM json_each(?))
             SELECT -id, start_box_id = end_box_id FROM proposals
             WHERE origin = 'interpolation' AND (start_box_id, end_box_id) IN (
                 SELECT start_box_id, end_box_id FROM proposals WHERE origin = 'interpolation'
                 AND (-id IN ids OR target_box_id IN ids OR start_box_id IN ids OR end_box_id IN ids))"""
    proposal_ids: tuple[list[int], list[int]] = [], []
    for proposal_id, is_followed in project.db.execute(sql, [json.dumps([box.id for box in boxes])]):
        proposal_ids[is_followed].append(proposal_id)
    return proposal_ids


def find_proposed_track_ids(project: Project, image: Image, track_names: Sequence[str]) -> list[int]:
    """Return the ids of the followed and model proposals of `track_names` in the clip of `image`."""
    sql = f"""SELECT -proposals.id FROM images JOIN proposals ON image_id = images.id
              WHERE sequence_id = ? AND camera = ? AND track {IN_JSON_ARRAY}
              AND iif(origin = 'model', status = 'unlabelled', start_box_id = end_box_id)"""
    return _query_ids(project, sql, image.sequence_id, image.camera, json.dumps(track_names))


def accepts_proposals(project: Project, image_id: int) -> bool:
    """Return whether `image_id` is unlabelled and none of its model proposals has been edited."""
    sql = """SELECT 1 FROM images WHERE id = ?1 AND status = 'unlabelled' AND NOT EXISTS (
             SELECT 1 FROM changes WHERE image_id = ?1 AND box_id < 0
             AND iif(json_valid(before), json_extract(before, '$.origin'), NULL) = 'model')"""
    return bool(project.query_value(sql, image_id))


def replace_model_proposals(project: Project, image_id: int, proposals: Sequence[Proposal]) -> None:
    """Replace the model proposals of `image_id` with `proposals`, keeping its interpolated proposals.

    The caller must hold a transaction.
    """
    project.db.execute("DELETE FROM proposals WHERE image_id = ? AND origin = 'model'", [image_id])
    for proposal in proposals:
        project.insert_row("proposals", {**get_proposal_row(proposal), "image_id": image_id})


def _query_ids(project: Project, sql: str, *parameters: object) -> list[int]:
    return [row[0] for row in project.db.execute(sql, parameters)]
