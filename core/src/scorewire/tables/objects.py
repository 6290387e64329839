"""Reading JSON objects, one to a line or in an array."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, TextIO

from scorewire.errors import InvalidFile, InvalidValue
from scorewire.tables.records import MAX_ROW, MAX_VALUES, Record, Table, lines_of, too_long

_MAX_DEPTH = 100
_CHUNK = 250_000
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?')
_BRACKET = re.compile(r"[][{}]")
_TO_NEXT_BRACKET = re.compile(r'(?:[^][{}"]++|"[^"\\]*+(?:\\.[^"\\]*+)*+")*+[][{}]')
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
_BETWEEN_ITEMS = " \t\n\ufeff,"


def read_json_lines(file: TextIO) -> Table:
    return Table(json_records(enumerate(lines_of(file), 1), "; write one per line"), typed=True)


def read_json_items(file: TextIO) -> Table:
    """The objects of an array, or indented ones that follow each other, as jq prints them."""
    return Table(json_records(enumerate(_items(file), 1), "; correct it"), unit="item", typed=True)


def parse_json(text: str) -> Any:
    """Raises `InvalidValue` for JSON past a limit, and `ValueError` for what is not JSON."""
    if text.count("[") + text.count("{") > _MAX_DEPTH or len(text) > MAX_VALUES:
        _check_limits(text)
    return _DECODER.decode(text)


def _check_limits(text: str) -> None:
    bare, strings = _STRING.subn("", text, count=2 * MAX_VALUES)  # a value, and its key
    if strings == 2 * MAX_VALUES or sum(map(bare.count, ",[{")) > MAX_VALUES:
        raise InvalidValue(f"holds more than {MAX_VALUES:,} values; pick its rows with --jq")
    depths = accumulate(_STEP[bracket[0]] for bracket in _BRACKET.finditer(bare))
    if max(depths, default=0) > _MAX_DEPTH:
        raise InvalidValue(f"is nested more than {_MAX_DEPTH} levels deep; flatten it")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        raise ValueError("a key is repeated")
    try:
        "".join(parsed).encode()
    except UnicodeError:
        raise InvalidValue("has a key with half of a surrogate pair; correct the key") from None
    return parsed


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=lambda name: None if name == "NaN" else float(name)
)


def json_records(texts: Iterable[tuple[int, str]], cure: str) -> Iterator[Record]:
    for number, text in texts:
        if not text or text.isspace():
            continue
        try:
            parsed = parse_json(text)
        except InvalidValue as error:
            yield Record(number, (), (), f"it {error}")
        except ValueError as error:
            cause = getattr(error, "msg", error)
            yield Record(number, (), (), f"it is not one JSON object ({cause}){cure}")
        else:
            if not isinstance(parsed, dict):
                yield Record(number, (), (), f"it is not a JSON object{cure}")
            elif parsed:
                yield Record(number, tuple(parsed), list(parsed.values()))


def _items(file: TextIO) -> Iterator[str]:
    """Each outermost object's text. Only brackets are matched, so the file is never held whole."""
    text, start, end = "", 0, 0
    number, depth, in_array = 1, 0, False
    while chunk := file.read(_CHUNK):
        text, start, end = text[start:] + chunk, 0, end - start
        while match := _TO_NEXT_BRACKET.match(text, end):
            end = match.end()
            bracket = text[end - 1]
            if depth:
                depth += _STEP[bracket]
                if not depth:
                    if end - start > MAX_ROW:
                        raise too_long(f"item {number}")
                    yield text[start:end]
                    start, number = end, number + 1
            elif text[start : end - 1].strip(_BETWEEN_ITEMS) or bracket not in "{" + "[]"[in_array]:
                raise InvalidFile(f"item {number} is not a JSON object; write an array of objects")
            elif bracket == "{":
                start, depth = end - 1, 1
            else:
                start, in_array = end, not in_array
        if len(text) - start > MAX_ROW:
            raise too_long(f"item {number}")
    if in_array or text[start:].strip(_BETWEEN_ITEMS):
        raise InvalidFile(
            f"the JSON breaks off at item {number}; check its quotes and brackets, "
            "and that the file is whole"
        )
