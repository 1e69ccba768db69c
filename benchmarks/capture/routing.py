"""Collisions with scenery and the share of labels against clutter, with and without routing."""

import argparse
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from studio.capture.builtin.simulator import BuiltinSimulator
from studio.capture.plans.plan import Plan
from studio.capture.plans.plan_file import load_plan
from studio.capture.plans.routing.router import ActorRouter
from studio.capture.rendering.pipeline import CapturePipeline
from studio.capture.scene.scenario import Scenario
from studio.capture.scene.site_survey import HeightMap
from studio.capture.simulator_selection import build_builtin_spec

FINE_MAP_RADIUS_M, FINE_MAP_SIDE_PX = 200, 1200
POSE_COUNT = 60
PERCH_RADIUS_M = 3
MIN_SKY_DISTANCE_M = 245


def count_collisions(
    simulator: BuiltinSimulator, scenario: Scenario, height_map: HeightMap, counts: Counter[str]
) -> None:
    """Count the rendered positions below the top of the scenery, in a finer map than routing uses."""
    duration_s = scenario.actors[0].flight.duration_s if scenario.actors[0].flight else 300
    colliding_actors, perches = set(), {}
    for time_s in np.linspace(0, duration_s, POSE_COUNT):
        for instance in simulator.actor_meshes.get_instances(scenario.compute_state(time_s)):
            pose, points = instance.pose, instance.member_states[:, :3].astype(float)
            if pose.resting and pose.actor.path.kind == "perch":
                perches[pose.actor.name] = pose.position
                continue
            if pose.actor.path.kind == "perch" and (
                pose.actor.name not in perches
                or np.hypot(*(pose.position - perches[pose.actor.name])[:2]) < PERCH_RADIUS_M
            ):
                continue
            is_inside = (np.abs(points[:, :2]) < height_map.radius_m).all(axis=1)
            collides = bool(
                (is_inside & (height_map.get_heights(points) > np.maximum(points[:, 2], 0.4))).any()
            )
            counts.update(poses=1, colliding_poses=collides)
            colliding_actors |= {pose.actor.name} if collides else set()
    counts.update(actors=len(scenario.actors), colliding_actors=len(colliding_actors))


def count_labels(
    pipeline: CapturePipeline,
    simulator: BuiltinSimulator,
    plan: Plan,
    scenario: Scenario,
    step_count: int,
    counts: Counter[str],
) -> list[float]:
    """Count the labels whose box has less than half sky in the full-size background; return their sizes."""
    sizes_px, rig, sky_masks = [], scenario.rig, {}
    interval_s = plan.clips.frames / 30 / step_count if plan.clips else 3 * plan.interval_s
    for step in range(step_count):
        for frame in pipeline.capture_frames(scenario, step * interval_s, label_faint=plan.label_faint):
            if (camera := frame.view.camera) not in sky_masks:
                rgba = simulator.get_static_layers(camera).background_texture.read()
                distances = np.frombuffer(rgba, np.float16).reshape(rig.height, rig.width, 4)[..., 3]
                sky_masks[camera] = distances < -MIN_SKY_DISTANCE_M
            for box in (box for box in frame.boxes if not box.ignored):
                rows, columns = slice(int(box.y1), int(box.y2) + 1), slice(int(box.x1), int(box.x2) + 1)
                name = ("drone", "bird")[box.class_id]
                counts.update(
                    {name: 1, f"{name} in clutter": int(sky_masks[camera][rows, columns].mean() < 0.5)}
                )
                sizes_px.append(max(box.width, box.height))
    return sizes_px


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", default="default")
    parser.add_argument("--project", type=Path, default=Path(), help="the project with the plan's backdrops")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sites", type=int, default=14)
    parser.add_argument("--steps", type=int, default=8)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    plan, spec = load_plan(options.plan), build_builtin_spec(options.project)
    simulator, router = spec.open(), ActorRouter(plan, spec.capabilities)
    assert isinstance(simulator, BuiltinSimulator)
    pipeline, routing_s = CapturePipeline(simulator), 0.0
    counts = {name: Counter[str]() for name in ("sampled", "routed")}
    sizes_px: dict[str, list[float]] = {name: [] for name in counts}
    for index in range(options.sites):
        sampled = plan.sample_scenario(options.seed, index, spec.capabilities)
        list(pipeline.capture_frames(sampled, 0))  # so that the backdrops are not timed
        start_time = time.process_time()
        routed = router.route_actors(sampled, pipeline.survey_site(sampled))
        routing_s += time.process_time() - start_time
        height_map = simulator.survey_obstacles(FINE_MAP_RADIUS_M, FINE_MAP_SIDE_PX).height_map
        for name, scenario in (("sampled", sampled), ("routed", routed)):
            sizes_px[name] += count_labels(pipeline, simulator, plan, scenario, options.steps, counts[name])
            count_collisions(simulator, scenario, height_map, counts[name])
    print("paths     labels  median px  in clutter: drones  birds  colliding: actors  positions")
    for name, count in counts.items():
        drones, birds, actors, poses = (
            count[part] / max(count[total], 1)
            for part, total in (
                ("drone in clutter", "drone"),
                ("bird in clutter", "bird"),
                ("colliding_actors", "actors"),
                ("colliding_poses", "poses"),
            )
        )
        print(
            f"{name:8}{len(sizes_px[name]):8}{np.median(sizes_px[name]):11.1f}"
            f"{drones:20.1%}{birds:7.1%}{actors:19.1%}{poses:11.2%}"
        )
    print(f"Surveying and routing took {routing_s / options.sites:.2f} CPU-s per site.")
