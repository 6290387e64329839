"""Deleting removed scores, beside the sender so that no delete holds up a score."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from scorewire.errors import ScoresRejected, SinkUnavailable
from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import Ledger, Outcome, storable
from scorewire.mirror.lists import superseded
from scorewire.mirror.outlet import Outlet, in_lanes
from scorewire.mirror.pacing import ROUND_SECONDS, Goal, in_thread, requested_wait, until_it_works
from scorewire.toolkit.tasks import finish_even_if_cancelled, wait_for
from scorewire.workspace.books import Entry
from scorewire.workspace.database import key_of
from scorewire.workspace.history import History
from scorewire.workspace.log import Job

_DELETES_PER_LANE = 100


class Deleter:
    """An id is never deleted and sent at the same time: whichever comes second waits."""

    def __init__(self, ledger: Ledger, lease: Lease, outlet: Outlet, goal: Goal) -> None:
        self.list_changed = asyncio.Event()
        self.unconfirmed: list[Job] = []
        """On their way to the sink, and not yet in the books."""
        self._being_sent: list[Job] = []
        self._choosing = asyncio.Lock()
        self._ledger = ledger
        self._lease = lease
        self._outlet = outlet
        self._goal = goal

    async def run(self) -> None:
        report = partial(self._ledger.reporter.failed, doing="delete")
        while True:
            await until_it_works(self._step, self._ledger.timings, report)

    @asynccontextmanager
    async def kept_from(self, jobs: list[Job]) -> AsyncIterator[set[str]]:
        """Within the block no delete of these ids starts. Yields the ids of those under way."""
        # A delete that is still being checked may give way to these, so they must not give way too.
        async with self._choosing:
            self._being_sent = jobs
        try:
            yield {job.score.id for job in self.unconfirmed}
        finally:
            self._being_sent = []

    async def _step(self) -> None:
        while (wait := await in_thread(self._seconds_until_due)) > 0:
            await wait_for(self.list_changed, wait)
        limit = _DELETES_PER_LANE * self._outlet.concurrency
        history, due = await in_thread(self._lease.due_jobs, "delete", limit)
        due.sort(key=lambda job: (job.entry and job.entry.due) or 0)
        outcome = Outcome()
        async with self._choosing:
            being_sent = {job.score.id for job in self._being_sent}
            free = [job for job in due if job.score.id not in being_sent]
            wanted = await in_thread(self._check, history, free, outcome) if free else []
            self.unconfirmed = wanted
        if due and not free:
            await wait_for(self.list_changed, self._ledger.timings.poll)
            return
        failures: list[tuple[Job, SinkUnavailable]] = []
        delete = partial(self._delete, outcome, failures)
        try:
            if wanted and await delete(wanted[0]):  # the first goes alone, in case the sink is down
                await in_lanes(wanted[1:], delete, self._outlet.concurrency, ROUND_SECONDS)
        finally:
            await finish_even_if_cancelled(self._commit(history, outcome, failures))
        if failures:
            raise max((error for _, error in failures), key=requested_wait)

    def _seconds_until_due(self) -> float:
        with self._lease.opened() as (books, _):
            return max(books.next_due("delete"), books.state.deletes_held_until) - books.now

    def _check(self, history: History, jobs: list[Job], outcome: Outcome) -> list[Job]:
        """A new value cancels a delete, and may have come while these were being read."""
        entries = [job.entry for job in jobs if job.entry]
        last_seq = math.inf if self._ledger.is_saved else self._goal.until
        with self._lease.opened() as opened:
            if History.read(opened.log) != history:
                return []
            listed = opened.books.find("delete", [entry.key for entry in entries])
            cancelled, undecided = superseded(*opened, entries, last_seq)
        wanted = []
        for job in jobs:
            if job.entry in cancelled or job.entry != listed.get(key_of(job.score.id)):
                outcome.outdated.append(job)
            elif job.entry in undecided:
                outcome.postponed.append((job, "its id has a new value, which is yet to be sent"))
            else:
                wanted.append(job)
        return wanted

    async def _delete(
        self, outcome: Outcome, failures: list[tuple[Job, SinkUnavailable]], job: Job
    ) -> bool:
        reply = await self._outlet.delete(job.score)
        if reply is None:
            outcome.accepted.append(job)
        elif isinstance(reply, ScoresRejected):
            outcome.add_refused([job], reply)
        else:
            failures.append((job, reply))
            outcome.error = storable(reply)
        return not (failures or self._lease.is_lost)

    async def _commit(
        self, history: History, outcome: Outcome, failures: list[tuple[Job, SinkUnavailable]]
    ) -> None:
        given_up = await self._ledger.persist(partial(self._write, history, outcome, failures))
        self.unconfirmed = []
        told = {job.score.id: reason for job, reason in outcome.rejected + outcome.targets_missing}
        self._ledger.reporter.set_aside([e._replace(reason=told[e.score_id]) for e in given_up])
        self._goal.on_commit()

    def _write(
        self, history: History, outcome: Outcome, failures: list[tuple[Job, SinkUnavailable]]
    ) -> list[Entry]:
        with self._lease.opened(writing=True) as (books, log):
            if History.read(log).erasures != history.erasures:
                outcome = outcome.without_reasons()
            elif history.erasures:  # a backend may quote its own copy
                outcome = outcome.without_refusals_of(Job.deletes_a_stub)
            books.state.deleted += len(outcome.accepted)
            books.state.delete_error = outcome.error
            if failures:
                books.state.failed_deletes += 1
                wait = max(requested_wait(error) for _, error in failures)
                books.state.deletes_held_until = books.now + wait
                # To the back of the queue, in case it is these deletes alone that fail.
                keys = [job.entry.key for job, _ in failures if job.entry]
                books.add(
                    "delete",
                    [
                        entry._replace(
                            attempts=entry.attempts + 1,
                            reason=outcome.error or "",
                            waiting_since=entry.waiting_since or entry.due,
                            due=max(entry.due or 0, books.now),
                        )
                        for entry in books.find("delete", keys).values()
                    ],
                )
            return self._ledger.settle(books, "delete", outcome)
