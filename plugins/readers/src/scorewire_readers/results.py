"""What the readers share: ids, names, subjects, and the count of what gives no score."""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count
from typing import Any
from uuid import UUID, uuid5

from scorewire import InvalidOption, Score, typed_value

logger = logging.getLogger("scorewire.readers")

# Backends keep the ids, so neither this nor what is hashed with it may change.
_NAMESPACE = UUID("3d6a1c52-98e7-4f0b-b2c4-7e15a0d9c863")
_RESERVED = ("actor", "confidence", "evaluator", "feedback_type", "version", "workspace_id")
_MAX_SOURCE = 200


def score(about: Sequence[Any], name: str, value: bool | float | str, **parts: Any) -> Score:
    """`about` tells the judged thing from all others. Text is a category unless `parts` say."""
    typed = typed_value(value, parts.pop("data_type", "CATEGORICAL"))
    return Score(id=str(uuid5(_NAMESPACE, json.dumps([*about, name]))), name=name, **typed, **parts)


def refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise InvalidOption(f"this reader takes no options; leave out {', '.join(options)}")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def moment(text: str | None) -> datetime | None:
    if not text:
        return None
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def distinct(name: str, taken: set[str]) -> str:
    """Takes the name. A repeated one gains `_2`."""
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    taken.add(free := next(each for each in names if each not in taken))
    return free


def subjects(cases: Iterable[tuple[str | None, Any]]) -> list[str]:
    """From each case's name and input, a subject that is the same in every run.

    A digest of the input stands in for a missing name, and tells apart cases that share one.
    """
    digested = [(name, digest(given)) for name, given in cases]
    inputs = defaultdict(set)
    for name, given in digested:
        inputs[name].add(given)
    return [
        name if name and len(inputs[name]) == 1 else f"{name or 'test'} {given}"
        for name, given in digested
    ]


def source_of(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Settings as a score's source. `prefix` goes before a name that Scorewire has a use for."""
    source = {}
    for name, value in settings.items():
        if value not in (None, ""):
            text = value if isinstance(value, str) else json.dumps(value)
            if len(text) > _MAX_SOURCE:
                text = f"{text[: _MAX_SOURCE - 16]}... {digest(text)}"
            source[prefix + name if name in _RESERVED else name] = text
    return source


def report(skipped: Counter[str]) -> None:
    """Without the errors' messages, which may quote what was judged."""
    for what, number in skipped.items():
        if number:
            logger.warning("No score for %s: %s.", what, f"{number:,}")
