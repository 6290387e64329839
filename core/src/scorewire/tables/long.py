"""Gathering the rows of a long file, which each hold one field, into one entry a judgement."""

from collections.abc import Callable, Iterable, Sequence

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_target
from scorewire.tables.columns import TARGET
from scorewire.tables.rows import SAME_UNDER_ACTOR, Entry

_DIFFERS = (
    "it differs from an earlier {} of the same judgement; make them agree, "
    "or, if it comments on its own row, mark its field Explains()"
)


def judgement_of(entry: Entry, keys: Sequence[str]) -> str | None:
    """What all the rows of one judgement share. None if this row does not say it clearly."""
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
    """`entries` come oldest first, and the newest for a field wins. Other columns must agree."""
    entries = iter(entries)
    merged = next(entries)
    rows_of_fields = {str(merged.row.field): merged.row}
    for entry in entries:
        merged.rows += 1
        field = str(entry.row.field)
        if earlier := rows_of_fields.get(field):
            if is_anonymous(entry):
                entry.causes.setdefault(field, SAME_UNDER_ACTOR.format(f"{unit} {earlier.line}"))
            merged.superseded += 1
            merged.first_superseded = merged.first_superseded or (earlier.line, entry.row.line)
            merged.values.pop(field, None)
        rows_of_fields[field] = entry.row
        if entry.comments:
            merged.comments = (merged.comments or {}) | entry.comments
        if "timestamp" in merged.own:
            merged.changed_at = entry.own.pop("timestamp", merged.changed_at)
        for known, new in ((merged.own, entry.own), (merged.values, entry.values)):
            for name, value in new.items():
                if known.get(name) is None:
                    known[name], merged.origins[name] = value, entry.row
                elif value is not None and known[name] != value:
                    entry.causes.setdefault(name, _DIFFERS.format(unit))
        for name in {field, *entry.causes} - merged.causes.keys():
            merged.origins[name] = entry.row
        merged.causes = entry.causes | merged.causes
    return merged
