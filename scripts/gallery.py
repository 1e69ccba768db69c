"""Draws the contact sheets in docs/gallery: every environment, drone, bird, light and level of weather.

Usage: .venv/bin/python scripts/gallery.py [DIRECTORY] [--seed S] [--scale K] [--only SHEET]...
"""

import argparse
import math
from pathlib import Path

import cv2
import numpy as np

from studio.capture.assets.catalogue import (
    ENVIRONMENTS,
    PAYLOADS,
    get_builtin_capabilities,
    load_bundled_catalogue,
)
from studio.capture.plans.plan_file import load_plan
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.rendering.simulator import SimulatorSpec
from studio.capture.scene.actors import Actor
from studio.capture.scene.camera_model import CameraModel
from studio.capture.scene.conditions import FOG_LEVELS, SNOW_LEVELS, Conditions
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.scenario import Scenario
from studio.dataset.media.images import ImageArray, encode_jpeg

Sheet = tuple[int, list[tuple[str, ImageArray]]]  # its columns, and its images with their captions


class Gallery:
    def __init__(self, seed: int) -> None:
        self._seed, self._pipeline = seed, CapturePipeline(SimulatorSpec().open())

    def render_environments(self) -> Sheet:
        scenes = ((name, self._sample_scenario(name)) for name in ENVIRONMENTS)
        return 3, [(name, self._render_view(scene, camera)) for name, scene in scenes for camera in (0, 2, 4)]

    def render_light(self) -> Sheet:
        scene = self._sample_scenario("CityPark")
        light_settings = [(6.2, 0.3), (8, 0), (12, 0.6), (14, 1), (17.6, 0.45), (21, 0.2)]
        lit_scenes = (
            (hour, cloud, scene.replace(conditions=Conditions(hour=hour, cloud=cloud)))
            for hour, cloud in light_settings
        )
        return 3, [
            (f"{int(h):02d}:{h % 1 * 60:02.0f}, cloud {cloud:.0%}", self._render_view(lit_scene, 1))
            for h, cloud, lit_scene in lit_scenes
        ]

    def render_weather(self) -> Sheet:
        scene = self._sample_scenario("CityCreator")
        steps = {"fog": FOG_LEVELS, "snow": SNOW_LEVELS, "rain": (0.2, 0.5, 1)}
        return 3, [
            (
                f"{kind} {level:.0%}",
                self._render_view(scene.replace(conditions=Conditions(cloud=0.92, **{kind: level})), 0),
            )
            for kind, levels in steps.items()
            for level in levels
        ]

    def render_drones(self) -> Sheet:
        images, payloads = [], iter(PAYLOADS)
        for model in load_plan().drones.get_models(get_builtin_capabilities()):
            payload = next(payloads) if model.payloads[1:] else next(iter(model.payloads), None)
            caption = f"{model.name} with {payload}" if payload else model.name
            images.append((caption, self._render_close_up("drone", model.name, "hover", payload=payload)))
        return 5, images

    def render_birds(self) -> Sheet:
        names = [model.name for model in load_plan().birds.get_models(get_builtin_capabilities())]
        images = [
            (name, self._render_close_up("bird", name, kind))
            for kind in ("circle", "perch")
            for name in names
        ]
        return 4, [
            *images,
            *((f"flock of {n}s", self._render_close_up("bird", n, members=24)) for n in names[:4]),
        ]

    def _sample_scenario(self, environment: str) -> Scenario:
        scene = load_plan().sample_scenario(
            self._seed, ENVIRONMENTS.index(environment), environment=environment
        )
        rig = scene.rig.replace(height_m=5, tilt_deg=[9])
        return scene.replace(rig=rig, conditions=Conditions(hour=9.5, cloud=0.35), camera_model=CameraModel())

    def _render_view(self, scene: Scenario, camera: int, time_s: float = 0) -> ImageArray:
        return next(self._pipeline.capture_frames(scene, time_s, [camera])).pixels

    def _render_close_up(
        self, actor_class: str, model: str, kind: str = "circle", **actor_fields: object
    ) -> ImageArray:
        """Return a crop around the actor, rendered by a narrow camera that points at it."""
        scene, catalogue = self._sample_scenario("RuralAustralia"), load_bundled_catalogue()
        size_m = (catalogue.drones | catalogue.birds)[model].size_m * (12 if "members" in actor_fields else 1)
        range_m = 20 if kind == "perch" else max(7 * size_m, 2)
        path = FlightPath(
            kind=kind, radius_m=range_m, altitude_m=5 + 0.4 * range_m, speed_m_s=3, start_lap=0.7
        )
        actor = Actor(
            name=model, actor_class=actor_class, model=model, seed=self._seed + 30, path=path, **actor_fields
        )
        scene = scene.replace(actors=[actor], conditions=Conditions(hour=9.5, cloud=0, sun_turn_deg=30))
        simulator = self._pipeline.simulator
        simulator.load(scene)
        # The time at which the wings are highest.
        time_s = max(
            np.arange(0, 0.6, 0.02),
            key=lambda t: simulator.actor_meshes.get_instances(scene.compute_state(t))[0].member_states[0, 3],
        )
        [instance] = simulator.actor_meshes.get_instances(scene.compute_state(time_s))
        centre = (
            instance.member_states[:, :3].mean(axis=0)
            + instance.actor_mesh.bounding_corners.mean(axis=0)
            - scene.rig.position
        )
        tilt = math.degrees(math.atan2(centre[2], math.hypot(*centre[:2])))
        width, height, fov = (3600, 1400, 17) if kind == "perch" else (1800, 900, 28)
        rig = scene.rig.replace(cameras=24, width=width, height=height, fov_deg=fov, tilt_deg=[tilt])
        camera = round(math.atan2(centre[0], centre[1]) / math.tau * rig.cameras) % rig.cameras
        image = self._render_view(scene.replace(rig=rig), camera, time_s)
        x, y, depth = rig.project_point(camera, centre + rig.position)
        half_width = round(size_m * (0.5 if kind == "perch" else 0.62) * rig.focal_px / depth)
        return cv2.getRectSubPix(image, (2 * half_width, round(1.6 * half_width)), (x, y))


def build_contact_sheet(columns: int, images: list[tuple[str, ImageArray]], width: int) -> ImageArray:
    cell = width // columns
    height = round(cell * images[0][1].shape[0] / images[0][1].shape[1])
    cells = []
    for caption, image in images:
        thumbnail = cv2.resize(
            image,
            (cell, height),
            interpolation=cv2.INTER_AREA if image.shape[1] > cell else cv2.INTER_CUBIC,
        )
        (length, _), _ = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)
        thumbnail[:22, : length + 12] //= 3
        cv2.putText(
            thumbnail, caption, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA
        )
        cells.append(cv2.copyMakeBorder(thumbnail, 1, 1, 1, 1, cv2.BORDER_CONSTANT))
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])


if __name__ == "__main__":
    sheets = ["environments", "light", "weather", "drones", "birds"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_directory", type=Path, nargs="?", default=Path(__file__).parents[1] / "docs" / "gallery"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="3 shows the scenes at full size")
    parser.add_argument("--only", choices=sheets, action="append")
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    gallery = Gallery(options.seed)
    for sheet in options.only or sheets:
        image = build_contact_sheet(*getattr(gallery, f"render_{sheet}")(), round(1920 * options.scale))
        (options.output_directory / f"{sheet}.jpg").write_bytes(encode_jpeg(image, 80))
