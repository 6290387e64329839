"""Score configs: how a backend should show and check each score of a type."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from scorewire.mapping.checks import checked_name
from scorewire.mapping.fields import ModelField, model_fields, type_name_of
from scorewire.mapping.score import ScoreDataType, ScoreValue
from scorewire.mapping.text import clean_text


@dataclass(frozen=True)
class ScoreConfig:
    """The definition of one score name, `{type_name}.{field}`."""

    name: str
    type_name: str
    field: str
    data_type: ScoreDataType
    description: str | None = None
    minimum: float | None = None
    maximum: float | None = None
    categories: tuple[str, ...] = ()


def score_configs(
    feedback_type: type[BaseModel], *, type_name: str | None = None
) -> tuple[ScoreConfig, ...]:
    """One config for each scorable field of any Pydantic model, in field order."""
    return tuple(config for config, _ in _scored_fields(feedback_type, type_name))


def score_values(
    feedback_type: type[BaseModel], value: Mapping[str, Any], *, type_name: str | None = None
) -> list[tuple[ScoreConfig, ScoreValue]]:
    """The config and score value of each field that `value` fills, by name or alias.

    Raises `ValueError` for a value of the wrong kind; it is never guessed.
    """
    values = []
    for config, field in _scored_fields(feedback_type, type_name):
        if field.name in value:
            given = value[field.name]
        else:
            given = next((value[alias] for alias in field.aliases if alias in value), None)
        if (scored := field.score_value(given)) is not None:
            values.append((config, scored))
    return values


@lru_cache(maxsize=1024)
def _scored_fields(
    model: type[BaseModel], type_name: str | None
) -> tuple[tuple[ScoreConfig, ModelField], ...]:
    fields = model_fields(model)
    prefix = checked_name(type_name_of(model) if type_name is None else type_name, "type_name")
    return tuple(
        (
            ScoreConfig(
                name=f"{prefix}.{field.name}",
                type_name=prefix,
                field=field.name,
                data_type=field.data_type,
                description=field.description and clean_text(field.description),
                minimum=field.bounds.get("ge", field.bounds.get("gt")),
                maximum=field.bounds.get("le", field.bounds.get("lt")),
                categories=tuple(field.categories),
            ),
            field,
        )
        for field in fields
        if field.data_type is not None
    )
