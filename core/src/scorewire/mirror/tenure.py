"""Standing by for a cursor's lease, working while it holds, and handing it over."""

import asyncio
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from scorewire.errors import LeaseLost, StorageError
from scorewire.mirror.calls import SinkCalls
from scorewire.mirror.deleter import Deleter
from scorewire.mirror.lease import Lease
from scorewire.mirror.outcomes import schedule
from scorewire.mirror.route import Route
from scorewire.mirror.sender import Sender
from scorewire.toolkit.tasks import PARTING_SECONDS, poll, running
from scorewire.toolkit.threads import run_blocking


async def serve(route: Route, until: int | None, on_commit: Callable[[], None]) -> None:
    """Send whenever no other sender does, up to the seq `until`. Runs until cancelled."""
    while True:
        await _one_tenure(route, until, on_commit)


async def _one_tenure(route: Route, until: int | None, on_commit: Callable[[], None]) -> None:
    lease = Lease(route.ledger, route.timings.lease)
    calls = SinkCalls(route.sink, route.timings.call_timeout)
    deleter = Deleter(route, lease, calls, on_commit)

    def on_send() -> None:
        deleter.list_changed.set()
        on_commit()

    sender = Sender(route, lease, calls, until, on_send)
    leave = partial(_leave, route, lease, sender)
    try:
        with suppress(LeaseLost):
            await _stand_by(route, lease)
            # Only the sender ends the tenure, so a lost lease never cuts its last call short.
            async with running(_keep_alive(route, lease)), running(deleter.run()):
                await sender.run()
        route.reporter.lease_lost()
        await route.persist(leave)
    except asyncio.CancelledError:
        with suppress(StorageError, TimeoutError):  # then the lease runs out by itself
            await asyncio.wait_for(run_blocking(leave), PARTING_SECONDS)
        raise


async def _stand_by(route: Route, lease: Lease) -> None:
    while not await route.persist(lease.acquire):
        with suppress(StorageError):  # the next attempt reports it
            await poll(lease.is_free, route.timings.poll, math.inf, threading.Event())


async def _keep_alive(route: Route, lease: Lease) -> None:
    while True:
        await asyncio.sleep(route.timings.heartbeat)
        await route.persist(lease.renew)


def _leave(route: Route, lease: Lease, sender: Sender) -> None:
    if lease.release() or not sender.unconfirmed:
        return
    # Our last batch may have landed after newer values, so the new sender must send those again.
    entries = route.log.current_state(sender.unconfirmed)
    with route.ledger.writing() as books:
        schedule(books, entries, route.sink)
