"""Finding events by actor, trace or session, and pieces' scores by id.

The index follows the log at a distance, since writers of Scorewire 0.1 know nothing of it and a
`give` should not wait for it. Whoever uses it also reads the events that it has yet to reach.
"""

import math
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from scorewire.errors import StorageError
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import (
    PAGE_LENGTH,
    PAGE_SIZE,
    Database,
    StoredEvent,
    digest,
    key_of,
    pages_of_events,
)
from scorewire.workspace.events import holds_recorded_scores
from scorewire.workspace.history import Anchor, History

_LOCK = "index"
_TERMS, _IDS, _POSITION = "terms", "ids", "indexed"
_UNREADABLE = ("unreadable", "")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
CLOSE_ENOUGH = 3 * PAGE_LENGTH
_FEW = 16

Term = tuple[str, str]
"""The name of a filter, and its value."""


def position(transaction: Transaction) -> int:
    row = transaction.get(_POSITION, ["log"]).get("log")
    return 0 if row is None else int(row.text)


def keep_close(database: Database) -> None:
    """Catch up if the rest is too long to read each time."""
    with database.transaction() as transaction:
        head, indexed = transaction.head(), position(transaction)
    if head - indexed > CLOSE_ENOUGH:
        try_to_catch_up(database)


def try_to_catch_up(database: Database, most_pages: float = math.inf) -> None:
    with suppress(StorageError):  # a full or read-only database can still be read, if slowly
        catch_up(database, most_pages)


def catch_up(database: Database, most_pages: float = math.inf) -> None:
    """A page at a time, and prepared outside the lock, so that writers get their turn."""
    head = None
    while (most_pages := most_pages - 1) >= 0:
        with database.transaction() as transaction:
            head = transaction.head() if head is None else head
            after, history = position(transaction), History.read(transaction)
            events = transaction.events(after, 2 * PAGE_LENGTH, PAGE_SIZE) if after < head else []
        if not events:
            return
        terms, ids = _rows(events)
        with database.transaction(_LOCK) as transaction:
            is_as_read = (position(transaction), History.read(transaction)) == (after, history)
            if is_as_read and Anchor.of(*events[-1]).holds(transaction):
                transaction.put(_TERMS, terms)
                transaction.put(_IDS, ids)
                transaction.put(_POSITION, [Row("log", str(events[-1][0]))])


def seqs_with(transaction: Transaction, terms: Iterable[Term], after: int) -> list[int]:
    """The first page of the indexed events after `after` that may hold one of the terms."""
    seqs = set()
    for prefix in map(_prefix, [*terms, _UNREADABLE]):
        for limit in (_FEW, PAGE_LENGTH):
            rows = transaction.scan(_TERMS, _key(prefix, after), limit)
            found = [int(row.key[len(prefix) :], 16) for row in rows if row.key.startswith(prefix)]
            if len(found) < limit:
                break
        seqs.update(found)
    return sorted(seqs)[:PAGE_LENGTH]


def forget(
    transaction: Transaction, old: Iterable[StoredEvent], new: Iterable[StoredEvent]
) -> None:
    """Drop the terms of events that are gone, or that their new texts no longer have."""
    keys = {row.key for row in _rows(old)[0]} - {row.key for row in _rows(new)[0]}
    transaction.remove(_TERMS, sorted(keys))


def indexed_ids(transaction: Transaction, ids: Iterable[str]) -> dict[str, int]:
    """Of those that a piece has had, the seq that removed each, or 0. Pruning keeps these."""
    by_key = {key_of(score_id): score_id for score_id in ids}
    return {by_key[key]: int(row.text) for key, row in transaction.get(_IDS, list(by_key)).items()}


def unindexed_ids(transaction: Transaction, ids: Set[str]) -> dict[str, int]:
    """The same, from the events that the index has yet to reach."""
    events = _mentioning(transaction, position(transaction), ids, recorded=False)
    found = (pair for seq, event in events for pair in _piece_ids(seq, event))
    return {score_id: removed_at for score_id, removed_at in found if score_id in ids}


def is_any_mentioned(transaction: Transaction, after: int, ids: Set[str]) -> bool:
    return any(
        score_id in ids
        for _, event in _mentioning(transaction, after, ids, recorded=True)
        for score_id in [*(s["id"] for s in event.get("scores", ())), *event.get("removed", ())]
    )


def _mentioning(
    transaction: Transaction, after: int, ids: Set[str], *, recorded: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    needles = [to_json(score_id).decode() for score_id in ids] if len(ids) <= _FEW else [""]
    for events in pages_of_events(transaction, after):
        for seq, text in events:
            if any(n in text for n in needles) and (recorded or not holds_recorded_scores(text)):
                with suppress(*_MALFORMED):
                    yield seq, from_json(text)["event"]


def _rows(events: Iterable[StoredEvent]) -> tuple[list[Row], list[Row]]:
    """From plain JSON, which is several times as fast as decoding."""
    keys: list[str] = []
    ids: dict[str, str] = {}
    for seq, text in events:
        try:
            envelope = from_json(text)
            keys += [_key(_prefix(term), seq) for term in _terms(envelope)]
            for score_id, removed_at in _piece_ids(seq, envelope["event"]):
                ids[key_of(score_id)] = str(removed_at)
        except _MALFORMED:
            keys.append(_key(_prefix(_UNREADABLE), seq))
    return (
        [Row(key, "") for key in sorted(set(keys))],
        [Row(key, ids[key]) for key in sorted(ids)],
    )


def _terms(envelope: dict[str, Any]) -> set[Term]:
    event = envelope["event"]
    terms = {("actor", envelope["actor"])}
    for holder in event["scores"] if event["type"] == "scores_recorded" else [event]:
        terms.add(("actor", holder.get("source", {}).get("actor")))
        terms.add(("trace_id", holder.get("trace_id")))
        terms.add(("session_id", holder.get("session_id")))
    return {term for term in terms if term[1]}


def _piece_ids(seq: int, event: dict[str, Any]) -> list[tuple[str, int]]:
    scores = () if event["type"] == "scores_recorded" else event.get("scores", ())
    return [(s["id"], 0) for s in scores] + [(each, seq) for each in event.get("removed", ())]


def _prefix(term: Term) -> str:
    return digest(f"{term[0]}={term[1]}".encode())[:14]


def _key(prefix: str, seq: int) -> str:
    return f"{prefix}{seq:010x}"
