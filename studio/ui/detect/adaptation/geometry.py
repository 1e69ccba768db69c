"""The angles and distances that the pages derive from a view, for a pinhole camera without roll."""

import math

from studio.workflows.adaptation.records import CameraView


def compute_focal_px(view: CameraView) -> float:
    return view.width / 2 / math.tan(math.radians(view.field_of_view_deg) / 2)


def compute_tilt_deg(view: CameraView) -> float:
    """Return the elevation of the optical axis, which is positive if the horizon is below the centre."""
    return math.degrees(math.atan((view.horizon - 0.5) * view.height / compute_focal_px(view)))


def compute_elevation_row(view: CameraView, elevation_deg: float) -> float | None:
    """Return the row of `elevation_deg` in the centre column, as a fraction of the height, if visible."""
    offset_deg = elevation_deg - compute_tilt_deg(view)
    row = 0.5 - compute_focal_px(view) * math.tan(math.radians(offset_deg)) / view.height
    return row if abs(offset_deg) < 90 and 0 <= row <= 1 else None


def compute_distance_m(view: CameraView, object_width_m: float, size_px: float) -> float:
    return object_width_m * compute_focal_px(view) / size_px
