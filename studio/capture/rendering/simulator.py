"""The simulator protocol and the data types that it exchanges."""

import math
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from studio.capture.assets.capabilities import SimulatorCapabilities
from studio.capture.assets.catalogue import get_builtin_capabilities
from studio.capture.scene.actors import ActorClass, Pose
from studio.capture.scene.layered_image import LayeredImage, Rect
from studio.capture.scene.scenario import Scenario, SceneState
from studio.capture.scene.site_survey import DepthImage, Obstacles
from studio.dataset.media.images import ImageArray

RENDERING_ENVIRONMENT = {
    # There is one rendering process per core, so library threads would only add contention.
    "LP_NUM_THREADS": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # Make glibc reuse freed image buffers, since page faults cost more than filling the buffers.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_ARENA_MAX": "1",
}


@dataclass(frozen=True)
class MaskPatch:
    """One actor's segmentation mask. `visible` covers `rect` with `scale` × `scale` samples per pixel.

    A flock has one patch per `member`, numbered from 1. A simulator that cannot measure `visible_fraction`
    sets `actor_radius_m` to the actor's bounding radius; infinity means unknown.
    """

    pose: Pose
    rect: Rect
    scale: int
    visible: NDArray[np.bool_]
    visible_fraction: float | None
    member: int = 0
    actor_radius_m: float = math.inf


@dataclass(frozen=True)
class View:
    camera: int
    image: LayeredImage
    masks: Sequence[MaskPatch]
    camera_pose: str | None = None  # as reported, in the simulator's coordinates
    is_outdated: bool = False  # a preview whose background is still that of an earlier scenario


@dataclass(frozen=True, eq=False)
class SiteOverview:
    """A north-up, top-down image of the site within `radius_m` of the rig.

    `perches` holds the positions where birds can perch, with shape (N, 3).
    """

    radius_m: float
    pixels: ImageArray
    perches: NDArray[np.floating]


@dataclass(frozen=True)
class Notice:
    """A simulator's message for the user.

    If `is_transient`, as for a lost connection, the message is shown only until the next view is rendered.
    """

    text: str
    is_transient: bool = False


NoticeCallback = Callable[[Notice], None]
ViewFilter = Callable[[set[ActorClass]], bool]  # target classes in a view -> whether to render it


class Simulator(Protocol):
    renderer: str
    """The name of the OpenGL renderer or simulator version."""

    unsupported_conditions: dict[str, str]
    """Maps each unsupported `Conditions` field to a reason. Rendering may add entries."""

    measurements: dict[str, object]
    """Calibration results, which are stored with each sequence."""

    def load(self, scenario: Scenario, preview_width: int | None = None) -> None:
        """Prepare to render `scenario`.

        A live session calls this method on every edit, so implementations should update incrementally. With
        `preview_width`, views may have any size, and `render` may return a subset of the cameras.
        """

    def render(
        self,
        state: SceneState,
        cameras: Sequence[int],
        next_state: SceneState | None = None,
        view_filter: ViewFilter | None = None,
    ) -> Iterable[View]:
        """Return the views of `state` in the order of `cameras`. `next_state` may be prefetched.

        A view may be omitted if `view_filter` rejects the classes predicted to be in it.
        """

    def render_overview(self, radius_m: float, side_px: int) -> SiteOverview | None:
        """Return a top-down image of the loaded site, or None if unsupported."""

    def render_scenery_depths(self) -> list[DepthImage] | None:
        """Return each camera's depth image of the loaded site without actors, or None if unsupported."""

    def close(self) -> None:
        """Release resources, and restore any external state that was changed."""


@runtime_checkable
class ObstacleSource(Protocol):
    """A `Simulator` that also knows the scenery which its cameras do not see."""

    def survey_obstacles(self, radius_m: float) -> Obstacles:
        """Return the obstacles of the loaded site within `radius_m` of the rig."""


@dataclass(frozen=True)
class SimulatorSpec:
    """A picklable description of a simulator, by default the built-in one.

    An external simulator runs on `host`, and an `exclusive` one serves one worker at a time. `factory` is a
    `module:name` string, so that only workers import the simulator's libraries.
    """

    kind: str = "builtin"
    capabilities: SimulatorCapabilities = field(default_factory=get_builtin_capabilities)
    exclusive: bool = False
    factory: str = "studio.capture.builtin.simulator:BuiltinSimulator"
    arguments: tuple[object, ...] = ()
    notes: tuple[str, ...] = ()
    host: str = ""

    @property
    def is_external(self) -> bool:
        return bool(self.host)

    def open(self, notify: NoticeCallback = lambda _: None) -> Simulator:
        return pkgutil.resolve_name(self.factory)(notify, *self.arguments)
