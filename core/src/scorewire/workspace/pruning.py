"""Forgetting what is old, and what every cursor has delivered."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from scorewire.errors import InvalidValue
from scorewire.storage.dialect import Transaction
from scorewire.workspace.cursors import CursorRows, all_cursors
from scorewire.workspace.database import Database, chunks, give_way, marks, seq_passed
from scorewire.workspace.forgetting import scores_of_each, strike, take_events, without_text
from scorewire.workspace.writer import Writer, writing

logger = logging.getLogger("scorewire.workspace")


@dataclass
class Pruning:
    events: int = 0
    held_back: dict[str, int] = field(default_factory=dict)
    """By cursor, the events that are old enough but that it has yet to deliver or confirm."""


class _Plan(NamedTuple):
    horizon: int
    """The last seq that may go."""
    owed: set[int]
    """The judgements that have a score in some cursor's retries."""
    owed_seqs: set[int]
    preview: Pruning


def preview(database: Database, before: datetime, *, undelivered: bool) -> Pruning:
    """At most this much would go. An old event stays while its judgement has a newer one."""
    return _plan(database, before, undelivered).preview


def prune(database: Database, before: datetime, *, undelivered: bool) -> Pruning:
    plan, workspace = _plan(database, before, undelivered), database.workspace_id
    with database.reading() as transaction:
        numbers = transaction.numbers(
            "SELECT number FROM judgements WHERE workspace = ? AND seq <= ? AND has_events = 1"
            " ORDER BY number",
            workspace,
            plan.horizon,
        )
    pruned = 0
    for some in chunks(numbers):
        started = time.monotonic()
        with writing(database) as writer:
            pruned += _forget(writer, [n for n in some if n not in plan.owed], plan.horizon)
        give_way(started)
    with database.reading() as transaction:
        unowned = transaction.numbers(
            "SELECT seq FROM events WHERE workspace = ? AND seq <= ?"
            " AND type IN ('app_event', 'erased', 'scores_removed', 'unreadable')",
            workspace,
            plan.horizon,
        )
    for some in chunks(unowned):
        with writing(database) as writer:
            pruned += _delete_events(writer, [seq for seq in some if seq not in plan.owed_seqs])
    return Pruning(pruned, plan.preview.held_back)


def prune_and_warn(database: Database, before: datetime, *, undelivered: bool) -> int:
    pruned = prune(database, before, undelivered=undelivered)
    for name, events in pruned.held_back.items():
        logger.warning(
            "the cursor %r holds back %d old events from pruning; let it deliver and confirm them "
            "(`scorewire status --cursor %s` shows what is stuck), or drop it",
            name,
            events,
            name,
        )
    return pruned.events


def _plan(database: Database, before: datetime, undelivered: bool) -> _Plan:
    workspace = database.workspace_id
    with database.reading() as transaction:
        if not (cursors := all_cursors(transaction, workspace)) and not undelivered:
            raise InvalidValue(
                "no mirror has run on this workspace, so what is pruned would be nowhere; mirror "
                "it first, or say that this is meant with undelivered=True (--undelivered)"
            )
        [(first_new,)] = transaction.query(
            "SELECT min(seq) FROM events WHERE workspace = ? AND time >= ?",
            workspace,
            before.timestamp(),
        )
        last_old = database.log(transaction).head if first_new is None else first_new - 1
        horizon, owed, owed_seqs, held_back = last_old, set(), set(), {}
        for rows in cursors:
            # A call that lands late can only be put right while the score is known.
            reached = min([rows.cursor.confirmed, *(place for _, place in rows.cursor.late_calls)])
            passed = min(last_old, seq_passed(reached))
            unsettled = _unsettled(rows)
            seqs = {seq for _, seq in unsettled if seq <= passed}
            if held := len(seqs) + _count_events(transaction, workspace, passed, last_old):
                held_back[rows.cursor.name] = held
            horizon = min(horizon, passed)
            owed |= {number for number, _ in unsettled}
            owed_seqs |= seqs
        events = _count_events(transaction, workspace, 0, horizon)
        events -= sum(seq <= horizon for seq in owed_seqs)
    return _Plan(horizon, owed, owed_seqs, Pruning(max(events, 0), held_back))


def _unsettled(rows: CursorRows) -> list[tuple[int, int]]:
    """The number of each judgement with a score in the cursor's retries, with each of its seqs."""
    cursor = rows.cursor
    found = rows.transaction.query(
        "SELECT j.number, j.seq, v.seq FROM retries AS r INDEXED BY retries_by_due"
        " CROSS JOIN score_states AS s CROSS JOIN judgements AS j LEFT JOIN versions AS v"
        " ON v.workspace = j.workspace AND v.judgement = j.number"
        " WHERE r.workspace = ? AND r.cursor = ? AND r.queue <> 'watch'"
        " AND (r.queue <> 'confirm' OR 1 = ?) AND s.key = r.key AND s.workspace = r.workspace"
        " AND j.workspace = s.workspace AND j.number = s.judgement AND j.has_events = 1",
        cursor.workspace,
        cursor.name,
        cursor.confirms,
    )
    return [(number, seq) for number, *seqs in found for seq in seqs if seq]


def _count_events(transaction: Transaction, workspace: str, after: int, until: int) -> int:
    sql = "SELECT count(*) FROM events WHERE workspace = ? AND seq > ? AND seq <= ?"
    return int(transaction.query(sql, workspace, after, until)[0][0])


def _forget(writer: Writer, numbers: Sequence[int], horizon: int) -> int:
    numbers = writer.transaction.numbers(  # some may have been edited meanwhile
        f"SELECT number FROM judgements WHERE workspace = ? AND number IN ({marks(numbers)})"
        " AND seq <= ? ORDER BY number",
        writer.workspace,
        *numbers,
        horizon,
    )
    writer.load_judgements(numbers)
    judgements, scores = list(map(writer.judgement, numbers)), scores_of_each(writer, numbers)
    emptied = strike(writer, take_events(writer, judgements), scores)
    for judgement in judgements:
        writer.save(
            without_text(judgement)._replace(
                state="pruned" if judgement.state == "live" else judgement.state
            ),
            [
                score.without_value("pruned" if score.state == "live" else score.state)
                for score in scores[judgement.number]
            ],
        )
    return _delete_events(writer, emptied)


def _delete_events(writer: Writer, seqs: Sequence[int]) -> int:
    for some in chunks(seqs):
        sql = f"DELETE FROM events WHERE workspace = ? AND seq IN ({marks(some)})"
        writer.transaction.execute(sql, writer.workspace, *some)
    writer.log = writer.log._replace(pruned=writer.log.pruned + len(seqs))
    return len(seqs)
