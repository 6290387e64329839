"""Where each cursor stands, for people and monitors who ask why a score is missing."""

from dataclasses import dataclass
from typing import NamedTuple

from scorewire.mapping.score import Score
from scorewire.storage.port import Transaction
from scorewire.workspace.books import Action, Books, Cursor, Entry, positions, require_cursor
from scorewire.workspace.events import stub_of
from scorewire.workspace.history import History
from scorewire.workspace.log import Log, time_of_first_after
from scorewire.workspace.workspace import Workspace


@dataclass(frozen=True)
class SetAside:
    """A score that a backend refused to take, or to delete. `seq` is the event that holds it."""

    seq: int
    score_id: str
    reason: str
    attempts: int
    action: Action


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
    """Of the oldest unsent or pending work, or 0. A delete that waits out its delay is not late."""


class Overview(NamedTuple):
    head: int
    cursors: list[CursorStatus]
    age_seconds: float
    """Of the oldest event."""
    pruned: int


class Stuck(NamedTuple):
    entry: Entry
    score: Score | None
    """Only its stub, or None if its event cannot be read."""


class Deletes(NamedTuple):
    cursor: str
    to_go: int
    sink: str | None
    """The class of the sink that last ran, if this release has run one."""
    can_delete: bool


def read_status(workspace: Workspace, only: str | None = None) -> Overview:
    with workspace.database.transaction() as log:
        if only is not None:
            require_cursor(log, only)
        names = positions(log) if only is None else [only]
        cursors = [cursor_status(Books(log, name), log) for name in names]
        return Overview(log.head(), cursors, _age_after(log, 0) or 0, History.read(log).pruned)


def cursor_status(books: Books, log: Transaction) -> CursorStatus:
    unsent = _age_after(log, books.resume_after)  # which is behind the position during a replay
    waiting = (e.waiting_since or e.due or books.now for e in books.entries("send", "delete"))
    return CursorStatus(
        name=books.cursor,
        position=books.position,
        lag=max(0, log.head() - books.resume_after),
        oldest_unsent_seconds=unsent,
        pending=books.count("send") + books.count("delete"),
        set_aside=books.count("set_aside"),
        last_error=books.state.send_error or books.state.delete_error,
        age_seconds=max(0, unsent or 0, books.now - min(waiting, default=books.now)),
    )


def read_set_aside(cursor: Cursor) -> list[SetAside]:
    with cursor.reading() as books:
        entries = sorted(books.entries("set_aside"))
    return [SetAside(e.seq, e.score_id, e.reason, e.attempts, e.action) for e in entries]


def read_stuck(workspace: Workspace, name: str, most: int) -> tuple[list[Stuck], list[Stuck]]:
    """All that is set aside, and the first `most` of what is pending."""
    log = Log(workspace.database)
    with Cursor(workspace.database, name).reading() as books:

        def with_stubs(entries: list[Entry]) -> list[Stuck]:
            found = log.look_up(books.transaction, entries)
            stuck = [Stuck(entry, job and stub_of(job.score)) for entry, job, _ in found]
            return sorted(stuck, key=lambda each: each.entry[:2])

        pending = books.earliest("send", most) + books.earliest("delete", most)
        return with_stubs(list(books.entries("set_aside"))), with_stubs(pending[:most])


def is_transformed(workspace: Workspace, name: str) -> bool:
    with Cursor(workspace.database, name).reading() as books:
        return books.progress.is_transformed


def read_deletes(workspace: Workspace) -> list[Deletes]:
    """What each cursor has yet to delete: on its lists, and in the log beyond its position."""
    log, found = Log(workspace.database), []
    with workspace.database.transaction() as transaction:
        head, names = transaction.head(), list(positions(transaction))
    for name in names:
        with Cursor(workspace.database, name).reading() as books:
            refused = sum(entry.action == "delete" for entry in books.entries("set_aside"))
            listed, after = books.count("delete") + refused, books.resume_after
        to_go = listed + log.count_removals(after, head)
        found.append(Deletes(name, to_go, books.progress.sink, books.progress.can_delete))
    return found


def _age_after(log: Transaction, seq: int) -> float | None:
    written = time_of_first_after(log, seq)
    return None if written is None else max(0.0, log.now() - written)
