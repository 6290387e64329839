"""Where each cursor stands, for people who ask why a score is missing."""

from contextlib import suppress
from dataclasses import dataclass

from scorewire.errors import StorageError
from scorewire.mirror.ledger import Action, Books, Ledger
from scorewire.workspace.cursors import positions
from scorewire.workspace.database import Database
from scorewire.workspace.events import read_event
from scorewire.workspace.storage import Transaction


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
        entries = [entry for page in books.pages("set_aside") for entry in page]
    entries.sort(key=lambda entry: (entry.seq, entry.score_id))
    return [SetAside(e.seq, e.score_id, e.reason, e.attempts, e.action) for e in entries]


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
