"""Running blocking calls without tying anything to one event loop."""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_IDLE_SECONDS = 5


class Workers:
    """A thread pool that works after a fork and never holds up the process's exit.

    The standard pools join their threads at exit, so Ctrl-C would wait for a hung request.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start_empty()

    async def run(
        self,
        function: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Like `asyncio.to_thread`: the call sees the caller's context variables."""
        if self._pid != os.getpid():
            self._start_empty()
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        call = partial(contextvars.copy_context().run, function, *args, **kwargs)
        with self._lock:
            self._jobs.put((call, future))
            self._unfinished += 1
            if self._threads < min(self._unfinished, self._limit):
                threading.Thread(target=self._work, name="scorewire", daemon=True).start()
                self._threads += 1
        return await future

    def _start_empty(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]
        self._jobs = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0
        self._pid = os.getpid()

    def _work(self) -> None:
        while True:
            try:
                self._perform(*self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _perform(self, call: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        result, error = None, None
        try:
            if not future.cancelled():
                result = call()
        except BaseException as raised:
            error = raised
        with self._lock:
            self._unfinished -= 1
        with suppress(RuntimeError):  # the caller's loop has closed
            future.get_loop().call_soon_threadsafe(_resolve, future, result, error)


def _resolve(future: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    elif isinstance(error, StopIteration):  # a future refuses to hold one
        future.set_exception(RuntimeError("the call raised StopIteration"))
    else:
        future.set_exception(error)


run_blocking = Workers(limit=64).run
