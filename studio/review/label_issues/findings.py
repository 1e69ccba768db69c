"""Findings, which are suspected label errors, and their JSON encoding."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np

from studio.dataset.boxes import box_iou
from studio.dataset.database.id_queries import IdArray, query_image_ids
from studio.dataset.database.label_issues import query_issue_image_ids, read_issue_row, replace_issue_rows
from studio.dataset.database.project import Project
from studio.dataset.database.selection import Selection
from studio.dataset.records import Box, Corners
from studio.review.editor import Editor
from studio.review.geometry import SAME_OBJECT_IOU

MIN_LISTED_SCORE = 0.05  # lower scores are stored, but listed only on request
_BATCH_SIZE = 2000  # images per transaction, so that edits never wait long for the write lock

# The JSON keys in `suspects.findings`, each with the attribute of `Finding` that it stores.
_STORED_KEYS = {
    "kind": "kind",
    "reason": "reason",
    "score": "score",
    "place": "region",
    "box_id": "box_id",
    "remedy": "correction",
    "class_id": "class_id",
    "corners": "corners",
}

Correction = Literal["add", "delete", "move", "reclassify"]


@dataclass(frozen=True)
class Finding:
    """A suspected label error, with a `score` from 0 to 1.

    `region` is the area to show, which is the box's corners if the finding concerns a box. A `correction`
    moves the box to `corners`, sets its `class_id`, adds a box with both, or deletes it.
    """

    kind: str
    reason: str
    score: float
    region: Corners | None = None
    box_id: int | None = None
    correction: Correction | None = None
    class_id: int | None = None
    corners: Corners | None = None

    def is_open(self, boxes: Sequence[Box]) -> bool:
        """Return whether this finding still applies, given the image's current `boxes`."""
        if self.box_id:
            box = next((box for box in boxes if box.id == self.box_id), None)
            is_unchanged = box and box.corners == self.region and box.class_id != self.class_id
            return bool(box and is_unchanged and not box.ignored and not box.checked)
        if self.kind == "bare":
            return not boxes
        return not (
            self.corners and any(box_iou(box.corners, self.corners) >= SAME_OBJECT_IOU for box in boxes)
        )


@dataclass(frozen=True)
class ImageIssues:
    """The findings of one image, by descending score."""

    image_id: int
    name: str
    findings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        top_finding = self.findings[0]
        return {
            "image": self.name.rpartition("/")[2],
            "reason": top_finding.reason,
            "score": top_finding.score,
            "path": self.name,
            "id": self.image_id,
            "findings": [
                {
                    "kind": finding.kind,
                    "reason": finding.reason,
                    "score": finding.score,
                    "box": finding.region,
                }
                for finding in self.findings
            ],
        }


def store_findings(project: Project, findings_by_image: Mapping[int, Sequence[Finding]]) -> None:
    """Replace the stored findings of each image in `findings_by_image`."""
    items = iter(findings_by_image.items())
    while batch := list(islice(items, _BATCH_SIZE)):
        rows = [
            (findings[0].score, _encode_findings(findings), image_id)
            for image_id, findings in batch
            if findings
        ]
        replace_issue_rows(project, [image_id for image_id, _ in batch], rows)


def query_ranked_image_ids(project: Project, selection: Selection, min_score: float = 0) -> IdArray:
    """Return the ids of the selected images with a finding of at least `min_score`, by descending score."""
    image_ids = query_issue_image_ids(project, min_score)
    return image_ids[np.isin(image_ids, query_image_ids(project, selection))]


def read_image_issues(project: Project, image_id: int) -> ImageIssues | None:
    if not (row := read_issue_row(project, image_id)):
        return None
    return ImageIssues(image_id, row[0], _decode_findings(row[1]))


def _encode_findings(findings: Sequence[Finding]) -> str:
    return json.dumps(
        [{key: getattr(finding, name) for key, name in _STORED_KEYS.items()} for finding in findings]
    )


def _decode_findings(text: str) -> list[Finding]:
    def convert_value(value: Any) -> Any:
        return tuple(value) if isinstance(value, list) else value

    return [
        Finding(**{name: convert_value(stored_finding[key]) for key, name in _STORED_KEYS.items()})
        for stored_finding in json.loads(text)
    ]


def apply_correction(editor: Editor, image_id: int, finding: Finding) -> int | None:
    """Apply `finding.correction` to `image_id`, and return the id of the affected box, or None."""
    box_id, class_id, corners = finding.box_id, finding.class_id, finding.corners
    if finding.correction == "add" and class_id is not None and corners:
        return editor.add_box(image_id, class_id, corners).id
    if finding.correction == "delete" and box_id:
        editor.delete([box_id])
    elif finding.correction == "move" and box_id and corners:
        editor.place_box(box_id, corners)
    elif finding.correction == "reclassify" and box_id and class_id is not None:
        editor.reclassify([box_id], class_id)
    return box_id
