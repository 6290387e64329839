"""Where each cursor stands, for people and monitors who ask why a score is missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scorewire.mapping.score import Score, stub_of
from scorewire.mirror.jobs import pages_of_jobs
from scorewire.storage.dialect import Transaction
from scorewire.workspace.cursors import DELETES, SENDS, CursorRows, Queue, Retry, all_cursors
from scorewire.workspace.database import PLACES, Database, Log, seq_passed
from scorewire.workspace.reading import time_of_next_event

PENDING: tuple[Queue, ...] = (*SENDS, *DELETES, "check")
"""The queues of scores for which a call may still be owed."""


@dataclass(frozen=True)
class SetAside:
    """A score that a backend refused to take, or to delete. `seq` is that of its last change."""

    seq: int
    score_id: str
    reason: str
    attempts: int
    action: Literal["send", "delete"]


@dataclass(frozen=True)
class CursorStatus:
    name: str
    position: int
    lag: int
    oldest_unsent_seconds: float | None
    pending: int
    set_aside: int
    last_error: str | None
    age_seconds: float
    """Of the oldest work that is unsent, pending or set aside, less a delete's delay; or 0."""
    unconfirmed: int
    """Scores that the backend accepted, and has yet to be seen to have stored or deleted."""
    sender_alive: bool


class Overview(NamedTuple):
    head: int
    cursors: list[CursorStatus]
    events: int
    age_seconds: float
    """Of the oldest event."""


class Stuck(NamedTuple):
    entry: SetAside
    stub: Score


class Deletes(NamedTuple):
    cursor: str
    to_go: int
    sink: str | None
    can_delete: bool


def read_status(database: Database, only: str | None = None) -> Overview:
    with database.reading() as tables:
        log = database.log(tables)
        statuses = [cursor_status(rows, tables, log) for rows in _cursors(database, tables, only)]
        return Overview(log.head, statuses, log.head - log.pruned, _age_after(tables, log, 0) or 0)


def cursor_status(rows: CursorRows, tables: Transaction, log: Log) -> CursorStatus:
    cursor, passed = rows.cursor, seq_passed(rows.cursor.sent)
    unsent = _age_after(tables, log, passed)
    unconfirmed = 0
    if cursor.confirms:
        unconfirmed = rows.count(["confirm"]) + _count_unconfirmed(rows)
    return CursorStatus(
        name=cursor.name,
        position=cursor.seq,
        lag=max(0, log.head - passed),
        oldest_unsent_seconds=unsent,
        pending=rows.count(PENDING),
        set_aside=rows.count(SENDS + DELETES, set_aside=True),
        last_error=next((each.error for each in cursor.health.values() if each.error), None),
        age_seconds=max(0, unsent or 0, rows.now - (rows.oldest() or rows.now)),
        unconfirmed=unconfirmed,
        sender_alive=cursor.is_leased(rows.wall_clock),
    )


def set_aside(rows: CursorRows, tables: Transaction, log: Log) -> list[Stuck]:
    return _with_stubs(tables, log, rows.set_aside())


def read_stuck(database: Database, name: str, most: int) -> tuple[list[Stuck], list[Stuck]]:
    """All that is set aside, and the first `most` of what is pending."""
    with database.reading() as tables:
        log, rows = database.log(tables), CursorRows(tables, database.workspace_id, name)
        pending = rows.due(PENDING, most, by=math.inf)
        return set_aside(rows, tables, log), _with_stubs(tables, log, pending)


def read_deletes(database: Database, only: str | None = None) -> list[Deletes]:
    """What each cursor has yet to delete: in its retries, and beyond its position."""
    found = []
    with database.reading() as tables:
        for rows in _cursors(database, tables, only):
            cursor = rows.cursor
            [(ahead,)] = tables.query(
                "SELECT count(*) FROM score_states INDEXED BY scores_by_position"
                " WHERE workspace = ? AND position > ? AND state IN ('removed', 'erased')",
                cursor.workspace,
                cursor.sent,
            )
            waiting = rows.count([*DELETES, "check"]) + rows.count(DELETES, set_aside=True)
            found.append(
                Deletes(cursor.name, ahead + waiting, cursor.sink, bool(cursor.can_delete))
            )
    return found


def _cursors(database: Database, tables: Transaction, only: str | None) -> list[CursorRows]:
    if only is None:
        return all_cursors(tables, database.workspace_id)
    rows = CursorRows(tables, database.workspace_id, only)
    rows.require()
    return [rows]


def _count_unconfirmed(rows: CursorRows) -> int:
    """Of the live scores between the two positions, those that `retries` does not count."""
    cursor = rows.cursor
    [(count,)] = rows.transaction.query(
        "SELECT count(*) FROM score_states AS s INDEXED BY scores_by_position WHERE s.workspace = ?"
        " AND s.position > ? AND s.position <= ? AND s.state = 'live'"
        " AND coalesce(s.pulled_by, '') NOT IN (?, ?) AND NOT EXISTS (SELECT 1 FROM retries AS r"
        " WHERE r.key = s.key AND r.workspace = s.workspace AND r.cursor = ?)",
        cursor.workspace,
        cursor.confirmed,
        cursor.sent,
        cursor.name,
        cursor.destination or cursor.name,
        cursor.name,
    )
    return int(count)


def _with_stubs(tables: Transaction, log: Log, retries: Sequence[Retry]) -> list[Stuck]:
    by_key, found = {retry.key: retry for retry in retries}, []
    for jobs in pages_of_jobs(tables, log, list(by_key)):
        for job in jobs:
            retry = by_key[job.key]
            action: Literal["send", "delete"] = "send" if retry.queue == "send" else "delete"
            entry = SetAside(
                job.position // PLACES, job.score.id, retry.reason, retry.attempts, action
            )
            found.append((job.position, Stuck(entry, stub_of(job.score))))
    return [stuck for _, stuck in sorted(found, key=lambda pair: pair[0])]


def _age_after(tables: Transaction, log: Log, seq: int) -> float | None:
    written = time_of_next_event(tables, log.workspace, seq)
    return None if written is None else max(0.0, tables.now() - written)
