"""The wire formats of AirSim and its forks."""

from dataclasses import dataclass
from typing import Any

from studio.errors import StudioError

SCENE, DEPTH_PLANAR, SEGMENTATION = 0, 1, 5

# The fields of each struct, in the order that Colosseum sends them as an array.
VECTOR = ("x_val", "y_val", "z_val")
QUATERNION = ("w_val", "x_val", "y_val", "z_val")
POSE = ("position", "orientation")
CAMERA_INFO = ("pose", "fov", "proj_mat")
PROJECTION = ("matrix",)
IMAGE_REQUEST = ("camera_name", "image_type", "pixels_as_float", "compress")
IMAGE_RESPONSE = (
    *("image_data_uint8", "image_data_float", "camera_position", "camera_name", "camera_orientation"),
    *("time_stamp", "message", "pixels_as_float", "compress", "width", "height", "image_type"),
)


@dataclass(frozen=True)
class NedPose:
    """A pose: `position` is (north, east, down) in metres, `orientation` a (w, x, y, z) quaternion."""

    position: tuple[float, ...]
    orientation: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Dialect:
    name: str
    title: str
    uses_arrays: bool = False
    is_cosys: bool = False  # RGB pixels, masks by component, and no `external` argument

    @property
    def external_arguments(self) -> tuple[bool, ...]:
        """Return the trailing `external` argument of camera calls: `(False,)`, or `()` for Cosys-AirSim."""
        return () if self.is_cosys else (False,)

    def pack(self, fields: tuple[str, ...], values: Any) -> Any:
        return list(values) if self.uses_arrays else dict(zip(fields, values, strict=True))

    def unpack(self, fields: tuple[str, ...], struct: Any) -> dict[str, Any]:
        return dict(zip(fields, struct, strict=False)) if self.uses_arrays else struct

    def unpack_floats(self, fields: tuple[str, ...], struct: Any) -> tuple[float, ...]:
        values = self.unpack(fields, struct)
        return tuple(float(values[name]) for name in fields)

    def pack_pose(self, pose: NedPose) -> Any:
        # msgpack cannot pack numpy scalars, and the RPC library reports that as a timeout.
        position, orientation = map(float, pose.position), map(float, pose.orientation)
        return self.pack(POSE, (self.pack(VECTOR, position), self.pack(QUATERNION, orientation)))

    def unpack_pose(self, struct: Any) -> NedPose:
        pose = self.unpack(POSE, struct)
        return NedPose(
            self.unpack_floats(VECTOR, pose["position"]), self.unpack_floats(QUATERNION, pose["orientation"])
        )

    def pack_image_request(self, camera: str, image_type: int) -> Any:
        request = self.pack(IMAGE_REQUEST, (camera, image_type, image_type == DEPTH_PLANAR, False))
        return {**request, "annotation_name": ""} if self.is_cosys else request


DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("airsim", "AirSim 1.8, or Colosseum up to 2.2"),
        Dialect("colosseum", "Colosseum 2.3 or later", uses_arrays=True),
        Dialect("cosys3", "Cosys-AirSim 3.0 to 3.2", is_cosys=True),
        Dialect("cosys4", "Cosys-AirSim 3.3 or later", is_cosys=True),
    )
}


def get_dialect(name: str) -> Dialect:
    if name.lower() not in DIALECTS:
        raise StudioError(f"'{name}' is not a dialect. Choose from: {', '.join(DIALECTS)}.")
    return DIALECTS[name.lower()]
