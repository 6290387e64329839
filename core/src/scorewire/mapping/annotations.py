"""Seeing through what wraps a type: `| None`, `Annotated`, `NewType` and aliases."""

from collections.abc import Sequence
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin

from pydantic import BeforeValidator, PlainValidator, WrapValidator


def unwrap(annotation: Any) -> tuple[Any, bool, list[Any]]:
    """The wrapped type, whether None is allowed, and the `Annotated` notes, innermost first."""
    optional = False
    notes: list[Any] = []
    while True:
        arguments = get_args(annotation)
        if get_origin(annotation) is Annotated:
            annotation, notes = arguments[0], [*arguments[1:], *notes]
        elif len(members := union_members(annotation)) == 1:
            annotation, optional = members[0], True
        elif isinstance(annotation, NewType):
            annotation = annotation.__supertype__
        elif hasattr(annotation, "__value__"):  # a `type` alias, perhaps with arguments
            annotation = _alias_value(annotation)
        else:
            return annotation, optional or NoneType in arguments, notes


def union_members(annotation: Any) -> list[Any]:
    """A union's members other than None. Anything else has none."""
    if get_origin(annotation) not in (Union, UnionType):
        return []
    return [member for member in get_args(annotation) if member is not NoneType]


def has_input_validator(annotation: Any, notes: Sequence[Any], outer: tuple[Any, ...] = ()) -> bool:
    """Whether code of the user's reads the input of this type, or of a member or an item of it."""
    base, _, own_notes = unwrap(annotation)
    if any(
        isinstance(note, BeforeValidator | PlainValidator | WrapValidator)
        for note in (*notes, *own_notes)
    ):
        return True
    if isinstance(base, type) and issubclass(base, Enum):
        return base._missing_.__module__ != "enum"
    return base not in outer and any(
        has_input_validator(part, (), (*outer, base)) for part in get_args(base)
    )


def _alias_value(alias: Any) -> Any:
    arguments = dict(zip(alias.__type_params__, get_args(alias), strict=False))
    value = alias.__value__
    if arguments and (parameters := getattr(value, "__parameters__", ())):
        return value[tuple(arguments.get(parameter, Any) for parameter in parameters)]
    return next((given for parameter, given in arguments.items() if parameter is value), value)
