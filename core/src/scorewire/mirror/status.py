"""Where each cursor stands, for people who ask why a score is missing."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from scorewire.errors import StorageError
from scorewire.mapping.score import Score
from scorewire.storage.port import Transaction
from scorewire.workspace.books import Action, Books, Entry, Ledger
from scorewire.workspace.cursors import positions
from scorewire.workspace.database import Database
from scorewire.workspace.events import read_event
from scorewire.workspace.log import LogReader


@dataclass(frozen=True)
class SetAside:
    """A score that a backend refused to take, or to delete. `seq` is the event that holds it."""

    seq: int
    score_id: str
    reason: str
    attempts: int
    action: Action


class Stuck(NamedTuple):
    entry: Entry
    score: Score | None
    """None if its event cannot be read."""


@dataclass(frozen=True)
class CursorStatus:
    name: str
    position: int
    lag: int
    oldest_unsent_seconds: float | None
    pending: int
    set_aside: int
    last_error: str | None


def read_status(database: Database) -> tuple[int, list[CursorStatus]]:
    """The head, and every cursor."""
    with database.transaction() as transaction:
        head = transaction.head()
        return head, [
            _cursor_status(transaction, name, position, head)
            for name, position in positions(transaction).items()
        ]


def read_set_aside(ledger: Ledger) -> list[SetAside]:
    with ledger.reading() as books:
        entries = _set_aside_entries(books)
    return [SetAside(e.seq, e.score_id, e.reason, e.attempts, e.action) for e in entries]


def read_stuck(
    database: Database, cursor: str, most_pending: int
) -> tuple[list[Stuck], list[Stuck]]:
    """All that is set aside, and the first of what is pending."""
    with Ledger(database, cursor).reading() as books:
        set_aside = _set_aside_entries(books)
        pending = books.earliest("send", most_pending) + books.earliest("delete", most_pending)
    log = LogReader(database)
    return _with_scores(log, set_aside), _with_scores(log, sorted(pending[:most_pending]))


def _set_aside_entries(books: Books) -> list[Entry]:
    return sorted(entry for page in books.pages("set_aside") for entry in page)


def _with_scores(log: LogReader, entries: list[Entry]) -> list[Stuck]:
    scores = {job.entry: job.score for job in log.jobs_for(entries)[0]}
    return [Stuck(entry, scores.get(entry)) for entry in entries]


def _cursor_status(transaction: Transaction, name: str, position: int, head: int) -> CursorStatus:
    books = Books(transaction, name)
    reached = books.resume_after()  # behind the position during a replay
    age = None
    if reached < head:
        with suppress(StorageError):  # the mirror will set an unreadable event aside
            age = max(0.0, books.now - read_event(transaction, reached + 1).ts.timestamp())
    return CursorStatus(
        name=name,
        position=position,
        lag=max(0, head - reached),
        oldest_unsent_seconds=age,
        pending=books.count("send") + books.count("delete"),
        set_aside=books.count("set_aside"),
        last_error=books.state.send_error or books.state.delete_error,
    )
