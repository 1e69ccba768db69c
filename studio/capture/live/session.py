"""The state of a live session: a scenario that the user edits while its clock runs."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np

from studio.capture.assets.capabilities import ActorModel
from studio.capture.live.preview import PreviewOptions
from studio.capture.live.recording import Recording
from studio.capture.plans.flights import MAX_SEED, build_head_on_approach
from studio.capture.plans.plan import Plan
from studio.capture.plans.plan_file import load_plan
from studio.capture.plans.routing.router import ActorRouter
from studio.capture.rendering.simulator import SimulatorSpec, SiteOverview
from studio.capture.scene.actors import Actor, ActorKind
from studio.capture.scene.camera_model import CameraModel
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.paths import (
    MAX_ALTITUDE_M,
    MAX_RADIUS_M,
    MIN_ALTITUDE_M,
    MIN_RADIUS_M,
    FlightPath,
    PathKind,
)
from studio.capture.scene.rig import Rig
from studio.capture.scene.scenario import Scenario
from studio.capture.scene.site_survey import Obstacles, SiteSurvey
from studio.capture.toml_config import validate_model
from studio.errors import StudioError

MAX_PREVIEW_PIXELS = 1_300_000  # total of all views; what two cores render at 30 frames/s
INITIAL_RADIUS_M = (10, 45)  # close enough to be recognizable in the preview
INITIAL_FLOCK_RADIUS_M = (30, 55)
APPROACH_MIN_RANGE_M = 4
MAX_ACTORS = 60


class LiveSession:
    """The scenario, clock, preview options and recording of an interactive capture session.

    The UI thread edits the session while another thread runs `play_session`. Each edit replaces `scenario`
    atomically. `play_session` updates `unsupported_conditions`, `overview`, `obstacles`, the transient
    `status`, and `notes`.
    """

    def __init__(self, plan: Plan | None = None, seed: int | None = None) -> None:
        plan = plan or load_plan()
        initial_settings = {"count": 3, "radius_m": INITIAL_RADIUS_M, "paths": ["circle", "spiral"]}
        self._plan = plan.replace(
            rig=plan.rig.replace(tilt_spread_deg=0),
            drones=plan.drones.replace(**initial_settings),
            birds=plan.birds.replace(**initial_settings),
            distractors=plan.distractors.replace(count=0),
            flocks=plan.flocks.replace(radius_m=INITIAL_FLOCK_RADIUS_M),
        )
        self._rng = np.random.default_rng(seed)
        self.time_s = 0.0
        self.paused = False
        self.recording: Recording | None = None  # the latest
        self.unrendered_recordings: deque[Recording] = deque()  # oldest first
        self.preview_options: PreviewOptions | None = None
        self._unrouted_paths: dict[str, FlightPath] = {}  # by actor name
        self._sampled_paths: dict[FlightPath, FlightPath] = {}  # by the routed path that replaced it
        self._edited_actor_names: set[str] = set()
        self._set_simulator(SimulatorSpec())
        self.scenario = self._sample_initial_scenario(self._plan)

    def switch_simulator(self, simulator: SimulatorSpec, site: str = "") -> None:
        """Switch to `simulator` and sample a new scenario with the same camera settings, at `site` if given.

        `play_session` must not be running.
        """
        self._set_simulator(simulator)
        rig = self._plan.rig.replace(
            **self.scenario.rig.get_camera_settings(), tilt_deg=self.scenario.rig.tilt_deg
        )
        self.scenario = self._sample_initial_scenario(self._plan.replace(rig=rig))
        if site:
            self.move_to_site(site)

    def update_simulator(self, simulator: SimulatorSpec) -> None:
        """Switch to `simulator`, keeping the scenario if it is supported and otherwise sampling a new one."""
        self._set_simulator(simulator)
        try:
            self.restore_scenario(self.create_snapshot())
        except StudioError:
            self.switch_simulator(simulator)

    def enable_preview(self, cameras: tuple[int, ...], width: int, show_masks: bool = False) -> None:
        """Enable the preview of `cameras`, each about `width` pixels wide.

        The width is reduced if all views together would exceed `MAX_PREVIEW_PIXELS`.
        """
        rig = self.scenario.rig
        max_width = (MAX_PREVIEW_PIXELS / len(cameras) * rig.width / rig.height) ** 0.5
        self.preview_options = PreviewOptions(cameras, int(min(width, max_width)), show_masks)

    def restore_scenario(self, scenario: Scenario) -> None:
        """Make `scenario` the current scenario, starting at the current session time.

        Raise `StudioError` if the simulator does not support its site, cameras or actors.
        """
        capabilities = self.simulator.capabilities
        try:
            if (
                self.simulator.is_external
                and scenario.rig.get_camera_settings() != self.scenario.rig.get_camera_settings()
            ):
                raise StudioError("it has other cameras.")
            [site] = capabilities.get_sites([scenario.site.environment])
            for actor in scenario.actors:
                [model] = capabilities.get_models(actor.actor_class, [actor.model])
                if actor.payload not in model.payloads:
                    capabilities.get_payloads([actor.payload] if actor.payload else [])
                if (
                    actor.members and not capabilities.supports_flocks
                ) or actor.path.kind not in capabilities.get_path_kinds(actor.kind):
                    raise StudioError(f"the simulator cannot show {actor.name}.")
        except StudioError as error:
            raise StudioError(f"This scene does not fit the simulator: {error}") from None
        site = site.replace(seed=scenario.site.seed, spot=site.spot and (scenario.site.spot or site.spot))
        self.scenario = scenario.replace(site=site).shift_time(self.time_s)

    def create_snapshot(self) -> Scenario:
        """Return the scenario, shifted so that the current time is 0."""
        return self.scenario.shift_time(-self.time_s)

    def disable_preview(self) -> None:
        """Stop rendering the preview. A recording continues."""
        self.preview_options = None

    def set_conditions(self, **changes: float) -> None:
        self.scenario = self.scenario.replace(conditions=self.scenario.conditions.replace(**changes))

    def set_camera_model(self, **changes: float) -> None:
        self.scenario = self.scenario.replace(camera_model=self.scenario.camera_model.replace(**changes))

    def set_rig(self, **changes: Any) -> None:
        self.scenario = self.scenario.replace(rig=self.scenario.rig.replace(**changes))

    def set_cameras(self, fields: Mapping[str, object]) -> None:
        """Set the rig's camera count, image size and field of view from `fields`.

        Every camera gets the tilt of cam0.
        """
        rig = self.scenario.rig
        rig = validate_model(
            Rig, {**dict(rig), **fields, "tilt_deg": rig.tilt_deg[:1]}, "Invalid camera settings"
        )
        self.scenario = self.scenario.replace(rig=rig)

    def move_to_site(self, name: str) -> None:
        """Move to the site `name` with a new seed, which regenerates a procedural environment."""
        [site] = self.simulator.capabilities.get_sites([name])
        self.scenario = self.scenario.replace(site=site.replace(seed=self._sample_seed()))
        self._queue_routing(
            actor for actor in self.scenario.actors if actor.name not in self._edited_actor_names
        )

    @property
    def has_unrouted_paths(self) -> bool:
        return bool(self._unrouted_paths)

    def route_generated_paths(self) -> bool:
        """Move the generated paths clear of the scenery, once `obstacles` is known. Return whether any moved.

        A path that the user has edited stays as it is.
        """
        obstacles, scenario = self.obstacles, self.scenario
        if not self._unrouted_paths or not obstacles or obstacles.site != scenario.site:
            return False
        router, survey = (
            ActorRouter(self._plan, self.simulator.capabilities),
            SiteSurvey(scenario.rig, obstacles),
        )
        for actor in scenario.actors:
            if self._unrouted_paths.get(actor.name) == actor.path:
                sampled_path = self._sampled_paths.pop(actor.path, actor.path)
                routed_actor = router.avoid_scenery(actor.replace(path=sampled_path), survey)
                self._sampled_paths[routed_actor.path] = sampled_path
                self._replace_actor(routed_actor)
        self._unrouted_paths.clear()
        return self.scenario != scenario

    def update_placement(self, **changes: Any) -> None:
        site = self.scenario.site
        assert site.spot, "a generated site has no rig placement"
        self.scenario = self.scenario.replace(site=site.replace(spot=site.spot.replace(**changes)))

    def update_path(self, name: str, **path_changes: Any) -> None:
        actor = self.get_actor(name)
        self._edited_actor_names.add(name)
        self._replace_actor(actor.replace(path=actor.path.update_in_flight(self.time_s, **path_changes)))

    def set_path_kind(self, name: str, kind: PathKind) -> None:
        """Give the actor `name` a path of `kind` that starts at its current range, bearing and altitude."""
        actor, rig = self.get_actor(name), self.scenario.rig
        self._edited_actor_names.add(name)
        east, north, up = actor.path.get_position(self.time_s)
        path = actor.path.replace(
            kind=kind,
            centre_m=(0, 0),
            radius_m=min(max(math.hypot(east, north), MIN_RADIUS_M), MAX_RADIUS_M),
            altitude_m=min(max(up, MIN_ALTITUDE_M), MAX_ALTITUDE_M),
            start_bearing_deg=math.degrees(math.atan2(east, north)),
            start_lap=0,
        )
        path = build_head_on_approach(path, rig, APPROACH_MIN_RANGE_M) if kind == "approach" else path
        self._replace_actor(actor.replace(path=path.shift_time(self.time_s)))

    def get_available_models(self, kind: ActorKind, replaced_actor: str = "") -> list[ActorModel]:
        """Return the models available to a new actor of `kind`, or to the actor named `replaced_actor`."""
        capabilities = self.simulator.capabilities
        other_actors = [
            other_actor for other_actor in self.scenario.actors if other_actor.name != replaced_actor
        ]
        if len(other_actors) >= MAX_ACTORS or (kind == "flock" and not capabilities.supports_flocks):
            return []
        return capabilities.get_available_models(self._plan.get_actors_plan(kind).actor_class, other_actors)

    def set_model(self, name: str, model_name: str) -> None:
        actor = self.get_actor(name)
        [model] = self.simulator.capabilities.get_models(actor.actor_class, [model_name])
        self._replace_actor(actor.replace(**model.sample_actor_fields(self._rng)))

    def update_actor(self, name: str, **changes: Any) -> None:
        """Apply `changes`, such as `payload` or `members`, to the actor `name`."""
        self._replace_actor(self.get_actor(name).replace(**changes))

    def add_actor(self, kind: ActorKind) -> Actor:
        used_names = {actor.name for actor in self.scenario.actors}
        name = next(name for number in count(1) if (name := f"{kind} {number}") not in used_names)
        capabilities = self.simulator.capabilities.replace(models=self.get_available_models(kind))
        plan = self._plan.get_actors_plan(kind).replace(
            count=1, **({} if kind == "flock" else {"models": ()})
        )
        actor = plan.sample_actors(self._rng, self.scenario.rig, self._sample_seed(), capabilities)[
            0
        ].replace(name=name)
        self.scenario = self.scenario.replace(actors=(*self.scenario.actors, actor))
        self._queue_routing([actor])
        self.route_generated_paths()
        return self.get_actor(name)

    def preview_asset(self, kind: str, name: str) -> None:
        """Show the catalogue entry `name` in the scenario. `kind` is "drone", "payload" or "backdrop"."""
        if kind == "backdrop":
            self.move_to_site(name)
            return
        drone = next(
            (other_actor for other_actor in self.scenario.actors if other_actor.kind == "drone"), None
        ) or self.add_actor("drone")
        if kind == "drone":
            self.set_model(drone.name, name)
        else:
            self.update_actor(drone.name, payload=name)
        self.update_path(
            drone.name, radius_m=INITIAL_RADIUS_M[0], altitude_m=self.scenario.rig.height_m + 2, climb_m=0
        )

    def remove_actor(self, name: str) -> None:
        self.scenario = self.scenario.replace(
            actors=[other_actor for other_actor in self.scenario.actors if other_actor.name != name]
        )

    def get_actor(self, name: str) -> Actor:
        return next(actor for actor in self.scenario.actors if actor.name == name)

    def start_recording(self, interval_s: float, keep_empty: bool = True) -> Recording:
        """Start a recording. Its steps are rendered after those of any earlier recording."""
        self.recording = Recording(self.time_s, interval_s, keep_empty)
        self.unrendered_recordings.append(self.recording)
        return self.recording

    def end_recordings(self) -> None:
        """Mark every recording as complete when playback ends, since no more frames will be rendered."""
        while self.unrendered_recordings:
            recording = self.unrendered_recordings.popleft()
            recording.finish()
            recording.all_rendered = True

    def _set_simulator(self, simulator: SimulatorSpec) -> None:
        self.simulator = simulator
        self.unsupported_conditions: dict[str, str] = {}
        self.status = ""
        self.overview: SiteOverview | None = None
        self.obstacles: Obstacles | None = None
        self.notes = list(simulator.notes)

    def _sample_initial_scenario(self, plan: Plan) -> Scenario:
        scenario = plan.sample_scenario(self._sample_seed(), 0, self.simulator.capabilities)
        self._queue_routing(scenario.actors)
        return scenario.replace(conditions=Conditions(hour=10), camera_model=CameraModel())

    def _queue_routing(self, actors: Iterable[Actor]) -> None:
        for actor in actors:
            self._unrouted_paths[actor.name] = actor.path
            self._edited_actor_names.discard(actor.name)

    def _replace_actor(self, actor: Actor) -> None:
        actors = [
            actor if existing_actor.name == actor.name else existing_actor
            for existing_actor in self.scenario.actors
        ]
        self.scenario = self.scenario.replace(actors=actors)

    def _sample_seed(self) -> int:
        return int(self._rng.integers(MAX_SEED))
