"""Running a cursor's sender and deleter under its lease, for good or until the work is done."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from scorewire.errors import LeaseLost, SinkUnavailable, StorageError
from scorewire.mirror.deleter import Deleter
from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import schedule
from scorewire.mirror.outlet import Outlet
from scorewire.mirror.route import Route
from scorewire.mirror.sender import Sender
from scorewire.toolkit.tasks import PARTING_SECONDS, poll, running, wait_for
from scorewire.toolkit.threads import run_blocking
from scorewire.workspace.books import WHOLE_EVENT, Books, Entry, Ledger, SenderState


async def serve(route: Route, until: int | None, on_commit: Callable[[], None]) -> None:
    """Send whenever no other sender does, up to the seq `until`. Runs until cancelled."""
    while True:
        await _one_tenure(route, until, on_commit)


async def _one_tenure(route: Route, until: int | None, on_commit: Callable[[], None]) -> None:
    lease = Lease(route.ledger, route.timings.lease)
    calls = Outlet(route.sink, route.timings.call_timeout)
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


@dataclass(frozen=True)
class Counts:
    """Scores delivered and deleted during a call, and those pending and set aside at its end."""

    delivered: int = 0
    deleted: int = 0
    pending: int = 0
    set_aside: int = 0


@dataclass(frozen=True)
class Snapshot:
    state: SenderState
    now: float
    after: int
    send_due: float
    delete_due: float

    @classmethod
    def of(cls, books: Books) -> Self:
        due = books.next_due("send"), books.next_due("delete")
        return cls(books.state, books.now, books.resume_after(), *due)


async def work_until_done(
    route: Route, start: Snapshot, head: int, timeout: float | None, *, leave_pending: bool
) -> Counts:
    """Reach `head`, then do the pending work that is due by then, or else all of it."""
    committed = asyncio.Event()
    patience = math.inf if timeout is None else timeout
    deadline = time.monotonic() + patience
    seen, cutoff, last_progress = start, 0.0, None
    async with running(serve(route, head, committed.set)) as serving:
        while True:
            if not cutoff and seen.after >= head:
                cutoff = seen.now
            if cutoff and _is_done(start, seen, cutoff if leave_pending else None):
                break
            state = seen.state
            progress = (seen.after, state.delivered, state.deleted, state.refused)
            if (progress, min(seen.send_due, cutoff)) != last_progress:
                last_progress = (progress, min(seen.send_due, cutoff))
                deadline = time.monotonic() + patience
            if not leave_pending and seen.now < seen.delete_due < math.inf:
                deadline = max(deadline, time.monotonic() + seen.delete_due - seen.now + patience)
            if time.monotonic() > deadline:
                raise _stalled(seen, patience)
            await wait_for(committed, route.timings.poll)
            if serving.done():
                serving.result()
            seen = await run_blocking(_snapshot, route.ledger)
    route.reporter.lag(head - seen.after)
    return await run_blocking(_counts, route.ledger, start.state)


def _is_done(start: Snapshot, seen: Snapshot, cutoff: float | None) -> bool:
    if cutoff is None:
        return seen.send_due == seen.delete_due == math.inf
    deletes_backed_off = (
        seen.state.failed_deletes > start.state.failed_deletes
        or seen.state.deletes_held_until > seen.now
    )
    return seen.send_due > cutoff and (seen.delete_due > cutoff or deletes_backed_off)


def _stalled(seen: Snapshot, seconds: float) -> SinkUnavailable:
    cause = seen.state.send_error or seen.state.delete_error
    if cause is None and seen.now < seen.send_due < math.inf:
        cause = "some scores still wait for their trace or session"
    cause = cause or "the sink has not answered, or another sender holds the cursor"
    held = seen.state.sends_held_until - seen.now
    return SinkUnavailable(
        f"no progress for {seconds:g} s, and nothing is lost: {cause}", held if held > 0 else None
    )


def _snapshot(ledger: Ledger) -> Snapshot:
    with ledger.reading() as books:
        return Snapshot.of(books)


def _counts(ledger: Ledger, before: SenderState) -> Counts:
    with ledger.reading() as books:
        return Counts(
            delivered=books.state.delivered - before.delivered,
            deleted=books.state.deleted - before.deleted,
            pending=books.count("send") + books.count("delete"),
            set_aside=books.count("set_aside"),
        )


def make_due_again(route: Route) -> Snapshot:
    """Returns the books as they then stand, but with the totals from before."""
    with route.ledger.reading() as books:
        before = books.state
        pages = list(books.pages("set_aside"))
    for entries in pages:
        _move(route, entries)
    with route.ledger.reading() as books:
        return replace(Snapshot.of(books), state=before)


def _move(route: Route, entries: list[Entry]) -> None:
    unreadable = {e: route.log.repaired(e) for e in entries if e.score_id == WHOLE_EVENT}
    with route.ledger.writing() as books:
        # The sender may have settled some of them meanwhile.
        current = books.find("set_aside", [entry.key for entry in entries])
        entries = [entry for entry in entries if current.get(entry.key) == entry]
        books.remove("set_aside", [entry.key for entry in entries])
        schedule(books, [new for entry in entries for new in unreadable.get(entry, [])], route.sink)
        # A delete that was refused has waited for the sink's delay already.
        due = [entry._replace(due=books.now) for entry in entries if entry not in unreadable]
        books.add("send", [entry for entry in due if entry.action == "send"])
        books.add("delete", [entry for entry in due if entry.action == "delete"])
