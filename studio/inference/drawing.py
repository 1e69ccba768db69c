"""Drawing boxes on an image: labels in white, and detections in their class's colour."""

from collections.abc import Mapping, Sequence

import cv2

from studio.dataset.media.images import ImageArray
from studio.dataset.records import Box, Corners, Detection, get_class_colour

_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_boxes(
    image: ImageArray,
    labels: Sequence[Box],
    detections: Sequence[Detection],
    classes: Mapping[int, str],
    zoom: float = 1,
    origin: tuple[int, int] = (0, 0),
    track_ids: Sequence[int] = (),
) -> None:
    """Draw the boxes of `labels` and `detections` on `image`, in place.

    `image` is the region of the original image that starts at `origin`, scaled by `zoom`. `track_ids`, if
    given, has the track of each detection.
    """
    class_ids = {name.casefold(): class_id for class_id, name in classes.items()}
    thickness = 2 if track_ids else 1  # a video's chroma subsampling washes out a line of one pixel

    def draw_rectangle(corners: Corners, colour: tuple[int, ...], margin: int) -> tuple[int, int] | None:
        x1, y1, x2, y2 = (
            round((value - start) * zoom) for value, start in zip(corners, origin * 2, strict=True)
        )
        cv2.rectangle(image, (x1 - margin, y1 - margin), (x2 + margin, y2 + margin), colour, thickness)
        in_view = x2 > 0 and y2 > 0 and x1 < image.shape[1] and y1 < image.shape[0]
        return (x1 - margin, max(y1 - 8, 12)) if in_view else None

    for box in labels:
        if not box.ignored:
            draw_rectangle(box.corners, (255, 255, 255), 1)
    for index, detection in reversed(list(enumerate(detections))):
        colour = tuple(bytes.fromhex(get_class_colour(class_ids[detection.class_name.casefold()])[1:]))[::-1]
        if position := draw_rectangle(detection.corners, colour, 3):
            text = f"{detection.class_name} {detection.confidence:.2f}"
            text = f"#{track_ids[index]} {text}" if track_ids else text
            width, height = cv2.getTextSize(text, _FONT, 0.45, 1)[0]
            x, y = min(max(position[0], 0), image.shape[1] - width), position[1]
            cv2.rectangle(image, (x, y - height), (x + width, y + 3), colour, -1)
            cv2.putText(image, text, (x, y), _FONT, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
