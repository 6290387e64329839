"""Taking writes in the order of their calls, and letting those that wait share a commit."""

import asyncio
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from scorewire.errors import StorageError
from scorewire.toolkit.threads import Workers, resolve

Write = TypeVar("Write")

_PATIENCE_SECONDS = 1
_INTERRUPTED = "the thread that was storing this was interrupted; try again"


@dataclass(slots=True)
class _Turn:
    write: Any
    future: asyncio.Future[Any] | None
    done: "threading.Lock | None" = None
    outcome: Any = None
    abandoned: bool = False
    joined: float = field(default_factory=time.monotonic)


class Turns(Generic[Write]):
    """`perform` takes some writes, and returns a result or an exception for each.

    Nobody waits for company: a group is whatever arrived during the last commit.
    """

    def __init__(self, perform: Callable[[list[Write]], Sequence[Any]], group: int) -> None:
        self._perform = perform
        self._group = group
        self._worker = Workers(limit=1)
        self._start_empty()

    def take(self, write: Write) -> asyncio.Future[Any]:
        """A write that is cancelled is either not made, or made before any later one."""
        future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        if self._join(_Turn(write, future)):
            self._hand_over()
        return future

    def take_sync(self, write: Write) -> Any:
        done = threading.Lock()
        done.acquire()
        turn = _Turn(write, None, done)
        try:
            if self._join(turn):  # a lone caller does its own work, and saves two thread switches
                try:
                    self._serve_group()
                finally:
                    if not self._rest():
                        self._hand_over()
            done.acquire()
        finally:
            turn.abandoned = True
        if isinstance(turn.outcome, BaseException):
            raise turn.outcome
        return turn.outcome

    def _start_empty(self) -> None:
        self._waiting: deque[_Turn] = deque()
        self._lock = threading.Lock()
        self._is_served = False
        self._pid = os.getpid()

    def _join(self, turn: _Turn) -> bool:
        """True if nobody is serving, so that the caller must see to it."""
        if self._pid != os.getpid():
            self._start_empty()
        with self._lock:
            self._waiting.append(turn)
            was_served, self._is_served = self._is_served, True
        return not was_served

    def _rest(self) -> bool:
        with self._lock:
            self._is_served = bool(self._waiting)
            return not self._is_served

    def _hand_over(self) -> None:
        is_started = False
        try:
            is_started = self._worker.start(self._serve)
        finally:
            if not is_started:  # the next caller serves those that wait
                self._is_served = False

    def _serve(self) -> None:
        while not self._rest():
            self._serve_group()

    def _serve_group(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._group))]
        writing = [t for t in taken if not (t.abandoned or (t.future and t.future.cancelled()))]
        outcomes: Sequence[Any] = ()
        try:
            if writing:
                outcomes = self._perform([turn.write for turn in writing])
        except Exception as error:
            if isinstance(error, StorageError):  # or waits for a dead database would add up
                writing += self._overdue()
            outcomes = [error] * len(writing)
        finally:
            outcomes = outcomes or [StorageError(_INTERRUPTED)] * len(writing)
            for turn, outcome in zip(writing, outcomes, strict=True):
                turn.outcome = outcome
            _tell(writing)

    def _overdue(self) -> list[_Turn]:
        overdue = []
        while self._waiting and time.monotonic() - self._waiting[0].joined > _PATIENCE_SECONDS:
            overdue.append(self._waiting.popleft())
        return overdue


def _tell(turns: list[_Turn]) -> None:
    by_loop = defaultdict(list)
    for turn in turns:
        if turn.future:
            by_loop[turn.future.get_loop()].append((turn.future, turn.outcome))
        elif turn.done:
            turn.done.release()
    for loop, outcomes in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_resolve_all, outcomes)


def _resolve_all(outcomes: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, outcome in outcomes:
        resolve(future, outcome, outcome if isinstance(outcome, BaseException) else None)
