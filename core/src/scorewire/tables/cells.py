"""A cell's text as the value that a field or an id needs. Errors read on from the cell's text."""

import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from typing import Any

from scorewire.errors import InvalidValue
from scorewire.mapping.fields import ModelField
from scorewire.tables.numbers import NumberFormat

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0", "0,0"), False
)
_ROUNDED_BY_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d+")
_PLACEHOLDER = re.compile(r"#?n/?a|null|none|nan|undefined|[-\u2013\u2014]+|#[a-z/0]+[!?]", re.I)


def as_text(cell: Any) -> str:
    """JSON's numbers and booleans are read as their text would be, so one set of rules serves."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | dict):
        raise InvalidValue("is a list or an object; write a single value")
    return json.dumps(cell)


def read_id(cell: Any) -> str:
    text = as_text(cell).strip()
    if isinstance(cell, float) or _ROUNDED_BY_SPREADSHEET.fullmatch(text):
        raise InvalidValue("looks like an id that was rounded as a number; save the column as text")
    return text


def read_target(cell: Any) -> str:
    """Unlike a person, who may be called Nan, no trace or session is called as a gap is."""
    text = read_id(cell)
    if _PLACEHOLDER.fullmatch(text):
        raise InvalidValue("stands for a missing value; write the id, or leave the cell empty")
    return text


def read_field(field: ModelField, cell: Any, numbers: NumberFormat) -> Any:
    if field.data_type is None:
        return _unscored(cell)
    text = as_text(cell)
    if field.data_type == "TEXT":
        return text
    text = text.strip()
    if field.data_type == "BOOLEAN":
        if (answer := _BOOLEANS.get(text.lower())) is None:
            raise InvalidValue("is neither yes nor no; write yes, no, true, false, 1 or 0")
        return answer
    if field.data_type == "CATEGORICAL":
        return _choice(field, text, numbers)
    number = numbers.read(text, whole=field.scalar is int)
    if field.scalar is not int:
        return number if field.scalar is Decimal else float(number)
    if number != number.to_integral_value():
        raise InvalidValue("is not a whole number; correct it")
    return int(number)


def _unscored(cell: Any) -> Any:
    """Lists and nested models are written as JSON. Pydantic reads the rest."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _choice(field: ModelField, text: str, numbers: NumberFormat) -> Any:
    categories = field.categories
    if text in categories:
        return categories[text]
    matches = [label for label in categories if _means(categories[label], label, text, numbers)]
    if len(matches) == 1:
        return categories[matches[0]]
    if matches:
        raise InvalidValue(f"may be {' or '.join(matches)}; spell it exactly")
    raise InvalidValue(f"is not one of {', '.join(categories)}; correct it")


def _means(choice: Any, label: str, text: str, numbers: NumberFormat) -> bool:
    if isinstance(choice, Enum):
        if _folded(choice.name) == _folded(text):
            return True
        choice = choice.value
    if isinstance(choice, bool):
        return _BOOLEANS.get(text.lower()) is choice
    if isinstance(choice, int | float):
        with suppress(InvalidValue):
            return float(numbers.read(text)) == choice
        return False
    return _folded(label) == _folded(text)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()
