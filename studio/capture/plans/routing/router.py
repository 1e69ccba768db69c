"""Adaptation of a scenario's paths to its site: no collisions, and a plan's share of targets in clutter."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.plans.plan import Plan
from studio.capture.plans.routing.airspace import Airspace
from studio.capture.plans.routing.loops import LoopRouter, shrink_and_raise_loop
from studio.capture.plans.routing.placement import place_actor, sample_positions
from studio.capture.scene.actors import Actor
from studio.capture.scene.paths import FlightPath
from studio.capture.scene.scenario import Scenario
from studio.capture.scene.site_survey import Points, SiteSurvey

_MAX_ARC_ITERATIONS = 4
_SHARE_TOLERANCE = 0.06


@dataclass(frozen=True)
class ActorRouter:
    """Routes actors within the distances and altitudes of `plan`. Results depend only on the geometry."""

    plan: Plan
    capabilities: SimulatorCapabilities

    def route_actors(self, scenario: Scenario, survey: SiteSurvey) -> Scenario:
        """Return `scenario` with paths that clear the scenery, and give each kind of actor the clutter share.

        A loop around the rig that must change becomes a waypoint path.
        """
        share = None if self.plan.clutter_share == "any" or survey.depths is None else self.plan.clutter_share
        routed_actors: dict[str, Actor] = {}
        # By kind: the time against clutter that is missing so far, as a fraction of one actor's time.
        deficits: dict[str, float] = defaultdict(float)
        # Loops come last, because they can have any share, and so compensate for the other actors.
        for actor in sorted(scenario.actors, key=_is_loop):
            airspace, rng = self._create_airspace(actor, survey), np.random.default_rng(actor.seed)
            placed_actors, deficit = list(routed_actors.values()), deficits[actor.kind]
            actor_share = None if airspace.is_grounded else share
            if _is_loop(actor):
                actor = actor.replace(path=_route_loop(actor.path, airspace, actor_share, deficit, rng))
            else:
                needs_clutter = None if actor_share is None else bool(rng.random() < actor_share + deficit)
                actor = place_actor(actor, airspace, needs_clutter, placed_actors, rng)
            if actor_share is not None:
                points = sample_positions(actor, airspace, placed_actors)
                visible_fraction, clutter_fraction = _measure_visibility(points, airspace)
                deficits[actor.kind] += actor_share * visible_fraction - clutter_fraction
            routed_actors[actor.name] = actor
        return scenario.replace(actors=[routed_actors[actor.name] for actor in scenario.actors])

    def avoid_scenery(self, actor: Actor, survey: SiteSurvey) -> Actor:
        """Return `actor` with a path of the same kind that clears the scenery, for interactive editing."""
        airspace = self._create_airspace(actor, survey)
        if not _is_loop(actor):
            return place_actor(actor, airspace, None, [], np.random.default_rng(actor.seed))
        if airspace.get_penetrations(actor.path.sample_trajectory()).any():
            return actor.replace(path=shrink_and_raise_loop(actor.path, airspace))
        return actor

    def _create_airspace(self, actor: Actor, survey: SiteSurvey) -> Airspace:
        [model] = self.capabilities.get_models(actor.actor_class, [actor.model])
        return Airspace.create(survey, actor, model, self.plan.get_actors_plan(actor.kind))


def _is_loop(actor: Actor) -> bool:
    return not actor.flight and (actor.path.is_orbit or actor.path.kind == "waypoints")


def _route_loop(
    path: FlightPath, airspace: Airspace, share: float | None, deficit: float, rng: np.random.Generator
) -> FlightPath:
    """Return a route near `path` whose time against clutter is `share` of its visible time plus `deficit`."""
    if share is None:
        is_blocked = airspace.get_penetrations(path.sample_trajectory()).any()
        return LoopRouter(path, airspace, rng).find_route(None) if is_blocked else path
    router, routes = LoopRouter(path, airspace, rng), []
    arc_fraction = min(max(share + deficit, 0), 1)
    for _ in range(_MAX_ARC_ITERATIONS):
        route = router.find_route(arc_fraction)
        visible_fraction, clutter_fraction = _measure_visibility(route.sample_trajectory(), airspace)
        error = (share * visible_fraction + deficit - clutter_fraction) / max(visible_fraction, 1e-3)
        routes.append((abs(error), route))
        previous_fraction, arc_fraction = arc_fraction, min(max(arc_fraction + error, 0), 1)
        if abs(arc_fraction - previous_fraction) < _SHARE_TOLERANCE:
            break
    return min(routes, key=lambda entry: entry[0])[1]


def _measure_visibility(points: Points, airspace: Airspace) -> tuple[float, float]:
    """Return the fractions of `points` that are visible, and that are visible against clutter."""
    visibility = airspace.get_visibility(points)
    clutter_fraction = float(visibility.against_clutter.mean())
    return clutter_fraction + float(visibility.against_sky.mean()), clutter_fraction
