import cv2
import numpy as np
import pytest

from studio.dataset.boxes import box_centre, box_iou
from studio.dataset.snapshots import load_snapshot
from studio.errors import StudioError
from studio.jobs import Job
from studio.review.editor import Editor
from studio.review.following.follower import follow_box
from studio.review.following.proposing import follow_label
from studio.review.track_edits import accept_proposals
from tests.clips import add_clip, make_drone, make_frame_boxes, shift_box, snapshot_labels

WIDTH, HEIGHT = 320, 180


def render_clutter(centres, pan_px=0, colour=250):
    """Return frames of a 5 px target at `centres` (None hides it), over scenery with spots of that size."""
    generator = np.random.default_rng(0)
    scenery = cv2.GaussianBlur(generator.uniform(0, 200, (HEIGHT, 2 * WIDTH, 3)), (0, 0), 1.5)
    for x, y in generator.integers(0, (2 * WIDTH, HEIGHT), (60, 2)):
        scenery[y : y + 3, x : x + 5] = colour
    frames = []
    for index, centre in enumerate(centres):
        frame = scenery[:, index * pan_px :][:, :WIDTH] + generator.normal(0, 2, (HEIGHT, WIDTH, 3))
        if centre:
            x, y = round(centre.real), round(centre.imag)
            frame[y - 1 : y + 2, x - 2 : x + 3] = colour
        frames.append(frame.clip(0, 255).astype(np.uint8))
    return frames


def follow_first_box(frames, centre, interval_s):
    corners = centre.real - 3, centre.imag - 2, centre.real + 4, centre.imag + 3
    timed_frames = [(interval_s, frame) for frame in frames[1:]]
    return [box_centre(box) for box in follow_box(frames[0], corners, timed_frames, frames[2::3])]


@pytest.mark.parametrize(
    ("step_px", "pan_px", "interval_s"), [(2, 0, 1 / 30), (16, 0, 1 / 3), (2, 5, 1 / 10), (0, 0, 1 / 30)]
)
def test_small_target_is_followed_over_clutter(step_px, pan_px, interval_s):
    centres = [complex(40 + step_px * index, 90 + step_px * np.sin(index / 2)) for index in range(14)]
    followed = follow_first_box(render_clutter(centres, pan_px), centres[0], interval_s)
    assert np.abs(np.subtract(followed, centres[1:])).max() < 2.5


@pytest.mark.parametrize(("hidden_count", "followed_count"), [(2, 21), (14, 5)])
def test_short_occlusion_is_bridged_and_a_long_one_ends_the_track(hidden_count, followed_count):
    centres = [complex(40 + 4 * index, 90) for index in range(22)]
    visible = [None if 6 <= index < 6 + hidden_count else centre for index, centre in enumerate(centres)]
    followed = follow_first_box(render_clutter(visible), centres[0], 0.1)
    assert len(followed) == followed_count
    assert np.abs(np.subtract(followed, centres[1 : followed_count + 1])).max() < 2.5


@pytest.mark.parametrize("corners", [(0, 0, 0.3, 0.3), (0, 0, WIDTH, HEIGHT), (0, 100, WIDTH, 100.5)])
def test_box_on_a_blank_frame_is_not_followed(corners):
    frame = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    assert not list(follow_box(frame, corners, [(0.1, frame)] * 3, [frame] * 3))


@pytest.fixture
def clip(project):
    return add_clip(project, "a", make_frame_boxes(10), [[]] * 10, status="unlabelled"), Editor(project)


def list_proposal_ids(project, images):
    return [proposal.id for image in images for proposal in project.list_proposals(image)]


def test_followed_boxes_are_proposals_and_one_undo_step(project, clip):
    images, editor = clip
    box = editor.add_box(images[4], 0, make_drone(4).corners)
    before = snapshot_labels(project)
    report = follow_label(editor, box.id)
    assert (report.proposal_count, report.lost_directions) == (9, ())
    assert len(load_snapshot(project, None, "export").images) == 1
    editor.journal.undo()
    assert snapshot_labels(project) == before and not list_proposal_ids(project, images)

    editor.journal.redo()
    accept_proposals(editor, list_proposal_ids(project, images))
    for step, (status, [label]) in enumerate(snapshot_labels(project)):
        assert (status, label.track) == ("unreviewed", "1")
        assert box_iou(label.corners, make_drone(step).corners) > 0.8


def test_following_again_from_a_correction_replaces_proposals_up_to_the_keyframe(project, clip):
    images, editor = clip
    follow_label(editor, editor.add_box(images[3], 0, make_drone(3).corners).id)
    kept_proposals = [project.list_proposals(image) for image in images[:3]]
    corrected_id = editor.place_box(
        project.list_proposals(images[7])[0].id, shift_box(make_drone(7), 3, 0).corners
    )
    assert follow_label(editor, corrected_id).proposal_count == 5
    assert [project.list_proposals(image) for image in images[:3]] == kept_proposals
    [proposal] = project.list_proposals(images[5])
    assert proposal.x1 == pytest.approx(make_drone(5).x1 + 3, abs=1)


def test_following_joins_the_track_that_it_runs_into(project):
    labels = [[make_drone(step, track="imported")] * (step < 3) for step in range(8)]
    images, editor = add_clip(project, "a", make_frame_boxes(8), labels), Editor(project)
    assert follow_label(editor, editor.add_box(images[7], 0, make_drone(7).corners).id).proposal_count == 4
    tracks = [
        box.track for image in images for box in (*project.boxes(image), *project.list_proposals(image))
    ]
    assert tracks == ["imported"] * 8


def test_following_ends_at_a_missing_file_and_keeps_its_result_when_stopped(project, clip):
    images, editor = clip
    box = editor.add_box(images[0], 0, make_drone(0).corners)
    job = Job(lambda progress: progress.note == "2 frames" and job.stop())
    assert follow_label(editor, box.id, job).proposal_count == 2
    project.file_of(project.get_image(images[6])).unlink()
    report = follow_label(editor, box.id)
    assert (len(list_proposal_ids(project, images)), report.lost_directions) == (5, (1,))


def test_box_that_moves_while_it_is_followed_is_refused(project, clip):
    images, editor = clip
    box = editor.add_box(images[0], 0, make_drone(0).corners)
    with pytest.raises(StudioError, match="was moved"):
        follow_label(editor, box.id, Job(lambda _: editor.place_box(box.id, (1, 1, 9, 9))))
    assert not list_proposal_ids(project, images)
