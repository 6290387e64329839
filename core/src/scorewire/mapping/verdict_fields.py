"""A type's fields as an evaluator needs them, to ask for each in the right way."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from scorewire.errors import UnsupportedField
from scorewire.mapping.fields import ModelField, model_fields

FieldKind = Literal["binary", "categorical", "ordinal", "numeric", "text"]
_KINDS: dict[str, FieldKind] = {
    "BOOLEAN": "binary",
    "CATEGORICAL": "categorical",
    "NUMERIC": "numeric",
    "TEXT": "text",
}


@dataclass(frozen=True)
class VerdictField:
    """One field of a verdict's type. An integer's `lower` and `upper` are inclusive."""

    name: str
    kind: FieldKind
    choices: tuple[Any, ...]
    optional: bool
    lower: float | None
    upper: float | None
    description: str | None


def verdict_fields(verdict_type: type[BaseModel]) -> tuple[VerdictField, ...]:
    """Describe every field. Raises `UnsupportedField` for one that is not scored."""
    return tuple(_verdict_field(verdict_type, field) for field in model_fields(verdict_type))


def _verdict_field(model: type[BaseModel], field: ModelField) -> VerdictField:
    if field.data_type is None:
        raise UnsupportedField(
            f"{model.__name__}.{field.name} is not scored; "
            "make it a bool, int, float, Decimal, str, Literal or Enum"
        )
    lower, upper = _limits(field)
    ordinal = field.scalar is int and lower is not None and upper is not None
    return VerdictField(
        name=field.name,
        kind="ordinal" if ordinal else _KINDS[field.data_type],
        choices=(False, True) if field.scalar is bool else field.choices,
        optional=field.optional,
        lower=lower,
        upper=upper,
        description=field.description,
    )


def _limits(field: ModelField) -> tuple[float | None, float | None]:
    bounds = field.bounds
    if field.scalar is int:
        bounds = {kind: _nearest_allowed(kind, bound) for kind, bound in bounds.items()}
    return (
        max((bounds[kind] for kind in ("ge", "gt") if kind in bounds), default=None),
        min((bounds[kind] for kind in ("le", "lt") if kind in bounds), default=None),
    )


def _nearest_allowed(kind: str, bound: float) -> float:
    above, below = math.ceil(bound), math.floor(bound)
    return float({"ge": above, "gt": below + 1, "le": below, "lt": above - 1}[kind])
