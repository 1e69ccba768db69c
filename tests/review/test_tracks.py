from dataclasses import replace

from studio.capture.campaigns.campaign import capture_campaign
from studio.capture.plans.plan_file import load_plan
from studio.dataset.database.review import find_other_cameras, find_weather_variants
from studio.dataset.records import BIRD
from studio.review.editor import Editor
from studio.review.tracks import find_track_box_ids
from studio.review.weather_variants import correct_weather_variants
from tests.clips import add_clip, make_drone, make_frame_boxes
from tests.samples import add_layout, make_small_plan


def find_track(project, image_id, index=0):
    return find_track_box_ids(project, project.get_image(image_id), project.boxes(image_id)[index])


def test_unnamed_boxes_are_linked_across_a_gap_and_a_wrong_class(project):
    labels = make_frame_boxes(12)
    labels[4][0] = replace(labels[4][0], class_id=BIRD)
    del labels[7][0]
    images = add_clip(project, "a", make_frame_boxes(12), labels)
    add_clip(project, "another clip", make_frame_boxes(3))
    drones = [box.id for image in images for box in project.boxes(image) if box.y1 < 100]
    assert find_track(project, images[5]) == drones and len(drones) == 11


def test_named_tracks_stay_apart_where_they_cross(project):
    frames = [[make_drone(step, track="a"), make_drone(4 - step, track="b")] for step in range(5)]
    images = add_clip(project, "a", frames)
    assert find_track(project, images[0], 1) == [project.boxes(image)[1].id for image in images]


def test_track_extends_beyond_the_initial_radius(project):
    add_layout(project, "a", 150)
    assert len(find_track(project, project.list_image_ids()[0])) == 150


def test_correction_is_copied_to_weather_variants_only(project):
    plan = load_plan("weather")
    part = plan.parts["study"].replace(series=plan.parts["study"].series[:3])
    small_settings = {
        name: getattr(make_small_plan(), name) for name in ("rig", "drones", "birds", "environments")
    }
    capture_campaign(
        project, plan.replace(parts={"study": part}, images_per_backdrop=6, **small_settings), images=12
    )
    image = next(item for item in project.images() if project.boxes(item.id))
    variants, editor, box = find_weather_variants(project, image), Editor(project), project.boxes(image.id)[0]
    assert len({item.fog for item in (image, *variants)}) == 3
    for other_image in find_other_cameras(project, image):
        assert (other_image.step, other_image.fog) == (
            image.step,
            image.fog,
        ) and other_image.camera != image.camera
    editor.reclassify([box.id], 1 - box.class_id)
    editor.add_box(image.id, BIRD, (1, 1, 9, 9))

    assert correct_weather_variants(editor, image) == 2
    for variant in variants:
        theirs, ours = (
            [(label.class_id, label.corners) for label in project.boxes(item.id)] for item in (variant, image)
        )
        assert theirs == ours
    assert project.query_value("SELECT count(DISTINCT image_id) FROM changes") == 3
    assert correct_weather_variants(editor, image) == 0
