"""Sending scores, from the log and from the pending list, while the lease holds."""

import asyncio
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from scorewire.errors import InvalidValue, LogWentBack, SinkUnavailable
from scorewire.mapping.score import Score
from scorewire.mapping.transforms import transformed
from scorewire.mirror.backlog import Backlog, Parcel, is_a_bug, is_known_to_fail
from scorewire.mirror.deleter import Deleter
from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import Ledger, Outcome, storable
from scorewire.mirror.lists import set_aside
from scorewire.mirror.outlet import Outlet, Reply, in_lanes
from scorewire.mirror.pacing import (
    ROUND_SECONDS,
    BatchSize,
    Goal,
    in_thread,
    requested_wait,
    until_it_works,
)
from scorewire.mirror.reader import Reader
from scorewire.toolkit.tasks import finish_even_if_cancelled, wait_for
from scorewire.workspace.books import Entry, Progress
from scorewire.workspace.history import History
from scorewire.workspace.log import Job, outdated_among
from scorewire.workspace.watching import Watch


class _Survey(NamedTuple):
    after: int
    head: int
    end: int
    """How far this sender is to go for now."""
    history: History
    progress: Progress
    pending_due: bool
    has_deletes: bool
    idle_seconds: float
    """Until there is something to send, unless more is written."""


class _Round(NamedTuple):
    """Some calls, and what is known so far of how they went."""

    parcels: list[Parcel]
    scores: list[list[Score]]
    """Each parcel's, as the sink is to see them."""
    outcome: Outcome
    replies: dict[int, Reply]

    def add(self, parcel: Parcel, scores: list[Score]) -> None:
        self.parcels.append(parcel)
        self.scores.append(scores)


class Sender:
    """Each step sends a round of calls and then records it, so a crash only repeats a round."""

    def __init__(
        self, ledger: Ledger, lease: Lease, outlet: Outlet, deleter: Deleter, goal: Goal
    ) -> None:
        self.unconfirmed: list[Job] = []
        """On their way to the sink, and not yet in the books."""
        self._ledger = ledger
        self._lease = lease
        self._outlet = outlet
        self._deleter = deleter
        self._goal = goal
        self._backlog: Backlog | None = None
        self._size = BatchSize(goal.patience, None)
        self._lanes = 1  # until the sink has answered
        self._failures = 0
        self._reader = Reader(ledger.log, BatchSize.LARGEST * outlet.concurrency)

    async def run(self, watch: Watch) -> None:
        ledger = self._ledger
        if remembered := (await ledger.persist(self._survey)).progress.batch:
            self._size = BatchSize(self._goal.patience, remembered)
        try:
            while True:
                await until_it_works(
                    partial(self._step, watch), ledger.timings, ledger.report_database
                )
        finally:
            self._reader.stop()

    async def _step(self, watch: Watch) -> None:
        # Taken, and only put back at the end: after any error the books alone are trusted.
        backlog, self._backlog = self._backlog, None
        while (survey := await in_thread(self._survey)).idle_seconds > 0:
            self._tell_deleter(survey)
            watch.head = survey.head
            await wait_for(watch.news, survey.idle_seconds)
            watch.head = None
        self._tell_deleter(survey)
        if not backlog or (backlog.after, backlog.history) != (survey.after, survey.history):
            is_valid = list(survey.progress.ahead_of) == [survey.after, survey.history.erasures]
            backlog = Backlog(
                survey.after, survey.history, survey.progress.ahead if is_valid else {}
            )
        await self._fill(backlog, survey)
        if await self._send_round(backlog, survey.end):
            self._backlog = backlog

    def _survey(self) -> _Survey:
        with self._lease.opened() as (books, log):
            head, history = self._ledger.see_head(log), History.read(log)
            after, due = books.resume_after, books.next_due("send")
            has_deletes = books.has_entries("delete")
        if after > head:
            raise LogWentBack
        self._ledger.reporter.lag(head - after)
        end = int(min(head, self._goal.until))
        wait = max(books.now if after < end else due, books.state.sends_held_until) - books.now
        return _Survey(
            after, head, end, history, books.progress, due <= books.now, has_deletes, wait
        )

    def _tell_deleter(self, survey: _Survey) -> None:
        if survey.has_deletes:
            self._deleter.list_changed.set()

    async def _fill(self, backlog: Backlog, survey: _Survey) -> None:
        wanted = self._size.scores * self._lanes
        held, wants_listed = backlog.listed()
        if survey.pending_due and wants_listed:
            limit = max(wanted, BatchSize.FIRST) + len(held)
            _, jobs = await in_thread(self._lease.due_jobs, "send", limit)
            backlog.add_listed([job for job in jobs if job.score.id not in held])
        while backlog.read_to < survey.end and (room := backlog.has_room_for(wanted)):
            # What is in hand goes at once, rather than wait for a fuller round.
            after, wait = backlog.read_to, room == wanted
            page = await self._reader.page(after, survey.end, backlog.history, wait=wait)
            if not page or page.history != backlog.history or not backlog.add_page(page):
                break

    async def _send_round(self, backlog: Backlog, end: int) -> bool:
        """False if the backlog is out of date."""
        size, outlet = self._size.scores, self._outlet
        probing = self._lanes < outlet.concurrency
        parcels = backlog.take(size, self._lanes, outlet.max_batch, probing=probing)
        jobs = [job for parcel in parcels for job in parcel.jobs]
        async with self._deleter.kept_from(jobs) as being_deleted:
            round_ = _Round([], [], Outcome(), {})
            if parcels and not await in_thread(
                self._check, backlog, parcels, being_deleted, round_
            ):
                return False
            if round_.parcels:
                self._reader.read_ahead(backlog.read_to, end)
            started = time.monotonic()
            try:
                await self._call(round_)
            finally:
                failure = self._learn(round_, len(jobs), time.monotonic() - started)
                await finish_even_if_cancelled(self._commit(backlog, round_, failure))
        if failure:
            await asyncio.sleep(self._ledger.timings.backoff(max(1, self._failures)))
        return True

    def _check(
        self, backlog: Backlog, parcels: list[Parcel], being_deleted: set[str], round_: _Round
    ) -> bool:
        """Asked before every attempt: much can change during an outage."""
        jobs = [job for parcel in parcels for job in parcel.jobs]
        with self._lease.opened() as (books, log):
            if History.read(log) != backlog.history:
                return False
            outdated = outdated_among(log, jobs)
            raised = books.notes("raised", (job.score.id for job in jobs))
        has_lead = raised or backlog.history.restores
        is_untouched = not (outdated or being_deleted or has_lead or self._outlet.transform)
        for parcel in parcels:
            if is_untouched:
                round_.add(parcel, [job.score for job in parcel.jobs])
                continue
            standing, scores = [], []
            for job in parcel.jobs:
                if (job.seq, job.score.id) in outdated:
                    round_.outcome.outdated.append(job)
                elif job.score.id in being_deleted:
                    round_.outcome.postponed.append((job, "its old value is being deleted"))
                elif score := self._shown(job, round_.outcome):
                    lead = backlog.history.lead(job.score, is_of_an_edit=job.is_of_an_edit)
                    lead += int(raised.get(score.id, 0))
                    revised = {"revision": score.revision + lead}
                    scores.append(score.model_copy(update=revised) if lead else score)
                    standing.append(job)
            if standing:
                round_.add(replace(parcel, jobs=standing), scores)
        return True

    def _shown(self, job: Job, outcome: Outcome) -> Score | None:
        if self._outlet.transform is None:
            return job.score
        try:
            score = transformed(self._outlet.transform, job.score)
        except InvalidValue as error:
            self._ledger.reporter.transform_failed(error)
            outcome.rejected.append((job, str(error)))
            return None
        if score is None:
            outcome.withheld.append(job)
        return score

    async def _call(self, round_: _Round) -> None:
        async def call(number: int) -> bool:
            self.unconfirmed += round_.parcels[number].jobs
            reply = round_.replies[number] = await self._outlet.send(round_.scores[number])
            is_outage = isinstance(reply, SinkUnavailable) and not is_known_to_fail(
                round_.parcels[number].jobs[0]
            )
            return not (is_outage or self._lease.is_lost)

        seconds = min(ROUND_SECONDS, self._goal.patience / 4)
        await in_lanes(range(len(round_.parcels)), call, self._lanes, seconds)

    def _learn(self, round_: _Round, taken: int, seconds: float) -> SinkUnavailable | None:
        """Set the pace by how the round went, and return its gravest failure."""
        failures = [
            (reply, round_.parcels[number].jobs)
            for number, reply in round_.replies.items()
            if isinstance(reply, SinkUnavailable)
            and (reply.retry_after or not is_known_to_fail(round_.parcels[number].jobs[0]))
        ]
        if len(failures) < len(round_.replies):
            self._failures = 0
        if not failures:
            if len(round_.replies) == len(round_.parcels):
                self._size.succeeded(seconds, was_full=taken >= self._size.scores * self._lanes)
                self._lanes = self._outlet.concurrency if round_.replies else self._lanes
            elif not round_.replies and seconds > self._goal.patience / 2:  # the caller gave up
                self._size.shrink_below(len(round_.parcels[0].jobs), by=10)
            return None
        error, jobs = max(failures, key=lambda failure: requested_wait(failure[0]))
        self._size.shrink_below(len(jobs))
        self._lanes = 1
        # Halving a batch may take a dozen failures, which must not grow the wait all the way.
        if len(jobs) == 1 or self._failures < (1 if is_a_bug(error) else 4):
            self._failures += 1
        self._ledger.reporter.failed(error)
        is_named = len(jobs) == 1 and is_a_bug(error)
        round_.outcome.error = storable(
            f"{error} (score {jobs[0].score.id})" if is_named else error
        )
        return error

    async def _commit(
        self, backlog: Backlog, round_: _Round, failure: SinkUnavailable | None
    ) -> None:
        ledger = self._ledger
        backlog.put_back(round_.parcels, round_.replies, round_.outcome)
        if round_.outcome.postponed:
            self._failures = 0
        reached, given_up = await ledger.persist(
            partial(self._write, backlog, round_.outcome, failure)
        )
        self.unconfirmed = []
        is_from_log = reached > backlog.after or any(
            not job.entry for job in round_.outcome.accepted[:1]
        )
        backlog.passed(reached)
        ledger.reporter.set_aside(given_up)
        accepted = [
            s for n, reply in round_.replies.items() if reply is None for s in round_.scores[n]
        ]
        if accepted or is_from_log:
            ledger.reporter.delivered(accepted, reached if is_from_log else None)
        self._goal.on_commit()

    def _write(
        self, backlog: Backlog, outcome: Outcome, failure: SinkUnavailable | None
    ) -> tuple[int, list[Entry]]:
        ledger = self._ledger
        reached, removals, unreadable, ahead = backlog.passable()
        with self._lease.opened(writing=True) as opened:
            books = opened.books
            has_reasons = failure or outcome.refused()
            if has_reasons and History.read(opened.log).erasures != backlog.history.erasures:
                outcome = outcome.without_reasons()
            given_up = ledger.settle(books, "send", outcome)
            books.state.delivered += len(outcome.accepted)
            if outcome.accepted or has_reasons:
                books.state.send_error = outcome.error
            if failure:
                books.state.sends_held_until = books.now + requested_wait(failure)
            books.progress.batch = self._size.worth_remembering()
            set_aside(books, unreadable)
            if ledger.advance(opened, backlog.after, reached):
                books.progress.ahead = ahead
                books.progress.ahead_of = reached, backlog.history.erasures
            ledger.schedule_removals(opened, removals)
        return reached, given_up + unreadable
