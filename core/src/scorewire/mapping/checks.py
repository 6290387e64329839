"""The rules for each part of a score, shared by everything that makes one."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn, Self

from scorewire.errors import InvalidValue
from scorewire.mapping.text import clean_text

HEX_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")
_HEX_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")
METADATA_KEYS = ("evaluator", "version", "confidence")

Target = tuple[str | None, str | None, str | None]
"""A trace id, a span id and a session id."""


class FrozenDict(dict[str, Any]):
    """A read-only dict. Unlike `MappingProxyType`, it can be pickled and hashed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is read-only")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Any]]]:
        return type(self), (dict(self),)


NO_SOURCE = FrozenDict()


def checked_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise InvalidValue(f"{what} must be a string, not {type(text).__name__}; use str()")
    # str.__str__ gives the plain text of a subclass, such as an enum's member.
    return clean_text(str.__str__(text))


def checked_name(text: object, what: str) -> str:
    if text == "":
        raise InvalidValue(f"{what} must not be empty")
    return checked_text(text, what)


def checked_number(number: object, what: str) -> float:
    if isinstance(number, bool) or not isinstance(number, int | float | Decimal | Real):
        raise InvalidValue(f"{what} must be a number, not {type(number).__name__}")
    try:
        result = float(number)
    except (OverflowError, ValueError):
        result = math.inf
    if not math.isfinite(result):
        raise InvalidValue(f"{what} must be finite, not NaN or infinity; use None for no value")
    return result


def checked_target(trace_id: object, span_id: object, session_id: object) -> Target:
    """Hex ids are lower-cased, and an empty id counts as none."""
    trace = None if trace_id is None else checked_text(trace_id, "trace_id") or None
    span = None if span_id is None else checked_text(span_id, "span_id").lower() or None
    session = None if session_id is None else checked_text(session_id, "session_id") or None
    if trace and not trace.islower() and HEX_TRACE_ID.fullmatch(trace):
        trace = trace.lower()
    if span and not _HEX_SPAN_ID.fullmatch(span):
        raise InvalidValue(f"span_id must be 16 hex digits, not {span[:40]!r}")
    if span and not trace:
        raise InvalidValue("a span_id needs its trace_id; give both")
    return trace, span, session


def checked_timestamp(timestamp: object) -> datetime | None:
    if timestamp is None:
        return None
    if not isinstance(timestamp, datetime):
        raise InvalidValue(f"timestamp must be a datetime, not {type(timestamp).__name__}")
    if timestamp.utcoffset() is None:
        raise InvalidValue("timestamp is naive; give it a timezone, as in datetime.now(UTC)")
    if not 1 < timestamp.year < 9999:  # the first and last years overflow when moved to UTC
        raise InvalidValue(f"timestamp's year {timestamp.year} is out of range")
    return timestamp


def checked_source(source: object, reserved: tuple[str, ...] = METADATA_KEYS) -> FrozenDict:
    if not isinstance(source, Mapping):
        raise InvalidValue(f"source must be a mapping of strings, not {type(source).__name__}")
    for key in reserved:
        if key in source:
            raise InvalidValue(f"the source key {key!r} is reserved; call it something else")
    return FrozenDict(
        {
            checked_text(key, "a source key"): checked_text(text, f"source[{key!r}]")
            for key, text in source.items()
        }
    )
