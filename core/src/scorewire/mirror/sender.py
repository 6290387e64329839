"""Sending scores, from the log and from the pending list, while the lease holds."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from scorewire.errors import SinkUnavailable, StorageError
from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import Outcome, forget_older, schedule, set_aside, settle, storable
from scorewire.mirror.outlet import Outlet
from scorewire.mirror.pacing import BatchSize, requested_wait, until_it_works
from scorewire.mirror.route import Route
from scorewire.toolkit.tasks import finish_even_if_cancelled, poll
from scorewire.toolkit.threads import run_blocking
from scorewire.workspace.books import Books, Entry
from scorewire.workspace.log import Job, Page
from scorewire.workspace.wakeup import listening


class _Survey(NamedTuple):
    after: int
    head: int
    end: int
    """How far this sender is to go for now."""
    pending_due: bool
    idle_seconds: float
    """Until there is something to send, unless more is written."""


class Sender:
    """Each step sends one batch and then records its outcome, so a crash only repeats a batch."""

    def __init__(
        self,
        route: Route,
        lease: Lease,
        calls: Outlet,
        until: int | None,
        on_commit: Callable[[], None],
    ) -> None:
        self.unconfirmed: list[Job] = []
        """Handed to the sink, but not yet in the books."""
        self._route = route
        self._lease = lease
        self._calls = calls
        self._until = until
        self._on_commit = on_commit
        self._size = BatchSize()
        self._page: Page | None = None
        self._next_page: asyncio.Task[Page | None] | None = None

    async def run(self) -> None:
        route = self._route
        try:
            with listening(route.workspace_id) as written:
                step = partial(self._step, written)
                while True:
                    await until_it_works(step, route.timings, route.reporter.failed)
        finally:
            if self._next_page:
                self._next_page.cancel()

    async def _step(self, written: threading.Event) -> None:
        timings = self._route.timings
        while (survey := await run_blocking(self._survey)).idle_seconds > 0:
            seconds = min(survey.idle_seconds, timings.recheck)
            await poll(partial(self._has_grown, survey.head), timings.poll, seconds, written)
        # One batch of each, so that neither starves the other.
        if survey.pending_due:
            jobs = await run_blocking(self._route.due_jobs, self._lease, "send", self._size.scores)
            await self._commit(await self._send(jobs), None)
        if survey.after < survey.end:
            await self._send_from_log(survey.after, survey.end)

    def _survey(self) -> _Survey:
        head = self._route.log.head()
        end = head if self._until is None else min(head, self._until)
        with self._lease.reading() as books:
            after, due = books.resume_after(), books.next_due("send")
        self._route.reporter.lag(head - after)
        ready_at = max(books.now if after < end else due, books.state.sends_held_until)
        return _Survey(after, head, end, due <= books.now, ready_at - books.now)

    def _has_grown(self, head: int) -> bool:
        return self._route.log.head() > head

    async def _send_from_log(self, after: int, end: int) -> None:
        page = await self._page_after(after, end)
        batch = page.jobs[: self._size.scores]
        outcome = await self._send(batch, meanwhile=partial(self._read_ahead, page, end))
        passed, rest = page.split(outcome.unsettled + page.jobs[len(batch) :])
        await self._commit(outcome, passed)
        self._page = rest if rest.after < rest.last else None

    async def _page_after(self, after: int, end: int) -> Page:
        if self._page is None and self._next_page:
            reading, self._next_page = self._next_page, None  # first, in case it failed
            self._page = await reading
        if self._page is None or self._page.after != after:
            self._page = await run_blocking(self._route.log.page, after, end)
        return self._page

    def _read_ahead(self, page: Page, end: int) -> None:
        """Events never change, so the next page can be decoded while the sink waits for a reply."""

        async def read() -> Page | None:
            with suppress(StorageError):  # read again, and reported, when its turn comes
                return await run_blocking(self._route.log.page, page.last, end)
            return None

        if self._next_page is None and page.last < end:
            self._next_page = asyncio.create_task(read())

    async def _send(self, jobs: list[Job], meanwhile: Callable[[], None] = lambda: None) -> Outcome:
        standing = await run_blocking(self._still_to_send, jobs) if jobs else []
        outcome = Outcome()
        if standing:
            meanwhile()
            outcome = await self._record(standing)
        if len(standing) < len(jobs):
            kept = {id(job) for job in standing}
            outcome.outdated = [job for job in jobs if id(job) not in kept]
        return outcome

    def _still_to_send(self, jobs: list[Job]) -> list[Job]:
        """Asked before every attempt: much can change during an outage."""
        standing = self._route.log.standing(jobs)
        with self._lease.reading():
            return standing

    async def _record(self, jobs: list[Job]) -> Outcome:
        self.unconfirmed = jobs
        started = time.monotonic()
        try:
            outcome = await self._calls.send(jobs)
        except SinkUnavailable as error:
            self._size.shrink()
            with suppress(StorageError):  # the sink's error is the one to report and wait for
                await run_blocking(self._note_failure, error)
            raise
        self._size.succeeded(len(outcome.accepted), time.monotonic() - started)
        return outcome

    def _note_failure(self, error: SinkUnavailable) -> None:
        with self._lease.writing() as books:
            books.state.send_error = storable(error)
            books.state.sends_held_until = books.now + requested_wait(error)

    async def _commit(self, outcome: Outcome, passed: Page | None) -> None:
        route = self._route

        async def commit() -> None:
            given_up = await route.persist(partial(self._write, outcome, passed))
            self.unconfirmed = []
            route.reporter.set_aside(given_up)
            route.reporter.delivered(
                [job.score for job in outcome.accepted], passed.last if passed else None
            )
            self._on_commit()

        await finish_even_if_cancelled(commit())

    def _write(self, outcome: Outcome, passed: Page | None) -> list[Entry]:
        with self._lease.writing() as books:
            given_up = settle(books, "send", outcome, self._route.timings)
            books.state.delivered += len(outcome.accepted)
            if outcome.accepted or outcome.rejected:
                books.state.send_error = None
            return given_up + (self._pass(books, passed) if passed else [])

    def _pass(self, books: Books, page: Page) -> list[Entry]:
        """Move the cursor over a page whose scores are settled; return what that sets aside."""
        sink = self._route.sink
        forget_older(books, [(seq, entry.score_id) for seq, entry in page.removals])
        schedule(books, [entry for _, entry in page.removals], sink)
        if page.removals and not hasattr(sink, "delete"):
            self._route.reporter.cannot_delete(sink)
        set_aside(books, page.unreadable)
        books.advance(page.after, page.last)
        return page.unreadable
