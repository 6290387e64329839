"""Making writes in the order of their calls, and letting those that wait share a commit."""

import asyncio
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scorewire.errors import StorageError
from scorewire.toolkit.threads import Workers, resolve
from scorewire.workspace.twins import Call

_MOST_IN_A_COMMIT = 256
_PATIENCE_SECONDS = 1
_INTERRUPTED = "the thread that was storing this was interrupted; try again"


@dataclass(slots=True)
class _Write:
    work: Callable[[], Any]
    is_shared: bool
    """If so, `work` only prepares a change, which is committed with others."""
    future: asyncio.Future[Any] | None = None
    done: "threading.Lock | None" = None
    result: Any = None
    is_abandoned: bool = False
    queued_at: float = field(default_factory=time.monotonic)


class WriteQueue:
    """`commit` stores some prepared changes, and returns a result or an exception for each.

    Nobody waits for company: a commit takes whatever arrived during the last one. A write that is
    cancelled is either not made, or made before any later one.
    """

    def __init__(self, commit: Callable[[list[Any]], Sequence[Any]]) -> None:
        self._commit = commit
        self._worker = Workers(limit=1)
        self._start_empty()

    def shared(self, prepare: Callable[[], Any]) -> Call[Any]:
        """Preparing may take long, so it stays off the event loop too."""
        return self._call(_Write(partial(copy_context().run, prepare), True))

    def alone(self, work: Callable[[], Any]) -> Call[Any]:
        """Work that opens its own transactions."""
        return self._call(_Write(partial(copy_context().run, work), False))

    def _call(self, write: _Write) -> Call[Any]:
        return Call(partial(self._later, write), partial(self._now, write))

    def _later(self, write: _Write) -> asyncio.Future[Any]:
        write.future = asyncio.get_running_loop().create_future()
        if self._join(write):
            self._hand_over()
        return write.future

    def _now(self, write: _Write) -> Any:
        write.done = threading.Lock()
        write.done.acquire()
        try:
            if self._join(write):  # a lone caller does its own work, and saves two thread switches
                try:
                    self._serve_next()
                finally:
                    if not self._rest():
                        self._hand_over()
            write.done.acquire()
        finally:
            write.is_abandoned = True
        if isinstance(write.result, BaseException):
            raise write.result
        return write.result

    def _start_empty(self) -> None:
        self._waiting: deque[_Write] = deque()
        self._lock = threading.Lock()
        self._is_served = False
        self._pid = os.getpid()

    def _join(self, write: _Write) -> bool:
        """True if nobody is serving the queue, so that the caller must see to it."""
        if self._pid != os.getpid():  # a forked child inherits neither the thread nor its callers
            self._start_empty()
        with self._lock:
            self._waiting.append(write)
            was_served, self._is_served = self._is_served, True
        return not was_served

    def _rest(self) -> bool:
        """Stop serving if the queue is empty, and say whether it was."""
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
            self._serve_next()

    def _serve_next(self) -> None:
        waiting, writes = self._waiting, [self._waiting.popleft()]
        while writes[0].is_shared and waiting and waiting[0].is_shared:
            writes.append(waiting.popleft())
            if len(writes) == _MOST_IN_A_COMMIT:
                break
        writes = [w for w in writes if not (w.is_abandoned or (w.future and w.future.cancelled()))]
        results: Sequence[Any] = ()
        try:
            results = self._perform(writes)
        except Exception as error:
            if isinstance(error, StorageError):  # or the waits for a dead database would add up
                while waiting and time.monotonic() - waiting[0].queued_at > _PATIENCE_SECONDS:
                    writes.append(waiting.popleft())
            results = [error] * len(writes)
        finally:
            _tell(writes, results or [StorageError(_INTERRUPTED)] * len(writes))

    def _perform(self, writes: list[_Write]) -> list[Any]:
        if writes and not writes[0].is_shared:
            return [writes[0].work()]
        prepared = [_prepared(write) for write in writes]
        changes = [change for change in prepared if not isinstance(change, Exception)]
        results = iter(self._commit(changes) if changes else ())
        return [each if isinstance(each, Exception) else next(results) for each in prepared]


def _prepared(write: _Write) -> Any:
    try:
        return write.work()
    except Exception as error:  # it fails this caller alone
        return error


def _tell(writes: list[_Write], results: Sequence[Any]) -> None:
    by_loop = defaultdict(list)
    for write, result in zip(writes, results, strict=True):
        write.result = result
        if write.future:
            by_loop[write.future.get_loop()].append((write.future, result))
        elif write.done:
            write.done.release()
    for loop, futures in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_resolve_all, futures)


def _resolve_all(futures: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, result in futures:
        resolve(future, result, result if isinstance(result, BaseException) else None)
