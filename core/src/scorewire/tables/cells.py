"""A cell as the value that a field needs. Errors read on from the cell's text."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

from scorewire.errors import InvalidValue
from scorewire.mapping.fields import ModelField, model_fields
from scorewire.tables.numbers import NumberFormat
from scorewire.tables.objects import parse_json

GAPS = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null"})
"""What R, spreadsheets, pandas and databases write for a missing value."""
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "1,0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "0.0", "0,0"), False
)
_OPENINGS = ("[", "{", "('", '("', "()", "set()")
_ANSWER_KEYS = ("rating", "number", "choices", "selected")
_MAX_PYTHON_LITERAL = 50_000  # its syntax tree takes hundreds of times its size
_PYTHON_STRING = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s+(?=['"]))?""")


def as_text(cell: Any) -> str:
    """JSON's numbers and booleans are read as their text would be, so one set of rules serves."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, InvalidValue):  # the reader could not tell what the cell holds
        raise InvalidValue(str(cell))
    if not isinstance(cell, int | float):
        raise InvalidValue("is a list or an object; write a single value")
    return repr(cell).lower()


def is_filled(field: ModelField, cell: Any) -> bool:
    """`null` is None, as for `give`, except in a text or a list that cannot be None."""
    if cell is not None:
        return bool(cell != "")
    return field.optional or field.reads_own_input or field.data_type not in ("TEXT", None)


def read_field(field: ModelField, cell: Any, numbers: NumberFormat, *, ask_type: bool) -> Any:
    """With `ask_type`, a field that has a validator of its own gets the cell as it is written."""
    if ask_type and field.reads_own_input:
        return _as_written(field, cell, numbers)
    if cell is None or _is_gap(field, cell):
        return None
    if field.data_type is None:
        return _compound(field, cell, numbers, ask_type)
    if field.data_type == "TEXT":
        return as_text(cell)
    cell = _unwrapped(field, cell)
    text = as_text(cell).strip()
    for label, non_answer in field.non_answers.items():
        if _folded(label) == _folded(text):
            return non_answer
    if field.data_type == "BOOLEAN":
        if (answer := _BOOLEANS.get(text.lower())) is None:
            raise InvalidValue("is neither yes nor no; write yes, no, true, false, 1 or 0")
        return answer
    if field.data_type == "CATEGORICAL":
        return _choice(field, text, numbers)
    if field.scalar is int and text.isdecimal() and text.isascii() and len(text) < 100:
        return int(text)
    number = numbers.read(text if isinstance(cell, str) else cell, whole=field.scalar is int)
    if field.scalar is not int:
        return number if field.scalar is Decimal else float(number)
    if number != number.to_integral_value():
        raise InvalidValue("is not a whole number; correct it")
    return int(number)


def fill_required(fields: Sequence[ModelField], values: dict[str, Any]) -> list[str]:
    """Gives each required field that is empty its empty value, and names those that have none."""
    lacking = []
    for field in fields:
        if field.name in values:
            if field.nested and isinstance(inner := values[field.name], dict):
                lacks = fill_required(model_fields(field.nested), inner)
                lacking += [f"{field.name}.{name}" for name in lacks]
        elif not field.required:
            continue
        elif field.optional or field.items or field.data_type == "TEXT":
            values[field.name] = None if field.optional else [] if field.items else ""
        else:
            lacking.append(field.name)
    return lacking


def _is_gap(field: ModelField, cell: Any) -> bool:
    """Whether the cell says that it is empty, where it can mean nothing else."""
    if not (field.optional and isinstance(cell, str) and (text := cell.strip()) in GAPS):
        return False
    choices = (*(field.items or field).categories, *field.non_answers)
    may_be_text = field.data_type in ("TEXT", None) and not (field.items or field.nested)
    return not may_be_text and _folded(text) not in map(_folded, choices)


def _as_written(field: ModelField, cell: Any, numbers: NumberFormat) -> Any:
    """Only the file's own notation is taken off: its decimal mark, and JSON inside a cell."""
    if not isinstance(cell, str | InvalidValue):
        return cell
    text = as_text(cell)
    if field.data_type == "NUMERIC":
        return numbers.respelt(text, whole=field.scalar is int)
    return text if field.data_type else literal(text)


def _unwrapped(field: ModelField, cell: Any) -> Any:
    """An answer without what labelling tools put around it, as in `[{"rating": 4}]`."""
    value = cell
    if isinstance(cell, str):
        if not cell.startswith(_OPENINGS) or cell in (field.items or field).categories:
            return cell
        value = literal(cell)
    while isinstance(value, list | dict) and len(value) == 1:
        [only] = value
        if isinstance(value, dict) and only in (field.name, *_ANSWER_KEYS):
            value = value[only]
        elif isinstance(value, list) and (isinstance(only, dict) or not field.items):
            value = only
        else:
            break
    return value


def _compound(field: ModelField, cell: Any, numbers: NumberFormat, ask_type: bool) -> Any:
    """What is scored inside a list or a model is read as a cell is. Pydantic reads the rest."""

    def inner(part: ModelField, item: Any) -> Any:
        try:
            return read_field(part, item, numbers, ask_type=ask_type)
        except InvalidValue as error:
            raise InvalidValue(f"holds {item!r:.60}, which {error}") from None

    if field.items:
        ticked = _unwrapped(field, cell)
        if not isinstance(ticked, list | tuple | set):
            ticked = _choice_in_list(tuple(field.items.categories)).findall(as_text(ticked))
        return [inner(field.items, item) for item in ticked if str(item).strip()]
    value = literal(as_text(cell)) if isinstance(cell, str | InvalidValue) else cell
    if field.nested and isinstance(value, dict):
        known = {name: f for f in model_fields(field.nested) for name in (f.name, *f.aliases)}
        return {key: item for key, item in value.items() if key not in known} | {
            known[key].name: inner(known[key], item)
            for key, item in value.items()
            if key in known and is_filled(known[key], item)
        }
    return value


@lru_cache(maxsize=1024)
def _choice_in_list(labels: tuple[str, ...]) -> re.Pattern[str]:
    """A choice may hold a separator itself, so the longest that fits is taken."""
    known = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.compile(rf"\s*+({known}|[^,;|]*+)\s*+(?:[,;|]|\Z)", re.IGNORECASE)


def literal(text: str) -> Any:
    """A collection as JSON, Python or numpy writes it. Any other text stays text."""
    if not text.startswith(_OPENINGS):
        return text
    try:
        return parse_json(text)
    except InvalidValue:
        raise
    except ValueError:
        if len(text) > _MAX_PYTHON_LITERAL:
            return text
    # numpy puts no comma between strings, and Python would join them.
    with_commas = _PYTHON_STRING.sub(lambda match: match[1] + ("," if match[2] else ""), text)
    unreadable = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
    with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(with_commas)
    return text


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
