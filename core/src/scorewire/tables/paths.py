"""Following a path, such as `data.chat` or `votes.0.user`, into a cell."""

from typing import Any

from scorewire.errors import InvalidValue
from scorewire.tables.cells import literal
from scorewire.tables.records import Note


def follow(value: Any, path: str, steps: str, note: Note) -> Any:
    """What lies at `steps`, the end of `path`, or "" if nothing does.

    Raises `InvalidValue` where the value has another shape than the path expects.
    """
    if isinstance(value, InvalidValue):
        raise value
    if not steps:
        return value
    value = literal(value) if isinstance(value, str) else value
    if value in (None, "", [], {}):
        return ""
    if isinstance(value, dict):
        keys = [key for key in value if f"{steps}.".startswith(f"{key}.")]  # a key may hold dots
        if not keys:
            note(f"Some rows have nothing at {path}, which is read as empty; --jq reshapes rows.")
            return ""
        key = max(keys, key=lambda key: len(str(key)))
        return follow(value[key], path, steps[len(str(key)) + 1 :], note)
    step, _, rest = steps.partition(".")
    if not (isinstance(value, list) and step.removeprefix("-").isdecimal()):
        raise InvalidValue(f"has no part {step!r} in this row; give the rows one shape with --jq")
    if len(value) > 1:
        listed = path.removesuffix(f".{steps}")
        note(f"Some rows have several items in {listed}; to read each as a row, use --jq.")
    is_there = -len(value) <= int(step) < len(value)
    return follow(value[int(step)], path, rest, note) if is_there else ""
