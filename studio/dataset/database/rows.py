"""The columns that store `Image` and `Box`.

Column names are a storage format. Each is listed with its attribute, so renaming an attribute changes no
stored data.
"""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from studio.dataset.records import Box, Image

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"  # the parameter is a JSON array of any length
IMAGES_WITH_SEQUENCES = "images JOIN sequences ON sequences.id = sequence_id"

_IMAGE_COLUMN_BY_ATTRIBUTE = {
    "width": "width",
    "height": "height",
    "camera": "camera",
    "step": "step",
    "time_s": "time_s",
    "camera_pose": "camera_pose",
    "subset": "subset",
    "environment": "environment",
    "background_key": "backdrop",
    "weather": "weather",
    "fog": "fog",
    "snow": "snow",
    "rain": "rain",
    "hour": "hour",
    "cloud": "cloud",
    "sun_turn_deg": "sun_turn_deg",
    "sun_strength": "sun_strength",
    "split": "split",
    "status": "status",
    "problem": "problem",
    "fingerprint": "fingerprint",
    "file_fingerprint": "file_fingerprint",
    "name": "name",
    "path": "path",
    "file_size": "file_size",
    "sequence_id": "sequence_id",
    "id": "id",
}
_BOX_COLUMN_BY_ATTRIBUTE = {
    "class_id": "class_id",
    "x1": "x1",
    "y1": "y1",
    "x2": "x2",
    "y2": "y2",
    "origin": "origin",
    "ignored": "ignored",
    "track": "track",
    "actor_model": "actor_model",
    "payload": "payload",
    "range_m": "range_m",
    "visible_fraction": "visible_share",
    "contrast": "contrast",
    "unsure": "unsure",
    "checked": "checked",
    "id": "id",
}

# In field order, so that a row can be passed to the constructor.
IMAGE_COLUMNS = tuple(_IMAGE_COLUMN_BY_ATTRIBUTE[field.name] for field in fields(Image))
BOX_COLUMNS = tuple(_BOX_COLUMN_BY_ATTRIBUTE[field.name] for field in fields(Box))
_BOOLEAN_INDICES = [index for index, field in enumerate(fields(Box)) if field.type is bool]
_get_image_values = attrgetter(*(field.name for field in fields(Image)))
_get_box_values = attrgetter(*(field.name for field in fields(Box)))

# A new box has no id yet.
NEW_BOX_COLUMNS = tuple(column for column in BOX_COLUMNS if column != "id")
get_new_box_values = attrgetter(*(field.name for field in fields(Box) if field.name != "id"))


def get_image_row(image: Image) -> dict[str, Any]:
    """Return the values of `image` by column name."""
    return dict(zip(IMAGE_COLUMNS, _get_image_values(image), strict=True))


def get_box_row(box: Box) -> dict[str, Any]:
    """Return the values of `box` by column name. The caller adds `image_id`."""
    return dict(zip(BOX_COLUMNS, _get_box_values(box), strict=True))


def parse_box_row(values: list[Any]) -> Box:
    """Create a box from the `values` of `BOX_COLUMNS`, converting its flags to `bool` in place."""
    for index in _BOOLEAN_INDICES:
        values[index] = bool(values[index])
    return Box(*values)
