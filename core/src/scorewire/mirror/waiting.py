"""Waiting for a cursor's work to be done, by this process or by whichever holds the lease."""

import asyncio
import math
import time
from dataclasses import dataclass
from typing import Self

from scorewire.errors import SinkUnavailable
from scorewire.mirror.ledger import Books, Ledger, SenderState
from scorewire.mirror.route import Route
from scorewire.mirror.tenure import serve
from scorewire.toolkit.tasks import running, wait_for
from scorewire.toolkit.threads import run_blocking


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
