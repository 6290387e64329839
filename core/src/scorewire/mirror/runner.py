"""Running a cursor's sender and deleter under its lease, for good or until the work is done."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from scorewire.errors import LeaseLost, LogWentBack, SinkUnavailable, StorageError
from scorewire.mapping.transforms import Transform
from scorewire.mirror.deleter import Deleter
from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import Ledger
from scorewire.mirror.outlet import Outlet
from scorewire.mirror.pacing import Goal, in_thread, until_it_works
from scorewire.mirror.sender import Sender
from scorewire.toolkit.tasks import PARTING_SECONDS, finish_even_if_cancelled, running, wait_for
from scorewire.workspace.books import SenderState
from scorewire.workspace.log import Job, current_state, removed_at
from scorewire.workspace.watching import Watch, announce_write, watching


@dataclass(frozen=True)
class Counts:
    """Scores delivered and deleted during a call, and those pending and set aside at its end."""

    delivered: int = 0
    deleted: int = 0
    pending: int = 0
    set_aside: int = 0


class Snapshot(NamedTuple):
    state: SenderState
    now: float
    after: int
    send_due: float
    delete_due: float
    ahead: dict[str, str]
    is_delete_untried: bool
    """The next delete waits out the sink's delay, and not a back-off."""


class Runner(NamedTuple):
    ledger: Ledger
    transform: Transform | None

    async def serve(self, goal: Goal) -> None:
        """Send whenever no other sender does. Runs until cancelled."""
        ledger = self.ledger
        with watching(ledger.log.database, ledger.timings.poll) as watch:
            while True:
                try:
                    await self._one_tenure(goal, watch)
                except LogWentBack:
                    await ledger.persist(ledger.recover)
                    if goal.until < math.inf:  # the head that it was to reach is gone
                        goal.until = await ledger.persist(ledger.log.database.head)
                except LeaseLost:
                    ledger.reporter.lease_lost()

    async def work_until_done(
        self, start: SenderState, head: int, timeout: float | None, *, leave_pending: bool
    ) -> Counts:
        """Reach `head`, then do the pending work that is due by then, or else all of it.

        It watches the books, so it is all the same which process sends.
        """
        committed = asyncio.Event()
        goal = Goal(head, math.inf if timeout is None else timeout, committed.set)
        cutoff, last_progress, deadline = 0.0, None, math.inf
        async with running(self.serve(goal)) as serving:
            while True:
                seen = await in_thread(self.snapshot)
                cutoff = (cutoff or seen.now) if seen.after >= goal.until else 0
                if cutoff and _is_done(start, seen, cutoff if leave_pending else None):
                    break
                totals = seen.state.delivered, seen.state.deleted, seen.state.refused, seen.ahead
                if (progress := (seen.after, totals, min(seen.send_due, cutoff))) != last_progress:
                    last_progress, deadline = progress, time.monotonic() + goal.patience
                if not leave_pending and seen.is_delete_untried and seen.now < seen.delete_due:
                    wait = seen.delete_due - seen.now + goal.patience
                    deadline = max(deadline, time.monotonic() + wait)
                if time.monotonic() > deadline:
                    raise _stalled(seen, goal.patience)
                await wait_for(committed, min(self.ledger.timings.poll, goal.patience))
                if serving.done():
                    serving.result()
        self.ledger.reporter.lag(int(goal.until) - seen.after)
        return await in_thread(self._counts, start)

    def snapshot(self) -> Snapshot:
        with self.ledger.cursor.reading() as books:
            due = books.next_due("send"), books.next_due("delete")
            is_untried = any(not entry.attempts for entry in books.earliest("delete", 1))
            return Snapshot(
                books.state, books.now, books.resume_after, *due, books.progress.ahead, is_untried
            )

    async def _one_tenure(self, goal: Goal, watch: Watch) -> None:
        ledger, lease = self.ledger, Lease(self.ledger)
        outlet = Outlet(ledger.sink, self.transform, ledger.timings.call_timeout)
        deleter = Deleter(ledger, lease, outlet, goal)
        sender = Sender(ledger, lease, outlet, deleter, goal)

        def leave() -> None:
            self._leave(lease, sender.unconfirmed + deleter.unconfirmed)

        try:
            while not await ledger.persist(lease.acquire):
                await wait_for(watch.news, ledger.timings.standby)
            # Only the sender ends the tenure, so a lost lease never cuts its last call short.
            async with (
                running(self._keep_alive(lease, watch, deleter)),
                running(deleter.run()) as deleting,
            ):
                try:
                    await sender.run(watch)
                except LeaseLost:
                    if lease.is_lost and deleter.unconfirmed:  # nor the deleter's
                        await asyncio.wait([deleting], timeout=ledger.timings.call_timeout)
                    raise
        except LeaseLost:
            await finish_even_if_cancelled(ledger.persist(leave))
            raise
        except asyncio.CancelledError:
            with suppress(StorageError, LeaseLost, TimeoutError):  # then the lease runs out
                await asyncio.wait_for(in_thread(leave), PARTING_SECONDS)
            raise

    async def _keep_alive(self, lease: Lease, watch: Watch, deleter: Deleter) -> None:
        """It also brings the rarer news from other processes, such as a retry or a rewind."""
        timings = self.ledger.timings
        interval = timings.heartbeat / math.ceil(timings.heartbeat / timings.recheck)
        renewed = time.monotonic()
        try:
            while True:
                # In step with the process's other mirrors: one waking for all costs far less.
                await asyncio.sleep(interval - time.monotonic() % interval)
                if renew := time.monotonic() - renewed >= timings.heartbeat - interval:
                    renewed = time.monotonic()
                beat = partial(lease.beat, renew=renew)
                try:
                    has_work = await beat()
                except StorageError:
                    has_work = await until_it_works(beat, timings, self.ledger.report_database)
                if has_work:
                    watch.news.set()
                    deleter.list_changed.set()
        finally:
            watch.news.set()  # so that the sender learns why

    def _leave(self, lease: Lease, unconfirmed: list[Job]) -> None:
        if not lease.release() and unconfirmed:
            # Our last calls may have landed after newer values, so those must be sent again.
            self._put_right(unconfirmed)
        announce_write(self.ledger.log.database)

    def _put_right(self, jobs: list[Job]) -> None:
        """Their events may be gone by now, through a restore or pruning."""
        ledger = self.ledger
        with ledger.opened(writing=True, checked=False) as (books, log):
            found = ledger.log.look_up(log, current_state(log, jobs))
            ledger.schedule(books, entries := [entry for entry, job, _ in found if job])
            listed = {entry.score_id for entry in entries}
            gone = {job.score.id: job.score for job in jobs if job.score.id not in listed}
            removed = [gone[score_id] for score_id in removed_at(log, list(gone))]
        if removed:
            deletes = ledger.log.add_stubs(removed)
            with ledger.cursor.writing() as books:
                ledger.schedule(books, deletes)

    def _counts(self, before: SenderState) -> Counts:
        with self.ledger.cursor.reading() as books:
            return Counts(
                delivered=max(0, books.state.delivered - before.delivered),
                deleted=max(0, books.state.deleted - before.deleted),
                pending=books.count("send") + books.count("delete"),
                set_aside=books.count("set_aside"),
            )


def _is_done(start: SenderState, seen: Snapshot, cutoff: float | None) -> bool:
    if cutoff is None:
        return seen.send_due == seen.delete_due == math.inf
    deletes_backed_off = (
        seen.state.failed_deletes > start.failed_deletes or seen.state.deletes_held_until > seen.now
    )
    return seen.send_due > cutoff and (seen.delete_due > cutoff or deletes_backed_off)


def _stalled(seen: Snapshot, seconds: float) -> SinkUnavailable:
    cause = seen.state.send_error or seen.state.delete_error
    if cause is None and seen.now < min(seen.send_due, seen.delete_due) < math.inf:
        cause = "some scores are still pending, as for want of their trace or session"
    cause = cause or "the sink has not answered, or another sender holds the cursor"
    held = seen.state.sends_held_until - seen.now
    return SinkUnavailable(
        f"no progress for {seconds:g} s, and nothing is lost: {cause}", held if held > 0 else None
    )
