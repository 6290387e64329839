"""A workspace's queues of writes, and the background work that follows them."""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from scorewire.errors import StorageError
from scorewire.mapping.score import Score
from scorewire.toolkit.threads import Workers
from scorewire.workspace import index
from scorewire.workspace.database import Database, events_at
from scorewire.workspace.events import decode
from scorewire.workspace.giving import Given, PieceWriter, writing
from scorewire.workspace.pieces import Draft, Piece
from scorewire.workspace.recording import record_scores
from scorewire.workspace.removing import Heads
from scorewire.workspace.turns import Turns
from scorewire.workspace.twins import Call

_MOST_IN_A_COMMIT = 256
_WRITES_PER_INDEXING = 500
_PAGES_PER_INDEXING = 2

_Change = Draft | list[Piece] | None
"""Something to give, the names of one thing to withdraw, or only a question for the head."""

_indexers = Workers(limit=2)


class Writes:
    """Recording has a queue of its own, since a large call must not hold up a `give`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._pieces: Turns[Callable[[], _Change]] = Turns(
            self._prepare_and_change, _MOST_IN_A_COMMIT
        )
        self._scores: Turns[tuple[Iterable[Score]] | None] = Turns(self._record, 1)
        self._indexed_at = self._recorded = 0
        self._indexing: dict[int, threading.Lock] = defaultdict(threading.Lock)  # by process

    def change(self, prepare: Callable[[], _Change]) -> Call[Any]:
        """Preparing may take long, so it stays off the event loop."""
        write = partial(copy_context().run, prepare)
        return Call(partial(self._pieces.take, write), partial(self._pieces.take_sync, write))

    def record(self, scores: Iterable[Score]) -> Call[None]:
        return Call(
            partial(self._scores.take, (scores,)), partial(self._scores.take_sync, (scores,))
        )

    def heads(self) -> Call[Heads]:
        """Where the log ends after the calls made so far, even those that were cancelled late."""

        async def later() -> Heads:
            both = self._pieces.take(lambda: None), self._scores.take(None)
            return Heads(*await asyncio.gather(*both))

        return Call(
            later, lambda: Heads(self._pieces.take_sync(lambda: None), self._scores.take_sync(None))
        )

    def close(self) -> None:
        self._database.is_closed = True
        with self._indexing[os.getpid()]:  # or its next page would connect again
            self._database.storage.close()

    def _prepare_and_change(self, calls: list[Callable[[], _Change]]) -> list[object]:
        prepared = list(map(_outcome, calls))
        changes = [change for change in prepared if not isinstance(change, Exception)]
        results = iter(self._change(changes) if changes else ())
        return [each if isinstance(each, Exception) else next(results) for each in prepared]

    def _change(self, changes: list[_Change]) -> list[object]:
        drafts = [change for change in changes if isinstance(change, Draft)]
        withdrawn = [piece for change in changes if isinstance(change, list) for piece in change]
        with writing(self._database, drafts, withdrawn) as writer:
            results = [_apply(writer, change) for change in changes]
            texts = {}
            if unchanged := [result.seq for result in results if isinstance(result, Given)]:
                writer.write()  # one of them may stand since a moment ago
                texts = dict(events_at(writer.transaction, unchanged))
        if writer.log.head // _WRITES_PER_INDEXING != self._indexed_at:
            self._indexed_at = writer.log.head // _WRITES_PER_INDEXING
            self._index_soon(_PAGES_PER_INDEXING)
        return [_envelope(result, texts) for result in results]

    def _record(self, calls: list[tuple[Iterable[Score]] | None]) -> list[int | None]:
        if calls[0] is None:
            return [self._database.head()]
        [scores] = calls[0]
        self._recorded += record_scores(self._database, scores)
        if self._recorded >= _WRITES_PER_INDEXING:
            self._index_soon(_PAGES_PER_INDEXING + self._recorded // 1000)
            self._recorded = 0
        return [None]

    def _index_soon(self, most_pages: int) -> None:
        with suppress(RuntimeError):  # no thread can be started, but the write has succeeded
            _indexers.start(partial(self._index, most_pages))

    def _index(self, most_pages: int) -> None:
        with self._indexing[os.getpid()]:
            index.try_to_catch_up(self._database, most_pages)


def _outcome(prepare: Callable[[], _Change]) -> _Change | Exception:
    try:
        return prepare()
    except Exception as error:  # it fails this caller alone
        return error


def _apply(writer: PieceWriter, change: _Change) -> object:
    """The new event; or else a `Given` that is unchanged, a refusal, None, or the head."""
    if change is None:
        return writer.log.head
    if isinstance(change, list):
        return next(filter(None, map(writer.withdraw, change)), None)
    given = writer.give(change)
    return (given.seq, given.text) if isinstance(given, Given) and given.text else given


def _envelope(result: object, texts: dict[int, str]) -> object:
    if isinstance(result, Given):
        result = result.seq, texts.get(result.seq, "")
    try:
        return decode(*result) if isinstance(result, tuple) else result
    except StorageError as error:  # it fails this caller alone
        return error
