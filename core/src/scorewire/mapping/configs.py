"""Score configs: how a backend should show and check each score of a type."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel

from scorewire.mapping.checks import checked_name, checked_text
from scorewire.mapping.fields import type_name_of
from scorewire.mapping.layout import Slot, slots_of
from scorewire.mapping.score import ScoreDataType, ScoreValue
from scorewire.mapping.text import clean_text, explanation_text, score_text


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


class ScoredValue(NamedTuple):
    config: ScoreConfig
    value: ScoreValue
    explanation: str | None


def score_configs(
    feedback_type: type[BaseModel], *, type_name: str | None = None
) -> tuple[ScoreConfig, ...]:
    """One config for each score of any Pydantic model, in field order. Explanations have none."""
    plan = _plan(feedback_type, type_name)
    return tuple(config for config, slot in plan.slots if slot.name not in plan.explanations)


def scale_of(config: ScoreConfig) -> str:
    """The values that a config allows, in words that are equal if the values are."""
    if config.data_type == "NUMERIC":
        bounds = (("from", config.minimum), ("up to", config.maximum))
        limits = (f"{word} {bound:.15g}" for word, bound in bounds if bound is not None)
        return " ".join(["NUMERIC", *limits])
    if config.data_type != "CATEGORICAL":
        return config.data_type
    labels = sorted(config.categories)
    if [label.lower() for label in labels] == ["false", "true"]:  # in a backend without booleans
        return "BOOLEAN"
    return f"CATEGORICAL of {', '.join(map(repr, labels))}"


@lru_cache(maxsize=1024)
def possible_fields(model: type[BaseModel]) -> tuple[str, ...]:
    """The `field` of every score that the type can give, lone explanations included."""
    return tuple(slot.name for slot in slots_of(model))


def score_values(
    feedback_type: type[BaseModel], value: Mapping[str, Any], *, type_name: str | None = None
) -> list[tuple[ScoreConfig, ScoreValue]]:
    """The config and score value of each field that `value` fills, by name or alias.

    Raises `ValueError` for a value of the wrong kind; it is never guessed.
    """
    plan = _plan(feedback_type, type_name)
    return [(config, cut(scored)) for config, scored, _ in _read(plan, value, value)]


def cut(value: ScoreValue) -> ScoreValue:
    """A field's value as a sink gets it."""
    return score_text(value) if isinstance(value, str) else value


def scored_values(value: BaseModel, type_name: str | None = None) -> list[ScoredValue]:
    """Each score that the judgement gives, with its explanation. No text is cut."""
    return _read(_plan(type(value), type_name), value, vars(value))


class _Plan(NamedTuple):
    slots: tuple[tuple[ScoreConfig, Slot], ...]
    explanations: Mapping[str, Slot]
    """The slots that explain others, by name."""


@lru_cache(maxsize=1024)
def _plan(model: type[BaseModel], type_name: str | None) -> _Plan:
    slots = slots_of(model)
    prefix = checked_name(type_name_of(model) if type_name is None else type_name, "type_name")
    explaining = {name for slot in slots for name in slot.explained_by}
    return _Plan(
        tuple((_config(prefix, slot), slot) for slot in slots),
        {slot.name: slot for slot in slots if slot.name in explaining},
    )


def _config(type_name: str, slot: Slot) -> ScoreConfig:
    field = slot.field
    return ScoreConfig(
        name=f"{type_name}.{slot.name}",
        type_name=type_name,
        field=slot.name,
        data_type=slot.data_type,
        description=field.description and clean_text(field.description),
        minimum=field.bounds.get("ge", field.bounds.get("gt")),
        maximum=field.bounds.get("le", field.bounds.get("lt")),
        categories=tuple(field.categories),
    )


def _read(plan: _Plan, judgement: object, fields: Mapping[str, Any]) -> list[ScoredValue]:
    values = []
    for config, slot in plan.slots:
        if (field := slot.plain_field) and field.name in fields:
            value = field.score_value(fields[field.name])
        else:
            value = slot.score_value(slot.find(judgement))
        if value is not None:
            values.append(tuple.__new__(ScoredValue, (config, value, None)))  # twice as fast
    return _explain(plan, judgement, values) if plan.explanations else values


def _explain(plan: _Plan, judgement: object, values: list[ScoredValue]) -> list[ScoredValue]:
    """Move each explanation onto its scores. One that explains none stays a TEXT score."""
    given = {scored.config.field for scored in values}
    chosen = {
        slot.name: next((name for name in slot.explained_by if name in given), None)
        for _, slot in plan.slots
        if slot.name in given
    }
    texts: dict[str | None, str | None] = {
        name: explanation_text(checked_text(slot.find(judgement), name))
        for name, slot in plan.explanations.items()
        if name in chosen.values()
    }
    return [
        ScoredValue(config, value, texts.get(chosen[config.field]))
        for config, value, _ in values
        if config.field not in texts
    ]
