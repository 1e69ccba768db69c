"""The immutable records that all packages share: images, boxes, proposals and detections."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args

DRONE, BIRD = 0, 1
SPLITS = ("train", "val", "test")
USABLE_STATUSES = ("unreviewed", "accepted")  # a flagged image had invalid labels on import
IMPORTED_SUBSET = "imported"  # the `Image.subset` of images that were not captured
MIN_SIDE_PX = 0.25  # the resolution of the simulator's masks

ReviewStatus = Literal["unreviewed", "accepted", "rejected", "unlabelled", "flagged"]
BoxOrigin = Literal["simulator", "import", "model", "person", "interpolation"]
Corners = tuple[float, float, float, float]  # x1, y1, x2, y2

STATUSES: tuple[str, ...] = get_args(ReviewStatus)


@dataclass(frozen=True)
class Box:
    """A bounding box, in pixels from the image's top left corner. Pixel (0, 0) spans 0 to 1.

    An `unsure` box is always `ignored` too. `checked` is true once a reviewer has accepted the box.
    """

    class_id: int
    x1: float
    y1: float
    x2: float
    y2: float
    origin: BoxOrigin = "person"
    ignored: bool = False
    track: str | None = None
    actor_model: str | None = None
    payload: str | None = None
    range_m: float | None = None
    visible_fraction: float | None = None
    contrast: float | None = None
    unsure: bool = False
    checked: bool = False
    id: int = 0

    @property
    def corners(self) -> Corners:
        return self.x1, self.y1, self.x2, self.y2

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1

    @property
    def size(self) -> float:
        """Return the length of the box's longer side, in pixels."""
        return max(self.width, self.height)


@dataclass(frozen=True)
class Proposal(Box):
    """A box that `detector` predicted, which becomes a label when it is accepted. Its `id` is negative."""

    origin: BoxOrigin = "model"
    confidence: float = 0
    detector: str = ""


@dataclass(frozen=True)
class Image:
    """A row of `images`. `path` is relative to the project directory, or absolute for a linked image.

    `fingerprint` is the hash of the original content, as it was captured or found by an import.
    `file_fingerprint` is the hash of an import's stored file, which may be a conversion of the original.
    `background_key` identifies the site and camera view. `problem` is the reason for a flagged `status`.
    """

    width: int
    height: int
    camera: int = 0
    step: int = 0
    time_s: float | None = None
    camera_pose: str | None = None
    subset: str | None = None
    environment: str | None = None
    background_key: str | None = None
    weather: str | None = None
    fog: float | None = None
    snow: float | None = None
    rain: float | None = None
    hour: float | None = None
    cloud: float | None = None
    sun_turn_deg: float | None = None
    sun_strength: float | None = None
    split: str | None = None
    status: ReviewStatus = "unreviewed"
    problem: str | None = None
    fingerprint: int = 0
    file_fingerprint: int | None = None
    name: str = ""
    path: str = ""
    file_size: int = 0
    sequence_id: int = 0
    id: int = 0


@dataclass(frozen=True)
class Detection:
    class_name: str
    confidence: float
    corners: Corners


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def get_class_colour(class_id: int) -> str:
    """Return the hex colour of `class_id`, from a colour-blind safe palette that contrasts with sky."""
    colours = ("#ff5c8a", "#ffd60a", "#22d3ee", "#c084fc", "#fb923c", "#a3e635")
    return colours[class_id % len(colours)]
