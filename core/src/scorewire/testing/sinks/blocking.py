"""Telling code that blocks the event loop from a machine that is only busy."""

import asyncio
import gc
import sys
import threading
import time
from collections.abc import Awaitable, Callable

from scorewire.errors import ContractViolation

_LIMIT = 0.25
_TICK = 0.01
TRIES = 3


async def require_free_loop(action: Callable[[], Awaitable[object]]) -> None:
    """Run the action, and again if it blocked: a cost paid once, or bad luck, is no fault."""
    for _ in range(TRIES):
        with _LoopWatch() as watch:
            await action()
        if watch.longest <= _LIMIT:
            return
    raise ContractViolation(
        f"it blocked the event loop for {watch.longest:.2f} s; use run_blocking for such work"
    )


class _LoopWatch:
    """Finds the longest that the loop's thread computed, or waited, without turning the loop.

    The wall clock would also count the time that other processes and threads took from it. So
    computing is measured in CPU time, and waiting by a second thread, which finds the first at the
    same instruction tick after tick. Whatever holds up the whole process holds up its ticks too.
    """

    def __enter__(self) -> "_LoopWatch":
        self.longest = 0.0
        self._collecting = gc.isenabled()
        gc.disable()
        self._waited = self._waited_before = 0.0
        self._computed_before = time.thread_time()
        self._stopped = threading.Event()
        threading.Thread(target=self._sample, args=[threading.get_ident()], daemon=True).start()
        self._turn()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._next_turn.cancel()
        self._measure()
        self._stopped.set()
        if self._collecting:
            gc.enable()

    def _turn(self) -> None:
        self._measure()
        self._next_turn = asyncio.get_running_loop().call_later(_TICK, self._turn)

    def _measure(self) -> None:
        computed, waited = time.thread_time(), self._waited
        stalls = computed - self._computed_before, waited - self._waited_before
        self.longest = max(self.longest, *stalls)
        self._computed_before, self._waited_before = computed, waited

    def _sample(self, thread_id: int) -> None:
        last_place, last_time, last_cpu = None, time.monotonic(), time.process_time()
        while not self._stopped.wait(_TICK):
            frame = sys._current_frames()[thread_id]
            place, now, cpu = (frame.f_code, frame.f_lasti), time.monotonic(), time.process_time()
            # While other threads compute, it may only be waiting for the GIL.
            if place == last_place and cpu - last_cpu < _TICK / 4:
                self._waited += min(now - last_time, 3 * _TICK)
            last_place, last_time, last_cpu = place, now, cpu
