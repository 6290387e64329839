"""A whole judgement as the JSON data that the log keeps."""

from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from scorewire.errors import InvalidValue
from scorewire.mapping.fields import model_fields
from scorewire.mapping.text import clean_json, plain_value

Model = TypeVar("Model", bound=BaseModel)

_WHOLE = {int, bool, type(None)}


def stored_value(judgement: BaseModel) -> Any:
    """Every field but the excluded ones. A value that JSON cannot hold is refused by field."""
    model = type(judgement)
    excluded = _excluded(model)
    try:
        data = judgement.model_dump(mode="json", exclude=excluded, fallback=_plain)
    except (PydanticSerializationError, TypeError, UnicodeDecodeError):
        for name in (*model.model_fields, *model.model_computed_fields):
            try:
                judgement.model_dump(mode="json", include={name}, exclude=excluded, fallback=_plain)
            except (PydanticSerializationError, TypeError, UnicodeDecodeError) as error:
                raise InvalidValue(
                    f"{name} cannot be stored as JSON ({error}); use a plain value, or None "
                    "in place of NA and NaT"
                ) from None
        raise
    if not _is_flat_and_clean(data):
        _sort_sets(judgement, data := clean_json(data))
    return data


def revived(model: type[Model], data: Any) -> Model:
    """Stored data as an instance of its class, which may have changed since."""
    try:
        return model.model_validate_json(to_json(data), by_alias=True, by_name=True)
    except ValidationError as error:
        problems = error.errors(include_input=False)
    for problem in problems:
        if problem["type"] != "extra_forbidden" or not _drop(data, problem["loc"]):
            field = ".".join(map(str, problem["loc"])) or "the whole of it"
            raise InvalidValue(
                f"the stored feedback does not fit {model.__name__}: {field}: {problem['msg']}; "
                "let the class take what was stored (an excluded field needs a default), "
                "or read its scores with find()"
            )
    return revived(model, data)


def _is_flat_and_clean(data: Any) -> bool:
    """As most feedback is, which spares it two walks."""
    if type(data) is not dict:
        return False
    for part in (*data, *data.values()):
        if not (part.isascii() if type(part) is str else type(part) in _WHOLE):
            return False
    return True


def _drop(data: Any, location: tuple[int | str, ...]) -> bool:
    """Take out a stored field that is computed, or that the class has since dropped."""
    *path, name = location
    for step in path:
        with suppress(LookupError, TypeError):  # a union's member is a step too
            data = data[step]
    return isinstance(data, dict) and data.pop(name, data) is not data


def _sort_sets(value: Any, data: Any) -> None:
    """A set's order differs between processes, which would make the same feedback an edit."""
    pairs: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, BaseModel) and value.__pydantic_root_model__:  # slow to import by name
        pairs = [(vars(value)["root"], data)]
    elif isinstance(data, list) and isinstance(value, Collection):
        pairs = zip(value, data, strict=False)
    elif isinstance(data, dict) and isinstance(value, Mapping):
        pairs = zip(value.values(), data.values(), strict=False)
    elif isinstance(data, dict):
        pairs = [
            (getattr(value, _field_name(value, key), None), item)
            for key, item in data.items()
            if isinstance(item, list | dict)
        ]
    for part, item in pairs:
        if isinstance(item, list | dict):
            _sort_sets(part, item)
    if isinstance(value, Set) and isinstance(data, list):
        data.sort(key=to_json)


def _field_name(value: Any, key: str) -> str:
    fields = type(value).model_fields if isinstance(value, BaseModel) else {}
    by_alias = (name for name, info in fields.items() if info.serialization_alias == key)
    return key if key in fields else next(by_alias, key)


@lru_cache(maxsize=1024)
def _excluded(model: type[BaseModel]) -> set[str] | None:
    """Pydantic itself overlooks `exclude=True` inside a union or an alias."""
    return {field.name for field in model_fields(model) if field.excluded} or None


def _plain(value: Any) -> Any:
    if (plain := plain_value(value)) is value:
        raise TypeError(f"it holds a value of type {type(value).__name__}")
    return plain
