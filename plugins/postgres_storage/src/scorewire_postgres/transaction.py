"""The core's transaction. Writes wait for the next read or the commit, to save round trips."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from time import monotonic
from typing import Any

from scorewire_postgres.pool import Pool
from scorewire_postgres.session import Session
from scorewire_postgres.sql import first_rows, insertion, statement
from scorewire_postgres.values import row_literal, rows_of

_MAX_WAITING_CHARACTERS = 500_000
_NUMBERS_PER_FETCH = 50_000
_CLOCK = "SELECT extract(epoch FROM clock_timestamp())::float8"


@contextmanager
def transaction(pool: Pool, begin: str, *, is_writer: bool) -> Iterator["Transaction"]:
    """`begin` goes with the first request, so a lock is held from the first read on."""
    with Session(pool, begin, keep_alive=is_writer) as session:
        opened = Transaction(session)
        yield opened
        opened.commit()


class Transaction:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting: list[str] = []
        self._waiting_characters = 0
        self._has_written = False
        self._clock_offset: float | None = None

    def now(self) -> float:
        while self._clock_offset is None:
            self._ask()
        return monotonic() + self._clock_offset

    def query(self, sql: str, *values: Any) -> list[Any]:
        return self._ask(statement(sql, values))[0]

    def queries(self, *queries: tuple[str, Sequence[Any]]) -> list[list[Any]]:
        return self._ask(*[statement(*query) for query in queries]) if queries else []

    def page(self, sql: str, *values: Any, max_bytes: int) -> list[Any]:
        return [row[:-1] for row in self._ask(first_rows(statement(sql, values), max_bytes))[0]]

    def numbers(self, sql: str, *values: Any) -> Sequence[int]:
        fetch, numbers = f"FETCH {_NUMBERS_PER_FETCH} FROM numbers", array("q")
        self._waiting.append(f"DECLARE numbers NO SCROLL CURSOR FOR {statement(sql, values)}")
        while True:
            [rows] = self._ask(fetch)
            numbers.extend(chain.from_iterable(rows))
            if len(rows) < _NUMBERS_PER_FETCH:
                self._waiting.append("CLOSE numbers")
                return numbers

    def execute(self, sql: str, *values: Any) -> None:
        self._write(statement(sql, values))

    def insert(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        texts, characters = [], 0
        for number, row in enumerate(rows, 1):
            texts.append(text := row_literal(row))
            characters += len(text)
            if characters > _MAX_WAITING_CHARACTERS or number == len(rows):
                self._write(insertion(sql, texts))
                texts, characters = [], 0

    def commit(self) -> None:
        if self._has_written:
            self._session.commit(*self._waiting)

    def _write(self, text: str) -> None:
        self._has_written = True
        self._waiting.append(text)
        self._waiting_characters += len(text)
        if self._waiting_characters > _MAX_WAITING_CHARACTERS:
            self._ask()

    def _ask(self, *queries: str) -> list[list[Any]]:
        """One round trip, with the waiting writes before the queries."""
        waiting, self._waiting, self._waiting_characters = self._waiting, [], 0
        if self._clock_offset is None:
            *results, clock = self._session.ask(*waiting, *queries, _CLOCK)
            self._clock_offset = rows_of(clock)[0][0] - monotonic()
        else:
            results = self._session.ask(*waiting, *queries)
        return [rows_of(result) for result in results[len(results) - len(queries) :]]
