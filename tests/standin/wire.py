"""Encoding and decoding of RPC arguments and structs, with type checks as strict as rpclib's."""

import numpy as np

DIALECTS = {"airsim": 1, "colosseum": 1, "cosys3": 3, "cosys4": 4}  # and the version that each reports

STRUCTS = {
    "Vector": {"x_val": "float", "y_val": "float", "z_val": "float"},
    "Quaternion": {"w_val": "float", "x_val": "float", "y_val": "float", "z_val": "float"},
    "Pose": {"position": "Vector", "orientation": "Quaternion"},
    "Request": {"camera_name": "str", "image_type": "int", "pixels_as_float": "bool", "compress": "bool"},
}
_ACCEPTED_TYPES = {"str": (str, bytes), "bool": (bool,), "int": (int,), "float": (float, int)}
_DEFAULT_VALUES = {"str": "", "bool": False, "int": 0, "float": float("nan")}


class BadCast(Exception):
    def __str__(self):
        return "std::bad_cast"


def decode_argument(type_name, value, uses_arrays):
    """Return `value` decoded as `type_name`, or raise `BadCast` if its type differs.

    A struct becomes a list of its field values. With `uses_arrays`, structs arrive as arrays instead of maps.
    """
    if type_name.endswith("[]"):
        if type(value) is not list:
            raise BadCast
        return [decode_argument(type_name[:-2], item, uses_arrays) for item in value]
    if fields := STRUCTS.get(type_name):
        if type(value) is not (list if uses_arrays else dict):
            raise BadCast
        field_values = dict(zip(fields, value, strict=False)) if uses_arrays else value
        return [
            decode_argument(item, field_values[name], uses_arrays)
            if name in field_values
            else _get_default_value(item)
            for name, item in fields.items()
        ]
    if type(value) not in _ACCEPTED_TYPES[type_name]:
        raise BadCast
    return (
        float(np.float32(value))
        if type_name == "float"
        else value.decode()
        if type(value) is bytes
        else value
    )


def _get_default_value(type_name):
    return (
        [_get_default_value(item) for item in STRUCTS[type_name].values()]
        if type_name in STRUCTS
        else _DEFAULT_VALUES[type_name]
    )


def encode_struct(type_name, values):
    fields = STRUCTS[type_name].items()
    return {
        name: encode_struct(item, value) if item in STRUCTS else float(np.float32(value))
        for (name, item), value in zip(fields, values, strict=True)
    }


def convert_maps_to_arrays(value):
    if isinstance(value, dict):
        return [convert_maps_to_arrays(item) for item in value.values()]
    return [convert_maps_to_arrays(item) for item in value] if isinstance(value, list) else value
