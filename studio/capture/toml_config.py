"""Parsing and validation of TOML configuration files, with error messages that name the key."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError, model_validator
from pydantic_core import PydanticCustomError

from studio.capture.frozen_model import FrozenModel
from studio.dataset.files import ParseError, read_text
from studio.errors import StudioError

MAX_TOML_BYTES = 100_000


class TomlTable(FrozenModel):
    """The base class of models read from TOML. An unknown key raises an error that lists the valid keys."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                context = {"key": key, "allowed": ", ".join(cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key", context)
        return values


T = TypeVar("T", bound=FrozenModel)


def read_toml_text(path: Path) -> str:
    try:
        return read_text(str(path), MAX_TOML_BYTES)
    except ParseError as error:
        raise StudioError(f"{path} cannot be read: {error}.") from None


def parse_toml(text: str, origin: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise StudioError(f"{origin} is nested too deeply.") from None
    except ValueError as error:
        raise StudioError(f"{origin} is not valid TOML: {error}.") from None


def validate_model(model_class: type[T], values: object, origin: object, *heading: str) -> T:
    """Return `values` as a `model_class`, or raise `StudioError`.

    The message names `origin` and the invalid key, prefixed by the table names in `heading`.
    """
    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        raise StudioError(f"{origin}: {_describe_first_error(error, heading)}.") from None


def _describe_first_error(error: ValidationError, heading: tuple[str, ...]) -> str:
    first_error = error.errors()[0]
    path = [*heading, *(part for part in first_error["loc"] if isinstance(part, str) and part != "[key]")]
    key = ".".join(path)
    if first_error["type"] == "unknown_key":
        context = first_error["ctx"]
        return f"'{'.'.join([*path, context['key']])}' is not a key. Allowed there: {context['allowed']}"
    if first_error["type"] in ("model_type", "dict_type"):
        return f"'{key}' must be a table, headed [{key}]"
    if first_error["type"] == "missing":
        return f"'{key}' is missing"
    reason = first_error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if isinstance(first_error["input"], dict):
        return f"{key}: {reason}" if key else reason
    return f"{key} = {first_error['input']!r:.60}: {reason}"
