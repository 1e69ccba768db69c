"""The JSON and the digest that projects store. The expected values were written by format 4."""

import json

import pytest

from studio.dataset.check import check_project
from studio.dataset.database.journal import list_authors
from studio.dataset.database.journal_format import decode_state, encode_state, find_corrupt_changes
from studio.dataset.database.project import Project
from studio.dataset.records import Box, Detection
from studio.errors import StudioError
from studio.review.collaboration.handover import create_handover
from studio.review.collaboration.merging import merge_handover
from studio.review.editor import Editor
from studio.review.history import list_events
from studio.review.label_issues.findings import Finding, read_image_issues, store_findings
from studio.review.proposals import store_proposals
from studio.review.tracks import find_track_box_ids
from studio.review.weather_variants import build_variant_corrections
from tests.clips import add_clip, make_drone, make_frame_boxes

BOX_JSON = (
    '{"class_id": 0, "x1": 20.0, "y1": 30.0, "x2": 44.0, "y2": 46.0, "origin": "import", "ignored": false, '
    '"track": "\\u00e9", "actor_model": "quad", "payload": "box", "range_m": 80.0, "visible_share": 0.5, '
    '"contrast": 0.25, "unsure": false, "checked": false, "id": 1}'
)
PROPOSAL_JSON = (
    '{"class_id": 1, "x1": 1.0, "y1": 2.0, "x2": 11.0, "y2": 12.0, "origin": "model", "ignored": false, '
    '"track": null, "actor_model": null, "payload": null, "range_m": null, "visible_share": null, '
    '"contrast": null, "unsure": false, "checked": false, "id": -1, "confidence": 0.75, '
    '"detector": "starter"}'
)
FINDINGS_JSON = (
    '[{"kind": "jump", "reason": "reason", "score": 0.5, "place": [1, 2, 3, 4], "box_id": 1, '
    '"remedy": "move", "class_id": 0, "corners": [5, 6, 7, 8]}]'
)
MERGE_DIGEST = "2837a967a7cf92ef9593fb4ce7247af4d344c1b7fee4a1d025ee6c3d8f6b1cfd"


def test_journal_json_credit_and_merge_digest_are_unchanged(project, tmp_path):
    box = make_drone(
        0, track="é", actor_model="quad", payload="box", range_m=80, visible_fraction=0.5, contrast=0.25
    )
    add_clip(project, "clip", [[box]])
    add_clip(project, "unlabelled", [[]], status="unlabelled")
    store_proposals(project, project.get_image(2), [Detection("bird", 0.75, (1, 2, 11, 12))], "starter", 0.5)
    create_handover(project, tmp_path / "batch", annotator="annotator")
    with Project(tmp_path / "batch") as handover:
        editor = Editor(handover)
        editor.place_box(1, (1, 2, 30.5, 40))
        editor.mark_unsure([1])
        editor.set_status(2, "accepted")
        editor.delete([1])
        texts = [row[0] for row in handover.db.execute("SELECT before FROM changes ORDER BY id")]
        timestamp = handover.query_value("SELECT made FROM journal ORDER BY id")
    assert [texts[0], *texts[2:5]] == [BOX_JSON, PROPOSAL_JSON, "null", '"unlabelled"']
    merge_handover(project, tmp_path / "batch")
    assert project.db.execute("SELECT position, digest FROM merges").fetchall() == [(4, MERGE_DIGEST)]
    assert (
        project.query_value("SELECT credit FROM changes ORDER BY id")
        == f'["annotator", "{timestamp}", "adjust box"]'
    )


def test_every_box_attribute_is_journalled():
    assert len(json.loads(encode_state(box := Box(0, 1, 2, 3, 4, id=1)))) == len(vars(box))


def test_boxes_journalled_before_format_4_are_decoded():
    assert decode_state(BOX_JSON.replace('"unsure": false, "checked": false, ', ""), 1) == decode_state(
        BOX_JSON, 1
    )


def test_findings_json_is_unchanged(project):
    add_clip(project, "clip", make_frame_boxes(1))
    finding = Finding("jump", "reason", 0.5, (1, 2, 3, 4), 1, "move", 0, (5, 6, 7, 8))
    store_findings(project, {1: [finding]})
    assert project.query_value("SELECT findings FROM suspects") == FINDINGS_JSON
    assert read_image_issues(project, 1).findings == [finding]


@pytest.mark.parametrize(
    "assignment",
    [
        """before = replace(before, '"x1"', '"z1"')""",
        "before = json_remove(before, '$.track')",
        "before = json_set(before, '$.y2', 'high')",
        "before = json_set(before, '$.id', 2)",
        "before = json_set(before, '$.origin', json('[]'))",
        "before = replace(before, '20.0', 'NaN')",
        "before = '[1]'",
        "before = x'ff00'",
        "before = '{'",
    ],
)
def test_a_corrupt_journal_row_is_reported_and_blocks_only_its_own_undo(project, assignment):
    add_clip(project, "clip", make_frame_boxes(2))
    editor = Editor(project, "annotator")
    editor.delete([2])
    editor.place_box(1, (21, 30, 45, 46))
    with project.transaction():
        project.db.execute(f"UPDATE changes SET {assignment} WHERE box_id = 1")
    assert list(find_corrupt_changes(project.db)) == [2] and not check_project(project).ok
    assert ["damaged" in event.description for event in list_events(project)] == [True, False]
    image = project.get_image(1)
    assert find_track_box_ids(project, image, project.boxes(1)[0]) == [1, 3]
    assert build_variant_corrections(editor, image) == []
    for action in (lambda: editor.restore_original(1), editor.journal.undo):
        with pytest.raises(StudioError, match=r"damaged.*simd3 check"):
            action()
    editor.journal.undo()
    assert len(project.boxes(1)) == 2


def test_a_corrupt_credit_is_listed_as_damaged(project):
    add_clip(project, "clip", make_frame_boxes(1))
    Editor(project, "annotator").delete([1])
    with project.transaction():
        project.db.execute("UPDATE changes SET credit = '[\"other'")
    assert list_authors(project) == ["annotator"] and list(find_corrupt_changes(project.db)) == [1]
    [event] = list_events(project, author="annotator")
    assert "damaged" in event.description
