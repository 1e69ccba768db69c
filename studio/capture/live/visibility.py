"""The message for an actor that the live preview does not show."""

import math
from collections.abc import Sequence

from studio.capture.live.preview import PreviewFrame


def describe_absence(frame: PreviewFrame, actor_name: str, cameras: Sequence[int]) -> str:
    """Return why none of `cameras` shows the actor `actor_name`, or "" if `frame` has no such actor."""
    rig = frame.scenario.rig
    if not (actor := next((actor for actor in frame.scenario.actors if actor.name == actor_name), None)):
        return ""
    position = actor.compute_pose(frame.time_s).position
    east, north, _ = position
    nearest_camera = round(math.atan2(east, north) / math.tau * rig.cameras) % rig.cameras
    column, row, depth = rig.project_point(nearest_camera, position)
    if len(cameras) < rig.cameras and nearest_camera not in cameras:
        return f"{actor_name} is not in this view: it is towards cam{nearest_camera}"
    if depth <= 0:
        reason = "behind the cameras"
    elif not 0 <= row <= rig.height:
        reason = f"{'above' if row < 0 else 'below'} the field of view"
    elif not 0 <= column <= rig.width:
        reason = "beside the field of view"
    else:
        reason = "occluded, or too small for the preview"
    return f"{actor_name} is in no view: it is {reason}"
