import numpy as np
import pytest

from studio.capture.assets.catalogue import ENVIRONMENTS
from studio.capture.builtin.compositing import composite_sprite, find_visible_instances
from studio.capture.builtin.ground_shadows import project_ground_shadows
from studio.capture.builtin.sprites import MAX_ALPHA
from studio.capture.scene.actors import Actor
from studio.capture.scene.camera_model import CameraModel, ImageProcessor
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.layered_image import LayeredImage
from studio.capture.scene.paths import FlightPath
from tests.samples import make_small_plan


def make_crowded_scenario(index):
    """Return scenario `index` of a plan with 10 drones and 10 birds.

    At that density, image patches overlap each other, the scenery and the image edges.
    """
    plan = make_small_plan()
    plan = plan.replace(drones=plan.drones.replace(count=10), birds=plan.birds.replace(count=10))
    return plan.sample_scenario(7, index)


@pytest.mark.parametrize("index", range(3))
def test_layered_rendering_equals_full_frame_rendering(pipeline, index):
    scenario, simulator = make_crowded_scenario(index), pipeline.simulator
    for frame in pipeline.capture_frames(scenario, 1.5):
        layers = simulator.get_static_layers(frame.view.camera)
        full_image, background_mask = layers.base_image, np.ones(layers.base_image.shape[:2], bool)
        instances = simulator.actor_meshes.get_instances(scenario.compute_state(1.5))
        shadows = project_ground_shadows(instances, layers.sun_direction, layers.camera)
        for instance, _ in find_visible_instances(shadows, layers.camera) + find_visible_instances(
            instances, layers.camera
        ):
            sprite = simulator._compositor.sprite_renderer.render_sprite(
                instance, layers.camera, layers.background_texture, layers.camera.image_rect, 4
            )
            patch = composite_sprite(sprite, LayeredImage(full_image), layers)
            background_mask &= (patch.pixels == full_image).all(axis=-1)
            full_image = patch.pixels
        layered_image = frame.view.image.crop(layers.camera.image_rect)
        difference = np.abs(layered_image.astype(int) - full_image).max(axis=-1)
        # Samples exactly on a triangle edge can differ, but patch borders must be invisible.
        assert (difference[background_mask] > 1).sum() <= 3
        assert (difference[~background_mask] > 1).sum() <= 3 + 0.05 * (~background_mask).sum()

        processed_image = frame.image.processor.apply_camera_model(frame.view.image, noise_seed=5)
        expected_image = ImageProcessor(scenario.camera_model).apply_camera_model(
            LayeredImage(layered_image, precipitation=frame.view.image.precipitation), noise_seed=5
        )
        assert np.array_equal(processed_image, expected_image)


def render_image(pipeline, time_s=0, site=None, **conditions):
    scenario = make_small_plan().sample_scenario(1, 0, environment="RuralAustralia")
    static_scenario = scenario.replace(
        site=site or scenario.site,
        actors=[],
        conditions=Conditions(**conditions),
        camera_model=CameraModel(noise=0),
    )
    return next(pipeline.capture_frames(static_scenario, time_s, [0])).pixels.astype(float)


def test_fog_reduces_contrast_and_night_reduces_brightness(pipeline):
    deviations = [render_image(pipeline, fog=fog).std(axis=(0, 1)).mean() for fog in (0, 0.05, 0.3)]
    assert deviations[0] > deviations[1] > deviations[2]
    assert (
        render_image(pipeline, hour=12).mean()
        > render_image(pipeline, hour=18).mean()
        > render_image(pipeline, hour=23).mean()
    )


def test_top_rows_are_blue_sky(pipeline):
    blue, _, red = render_image(pipeline, cloud=0)[:10].mean(axis=(0, 1))
    assert blue > red + 40


@pytest.mark.parametrize(
    ("weather", "expect_motion"), [({}, False), ({"snow": 0.4}, True), ({"rain": 0.4}, True)]
)
def test_snow_and_rain_change_over_time(pipeline, weather, expect_motion):
    changed_mask = np.abs(render_image(pipeline, 0, **weather) - render_image(pipeline, 0.1, **weather)) > 5
    assert changed_mask.any() == expect_motion


@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_site_is_determined_by_its_seed(pipeline, environment):
    site = make_small_plan().sample_scenario(0, 0).site
    first_image, other_seed_image, repeated_image = (
        render_image(pipeline, site=site.replace(environment=environment, seed=seed)) for seed in (1, 2, 1)
    )
    assert np.array_equal(first_image, repeated_image)
    assert np.abs(first_image - other_seed_image).mean() > 5


def test_weather_change_reuses_the_cached_background(pipeline):
    render_image(pipeline)
    background_texture = pipeline.simulator.get_static_layers(0).background_texture
    render_image(pipeline, fog=0.1, snow=0.2, rain=0.3)
    assert pipeline.simulator.get_static_layers(0).background_texture is background_texture


def test_sun_azimuth_and_strength_change_the_image(pipeline):
    baseline_image, rotated_sun_image, dimmed_sun_image = (
        render_image(pipeline, hour=9, **sun_settings)
        for sun_settings in ({}, {"sun_turn_deg": 180}, {"sun_strength": 0.2})
    )
    assert np.abs(baseline_image - rotated_sun_image).mean() > 3
    assert dimmed_sun_image[-20:].mean() < 0.85 * baseline_image[-20:].mean()


def test_relighting_a_cached_gbuffer_equals_a_full_render(pipeline):
    scenario = make_small_plan().sample_scenario(1, 0, environment="Bridge")
    dusk_scenario = scenario.replace(conditions=Conditions(hour=17.5))
    list(pipeline.capture_frames(scenario, 0, preview_width=320))
    incremental_images = [
        frame.pixels for frame in pipeline.capture_frames(dusk_scenario, 0, preview_width=320)
    ]
    render_image(pipeline)
    assert np.array_equal(
        incremental_images, [frame.pixels for frame in pipeline.capture_frames(dusk_scenario, 0)]
    )


def test_motion_blur_increases_with_speed(pipeline):
    scenario = make_small_plan().sample_scenario(1, 0, environment="RuralAustralia")
    sky_scenario = scenario.replace(
        rig=scenario.rig.replace(height_m=200, tilt_deg=[20]),
        conditions=Conditions(cloud=0),
        camera_model=CameraModel(exposure_s=1 / 100, noise=0),
    )

    def measure_blur_px(speed):
        """Return the width of the changed pixels minus the width of the actor's box."""
        path = FlightPath(radius_m=5, altitude_m=202, speed_m_s=speed)
        actor = Actor(name="crow", actor_class="bird", model="crow", seed=1, path=path)
        frame = next(pipeline.capture_frames(sky_scenario.replace(actors=[actor]), 0, [0]))
        image = frame.view.image
        return (image.crop(image.rect) != image.base).any(axis=(0, 2)).sum() - frame.boxes[0].width

    assert measure_blur_px(0) < 2 < measure_blur_px(10) < measure_blur_px(30) - 4


def test_blurred_rotors_are_translucent(pipeline):
    scenario = make_small_plan().sample_scenario(1, 0, environment="RuralAustralia")
    path = FlightPath(kind="hover", radius_m=2, altitude_m=201.4, speed_m_s=0)
    drone = Actor(name="drone", actor_class="drone", model="camera-quad", seed=1, path=path)
    simulator = pipeline.simulator
    sky_scenario = scenario.replace(rig=scenario.rig.replace(height_m=200, tilt_deg=[35]), actors=[drone])
    list(pipeline.capture_frames(sky_scenario, 0, [0]))
    layers = simulator.get_static_layers(0)
    [instance] = simulator.actor_meshes.get_instances(sky_scenario.compute_state(0))
    sprite = simulator._compositor.sprite_renderer.render_sprite(
        instance, layers.camera, layers.background_texture, layers.camera.image_rect, 4
    )
    opacity = sprite.bgra[sprite.member_ids == 1][:, 3] / MAX_ALPHA
    assert opacity.min() > 0.1 and 0.1 < (opacity < 0.9).mean() < 0.8


def render_from_above(pipeline, model, actor_class, altitude_m):
    scenario = make_small_plan().sample_scenario(1, 0, environment="RuralAustralia")
    path = FlightPath(kind="hover", radius_m=5, altitude_m=altitude_m, speed_m_s=0)
    ground_scenario = scenario.replace(
        rig=scenario.rig.replace(height_m=4, tilt_deg=[-30]),
        conditions=Conditions(hour=12, cloud=0),
        actors=[Actor(name="actor", actor_class=actor_class, model=model, seed=1, path=path)],
    )
    frame = next(pipeline.capture_frames(ground_scenario, 0, [0]))
    image = frame.view.image
    return frame.boxes, image.crop(image.rect).astype(int).sum(axis=-1) - image.base.sum(axis=-1)


def test_low_drone_casts_a_shadow_outside_its_box(pipeline):
    [box], difference = render_from_above(pipeline, "cargo-hexa", "drone", 2)
    difference[: int(box.y2) + 3] = 0
    assert box.height < 50 and (difference < -15).sum() > 30 and difference.max() <= 3


@pytest.mark.parametrize("model", ["person", "animal", "car"])
def test_ground_distractors_stay_on_the_ground_and_are_unlabelled(pipeline, model):
    boxes, difference = render_from_above(pipeline, model, "distractor", 60)
    assert boxes == [] and (np.abs(difference) > 15).sum() > 50
