"""The pydantic base class and shared field types of capture's data models."""

import hashlib
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _to_pair(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ValueError("expected one number, or a range as [min, max]")
    return value


def _validate_order(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair[0] > pair[1]:
        raise ValueError("a range must be ordered as [min, max]")
    return pair


def _to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


# In TOML, both types also accept a single value.
Range = Annotated[tuple[T, T], BeforeValidator(_to_pair), AfterValidator(_validate_order)]
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(_to_list)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class FrozenModel(BaseModel):
    """An immutable, hashable model that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return self.model_validate({**dict(self), **changes})


def hash_values(*values: object) -> str:
    """Return the first 16 hex digits of the SHA-256 of `repr(values)`.

    Projects store these hashes, so the computation must not change.
    """
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
