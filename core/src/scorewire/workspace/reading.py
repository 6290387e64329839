"""Reading the current scores, and the log."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any, Generic, TypeVar

from pydantic_core import from_json

from scorewire.mapping.score import Score
from scorewire.storage.dialect import Query, Transaction
from scorewire.storage.schema import VIEW_COLUMNS
from scorewire.workspace.database import PAGE_BYTES, PAGE_LENGTH, Database, marks
from scorewire.workspace.drafts import Identity
from scorewire.workspace.events import Envelope, Given, decode
from scorewire.workspace.filters import Where
from scorewire.workspace.hashes import hash_of
from scorewire.workspace.rows import JOIN_JUDGEMENT, JOINED_COLUMNS, scores_from

Item = TypeVar("Item")
Row = dict[str, Any]

_ROW_COLUMNS = (
    "s.id, s.name, s.data_type, s.number, s.text, s.explanation, s.minimum, s.maximum, j.actor,"
    " j.evaluator, j.version, s.confidence, j.trace_id, j.span_id, j.session_id, j.subject,"
    " j.timestamp, j.updated_at, j.source"
)
_EMPTY_ROW: Row = dict.fromkeys(column for column in VIEW_COLUMNS if column != "source")
_SCORES = "score_states AS s INDEXED BY scores_by_judgement"
_position, _size = itemgetter(-2), itemgetter(-1)


class Matches(Generic[Item]):
    """The live scores that match, a page at a time, with no transaction open in between.

    The judgements are chosen at the start, so one that is edited meanwhile still comes once.
    """

    def __init__(
        self,
        database: Database,
        where: Where,
        columns: str,
        build: Callable[[list[Any]], list[Item]],
    ) -> None:
        self._database, self._where, self._build = database, where, build
        self._select = f"SELECT {columns}, s.position, s.size AS bytes"
        self._numbers: Sequence[int] | None = None
        self._done, self._length = 0, PAGE_LENGTH

    def __iter__(self) -> Iterator[Item]:
        while not self.is_finished:
            yield from self.next_page()

    @property
    def is_finished(self) -> bool:
        return self._numbers is not None and self._done >= len(self._numbers)

    def next_page(self) -> list[Item]:
        with self._database.reading() as transaction:
            rows = self._start(transaction) if self._numbers is None else self._rows(transaction)
        return self._build(sorted(rows, key=_position))

    def _start(self, transaction: Transaction) -> list[Any]:
        tables, conditions, values = self._where.judgements(self._database, with_scores=True)
        if self._where.hashes:  # a lookup mostly finds a few scores, for which one query will do
            own, own_values = self._of_scores()
            rows = transaction.page(
                f"{self._select} FROM {tables} CROSS JOIN {_SCORES} WHERE {conditions}"
                f" AND j.state = 'live' AND s.judgement = j.number AND {own} LIMIT {PAGE_LENGTH}",
                *values,
                *own_values,
                max_bytes=PAGE_BYTES,
            )
            if len(rows) < PAGE_LENGTH and sum(map(_size, rows)) < PAGE_BYTES:
                self._numbers = ()
                return rows
        self._numbers = transaction.numbers(
            f"SELECT j.number FROM {tables} WHERE {conditions} AND j.state = 'live'"
            " ORDER BY j.seq, j.number",
            *values,
        )
        return self._rows(transaction)

    def _rows(self, transaction: Transaction) -> list[Any]:
        own, own_values = self._of_scores()
        while some := (self._numbers or ())[self._done : self._done + self._length]:
            rows = transaction.page(
                f"{self._select} FROM {_SCORES} {JOIN_JUDGEMENT} AND {own}"
                f" AND s.judgement IN ({marks(some)})",
                *own_values,
                *some,
                max_bytes=PAGE_BYTES if len(some) > 1 else 2**62,
            )
            if len(some) == 1 or sum(map(_size, rows)) < PAGE_BYTES:
                self._done += len(some)
                self._length = min(PAGE_LENGTH, self._length + 1)
                return rows
            self._length = len(some) // 4 or 1  # the page was cut short, so take fewer
        return []

    def _of_scores(self) -> Query:
        names = self._where.names
        named = f" AND s.name IN ({marks(names)})" if names else ""
        return f"s.workspace = ? AND s.state = 'live'{named}", [self._database.workspace_id, *names]


def scores(database: Database, where: Where) -> Matches[Score]:
    return Matches(database, where, JOINED_COLUMNS, partial(scores_from, database.workspace_id))


def rows(database: Database, where: Where) -> Matches[Row]:
    return Matches(database, where, _ROW_COLUMNS, partial(_rows_from, database.workspace_id))


def _rows_from(workspace: str, found: Sequence[Sequence[Any]]) -> list[Row]:
    """From `_ROW_COLUMNS`. Filling in a copy takes half as long as `dict(zip(...))`."""
    rows, empty = [], _EMPTY_ROW | {"workspace": workspace}
    for stored in found:
        rows.append(row := empty.copy())
        (
            row["id"],
            row["name"],
            row["data_type"],
            row["number"],
            row["text"],
            row["explanation"],
            row["minimum"],
            row["maximum"],
            row["actor"],
            row["evaluator"],
            row["version"],
            row["confidence"],
            row["trace_id"],
            row["span_id"],
            row["session_id"],
            row["subject"],
            timestamp,
            updated_at,
            source,
            _,
            _,
        ) = stored
        row["timestamp"] = datetime.fromisoformat(timestamp)
        row["updated_at"] = datetime.fromisoformat(updated_at)
        if source != "{}":
            row.update({f"source.{key}": value for key, value in from_json(source).items()})
    return rows


def current_event(database: Database, identities: Sequence[Identity]) -> Given | None:
    """Of the first of these that has current feedback."""
    with database.reading() as transaction:
        for identity in identities:
            for seq, text in transaction.query(
                "SELECT j.seq, (SELECT envelope FROM events AS e WHERE e.workspace = j.workspace"
                " AND e.seq = j.seq) FROM judgements AS j INDEXED BY judgements_by_key"
                " WHERE j.key = ? AND j.workspace = ? AND j.state = 'live'",
                identity.key,
                database.workspace_id,
            ):
                event = decode(seq, text or "").event
                return event if isinstance(event, Given) else None
    return None


def envelopes(
    database: Database, after: int, limit: int | None, name: str | None
) -> list[Envelope]:
    index, named = "", ""
    if name is not None:
        index, named = "INDEXED BY events_by_name", f"AND name_hash = {hash_of(name)}"
    found: list[Envelope] = []
    head = database.head()
    while after < head and (limit is None or len(found) < limit):
        with database.reading() as transaction:
            events = transaction.page(
                f"SELECT seq, envelope, length(envelope) AS bytes FROM events {index}"
                f" WHERE workspace = ? {named} AND seq > ? ORDER BY seq LIMIT ?",
                database.workspace_id,
                after,
                PAGE_LENGTH if limit is None else min(PAGE_LENGTH, limit - len(found)),
                max_bytes=PAGE_BYTES,
            )
        after = events[-1][0] if events else head
        found += [decode(seq, text) for seq, text, _ in events]
    return found


def time_of_next_event(transaction: Transaction, workspace: str, after: int) -> float | None:
    found = transaction.query(
        "SELECT time FROM events WHERE workspace = ? AND seq > ? ORDER BY seq LIMIT 1",
        workspace,
        after,
    )
    return float(found[0][0]) if found else None
