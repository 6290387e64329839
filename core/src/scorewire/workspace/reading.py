"""Reading the current scores, and the log."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any, Generic, TypeVar

from pydantic_core import from_json

from scorewire.mapping.score import Score
from scorewire.storage.dialect import Transaction
from scorewire.storage.schema import VIEW_COLUMNS
from scorewire.workspace.database import PAGE_BYTES, PAGE_LENGTH, Database, marks
from scorewire.workspace.drafts import Identity
from scorewire.workspace.events import Envelope, Given, decode
from scorewire.workspace.filters import Where
from scorewire.workspace.hashes import hash_of
from scorewire.workspace.rows import JOIN_JUDGEMENT, SCORE_COLUMNS, scores_from

Item = TypeVar("Item")
Row = dict[str, Any]

_ROW_KEYS = tuple(column.partition(".")[2] for column in VIEW_COLUMNS[:-3])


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
        self._database, self._where, self._columns, self._build = database, where, columns, build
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
            if self._numbers is None:
                clauses, values = self._where.judgements(
                    self._database.workspace_id, with_scores=True
                )
                self._numbers = transaction.numbers(
                    f"SELECT j.number {clauses} AND j.state = 'live' ORDER BY j.seq, j.number",
                    *values,
                )
            rows = self._rows_of(transaction, self._numbers) if self._numbers else []
        return self._build(sorted(rows, key=itemgetter(-2)))

    def _rows_of(self, transaction: Transaction, numbers: Sequence[int]) -> list[Any]:
        names = self._where.names
        named = f"AND s.name IN ({marks(names)})" if names else ""
        while True:
            some = numbers[self._done : self._done + self._length]
            rows = transaction.page(
                f"SELECT {self._columns}, s.position, s.size AS bytes FROM score_states AS s"
                f" INDEXED BY scores_by_judgement {JOIN_JUDGEMENT} AND s.workspace = ?"
                f" AND s.state = 'live' AND s.judgement IN ({marks(some)}) {named}",
                self._database.workspace_id,
                *some,
                *names,
                max_bytes=PAGE_BYTES if len(some) > 1 else 2**62,
            )
            if len(some) == 1 or sum(map(itemgetter(-1), rows)) < PAGE_BYTES:
                self._done += len(some)
                self._length = min(PAGE_LENGTH, self._length + 1)
                return rows
            self._length = len(some) // 4 or 1  # the page was cut short, so take fewer


def scores(database: Database, where: Where) -> Matches[Score]:
    return Matches(
        database, where, SCORE_COLUMNS, lambda rows: scores_from(database.workspace_id, rows)
    )


def rows(database: Database, where: Where) -> Matches[Row]:
    return Matches(database, where, ", ".join(VIEW_COLUMNS), _rows_from)


def _rows_from(found: Sequence[Sequence[Any]]) -> list[Row]:
    """From rows that start with the view's columns."""
    result, last, shared = [], None, {}
    for row in found:
        if (ending := row[17:20]) != last:
            timestamp, updated_at, source = last = ending
            shared = {
                "timestamp": datetime.fromisoformat(timestamp),
                "updated_at": datetime.fromisoformat(updated_at),
                **{f"source.{key}": value for key, value in from_json(source).items()},
            }
        result.append(dict(zip(_ROW_KEYS, row, strict=False), **shared))
    return result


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
