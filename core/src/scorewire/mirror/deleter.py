"""Deleting withdrawn scores, beside the sender so that no delete holds up a score."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from scorewire.errors import SinkUnavailable, StorageError
from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import Outcome, settle, storable
from scorewire.mirror.outlet import Outlet
from scorewire.mirror.pacing import requested_wait, until_it_works
from scorewire.mirror.route import Route
from scorewire.toolkit.tasks import finish_even_if_cancelled, wait_for
from scorewire.toolkit.threads import run_blocking
from scorewire.workspace.books import Entry
from scorewire.workspace.log import Job


class Deleter:
    def __init__(
        self, route: Route, lease: Lease, calls: Outlet, on_commit: Callable[[], None]
    ) -> None:
        self.list_changed = asyncio.Event()
        self._route = route
        self._lease = lease
        self._calls = calls
        self._on_commit = on_commit

    async def run(self) -> None:
        report = partial(self._route.reporter.failed, doing="delete")
        while True:
            await until_it_works(self._step, self._route.timings, report)

    async def _step(self) -> None:
        while (wait := await run_blocking(self._seconds_until_due)) > 0:
            await wait_for(self.list_changed, wait)
        for job in await run_blocking(self._route.due_jobs, self._lease, "delete", 1):
            try:
                outcome = await self._calls.delete(job)
            except SinkUnavailable as error:
                with suppress(StorageError):  # the sink's error is the one to report and wait for
                    await run_blocking(self._note_failure, job, error)
                self._on_commit()
                raise
            await finish_even_if_cancelled(self._commit(outcome))
        self._on_commit()

    def _seconds_until_due(self) -> float:
        longest = self._route.timings.recheck
        with self._lease.reading() as books:
            due = books.next_due("delete")
        return min(longest, max(due, books.state.deletes_held_until) - books.now)

    async def _commit(self, outcome: Outcome) -> None:
        given_up = await self._route.persist(partial(self._write, outcome))
        self._route.reporter.set_aside(given_up)

    def _write(self, outcome: Outcome) -> list[Entry]:
        with self._lease.writing() as books:
            books.state.deleted += len(outcome.accepted)
            books.state.delete_error = None
            return settle(books, "delete", outcome, self._route.timings)

    def _note_failure(self, job: Job, error: SinkUnavailable) -> None:
        with self._lease.writing() as books:
            books.state.delete_error = storable(error)
            books.state.deletes_held_until = books.now + requested_wait(error)
            books.state.failed_deletes += 1
            # To the back of the queue, in case it is this delete alone that fails.
            entries = books.find("delete", [job.entry.key] if job.entry else []).values()
            books.add("delete", [e._replace(due=max(e.due or 0, books.now)) for e in entries])
