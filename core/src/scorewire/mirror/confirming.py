"""The lane that looks whether the backend has really stored, or deleted, what it accepted."""

import time
from contextlib import suppress
from functools import partial

from scorewire.errors import InvalidValue, SinkUnavailable
from scorewire.mapping.score import Score, stub_of
from scorewire.mirror.channel import View, landed_by
from scorewire.mirror.comparing import is_stored, outrank
from scorewire.mirror.jobs import Job, changed_among, jobs_between
from scorewire.mirror.lane import Lane
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.replies import next_look
from scorewire.mirror.rounds import Failure, Round
from scorewire.mirror.schedule import AT_ONCE
from scorewire.workspace.cursors import LOOKS, Retry

_SCORES_PER_FETCH = 100
_BURST_SECONDS = 60
"""A short run may use up at once the reads that it has saved over this long."""


class Confirming(Lane):
    """In its rounds, a score is "accepted" if the backend is right, and "rejected" if it is not."""

    name = "confirm"

    def plan(self, view: View) -> Plan:
        cursor, by = view.cursor, min(view.now, self.goal.confirm_by)
        plan = Plan.of(view, view.rows.due(LOOKS, _SCORES_PER_FETCH, by))
        landed, room = min(landed_by(cursor, by), cursor.sent), _SCORES_PER_FETCH - len(plan.jobs)
        passing, plan.reach = jobs_between(
            view.tables, view.log, cursor.confirmed, landed if room else 0, room
        )
        in_retries = view.rows.find([job.key for job in passing])
        # Whatever has a row in `retries`, as every delete does, is confirmed from there.
        plan.passing = [
            job
            for job in passing
            if job.state == "live"
            and job.key not in in_retries
            and not cursor.has_skipped(job.position)
        ]
        return plan

    def prepare(self, plan: Plan) -> None:
        self._must_be_absent: set[Job] = set()
        if not (plan.view.cursor.confirms and self.channel.confirms):
            return
        for job in plan.jobs + plan.passing:
            is_theirs = job.pulled_by == self.channel.name and not job.is_gone
            if job.state == "pruned" or is_theirs or not self.outlet.can_see(job.score):
                continue
            with suppress(InvalidValue):  # then the transform kept it from being sent, too
                score = self.outlet.shown(job.score, is_recorded=job.is_recorded)
                if score and not job.is_gone:
                    plan.shown[job] = score
                elif job.retry:
                    plan.shown[job] = stub_of(score or job.score)
                    self._must_be_absent.add(job)

    async def call(self, plan: Plan, round_: Round) -> None:
        if not plan.shown:
            return
        started = time.monotonic()
        try:
            held = await self.outlet.fetch(list(plan.shown.values()))
        except SinkUnavailable as error:
            if isinstance(error.__cause__, NotImplementedError):  # this server cannot list scores
                self.channel.confirms = False
                self.channel.reporter.cannot_confirm(error)
            else:
                seconds = time.monotonic() - started
                round_.failures.append(Failure(list(plan.shown), error, seconds, timed_out=False))
            return
        different: list[Score] = []
        for job, sent in plan.shown.items():
            theirs = held.get(sent.id)
            if job in self._must_be_absent:
                fault = theirs and "the backend accepted its delete, but still has it"
            elif theirs is None:
                fault = "the backend accepted it, but does not have it"
            elif not is_stored(self.outlet.sink, sent, theirs):
                fault = "the backend accepted it, but holds something else"
                different.append(theirs)
            else:
                fault = None
            if fault:
                round_.rejected[job] = fault
            else:
                round_.accepted.append(job)
        if different:
            await self.channel.persist(partial(outrank, self.channel.database, different))

    def settle(self, view: View, plan: Plan, round_: Round) -> Settlement | None:
        cursor, lane = view.cursor, view.cursor.lanes["confirm"]
        if cursor.confirms and not self.channel.confirms:
            self.channel.describe_sink(cursor)
        if not cursor.confirms:
            lane.failures, lane.error = 0, None
        if plan.shown:
            pause = self.outlet.seconds("seconds_per_fetch")
            lane.held_until = max(lane.held_until, view.now - _BURST_SECONDS) + pause
            if not round_.was_answered:
                return {}
        if cursor.confirmed == plan.view.cursor.confirmed:
            cursor.confirmed = min(plan.reach, cursor.sent)
        # A score that changed meanwhile is sent anyway, and may rightly differ already.
        changed = changed_among(view.tables, view.log, [*plan.jobs, *round_.rejected])
        cursor.settled += 1
        return {
            job: self._next_step(view, plan, job, round_.rejected.get(job))
            for job in plan.jobs + plan.passing
            if job not in changed
        }

    def _next_step(self, view: View, plan: Plan, job: Job, fault: str | None) -> Retry | None:
        retry, now = job.retry or Retry(job.key, "confirm", AT_ONCE, view.now), view.now
        if retry.queue == "check" and (fault or job not in plan.shown):
            return Retry(job.key, job.delete_queue, AT_ONCE, now)
        is_over = now - retry.since >= self.timings.target_patience
        if fault:
            looks = retry.failed_looks + 1
            since, due = (
                (now, AT_ONCE) if looks == 1 else (retry.since, None if is_over else AT_ONCE)
            )
            queue = job.delete_queue if job in self._must_be_absent else "send"
            if queue != "send" and not self.outlet.has("delete"):
                return None
            return Retry(job.key, queue, due, since, looks, fault, failed_looks=looks)
        was_never_ours = job.position <= view.cursor.first_head and retry.queue == "check"
        if job in self._must_be_absent and not (is_over or was_never_ours):
            due = max(next_look(self.channel, now, retry.since), now + self.timings.first_retry)
            return Retry(job.key, "watch", due, retry.since)
        return None
