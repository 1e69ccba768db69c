from dataclasses import replace

import cv2
import pytest

from studio.dataset.database.selection import Selection
from studio.dataset.records import BIRD, DRONE, Box
from studio.inference.cache import get_detector_key
from studio.models.registry import get_starter_model
from studio.review.editor import Editor
from studio.review.label_issues.findings import apply_correction, query_ranked_image_ids, read_image_issues
from studio.review.label_issues.ranking import rank_label_issues
from tests.clips import (
    add_clip,
    make_bird,
    make_drone,
    make_frame_boxes,
    render_boxes,
    shift_box,
    store_detections,
)

STILL_BOXES = [
    [make_drone(step * 7 % 31), shift_box(make_bird(step * 11 % 37), 0, step % 5 * 9)] for step in range(30)
]
# Each function adds one error to a frame's labels.
LABEL_ERRORS = {
    "duplicate": lambda drone, bird: [drone, bird, shift_box(drone, 0.5, 0)],
    "degenerate": lambda drone, bird: [drone, bird, Box(BIRD, 10, 150, 11, 170, "import")],
    "class": lambda drone, bird: [replace(drone, class_id=BIRD), bird],
    "position": lambda drone, bird: [shift_box(drone, 14, 7), bird],
    "empty": lambda drone, bird: [drone, bird, Box(DRONE, 200, 20, 224, 36, "import")],
    "missing": lambda drone, bird: [bird],
}


def rank_top_findings(project, detector=None):
    rank_label_issues(project, detector=detector)
    ranked_ids = query_ranked_image_ids(project, Selection()).tolist()
    return {image_id: read_image_issues(project, image_id).findings[0] for image_id in ranked_ids}


def add_stills(project, error_kinds):
    """Add one image for each entry of `STILL_BOXES`, and return the image ids.

    Each of the first images gets the label error at the same index in `error_kinds`.
    """
    labels = [LABEL_ERRORS[kind](*boxes) for kind, boxes in zip(error_kinds, STILL_BOXES, strict=False)]
    pairs = zip(STILL_BOXES, [*labels, *STILL_BOXES[len(labels) :]], strict=True)
    return [
        add_clip(project, f"still {index}", [rendered_boxes], [labelled_boxes])[0]
        for index, (rendered_boxes, labelled_boxes) in enumerate(pairs)
    ]


def test_label_errors_rank_first_with_reasons_without_a_model(project):
    kinds = [kind for kind in LABEL_ERRORS if kind != "missing"]
    image_ids = add_stills(project, kinds)
    top_findings = dict(list(rank_top_findings(project).items())[: len(kinds)])
    assert {image_id: finding.kind for image_id, finding in top_findings.items()} == dict(
        zip(image_ids, kinds, strict=False)
    )
    assert top_findings[image_ids[2]].reason == "Labelled bird, but it looks like a drone"


def test_label_errors_rank_first_with_a_model_and_corrections_fix_them(project):
    image_ids = add_stills(project, LABEL_ERRORS)
    store_detections(project, image_ids, STILL_BOXES)
    top_findings = dict(
        list(rank_top_findings(project, get_detector_key(get_starter_model())).items())[: len(LABEL_ERRORS)]
    )
    assert {image_id: finding.kind for image_id, finding in top_findings.items()} == dict(
        zip(image_ids, LABEL_ERRORS, strict=False)
    )
    for image_id, finding in top_findings.items():
        apply_correction(Editor(project), image_id, finding)
        assert not finding.is_open(project.boxes(image_id))
    for image_id, expected_boxes in zip(image_ids, STILL_BOXES, strict=True):
        labels = sorted((box.class_id, box.corners) for box in project.boxes(image_id))
        assert labels == [(box.class_id, box.corners) for box in expected_boxes]


@pytest.mark.parametrize(
    ("error_kind", "kind"), [("class", "class change"), ("position", "jump"), ("missing", "gap")]
)
def test_track_rules_find_errors_that_appearance_misses(project, error_kind, kind):
    labels = make_frame_boxes(14)
    labels[6] = LABEL_ERRORS[error_kind](*labels[6])
    image_ids = add_clip(project, "a", [[]] * 14, labels)
    image_id, finding = next(iter(rank_top_findings(project).items()))
    assert (image_id, finding.kind) == (image_ids[6], kind)
    apply_correction(Editor(project), image_id, finding)
    assert make_drone(6).corners in [box.corners for box in project.boxes(image_id) if box.class_id == DRONE]


def test_numbered_photographs_are_not_treated_as_a_clip(project):
    labels = make_frame_boxes(9)
    labels[4] = LABEL_ERRORS["class"](*labels[4])
    add_clip(project, "a", [[]] * 9, labels)
    assert "class change" in {finding.kind for finding in rank_top_findings(project).values()}
    cv2.imwrite(project.file_of(project.images()[5]), 255 - render_boxes([]))
    assert "class change" not in {finding.kind for finding in rank_top_findings(project).values()}


def test_correct_labels_score_low_and_a_missing_file_is_reported(project):
    image_ids = add_clip(project, "a", make_frame_boxes(20))
    project.file_of(project.get_image(image_ids[3])).unlink()
    reported_kinds = {
        image_id: finding.kind
        for image_id, finding in rank_top_findings(project).items()
        if finding.score > 0.1
    }
    assert reported_kinds == {image_ids[3]: "file"}


def test_unlabelled_birds_are_reported_unless_the_source_annotates_only_drones(project):
    image_ids = add_clip(project, "a", make_frame_boxes(8), [[make_drone(step)] for step in range(8)])
    store_detections(project, image_ids, make_frame_boxes(8))
    assert {
        finding.kind for finding in rank_top_findings(project, get_detector_key(get_starter_model())).values()
    } == {"missing"}
    with project.transaction():
        project.db.execute("DELETE FROM source_classes WHERE class_id = ?", [BIRD])
    assert "missing" not in {
        finding.kind for finding in rank_top_findings(project, get_detector_key(get_starter_model())).values()
    }
