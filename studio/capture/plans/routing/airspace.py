"""The space that one actor may use, and the background against which the rig sees it there."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from studio.capture.assets.capabilities import ActorModel
from studio.capture.plans.flights import ActorsPlan
from studio.capture.scene.actors import Actor
from studio.capture.scene.paths import MIN_ALTITUDE_M
from studio.capture.scene.site_survey import Points, SiteSurvey

HORIZONTAL_MARGIN_M = 0.6
VERTICAL_MARGIN_M = 0.9 * MIN_ALTITUDE_M  # so that the minimum altitude clears level ground
# A plan's minimum altitude up to this only keeps actors off the ground. It can be above a low skyline.
NEAR_GROUND_M = 3
_FORMATION_TIMES_S = range(0, 40, 2)


@dataclass(frozen=True)
class Visibility:
    """Boolean arrays with one value per position. A position that scenery occludes is only `in_view`."""

    in_view: NDArray[np.bool_]
    against_sky: NDArray[np.bool_]
    against_clutter: NDArray[np.bool_]

    def get_matches(self, needs_clutter: NDArray[np.bool_] | bool) -> NDArray[np.bool_]:
        return np.where(needs_clutter, self.against_clutter, self.against_sky)


@dataclass(frozen=True)
class Airspace:
    """The limits of one actor's routes at the site of `survey`.

    The actor keeps `clearance_m` beside and `headroom_m` above scenery. A grounded actor has no altitude, so
    it must go around every obstacle.
    """

    survey: SiteSurvey
    min_radius_m: float
    altitude_range_m: tuple[float, float]
    clearance_m: float
    headroom_m: float
    is_grounded: bool

    @classmethod
    def create(cls, survey: SiteSurvey, actor: Actor, model: ActorModel, plan: ActorsPlan) -> "Airspace":
        clearance_m, headroom_m = HORIZONTAL_MARGIN_M + model.size_m / 2, VERTICAL_MARGIN_M
        if actor.members:
            offsets = np.abs([actor.compute_formation(time_s) for time_s in _FORMATION_TIMES_S])
            clearance_m += offsets[..., :2].max()
            headroom_m += offsets[..., 2].max() + 0.4 * offsets[..., 0].max()  # a flock banks as a whole
        min_radius_m, _ = plan.get_radius_range_m(survey.rig, model.size_m)
        return cls(survey, min_radius_m, plan.altitude_m, clearance_m, headroom_m, model.is_grounded)

    @property
    def min_clutter_altitude_m(self) -> float:
        """Return the altitude to which the actor may descend in order to be seen against clutter."""
        return MIN_ALTITUDE_M if self.altitude_range_m[0] <= NEAR_GROUND_M else self.altitude_range_m[0]

    def get_min_altitudes(self, points: Points) -> NDArray[np.float32]:
        """Return the lowest altitude that clears the scenery at the horizontal position of each point."""
        return self.survey.obstacles.height_map.get_heights(points, self.clearance_m) + self.headroom_m

    def get_penetrations(self, points: Points) -> NDArray[np.float64]:
        """Return the distance by which each of `points` must rise to clear the scenery."""
        altitudes = MIN_ALTITUDE_M if self.is_grounded else points[..., 2]
        return np.maximum(self.get_min_altitudes(points) - altitudes, 0, dtype=float)

    def get_visibility(self, points: Points, range_scales: NDArray[np.floating] | float = 1) -> Visibility:
        """Return the visibility of `points`, with their distances from the rig times `range_scales`."""
        scenery_ranges = self.survey.get_scenery_ranges(points)
        ranges = np.linalg.norm(points - self.survey.rig.position, axis=-1) * range_scales
        is_sky, is_in_front = np.isinf(scenery_ranges), ranges < scenery_ranges
        in_view = np.broadcast_to(~np.isnan(scenery_ranges), is_in_front.shape)
        return Visibility(in_view, is_in_front & is_sky, is_in_front & ~is_sky)
