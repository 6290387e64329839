"""What a type's author writes in `Annotated` to change how a field is scored."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any, get_origin

from pydantic import GetCoreSchemaHandler, SerializerFunctionWrapHandler
from pydantic_core import CoreSchema, core_schema

from scorewire.mapping.annotations import unwrap


@dataclass(frozen=True, init=False)
class Explains:
    """Marks a text field as the explanation of the named fields' scores, or of every score."""

    fields: tuple[str, ...]

    def __init__(self, *fields: str) -> None:
        if not all(isinstance(field, str) for field in fields):
            raise TypeError('Explains() takes the names of fields, as in Explains("a", "b")')
        object.__setattr__(self, "fields", fields)


@dataclass(frozen=True)
class Scored:
    """Marks a collection of choices, a nested model or a computed field as giving scores."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        # A set's order differs between processes, which would make equal judgements look unequal.
        schema = handler(source)
        if get_origin(unwrap(source)[0]) in (set, frozenset, Set):
            in_order = core_schema.wrap_serializer_function_ser_schema(
                _in_order, schema=schema, when_used="json-unless-none"
            )
            return {**schema, "serialization": in_order}
        return schema


def _in_order(choices: Any, serialize: SerializerFunctionWrapHandler) -> list[Any]:
    return sorted(serialize(choices), key=str)
