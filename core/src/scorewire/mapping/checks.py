"""The rules for each part of a score, shared by everything that makes one."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn, Self
from uuid import UUID

from scorewire.errors import InvalidValue
from scorewire.mapping.text import PANDAS_GAPS, clean_text, plain_value

HEX_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")
_HEX_SPAN_ID = re.compile(r"[0-9a-fA-F]{16}")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}", re.IGNORECASE)
# What JavaScript and Python print for a missing id, and what OpenTelemetry gives outside a span.
_NO_ID = frozenset({"undefined", "null", "None"})
NO_TRACE_ID = _NO_ID | {"0" * 32, str(UUID(int=0))}
_NO_SPAN_ID = _NO_ID | {"0" * 16, "0", str(UUID(int=0))}  # Datadog's tracer gives "0"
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


def wrong_kind(value: object, what: str, wanted: str, cure: str = "") -> InvalidValue:
    kind = type(value).__name__
    if kind in PANDAS_GAPS or (isinstance(value, float) and math.isnan(value)):
        return InvalidValue(f"{what} must be {wanted}, not {value}; use None for no value")
    return InvalidValue(f"{what} must be {wanted}, not {kind}{cure}")


def checked_text(text: object, what: str) -> str:
    if type(text) is str and text.isascii():
        return text
    if isinstance(text, str):
        # str.__str__ gives the plain text of a subclass, such as an enum's member.
        return clean_text(str.__str__(text))
    if isinstance(text, UUID):
        return str(text)
    raise wrong_kind(text, what, "a string", "; use str()")


def checked_name(text: object, what: str) -> str:
    if name := checked_text(text, what):
        return name
    raise InvalidValue(f"{what} must not be empty")


def checked_number(number: object, what: str) -> float:
    if isinstance(number, bool) or not isinstance(number, (int, float, Decimal, Real)):
        raise wrong_kind(number, what, "a number")
    try:
        result = float(number)
    except (OverflowError, ValueError):
        result = math.inf
    if not math.isfinite(result):
        raise InvalidValue(f"{what} must be finite, not NaN or infinity; use None for no value")
    return result


def trace_text(trace_id: object) -> str | None:
    """A trace id from any form that code has in hand. A placeholder stays one."""
    text = _id_text(trace_id, "trace_id", 32)
    if text and len(text) == 55 and (traceparent := _TRACEPARENT.fullmatch(text)):
        return traceparent[1]
    return text


def real_span(span_id: object) -> str | None:
    if span_id is None:
        return None
    text = _id_text(span_id, "span_id", 16)
    return None if text in _NO_SPAN_ID else text


def real_session(session_id: object) -> str | None:
    text = None if session_id is None else checked_text(session_id, "session_id")
    return None if text in _NO_ID else text


def _id_text(given: object, what: str, digits: int) -> str | None:
    if given is None:
        return None
    if isinstance(given, (str, UUID)):
        return checked_text(given, what) or None
    number = plain_value(given)
    if isinstance(number, bool) or not isinstance(number, int):
        raise wrong_kind(number, what, "a string, an int or a UUID")
    if not 0 <= number < 16**digits:
        raise InvalidValue(f"{what} as an int must be from 0 to 2**{4 * digits} - 1")
    return f"{number:0{digits}x}"


def checked_target(
    trace_id: object, span_id: object, session_id: object, *, may_be_lost: bool = False
) -> Target:
    """The target of a new write, in which a placeholder such as "undefined" counts as no id.

    If placeholders were all there was, that is refused, unless the target `may_be_lost`.
    """
    trace, span, session = trace_text(trace_id), real_span(span_id), real_session(session_id)
    if not (session or may_be_lost):
        if trace in NO_TRACE_ID:
            cause = "OpenTelemetry gives zeros when no span is current"
            raise InvalidValue(
                f"the trace_id {trace!r} means that there is no trace"
                f"{'' if trace in _NO_ID else f' ({cause})'}; give a real one, or a session_id"
            )
        if trace is None and session_id in _NO_ID:
            raise InvalidValue(
                f"the session_id {session_id!r} means that there is no session; "
                "give a real one, or a trace_id"
            )
    if trace in NO_TRACE_ID:
        trace = span = None
    return _well_formed(trace, span, session)


def target_as_given(trace_id: object, span_id: object, session_id: object) -> Target:
    """The target of something stored, which may be a placeholder or a whole `traceparent`."""
    return _well_formed(
        None if trace_id is None else checked_text(trace_id, "trace_id"),
        None if span_id is None else checked_text(span_id, "span_id"),
        None if session_id is None else checked_text(session_id, "session_id"),
    )


def _well_formed(trace: str | None, span: str | None, session: str | None) -> Target:
    """OpenTelemetry's hex ids are lower-cased, others are kept, and an empty id counts as none."""
    if trace and not trace.islower() and HEX_TRACE_ID.fullmatch(trace):
        trace = trace.lower()
    if span and _HEX_SPAN_ID.fullmatch(span):
        span = span.lower()
    elif span and (" " in span or not span.isprintable()):
        raise InvalidValue(
            f"span_id must be an id without spaces or control characters, not {span[:40]!r}"
        )
    if span and not trace:
        raise InvalidValue("a span_id needs its trace_id; give both")
    return trace or None, span or None, session or None


def checked_timestamp(timestamp: object, what: str = "timestamp") -> datetime | None:
    if timestamp is None:
        return None
    if not isinstance(timestamp, datetime) or timestamp != timestamp:  # pandas' NaT
        raise wrong_kind(timestamp, what, "a datetime")
    if timestamp.utcoffset() is None:
        raise InvalidValue(f"{what} is naive; give it a timezone, as in datetime.now(UTC)")
    if not 1 < timestamp.year < 9999:  # the first and last years overflow when moved to UTC
        raise InvalidValue(f"{what}'s year {timestamp.year} is out of range")
    return timestamp


def checked_source(source: object, reserved: tuple[str, ...] = METADATA_KEYS) -> FrozenDict:
    if source is NO_SOURCE:
        return NO_SOURCE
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
