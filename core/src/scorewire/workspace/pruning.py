"""Forgetting old events that every cursor has delivered."""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, cast

from scorewire.errors import StorageError
from scorewire.storage.port import ErasingTransaction, Transaction
from scorewire.workspace import index
from scorewire.workspace.books import LISTS, Books, positions
from scorewire.workspace.database import LOG_LOCK, Database, StoredEvent, events_between, give_way
from scorewire.workspace.events import (
    Envelope,
    Judgement,
    ScoresRecorded,
    decode,
    removals_of,
    rewritten,
)
from scorewire.workspace.history import History
from scorewire.workspace.outdated import OUTDATED, read_outdated
from scorewire.workspace.pieces import piece_of
from scorewire.workspace.states import PIECES, PRUNED, RECORDED, piece_states, recorded_states

logger = logging.getLogger("scorewire.workspace")


@dataclass
class Pruning:
    events: int = 0
    held_back: Counter[str] = field(default_factory=Counter)
    """By cursor, the events that are old enough but that it still owes."""


class _Debt(NamedTuple):
    """What a cursor has yet to deliver: all after a seq, and what its lists point at."""

    after: int
    listed: set[int]


def prune_and_warn(database: Database, before: datetime) -> int:
    pruned = prune(database, before)
    for name, events in pruned.held_back.items():
        logger.warning(
            "the cursor %r holds back %d old events from pruning; let it deliver them "
            "(`scorewire status --cursor` shows what is stuck), or drop it",
            name,
            events,
        )
    return pruned.events


def prune(database: Database, before: datetime, *, in_earnest: bool = True) -> Pruning:
    database.erasing_storage("prune")
    with database.transaction() as transaction:
        horizon = _last_before(transaction, before)
        debts = {name: _debt(Books(transaction, name)) for name in positions(transaction)}
    if in_earnest:
        index.catch_up(database)  # which remembers the ids
    pruning, after = Pruning(), 0
    while after < horizon:
        started = time.monotonic()
        with database.transaction(LOG_LOCK if in_earnest else None) as transaction:
            events = events_between(transaction, after, horizon)
            old = [each for each in _readable(events) if each.ts < before]
            doomed = _delivered(transaction, old, horizon, debts, pruning.held_back)
            if in_earnest and doomed:
                _forget(transaction, database.workspace_id, doomed, dict(events))
        pruning.events += sum(envelope.event.type != "pruned" for envelope in doomed)
        after = events[-1][0] if events else horizon
        if in_earnest and after < horizon:
            give_way(started)
    return pruning


def _last_before(transaction: Transaction, before: datetime) -> int:
    """The seq up to which the log is older than this time, by bisection."""
    low, high = 0, transaction.head()
    while low < high:
        middle = (low + high + 1) // 2
        found = _readable(transaction.events(middle - 1, 1, 0))
        low, high = (middle, high) if all(e.ts < before for e in found) else (low, middle - 1)
    return low


def _debt(books: Books) -> _Debt:
    return _Debt(books.resume_after, {entry.seq for entry in books.entries(*LISTS)})


def _readable(events: list[StoredEvent]) -> list[Envelope]:
    readable = []
    for event in events:
        try:
            readable.append(decode(*event))
        except StorageError:  # it may yet be repaired
            continue
    return readable


def _delivered(
    transaction: Transaction,
    envelopes: list[Envelope],
    horizon: int,
    debts: dict[str, _Debt],
    held_back: Counter[str],
) -> list[Envelope]:
    outdated = read_outdated(transaction, [envelope.seq for envelope in envelopes])
    delivered = []
    for envelope in envelopes:
        # An event is needed until what replaces it is delivered, since a delete points at it.
        changes = {envelope.seq, *(by.seq for by in outdated.get(envelope.seq, {}).values())}
        changed_at, involved = max(changes), changes | {seq for seq, _ in removals_of(envelope)}
        owing = [
            name
            for name, debt in debts.items()
            if debt.after < changed_at or not involved.isdisjoint(debt.listed)
        ]
        if envelope.event.type == "pruned":
            if envelope.seq < transaction.head():
                delivered.append(envelope)
        elif changed_at <= horizon:
            held_back.update(owing)
            if not owing:
                delivered.append(envelope)
    return delivered


def _forget(
    transaction: Transaction, workspace_id: str, doomed: list[Envelope], texts: dict[int, str]
) -> None:
    seqs = {envelope.seq for envelope in doomed}
    _reduce_states(transaction, workspace_id, doomed, seqs)
    index.forget(transaction, [(seq, texts[seq]) for seq in seqs], [])
    transaction.remove(OUTDATED, [str(seq) for seq in seqs])
    erasing = cast(ErasingTransaction, transaction)
    if doomed[-1].seq == transaction.head():
        erasing.replace_events([rewritten(doomed[-1], {"type": "pruned"})])
        seqs.remove(doomed[-1].seq)
    erasing.drop_events(sorted(seqs))
    history = History.read(transaction)
    forgotten = sum(envelope.event.type != "pruned" for envelope in doomed)
    history._replace(pruned=history.pruned + forgotten).save(transaction)


def _reduce_states(
    transaction: Transaction, workspace_id: str, doomed: list[Envelope], seqs: set[int]
) -> None:
    """Keep what a later edit or withdrawal needs, but no digest of any text."""
    keys, ids = [], []
    for envelope in doomed:
        event = envelope.event
        if isinstance(event, Judgement):
            keys.append(piece_of(workspace_id, envelope.actor, event).row_key)
        elif isinstance(event, ScoresRecorded):
            ids += [score.id for score in event.scores]
        elif event.type == "scores_removed":
            ids += event.removed
    pieces = piece_states(transaction, keys).items()
    standing = [(key, state) for key, state in pieces if state.seq in seqs and state.content_digest]
    transaction.put(PIECES, [s._replace(content_digest=PRUNED).row(key) for key, s in standing])
    rows = []
    for score_id, state in recorded_states(transaction, ids).items():
        if state.seq in seqs and state.content_digest:
            rows.append(state._replace(content_digest=PRUNED).row(score_id))
        elif state.seq in seqs:
            rows.append(state._replace(timestamp=None, target=(None, None, None)).row(score_id))
    transaction.put(RECORDED, rows)
