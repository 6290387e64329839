"""Keeping metadata as text, though Langfuse reads each value back as JSON if it can."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from scorewire import Score

_COPY = "scorewire.text."
_MAYBE_JSON = re.compile(r'\s*(-?\d+(\.\d+)?([eE][+-]?\d+)?|true|false|null|[\[{"].*)\s*', re.S)
_READS_BACK_THE_SAME = re.compile(r"0|-?[1-9]\d{0,14}|true|false|null")


def texts_that_would_change(scores: Sequence[Score]) -> set[str]:
    """Those of the scores' metadata that would come back changed, as `1.10` does as `1.1`.

    Empty text counts too: it blanks a dropped key, and must blank the key's earlier copy as well.
    """
    texts = {text for score in scores for text in (score.evaluator, score.version) if text}
    texts.update(*[score.source.values() for score in scores])
    return {
        text
        for text in texts
        if not text or (_MAYBE_JSON.fullmatch(text) and not _READS_BACK_THE_SAME.fullmatch(text))
    }


def with_exact_copies(metadata: dict[str, Any], texts: set[str]) -> dict[str, Any]:
    """Adds a copy of each of those texts, behind an apostrophe so that it is never JSON."""
    return metadata | {_COPY + key: f"'{text}" for key, text in metadata.items() if text in texts}


def as_written(parsed: dict[str, Any]) -> dict[str, Any]:
    """Undoes `with_exact_copies`. A copy that a later edit has outdated is ignored."""
    metadata = {key: value for key, value in parsed.items() if not key.startswith(_COPY)}
    for key, value in metadata.items():
        if isinstance(copy := parsed.get(_COPY + key), str):
            with suppress(ValueError, OverflowError, RecursionError):
                if _as_javascript(copy[1:]) == _as_javascript(json.dumps(value)):
                    metadata[key] = copy[1:]
    return metadata


def _as_javascript(text: str) -> Any:
    return json.loads(text, parse_int=float)
