"""The scenario: site, rig, conditions, camera model and actors."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from studio.capture.frozen_model import FrozenModel, hash_values
from studio.capture.scene.actors import Actor, Pose
from studio.capture.scene.camera_model import CameraModel, VideoFormat
from studio.capture.scene.conditions import Conditions
from studio.capture.scene.rig import Rig

Distance = Annotated[float, Field(ge=-100_000, le=100_000)]


class RigPlacement(FrozenModel):
    """The rig's position in an AirSim level, in metres from the player start.

    An empty `level` means the running level. `ground_m` is the ground height at that position.
    """

    level: str = ""
    north_m: Distance = 0
    east_m: Distance = 0
    ground_m: Distance = 0
    heading_deg: float = Field(default=0, ge=-360, le=360)

    def __repr__(self) -> str:
        """Return the text that `Scenario.get_backdrop_hash` hashes. Stored hashes depend on its format."""
        return (
            f"Spot(level={self.level!r}, north_m={self.north_m!r}, east_m={self.east_m!r}, "
            f"ground_m={self.ground_m!r}, heading_deg={self.heading_deg!r})"
        )


class Site(FrozenModel):
    """A location: procedurally generated from `seed`, a `spot` in an AirSim level, or a set of photographs.

    `photographs` is the content hash of the set. With it, `seed` selects only the images and the heading.
    """

    environment: str = Field(min_length=1)
    seed: int = 0
    spot: RigPlacement | None = None
    photographs: str = ""


@dataclass(frozen=True)
class SceneState:
    """The poses of all actors at `time_s`, shared by all cameras."""

    time_s: float
    poses: list[Pose]


class Scenario(FrozenModel):
    site: Site
    rig: Rig
    conditions: Conditions
    camera_model: CameraModel
    actors: tuple[Actor, ...]
    video: VideoFormat | None = Field(default=None, exclude_if=lambda video: video is None)  # set for a clip

    @property
    def layout(self) -> str:
        """Return the key of the scenery, regardless of actors. Images with one key share a dataset split."""
        site = self.site
        if site.photographs:
            return f"photographs-{site.photographs}"
        return f"{site.spot.level}/{site.environment}" if site.spot else f"{site.environment}-{site.seed}"

    @property
    def has_unlabelled_flocks(self) -> bool:
        return any(actor.members and not actor.labelled_members for actor in self.actors)

    def get_backdrop_hash(self, camera: int) -> str:
        """Return a hash of the scenery in view of `camera`, independent of lighting and weather."""
        rig = self.rig
        view = rig.height_m, rig.fov_deg, rig.get_bearing_deg(camera), rig.get_tilt_deg(camera)
        return hash_values(self.layout, self.site.seed if self.site.photographs else self.site.spot, *view)

    def shift_time(self, seconds: float) -> "Scenario":
        return self.replace(
            actors=[actor.replace(path=actor.path.shift_time(seconds)) for actor in self.actors]
        )

    def compute_state(self, time_s: float) -> SceneState:
        return SceneState(time_s, [actor.compute_pose(time_s) for actor in self.actors])
