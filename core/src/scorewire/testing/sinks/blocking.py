"""Telling code that blocks the event loop from a machine that is only busy."""

import asyncio
import gc
import sys
import threading
import time
from collections.abc import Awaitable, Callable

from scorewire.testing.rules import Finding

BULK = 0.25
"""The seconds for which a call with a thousand scores may hold the loop."""
MOST_TRIES = 8
_SINGLE = 0.03
_STRIKES = 3
_TICK = 0.004


async def require_free_loop(
    action: Callable[[], Awaitable[object]], *, waiting: float = _SINGLE, computing: float = _SINGLE
) -> None:
    """Run the action, and again if it blocked: a cost paid once, or bad luck, is no fault.

    A slow turn of the loop that the watch cannot pin on the action proves nothing either way, so
    a small action is then tried again too.
    """
    strikes = 0
    for _ in range(MOST_TRIES):
        with _LoopWatch() as watch:
            await action()
        if watch.waited > waiting or watch.computed > computing:
            if (strikes := strikes + 1) == _STRIKES:
                raise Finding(
                    f"it blocked the event loop for {max(watch.waited, watch.computed):.2f} s; "
                    "use run_blocking or an async client for such work"
                )
        elif waiting == BULK or watch.slowest_turn <= waiting:
            return


class _LoopWatch:
    """Finds the longest that the loop's thread computed, or waited, without turning the loop.

    The wall clock would also count the time that other processes and threads took from it. So
    computing is measured in CPU time, and waiting by a second thread, which finds the first at the
    same instruction tick after tick. Whatever holds up the whole process holds up its ticks too.
    """

    def __enter__(self) -> "_LoopWatch":
        self.waited = self.computed = self.slowest_turn = 0.0
        self._loop = asyncio.get_running_loop()
        self._collecting = gc.isenabled()
        gc.disable()
        self._all_waiting = 0.0
        self._stopped = threading.Event()
        threading.Thread(target=self._sample, args=[threading.get_ident()], daemon=True).start()
        self._before = self._clocks()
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
        self._next_turn = self._loop.call_later(_TICK, self._turn)

    def _clocks(self) -> tuple[float, float, float]:
        return self._all_waiting, time.thread_time(), time.monotonic()

    def _measure(self) -> None:
        before, self._before = self._before, self._clocks()
        waited, computed, passed = (b - a for a, b in zip(before, self._before, strict=True))
        self.waited = max(self.waited, waited)
        self.computed = max(self.computed, computed)
        self.slowest_turn = max(self.slowest_turn, passed)

    def _sample(self, thread_id: int) -> None:
        last_place, last_time, last_cpu = None, time.monotonic(), time.process_time()
        while not self._stopped.wait(_TICK):
            frame = sys._current_frames()[thread_id]
            place, now, cpu = (frame.f_code, frame.f_lasti), time.monotonic(), time.process_time()
            # While other threads compute, the loop's may only be waiting for the GIL.
            is_still = place == last_place and cpu - last_cpu < _TICK / 2
            if is_still and asyncio.current_task(self._loop):  # with no task, the loop is idle
                self._all_waiting += min(now - last_time, 4 * _TICK)
            last_place, last_time, last_cpu = place, now, cpu
