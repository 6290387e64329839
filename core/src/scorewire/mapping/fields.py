"""What a field's annotation says about its scores."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_text
from scorewire.mapping.score import ScoreDataType, ScoreValue, checked_value
from scorewire.mapping.text import score_text

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SCALARS: tuple[tuple[type, ScoreDataType], ...] = (
    (bool, "BOOLEAN"),
    (int, "NUMERIC"),
    (float, "NUMERIC"),
    (Decimal, "NUMERIC"),
    (str, "TEXT"),
)


@dataclass(frozen=True)
class ModelField:
    """A model's field, stripped of `| None`, `Annotated`, `NewType` and aliases."""

    name: str
    aliases: tuple[str, ...]
    description: str | None
    required: bool
    optional: bool
    bounds: dict[str, float]
    """Those of `ge`, `gt`, `le` and `lt` that the field sets."""
    data_type: ScoreDataType | None
    """None if the field is not scored."""
    scalar: type | None
    choices: tuple[Any, ...]

    @cached_property
    def categories(self) -> dict[str, Any]:
        """Each choice by its label. An empty choice gives no score, so it is no category."""
        return {label: choice for choice in self.choices if (label := _label(choice))}

    def score_value(self, value: Any) -> ScoreValue | None:
        """The score that `value` gives, if any. A value of the wrong kind raises."""
        if value is None or value == "" or self.data_type is None:
            return None
        if self.data_type == "CATEGORICAL":
            return self._category(value) or None
        if self.data_type == "TEXT":
            return score_text(checked_text(value, self.name))
        if self.scalar is Decimal and isinstance(value, str):
            value = self._decimal(value)  # as JSON holds it
        return checked_value(value, self.data_type, self.name)

    def _category(self, value: Any) -> str:
        for choice in self.choices:
            if isinstance(choice, Enum) and isinstance(value, type(choice)):
                return _label(value)
            if _same(value, _plain(choice)):
                return _label(choice)
        for choice in self.choices:
            if _same(value, to_jsonable_python(choice, serialize_unknown=True)):
                return _label(choice)
        raise InvalidValue(
            f"{self.name} must be one of {', '.join(self.categories)}, not {value!r:.60}"
        )

    def _decimal(self, text: str) -> Decimal:
        try:
            return Decimal(text)
        except ArithmeticError:
            raise InvalidValue(f"{self.name} must be a number, not {text[:60]!r}") from None


def type_name_of(model: type[BaseModel]) -> str:
    declared = getattr(model, "feedback_type", None)
    return declared if isinstance(declared, str) else snake_case_name(model)


def snake_case_name(model: type[BaseModel]) -> str:
    without_parameters = model.__name__.partition("[")[0]
    return _WORD_BOUNDARY.sub("_", without_parameters).lower()


@lru_cache(maxsize=1024)
def model_fields(model: type[BaseModel]) -> tuple[ModelField, ...]:
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise TypeError(f"expected a Pydantic model class, not {model!r:.80}")
    model.model_rebuild()  # resolves forward references; does nothing for a complete model
    return tuple(_describe(model, name, info) for name, info in model.model_fields.items())


def _describe(model: type[BaseModel], name: str, info: FieldInfo) -> ModelField:
    base, optional, notes = _unwrap(info.annotation)
    notes.append(info)
    data_type, scalar, choices = _classify(base)
    aliases = (info.alias, info.serialization_alias, info.validation_alias)
    descriptions = [note.description for note in notes if isinstance(note, FieldInfo)]
    return ModelField(
        name=name,
        aliases=tuple(a for a in aliases if isinstance(a, str) and a not in model.model_fields),
        description=next(filter(None, reversed(descriptions)), None),
        required=info.is_required(),
        optional=optional or None in choices,
        bounds=_bounds(notes) if data_type == "NUMERIC" else {},
        data_type=data_type,
        scalar=scalar,
        choices=tuple(choice for choice in choices if choice is not None),
    )


def _unwrap(annotation: Any) -> tuple[Any, bool, list[Any]]:
    """The wrapped type, whether None is allowed, and the `Annotated` notes, innermost first."""
    optional = False
    notes: list[Any] = []
    while True:
        origin, arguments = get_origin(annotation), get_args(annotation)
        members = [argument for argument in arguments if argument is not NoneType]
        if origin is Annotated:
            annotation, notes = arguments[0], [*arguments[1:], *notes]
        elif origin in (Union, UnionType) and len(members) == 1:
            annotation, optional = members[0], True
        elif isinstance(annotation, NewType):
            annotation = annotation.__supertype__
        elif hasattr(annotation, "__value__"):  # a `type` alias, perhaps with arguments
            annotation = _alias_value(annotation)
        else:
            return annotation, optional or NoneType in arguments, notes


def _alias_value(alias: Any) -> Any:
    arguments = dict(zip(alias.__type_params__, get_args(alias), strict=False))
    value = alias.__value__
    if arguments and (parameters := getattr(value, "__parameters__", ())):
        return value[tuple(arguments.get(parameter, Any) for parameter in parameters)]
    return next((given for parameter, given in arguments.items() if parameter is value), value)


def _classify(base: Any) -> tuple[ScoreDataType | None, type | None, tuple[Any, ...]]:
    if get_origin(base) is Literal:
        choices = get_args(base)
        return (None if choices == (None,) else "CATEGORICAL"), None, choices
    if isinstance(base, type) and issubclass(base, Enum):
        return "CATEGORICAL", None, tuple(base)
    for scalar, data_type in _SCALARS:
        if isinstance(base, type) and issubclass(base, scalar):
            return data_type, scalar, ()
    return None, None, ()


def _bounds(notes: list[Any]) -> dict[str, float]:
    constraints = [
        constraint
        for note in notes
        for constraint in (note.metadata if isinstance(note, FieldInfo) else [note])
    ]
    return {
        kind: float(bound)
        for constraint in constraints
        for kind in ("ge", "gt", "le", "lt")
        if (bound := getattr(constraint, kind, None)) is not None and math.isfinite(bound)
    }


def _plain(choice: Any) -> Any:
    return choice.value if isinstance(choice, Enum) else choice


def _label(choice: Any) -> str:
    plain = _plain(choice)
    return "" if plain is None else score_text(str(plain))


def _same(value: Any, choice: Any) -> bool:
    return bool(value == choice) and isinstance(value, bool) == isinstance(choice, bool)
