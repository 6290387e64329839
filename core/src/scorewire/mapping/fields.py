"""What a field's annotation says about its scores."""

import math
import re
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, AliasPath, BaseModel
from pydantic.fields import ComputedFieldInfo, FieldInfo
from pydantic_core import PydanticUndefined, to_jsonable_python

from scorewire.errors import InvalidValue, UnsupportedField
from scorewire.mapping.annotations import has_input_validator, union_members, unwrap
from scorewire.mapping.checks import checked_text
from scorewire.mapping.markers import Explains, Scored
from scorewire.mapping.score import ScoreDataType, ScoreValue, checked_value
from scorewire.mapping.text import plain_value, score_text

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SCALARS: tuple[tuple[type, ScoreDataType], ...] = (
    (bool, "BOOLEAN"),
    (int, "NUMERIC"),
    (float, "NUMERIC"),
    (Decimal, "NUMERIC"),
    (str, "TEXT"),
)
_COLLECTIONS = (set, frozenset, list, tuple, Set, Sequence, Collection)


@dataclass(frozen=True)
class ModelField:
    """A model's field, stripped of `| None`, `Annotated`, `NewType` and aliases."""

    name: str
    aliases: tuple[str, ...]
    alias_paths: tuple[str, ...]
    """From `AliasPath` and `AliasChoices`, with dots between the steps."""
    description: str | None
    required: bool
    optional: bool
    bounds: dict[str, float]
    """Those of `ge`, `gt`, `le` and `lt` that the field sets."""
    data_type: ScoreDataType | None
    """None unless the field holds one bool, number, choice or text."""
    scalar: type | None
    choices: tuple[Any, ...]
    non_answers: dict[str, Any]
    """By label, the choices that give no score, as in `int | Literal["N/A"]`."""
    reads_own_input: bool
    """Whether a validator of the user's sees the field's input before Pydantic does."""
    excluded: bool
    exclude_if: Callable[[Any], bool] | None
    explains: tuple[str, ...] | None
    """The names in its `Explains` marker, if it has one."""
    marked_scored: bool
    items: "ModelField | None"
    """What a collection of choices holds, if it is marked `Scored`."""
    nested: type[BaseModel] | None
    """The field's model, if it is marked `Scored`."""

    @cached_property
    def categories(self) -> dict[str, Any]:
        """Each choice by its label. An empty choice gives no score, so it is no category."""
        return {label: choice for choice in self.choices if (label := _label(choice))}

    def score_value(self, value: Any) -> ScoreValue | None:
        """The score that `value` gives, if any. A value of the wrong kind raises."""
        if value is None or (isinstance(value, str) and not value) or self.data_type is None:
            return None
        if self.non_answers and isinstance(value, str | Enum) and _label(value) in self.non_answers:
            return None
        if self.data_type == "CATEGORICAL":
            return self._category(value) or None
        if self.data_type == "TEXT":
            return checked_text(value, self.name)
        if self.scalar is Decimal and isinstance(value, str):
            value = self._decimal(value)  # as JSON holds it
        return checked_value(value, self.data_type, self.name)

    def _category(self, value: Any) -> str:
        if type(value) is str and self.categories.get(value) == value:
            return value
        value = plain_value(value)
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


def computed_fields(model: type[BaseModel]) -> list[ModelField]:
    """Those whose return type has a marker."""
    fields = []
    for name, computed in model.model_computed_fields.items():
        returned = _return_type(computed)
        info = FieldInfo(
            annotation=returned, alias=computed.alias, description=computed.description
        )
        fields.append(_describe(model, name, info))
    return [field for field in fields if field.marked_scored or field.explains is not None]


def _return_type(computed: ComputedFieldInfo) -> Any:
    if computed.return_type is not PydanticUndefined:
        return computed.return_type
    wrapped: Any = computed.wrapped_property
    getter = getattr(wrapped, "fget", None) or getattr(wrapped, "func", None)
    try:
        return get_type_hints(getter, include_extras=True).get("return")
    except (NameError, TypeError) as error:  # such as a name that is local to a function
        if re.search(r"\b(Scored|Explains)\(", str(getattr(getter, "__annotations__", ""))):
            raise UnsupportedField(
                f"a computed field's return type cannot be resolved ({error}); "
                "pass it as @computed_field(return_type=...)"
            ) from None
        return None


def _describe(model: type[BaseModel], name: str, info: FieldInfo) -> ModelField:
    base, optional, notes = unwrap(info.annotation)
    notes.append(info)
    kind = _classify(base)
    infos = [note for note in reversed(notes) if isinstance(note, FieldInfo)]
    markers = [note() if note is Scored or note is Explains else note for note in _flat(notes)]
    scored = any(isinstance(marker, Scored) for marker in markers)
    aliases = (info.alias, info.serialization_alias, info.validation_alias)
    choices = tuple(choice for choice in kind.choices if choice is not None)
    return ModelField(
        name=name,
        aliases=tuple(a for a in aliases if isinstance(a, str) and a not in model.model_fields),
        alias_paths=_alias_paths(info.validation_alias),
        description=next(filter(None, (note.description for note in infos)), None),
        required=info.is_required(),
        optional=optional or None in kind.choices,
        bounds=_shared_bounds(base) | _bounds(notes) if kind.data_type == "NUMERIC" else {},
        data_type=kind.data_type,
        scalar=kind.scalar,
        choices=() if kind.scalar else choices,
        non_answers={_label(choice): choice for choice in choices} if kind.scalar else {},
        reads_own_input=_is_validated_by_model(model, name)
        or has_input_validator(info.annotation, info.metadata),
        excluded=any(note.exclude for note in infos),
        exclude_if=getattr(info, "exclude_if", None),  # since Pydantic 2.12
        explains=next((m.fields for m in markers if isinstance(m, Explains)), None),
        marked_scored=scored,
        items=_choices_held(model, name, base) if scored else None,
        nested=base if scored and isinstance(base, type) and issubclass(base, BaseModel) else None,
    )


def _alias_paths(alias: str | AliasPath | AliasChoices | None) -> tuple[str, ...]:
    if isinstance(alias, AliasPath):
        alias = AliasChoices(alias)
    paths = alias.convert_to_aliases() if isinstance(alias, AliasChoices) else []
    return tuple(".".join(map(str, path)) for path in paths)


def _is_validated_by_model(model: type[BaseModel], name: str) -> bool:
    decorators = model.__pydantic_decorators__
    modes = [each.info.mode for each in decorators.model_validators.values()] + [
        each.info.mode
        for each in decorators.field_validators.values()
        if {name, "*"} & set(each.info.fields)
    ]
    return any(mode != "after" for mode in modes)


def _choices_held(model: type[BaseModel], name: str, collection: Any) -> ModelField | None:
    held = {argument for argument in get_args(collection) if argument is not ...}
    if get_origin(collection) not in _COLLECTIONS or len(held) != 1:
        return None
    items = _describe(model, name, FieldInfo(annotation=held.pop()))
    return items if items.data_type == "CATEGORICAL" else None


class _Kind(NamedTuple):
    data_type: ScoreDataType | None = None
    scalar: type | None = None
    choices: tuple[Any, ...] = ()


def _classify(base: Any, unions: tuple[Any, ...] = ()) -> _Kind:
    if get_origin(base) is Literal:
        choices = get_args(base)
        return _Kind(None if choices == (None,) else "CATEGORICAL", None, choices)
    if isinstance(base, type) and issubclass(base, Enum):
        return _Kind("CATEGORICAL", None, tuple(base))
    for scalar, data_type in _SCALARS:
        if isinstance(base, type) and issubclass(base, scalar):
            return _Kind(data_type, scalar)
    if base in unions:  # an alias that is a member of itself
        return _Kind()
    return _merge([_classify(unwrap(member)[0], (*unions, base)) for member in union_members(base)])


def _merge(members: list[_Kind]) -> _Kind:
    """A union is scored if all its members give the same kind of score.

    Words beside a number or a bool, such as "N/A", are ways of giving no answer.
    """
    has_scale = any(member.data_type in ("NUMERIC", "BOOLEAN") for member in members)
    data_types = {
        member.data_type
        for member in members
        if member.choices != (None,) and not (has_scale and _is_words(member))
    }
    if len(data_types) != 1:
        return _Kind()
    scalars = {member.scalar for member in members}
    widest = next((scalar for scalar, _ in reversed(_SCALARS) if scalar in scalars), None)
    choices = tuple(choice for member in members for choice in member.choices)
    return _Kind(data_types.pop(), widest, choices)


def _is_words(kind: _Kind) -> bool:
    is_text = (isinstance(_plain(choice), str | None) for choice in kind.choices)
    return kind.data_type == "CATEGORICAL" and all(is_text)


def _flat(notes: list[Any]) -> list[Any]:
    return [
        part
        for note in notes
        for part in (note.metadata if isinstance(note, FieldInfo) else [note])
    ]


def _shared_bounds(union: Any) -> dict[str, float]:
    """The loosest of each bound that all of a union's members set."""
    unwrapped = map(unwrap, union_members(union))
    members = [_bounds(notes) for base, _, notes in unwrapped if _classify(base).scalar]
    return {
        kind: loosest(bounds[kind] for bounds in members)
        for kind, loosest in (("ge", min), ("gt", min), ("le", max), ("lt", max))
        if members and all(kind in bounds for bounds in members)
    }


def _bounds(notes: list[Any]) -> dict[str, float]:
    return {
        kind: float(bound)
        for constraint in _flat(notes)
        for kind in ("ge", "gt", "le", "lt")
        if (bound := getattr(constraint, kind, None)) is not None and math.isfinite(bound)
    }


def _plain(choice: Any) -> Any:
    return choice.value if isinstance(choice, Enum) else choice


def _label(choice: Any) -> str:
    plain = _plain(choice)
    return "" if plain is None else score_text(str(plain))


def _same(value: Any, choice: Any) -> bool:
    # pandas' NA and numpy's arrays answer == with something that is neither true nor false.
    equal = plain_value(value == choice) is True
    return equal and isinstance(value, bool) == isinstance(choice, bool)
