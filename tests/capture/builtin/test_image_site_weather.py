"""Tests of weather on generated backdrop images that have an overexposed sky and a nearby building."""

from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from studio.capture.assets.catalogue import load_bundled_catalogue
from studio.capture.assets.entries import BackdropImages
from studio.capture.builtin.depth_estimation import MAX_DISTANCE_M, MIN_DISTANCE_M, load_distance_map
from studio.capture.builtin.simulator import BuiltinSimulator
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.scenario import Site
from tests.samples import make_small_plan

SITE_NAMES = ["panorama", "flat"]
SKY_REGION = np.s_[:60, 600:840]


def generate_street_image():
    """Return a 1440×720 image of sky, a striped building and ground.

    The sky is nearly saturated: it consists of blocks whose channels are randomly 251 or 255.
    """
    blocks = np.random.default_rng(0).choice(np.array([251, 255], np.uint8), (45, 90, 3))
    image = cv2.resize(blocks, (1440, 720), interpolation=cv2.INTER_NEAREST)
    image[240:360] = np.where(np.arange(1440) // 16 % 2, 30, 100)[:, None]
    image[360:] = 80
    return image


@pytest.fixture(scope="module")
def render_image(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "street.png"
    cv2.imwrite(str(path), generate_street_image())
    sites = {name: BackdropImages(files=[path], panorama=name == "panorama") for name in SITE_NAMES}
    scenario = make_small_plan().sample_scenario(0, 0)
    rig = scenario.rig.replace(width=1440, height=720, fov_deg=110, tilt_deg=[15], height_m=3)
    with closing(BuiltinSimulator(catalogue=replace(load_bundled_catalogue(), backdrops=sites))) as simulator:
        pipeline = CapturePipeline(simulator)

        def render(site_name, **conditions):
            site = Site(environment=site_name, photographs="street")
            site_scenario = scenario.replace(
                site=site, rig=rig, actors=[], conditions=Conditions(**conditions)
            )
            return next(pipeline.capture_frames(site_scenario, 0, [0])).view.image.base.astype(int)

        yield render


@pytest.mark.parametrize("site_name", SITE_NAMES)
@pytest.mark.parametrize("weather", [{"fog": 0.04}, {"fog": 0.14}, {"fog": 0.3}, {"snow": 1}, {"rain": 1}])
def test_weather_does_not_amplify_differences_between_highlights(render_image, site_name, weather):
    clear_sky, sky = render_image(site_name)[SKY_REGION], render_image(site_name, **weather)[SKY_REGION]
    assert clear_sky.min() > 245
    assert np.ptp(sky, axis=(0, 1)).max() <= np.ptp(clear_sky, axis=(0, 1)).max()
    assert np.ptp(sky, axis=2).max() <= np.ptp(clear_sky, axis=2).max()


@pytest.mark.parametrize("site_name", SITE_NAMES)
def test_a_near_building_stays_visible_in_fog(render_image, site_name):
    clear_image, foggy_image = render_image(site_name)[..., 1], render_image(site_name, fog=0.14)[..., 1]
    dark_stripes, light_stripes = np.abs(clear_image - 30) < 3, np.abs(clear_image - 100) < 3
    assert 5 < np.median(foggy_image[light_stripes]) - np.median(foggy_image[dark_stripes]) < 50
    assert np.median(foggy_image[SKY_REGION]) - np.median(foggy_image[dark_stripes]) > 15


@pytest.mark.parametrize("is_panorama", [True, False])
@pytest.mark.parametrize(("level", "shape"), [(0, (64, 128)), (255, (64, 128)), (255, (64, 9000))])
def test_uniform_image_has_valid_distances(tmp_path, is_panorama, level, shape):
    cv2.imwrite(str(path := tmp_path / "uniform.png"), np.full(shape, level, np.uint8))
    distances = load_distance_map(path, is_panorama)
    assert MIN_DISTANCE_M <= distances.min() <= distances.max() <= MAX_DISTANCE_M
