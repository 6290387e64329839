"""The lane that looks whether the backend has really stored, or deleted, what it accepted."""

import time
from contextlib import suppress
from functools import partial

from scorewire.errors import InvalidValue, SinkUnavailable
from scorewire.mapping.score import Score, stub_of
from scorewire.mirror.channel import View
from scorewire.mirror.comparing import is_stored, outrank
from scorewire.mirror.deadlines import landed_by
from scorewire.mirror.jobs import Job, changed_among, jobs_between
from scorewire.mirror.lane import Lane
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.replies import next_look
from scorewire.mirror.rounds import Failure, Round
from scorewire.workspace.cursors import AT_ONCE, LOOKS, SET_ASIDE, Retry

_SCORES_PER_FETCH = 100
_BURST_SECONDS = 60
"""A short run may use up at once the reads that it has saved over this long."""


class Confirming(Lane):
    """Its one call is a fetch. A round lists a score as rejected if the backend has it wrong."""

    name = "confirm"

    def plan(self, view: View) -> Plan:
        cursor, by = view.cursor, min(view.now, self.goal.confirm_by)
        plan = Plan.of(view, view.rows.due(LOOKS, _SCORES_PER_FETCH, by))
        landed, room = min(landed_by(cursor, by), cursor.sent), _SCORES_PER_FETCH - len(plan.due)
        ahead, plan.end = jobs_between(
            view.tables, view.log, cursor.confirmed, landed if room else 0, room
        )
        in_retries = view.rows.find([job.key for job in ahead])
        # Whatever has a row in `retries`, as every delete does, is confirmed from there.
        plan.ahead = [
            job
            for job in ahead
            if job.state == "live"
            and job.key not in in_retries
            and not cursor.has_skipped(job.position)
        ]
        return plan

    def prepare(self, plan: Plan) -> None:
        if not (plan.view.cursor.confirms and self.channel.can_confirm):
            return
        for job in plan.due + plan.ahead:
            if job.state == "pruned" or not self.outlet.can_see(job.score.timestamp):
                continue
            if job.is_gone:
                deleted = self.outlet.outgoing_delete(job.score, is_recorded=job.is_recorded)
                plan.outgoing[job] = stub_of(deleted)
                plan.must_be_absent.add(job)
            elif not self.channel.is_source_of(job):
                with suppress(InvalidValue):  # then the transform kept it from being sent, too
                    if score := self.outlet.outgoing(job.score, is_recorded=job.is_recorded):
                        plan.outgoing[job] = score
                    elif job.retry:  # a withheld edit, whose earlier value is to go
                        plan.outgoing[job] = stub_of(job.score)
                        plan.must_be_absent.add(job)

    async def call(self, plan: Plan, round_: Round) -> None:
        if not plan.outgoing:
            return
        started = time.monotonic()
        try:
            held = await self.outlet.fetch(list(plan.outgoing.values()))
        except SinkUnavailable as error:
            if isinstance(error.__cause__, NotImplementedError):  # this server cannot list scores
                self.channel.can_confirm = False
                self.channel.reporter.cannot_confirm(error)
            else:
                seconds = time.monotonic() - started
                round_.failures.append(
                    Failure(list(plan.outgoing), error, seconds, timed_out=False)
                )
            return
        different: list[Score] = []
        for job, sent in plan.outgoing.items():
            theirs = held.get(sent.id)
            if job in plan.must_be_absent:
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
        cursor, health = view.cursor, view.cursor.health["confirm"]
        if cursor.confirms and not self.channel.can_confirm:
            self.channel.describe_sink(cursor)
        if not cursor.confirms:
            health.failures, health.error = 0, None
        if plan.outgoing:
            pause = self.outlet.seconds("seconds_per_fetch")
            health.held_until = max(health.held_until, view.now - _BURST_SECONDS) + pause
            if not round_.was_answered:
                return {}
        if cursor.confirmed == plan.view.cursor.confirmed:
            cursor.confirmed = min(plan.end, cursor.sent)
        # A score that changed meanwhile is sent anyway, and may rightly differ already.
        changed = changed_among(view.tables, view.log, [*plan.due, *round_.rejected])
        cursor.settled += 1
        return {
            job: self._next_step(view, plan, job, round_.rejected.get(job))
            for job in plan.due + plan.ahead
            if job not in changed
        }

    def _next_step(self, view: View, plan: Plan, job: Job, fault: str | None) -> Retry | None:
        retry, now = job.retry or Retry(job.key, "confirm", AT_ONCE, view.now), view.now
        if retry.queue == "check" and (fault or job not in plan.outgoing):
            return Retry(job.key, job.delete_queue, AT_ONCE, now)  # it is there, or may be
        is_out_of_patience = now - retry.since >= self.timings.target_patience
        if fault:
            queue = job.delete_queue if job in plan.must_be_absent else "send"
            if queue != "send" and not self.outlet.has("delete"):
                return None
            looks = retry.failed_looks + 1
            again = Retry(
                job.key, queue, AT_ONCE, now, attempts=looks, reason=fault, failed_looks=looks
            )
            if looks == 1:
                return again
            return again._replace(
                since=retry.since, due=SET_ASIDE if is_out_of_patience else AT_ONCE
            )
        was_never_sent = retry.queue == "check" and job.position <= view.cursor.made_at
        if job in plan.must_be_absent and not (is_out_of_patience or was_never_sent):
            due = max(next_look(self.channel, now, retry.since), now + self.timings.first_retry)
            return Retry(job.key, "watch", due, retry.since)
        return None
