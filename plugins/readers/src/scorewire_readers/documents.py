"""Loading JSON within limits."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scorewire import InvalidValue, ScorewireError

MAX_DOCUMENT = 250_000_000
_MAX_VALUES = 20_000_000  # each takes far more memory than its text


def check_size(size: int) -> None:
    if size > MAX_DOCUMENT:
        raise InvalidValue("a JSON document may hold 250 MB; save the results in parts")


def load(path: Path) -> Any:
    check_size(path.stat().st_size)
    return parse(path.read_bytes())


def parse(content: bytes) -> Any:
    if sum(map(content.count, b",[{")) > _MAX_VALUES:
        raise InvalidValue(f"a JSON document may hold {_MAX_VALUES:,} values; save it in parts")
    return json.loads(content, parse_float=_number)


def _number(text: str) -> float:
    """`1.0` is 1, so that ids hold for a file that another program saved again."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


@contextmanager
def expecting(what: str) -> Iterator[None]:
    """Whatever goes wrong with a file of another shape, say which file to give instead."""
    try:
        yield
    except ScorewireError:
        raise
    except ValidationError as error:
        problem = error.errors()[0]
        part = "".join(f"{step}: " for step in problem["loc"])
        raise InvalidValue(f"a result cannot be a score ({part}{problem['msg']})") from None
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InvalidValue(f"the file is damaged, or is not {what} ({cause})") from None
