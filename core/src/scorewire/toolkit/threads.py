"""Running blocking calls without tying anything to one event loop."""

import asyncio
import atexit
import contextvars
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_IDLE_SECONDS = 5
_GLANCE_SECONDS = 0.02
_HUNG_SECONDS = 0.5
_LONGEST_EXIT_SECONDS = 20

_pools: weakref.WeakSet["Workers"] = weakref.WeakSet()
_exiting = threading.Event()


class Workers:
    """A thread pool that works after a fork, and whose hung calls do not hold up the exit.

    The standard pools join their threads at exit, so Ctrl-C would wait for a hung request.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start_empty()
        _pools.add(self)

    async def run(
        self,
        function: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Like `asyncio.to_thread`: the call sees the caller's context variables."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self.start(partial(_perform, partial(function, *args, **kwargs), future))
        return await future

    def start(self, job: Callable[[], object]) -> bool:
        """Run a job that nobody waits for. False if the process is exiting, so that it won't."""
        if _exiting.is_set() and threading.current_thread().daemon:
            return False  # its caller is about to be stopped as well
        if self._pid != os.getpid():
            self._start_empty()
        with self._lock:
            if self._threads <= self._unfinished and self._threads < self._limit:
                threading.Thread(target=self._work, name="scorewire", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
            self._jobs.put(partial(contextvars.copy_context().run, job))
        return True

    def _start_empty(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0
        self._pid = os.getpid()

    def _work(self) -> None:
        while True:
            try:
                self._finish(self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _finish(self, job: Callable[[], object]) -> None:
        try:
            job()
        finally:
            with self._lock:
                self._unfinished -= 1


def _perform(call: Callable[[], Any], future: asyncio.Future[Any]) -> None:
    result, error = None, None
    try:
        if not future.cancelled():
            result = call()
    except BaseException as raised:
        error = raised
    with suppress(RuntimeError):  # the caller's loop has closed
        future.get_loop().call_soon_threadsafe(resolve, future, result, error)


def resolve(future: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    elif isinstance(error, StopIteration):  # a future refuses to hold one
        future.set_exception(RuntimeError("the call raised StopIteration"))
    else:
        future.set_exception(error)


@atexit.register
def _let_computing_threads_finish() -> None:
    """Python stops daemon threads where they stand, and inside pydantic-core that aborts.

    A thread that only waits, as for a hung request, is safe to leave behind.
    """
    _exiting.set()
    pools = [pool for pool in list(_pools) if pool._pid == os.getpid() and pool._threads]
    started = last_active = time.monotonic()
    while pools and time.monotonic() - started < _LONGEST_EXIT_SECONDS:
        computed = time.process_time()
        time.sleep(_GLANCE_SECONDS)
        is_computing = time.process_time() - computed > _GLANCE_SECONDS / 20
        if is_computing:
            last_active = time.monotonic()
        if any(pool._unfinished for pool in pools):
            if time.monotonic() - last_active > _HUNG_SECONDS:
                return
        # What still computes is the application's, or an event loop that is about to run dry.
        elif not is_computing or time.monotonic() - started > _HUNG_SECONDS:
            return


run_blocking = Workers(limit=64).run
