"""A whole judgement as the JSON data that the log keeps."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from scorewire.errors import InvalidValue
from scorewire.mapping.fields import model_fields
from scorewire.mapping.text import clean_json, plain_value


def stored_value(judgement: BaseModel) -> Any:
    """Every field but the excluded ones. A value that JSON cannot hold is refused by field."""
    model = type(judgement)
    excluded = _excluded(model)
    try:
        return clean_json(judgement.model_dump(mode="json", exclude=excluded, fallback=_plain))
    except (PydanticSerializationError, TypeError):
        for name in (*model.model_fields, *model.model_computed_fields):
            try:
                judgement.model_dump(mode="json", include={name}, exclude=excluded, fallback=_plain)
            except (PydanticSerializationError, TypeError) as error:
                raise InvalidValue(
                    f"{name} cannot be stored as JSON ({error}); use a plain value, or None "
                    "in place of NA and NaT"
                ) from None
        raise


@lru_cache(maxsize=1024)
def _excluded(model: type[BaseModel]) -> set[str] | None:
    """Pydantic itself overlooks `exclude=True` inside a union or an alias."""
    return {field.name for field in model_fields(model) if field.excluded} or None


def _plain(value: Any) -> Any:
    if (plain := plain_value(value)) is value:
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return plain
