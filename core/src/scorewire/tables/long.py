"""Gathering the rows of a long file, which each hold one field, into one entry for each piece."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_target
from scorewire.tables.columns import TARGET
from scorewire.tables.rows import SAME_UNDER_ACTOR, Entry


def piece_of(entry: Entry, keys: Sequence[str]) -> str | None:
    """What all the rows of one piece share. None if this row does not say it clearly."""
    unclear = ("", "actor", *TARGET, "trace_id or session_id", *keys)
    if not entry.causes.keys().isdisjoint(unclear):
        return None
    try:
        target = checked_target(*map(entry.own.get, TARGET))
    except InvalidValue as error:
        entry.blame(error)
        return None
    entry.own.update(zip(TARGET, target, strict=True))
    placed = ("trace_id", "span_id") if entry.own["trace_id"] else TARGET
    return repr([entry.own.get(name) for name in ("actor", *placed, *keys)])


def merge(entries: Iterable[Entry], unit: str, is_anonymous: Callable[[Entry], bool]) -> Entry:
    """The last row for a field stands, and the earliest time. Other columns must agree."""
    entries = iter(entries)
    merged = next(entries)
    merged.origins[str(merged.row.field)] = merged.row
    for entry in entries:
        merged.rows += 1
        field = str(entry.row.field)
        if earlier := merged.origins.get(field):
            if is_anonymous(entry):
                entry.causes.setdefault(field, SAME_UNDER_ACTOR.format(f"{unit} {earlier.line}"))
            merged.superseded += 1
            merged.first_superseded = merged.first_superseded or (earlier.line, entry.row.line)
            merged.values.pop(field, None)
        if times := [e.own.pop("timestamp") for e in (merged, entry) if "timestamp" in e.own]:
            merged.own["timestamp"] = min(times)
        for name in _add(merged.own, entry.own) + _add(merged.values, entry.values):
            cause = f"it differs from an earlier {unit} of the same piece; make them agree"
            entry.causes.setdefault(name, cause)
        for name in {field, *entry.causes} - merged.causes.keys():
            merged.origins[name] = entry.row
        merged.causes = entry.causes | merged.causes
    return merged


def _add(known: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Returns the names on which the two disagree."""
    known.update({name: value for name, value in new.items() if known.get(name) is None})
    return [name for name, value in new.items() if value is not None and known[name] != value]
