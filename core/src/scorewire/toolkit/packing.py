"""Getting a whole score back from a backend that has no field for some of its parts."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from scorewire.mapping.score import Score

_KEY = "scorewire.score"
_PACKED = {"id", "data_type", "trace_id", "span_id", "session_id", "timestamp", "subject"}
_LONGEST_LABEL = 64


def pack_metadata(score: Score) -> dict[str, str]:
    """The score's metadata as text, and a key for its id, data type, target, time and subject."""
    metadata = {key: str(value) for key, value in score.metadata.items()}
    return metadata | {_KEY: score.model_dump_json(include=_PACKED, exclude_none=True)}


def unpack_metadata(packed: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metadata and the fields that `pack_metadata` took; both empty if it did not write it."""
    metadata = dict(packed)
    try:
        fields = from_json(metadata.pop(_KEY))
    except (KeyError, TypeError, ValueError):
        return {}, {}
    if not isinstance(fields, dict) or not isinstance(fields.get("id"), str):
        return {}, {}
    with suppress(KeyError, TypeError, ValueError):
        metadata["confidence"] = float(metadata["confidence"])
    return metadata, {name: fields[name] for name in fields.keys() & _PACKED}


def typed_value(value: Any, data_type: str | None = None) -> dict[str, Any]:
    """A score's `value` and `data_type`. The value decides if `data_type` does not fit it."""
    if isinstance(value, bool) or (data_type == "BOOLEAN" and value in (0, 1)):
        return {"value": bool(value), "data_type": "BOOLEAN"}
    if not isinstance(value, str):
        data_type = "NUMERIC"
    elif data_type not in ("CATEGORICAL", "TEXT"):
        data_type = "CATEGORICAL" if len(value) <= _LONGEST_LABEL else "TEXT"
    return {"value": value, "data_type": data_type}
