"""The lane that sends live scores, and hands removed ones on to be deleted."""

import math
from collections.abc import Callable
from functools import partial

from scorewire.errors import InvalidValue
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.jobs import Job, jobs_between, jobs_for, keys_changed_between
from scorewire.mirror.lane import Lane, Plan, Settlement
from scorewire.mirror.lease import Lease
from scorewire.mirror.rounds import BatchSize, Round, in_batches, reach
from scorewire.mirror.schedule import AT_ONCE, Goal, Schedule
from scorewire.workspace.cursors import SENDS, Queue, Retry
from scorewire.workspace.database import seq_passed
from scorewire.workspace.watching import Watch

_FEWEST_CALLS = 4
"""In a round, so that a score which fails alone is seen beside others that succeed."""
_MOST_CALLS_IN_A_ROW = 64


class Sending(Lane):
    name = "send"

    def __init__(
        self,
        channel: Channel,
        lease: Lease,
        goal: Goal,
        tell_lanes: Callable[[Schedule], None],
        watch: Watch,
    ) -> None:
        super().__init__(channel, lease, goal, tell_lanes)
        self.news, self._watch = watch.news, watch
        self._size: BatchSize | None = None
        self._retries_first = self._is_answering = False

    async def idle(self, seconds: float, view: View) -> None:
        self.channel.reporter.lag(view.log.head - seq_passed(view.cursor.sent))
        self._watch.head = view.log.head
        await super().idle(seconds, view)
        self._watch.head = None

    def plan(self, view: View) -> Plan:
        cursor = view.cursor
        self._size = self._size or BatchSize(self.goal.patience, cursor.batch_size)
        failures = cursor.lanes["send"].failures
        limit = max(self._per_round(self._size), reach(failures) + 1 if failures % 2 else 0)
        jobs, needless = jobs_for(view.tables, view.log, view.rows.due(SENDS, limit))
        needless += [job.retry for job in jobs if job.retry and job.position > cursor.sent]
        passing, reached = jobs_between(
            view.tables, view.log, cursor.sent, self.goal.last_position(view), limit
        )
        if earlier := view.rows.find([job.key for job in passing]):
            for job in passing:  # what was said of an earlier value does not count against this one
                retry = earlier.get(job.key)
                job.retry = retry and Retry(job.key, "watch", retry.due, retry.since)
        jobs = [job for job in jobs if job.position <= cursor.sent]
        return Plan(view, jobs, passing, reached, needless)

    def prepare(self, plan: Plan) -> None:
        # The two take turns at going first, so that neither starves the other.
        self._retries_first = not self._retries_first
        show, name = self.outlet.shown, self.channel.name if self.channel.is_saved else ""
        for job in plan.jobs + plan.passing if self._retries_first else plan.passing + plan.jobs:
            if job.state == "live" and job.pulled_by != name:
                try:
                    if (score := show(job.score, is_recorded=job.is_recorded)) is not None:
                        plan.shown[job] = score
                except InvalidValue as error:
                    self.channel.reporter.transform_failed(error)
                    plan.unshowable[job] = str(error)

    async def call(self, plan: Plan, round_: Round) -> None:
        assert self._size
        failures = plan.view.cursor.lanes["send"].failures
        size = min(self._size.scores, self.outlet.max_batch or self._size.scores)
        try:
            await round_.run(
                self.outlet.record,
                in_batches(list(plan.shown), size, self._per_round(self._size), failures),
                concurrency=self.outlet.concurrency,
                first_alone=not self._is_answering,
                should_stop=lambda: self.lease.is_lost,
            )
        finally:
            self._size.adapt(round_)
            self._is_answering = round_.was_answered and not round_.outage

    def settle(self, view: View, plan: Plan, round_: Round) -> Settlement | None:
        cursor, after = view.cursor, plan.view.cursor.sent
        if cursor.sent != after:
            return None
        settlement = self.replies(view, plan, round_, lambda _: "send")
        passed = _passed(plan, settlement)
        for job in plan.passing[passed:]:
            settlement.pop(job, None)
        for job in plan.jobs:
            if job in settlement and settlement[job] is None:
                settlement[job] = self.to_confirm(view, job)
        for job in plan.jobs + plan.passing[:passed]:
            if job in settlement:
                continue
            if job not in plan.shown:
                settlement[job] = self._without_a_call(view, job)
            elif job.position > after:  # the position passes it, though it was not answered
                settlement[job] = Retry(job.key, "send", AT_ONCE, view.now)
        reached = plan.reach if passed == len(plan.passing) else plan.passing[passed].position - 1
        if reached > after and (passed or not plan.passing):
            cursor.move_to(reached)
            self.channel.note_sent(view, after)
        cursor.delivered += len(round_.accepted)
        cursor.batch_size = self._size.worth_remembering() if self._size else None
        self._redo_after_late_calls(view)
        return settlement

    def settled(self, plan: Plan, round_: Round, view: View) -> None:
        has_moved = view.cursor.sent > plan.view.cursor.sent
        if round_.accepted or has_moved:
            self.channel.reporter.delivered(
                [plan.shown[job] for job in round_.accepted],
                seq_passed(view.cursor.sent) if has_moved else None,
            )
        self.channel.reporter.lag(view.log.head - seq_passed(view.cursor.sent))

    def _per_round(self, size: BatchSize) -> int:
        lanes, most = self.outlet.concurrency, self.outlet.max_batch or math.inf
        return int(
            min(size.scores * max(lanes, _FEWEST_CALLS), most * lanes * _MOST_CALLS_IN_A_ROW)
        )

    def _without_a_call(self, view: View, job: Job) -> Retry | None:
        """A removed score is deleted, and so is a withheld edit: its first value may have gone."""
        is_pulled_from_here = job.pulled_by == view.cursor.name and self.channel.is_saved
        is_withheld_edit = job.state == "live" and job.score.revision and not is_pulled_from_here
        if not (job.is_gone or is_withheld_edit):
            return None
        if not self.outlet.has("delete"):
            self.channel.reporter.cannot_delete(self.outlet.sink)
            return None
        # Deletes are scarce, so the backend is asked first about what it may never have had.
        may_be_absent = is_withheld_edit or job.position <= view.cursor.first_head
        can_ask = view.cursor.confirms and self.outlet.can_see(job.score)
        queue: Queue = "check" if may_be_absent and can_ask else job.delete_queue
        # The delay lets the score's last write land first, which would otherwise undo the delete.
        due = view.now + self.outlet.delay
        return Retry(job.key, queue, due if self.outlet.delay else AT_ONCE, due)

    def _redo_after_late_calls(self, view: View) -> None:
        """Once abandoned calls must have landed, put right whatever they may have undone."""
        cursor = view.cursor
        if not (ripe := [position for time, position in cursor.late_calls if time <= view.now]):
            return
        cursor.late_calls = [pair for pair in cursor.late_calls if pair[0] > view.now]
        keys = keys_changed_between(view.tables, view.log, min(ripe), cursor.sent)
        waiting = view.rows.find(keys)
        queue: Queue = "confirm" if cursor.confirms else "send"
        redo = partial(
            Retry, queue=queue, due=view.now if cursor.confirms else AT_ONCE, since=view.now
        )
        view.rows.put([redo(key) for key in keys if key not in waiting])


def _passed(plan: Plan, settlement: Settlement) -> int:
    """How many of the scores beyond the position the cursor passes.

    It goes to the last one that the sink answered for, and on over those that need no call. So in
    an outage it stays where it is, and no backlog moves into `retries`.
    """
    passing, shown = plan.passing, plan.shown
    count = len(passing)
    while count and not (passing[count - 1] in shown and passing[count - 1] in settlement):
        count -= 1
    while count < len(passing) and passing[count] not in shown:
        count += 1
    return count
