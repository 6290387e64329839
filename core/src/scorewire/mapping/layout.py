"""Which scores a type can give, where each one's value lies, and what explains it."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from pydantic import BaseModel

from scorewire.errors import InvalidValue, UnsupportedField
from scorewire.mapping.fields import ModelField, computed_fields, model_fields
from scorewire.mapping.score import ScoreDataType, ScoreValue

logger = logging.getLogger("scorewire.mapping")


@dataclass(frozen=True)
class Slot:
    """One score that a type can give."""

    name: str
    """After the type's name: `rating`, `problems.wrong` or `rubric.clarity`."""
    data_type: ScoreDataType
    path: tuple[ModelField, ...]
    """The nested models that lead to the field, and then the field."""
    choice: str | None = None
    """In a collection of choices, the one whose presence is the score."""
    explained_by: tuple[str, ...] = ()
    """The names of the slots that may explain this one, the most specific first."""

    @property
    def field(self) -> ModelField:
        return self.path[-1]

    @cached_property
    def plain_field(self) -> ModelField | None:
        """The field, in the usual case that its own value is the score."""
        is_plain = len(self.path) == 1 and self.choice is None and not self.field.exclude_if
        return self.field if is_plain else None

    def find(self, judgement: Any) -> Any:
        """The field's value in a model, or in a mapping by name or alias."""
        found = judgement
        for field in self.path:
            if isinstance(found, BaseModel):
                found = getattr(found, field.name, None)
            elif isinstance(found, Mapping):
                found = next((found[n] for n in (field.name, *field.aliases) if n in found), None)
            else:
                raise InvalidValue(
                    f"{self.name} must lie in a model or a mapping, not {type(found).__name__}"
                )
            if found is None or (field.exclude_if and field.exclude_if(found)):
                return None
        return found

    def score_value(self, found: Any) -> ScoreValue | None:
        field = self.field
        if self.choice is None or field.items is None or found is None:
            return field.score_value(found)
        if isinstance(found, str | Mapping) or not isinstance(found, Collection):
            raise InvalidValue(f"{field.name} must be a set or a list, not {type(found).__name__}")
        return self.choice in {field.items.score_value(item) for item in found}


@lru_cache(maxsize=1024)
def slots_of(model: type[BaseModel]) -> tuple[Slot, ...]:
    slots = list(_slots(model, (), ()))
    if not slots:
        logger.warning(
            "%s gives no score, because none of its fields (%s) is scored. Mark a set of choices, "
            "a nested model or a computed field with Scored(), or add a bool, number or str",
            model.__name__,
            ", ".join([*model.model_fields, *model.model_computed_fields]),
        )
    explained = {
        slot.name: _explained(model, slot, slots)
        for slot in slots
        if slot.field.explains is not None
    }
    return tuple(
        slot if slot.name in explained else replace(slot, explained_by=_explaining(slot, explained))
        for slot in slots
    )


def is_within(name: str, part: str) -> bool:
    """Whether `name` is `part` or lies inside it. Every name lies inside the empty one."""
    return not part or f"{name}.".startswith(f"{part}.")


def _slots(
    model: type[BaseModel], above: tuple[ModelField, ...], outer: tuple[type[BaseModel], ...]
) -> Iterator[Slot]:
    for field in (*model_fields(model), *computed_fields(model)):
        if field.excluded:
            continue
        path = (*above, field)
        name = ".".join(step.name for step in path)
        where = f"{model.__name__}.{field.name}"
        if field.explains is not None and field.data_type != "TEXT":
            raise UnsupportedField(f"{where} is marked Explains(), so it must be a str")
        if field.data_type is not None:
            yield Slot(name, field.data_type, path)
        elif field.items is not None:
            yield from (Slot(f"{name}.{c}", "BOOLEAN", path, c) for c in field.items.categories)
        elif field.nested in (model, *outer):
            raise UnsupportedField(f"{where} holds its own type, so it cannot be Scored()")
        elif field.nested is not None:
            yield from _slots(field.nested, path, (*outer, model))
        elif field.marked_scored:
            raise UnsupportedField(
                f"{where} is marked Scored(), so it must be a Pydantic model, a set or list of "
                "Literal or Enum choices, or a bool, number, choice or str"
            )


def _explained(model: type[BaseModel], explanation: Slot, slots: list[Slot]) -> list[str]:
    """The parts of the type that it explains. Its marker names them from its own model."""
    above = [step.name for step in explanation.path[:-1]]
    parts = [".".join([*above, name]) for name in explanation.field.explains or ()]
    names = [slot.name for slot in slots if slot.field.explains is None]
    for part in parts:
        if not any(is_within(name, part) for name in names):
            raise UnsupportedField(
                f"{model.__name__}.{explanation.name} explains {part!r}, which gives no score; "
                f"the scores are {', '.join(names) or 'none'}"
            )
    return parts or [".".join(above)]


def _explaining(slot: Slot, explained: Mapping[str, list[str]]) -> tuple[str, ...]:
    closeness = {
        name: max(lengths)
        for name, parts in explained.items()
        if (lengths := [len(part) for part in parts if is_within(slot.name, part)])
    }
    return tuple(sorted(closeness, key=closeness.__getitem__, reverse=True))
