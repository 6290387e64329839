"""Making users' text and data safe to hash, store and send."""

import math
from typing import Any

from scorewire.errors import InvalidValue

MAX_TEXT = 500
MAX_EXPLANATION = 10_000
_MAX_NESTING = 100
PANDAS_GAPS = ("NAType", "NaTType")


def clean_text(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 cannot hold, with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def score_text(text: str) -> str:
    """Text as a backend takes it: clean, and at most `MAX_TEXT` characters."""
    return clean_text(text[: 2 * MAX_TEXT])[:MAX_TEXT]


def explanation_text(text: str | None) -> str | None:
    """An empty explanation is none."""
    return clean_text(text) if text else None


def plain_value(value: Any) -> Any:
    """Python's own bool, number or text for one of numpy's, and anything else as it is."""
    is_scalar = type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0
    if is_scalar and value.dtype.kind in "biufU":
        return value.item()
    return value


def clean_json(data: Any, _depth: int = 0) -> Any:
    """JSON data with clean text, and with null for NaN and infinity, as Pydantic writes them."""
    if isinstance(data, str):
        return clean_text(data)
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if _depth > _MAX_NESTING:
        raise InvalidValue(f"the data is nested more than {_MAX_NESTING} levels deep; flatten it")
    if isinstance(data, dict):
        return {clean_json(key): clean_json(item, _depth + 1) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [clean_json(item, _depth + 1) for item in data]
    if data is None or isinstance(data, int):
        return data
    if type(data).__name__ in PANDAS_GAPS:
        raise InvalidValue(f"the data holds {data}; use None for no value")
    plain = plain_value(data)
    return clean_json(plain) if isinstance(plain, float) else plain
