"""The lane that sends live scores, and hands removed ones on to be deleted."""

import math
from collections.abc import Callable

from scorewire.errors import InvalidValue
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.jobs import Job, jobs_between
from scorewire.mirror.lane import Lane
from scorewire.mirror.late_calls import redo_after_late_calls
from scorewire.mirror.lease import Lease
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.replies import settle_replies, to_confirm
from scorewire.mirror.rounds import BatchSize, Round, in_batches, reach
from scorewire.mirror.schedule import AT_ONCE, Goal, Schedule
from scorewire.workspace.cursors import SENDS, Queue, Retry
from scorewire.workspace.database import seq_passed
from scorewire.workspace.watching import Watch

_FEWEST_CALLS = 4
"""In a round, so that a score which fails alone is seen beside others that succeed."""
_MOST_CALLS_IN_A_ROW = 64
_MOST_UNANSWERED = 100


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
        self._report_lag(view)
        self._watch.head = view.log.head
        await super().idle(seconds, view)
        self._watch.head = None

    def plan(self, view: View) -> Plan:
        cursor = view.cursor
        self._size = self._size or BatchSize(self.goal.patience, cursor.batch_size)
        failures = cursor.lanes["send"].failures
        limit = max(self._per_round(self._size), reach(failures) + 1 if failures % 2 else 0)
        plan = Plan.of(view, view.rows.due(SENDS, limit))
        plan.passing, plan.reach = jobs_between(
            view.tables, view.log, cursor.sent, self.goal.last_position(view), limit
        )
        if earlier := view.rows.find([job.key for job in plan.passing]):
            # What was said of an earlier value does not count against the new one.
            for job in plan.passing:
                retry = earlier.get(job.key)
                job.retry = retry and Retry(job.key, "watch", retry.due, retry.since)
        return plan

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
        self._report_lag(plan.view)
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
        settlement = settle_replies(self.channel, view, plan, round_, lambda _: "send")
        passed = self._passed(view, plan, settlement)
        for job in plan.passing[passed:]:
            settlement.pop(job, None)
        for job in plan.jobs:
            if job in settlement and settlement[job] is None:
                settlement[job] = to_confirm(self.channel, view, job)
        for job in plan.jobs + plan.passing[:passed]:
            if job in settlement:
                continue
            if job not in plan.shown:
                settlement[job] = (
                    self._to_delete(view, job) if self._needs_delete(job, plan) else None
                )
            elif job.position > after:  # the position passes it, though it was not answered
                settlement[job] = Retry(job.key, "send", AT_ONCE, view.now)
        reached = plan.reach if passed == len(plan.passing) else plan.passing[passed].position - 1
        if reached > after and (passed or not plan.passing):
            cursor.move_to(reached)
            self.channel.note_sent(view, after)
        cursor.delivered += len(round_.accepted)
        cursor.batch_size = self._size.worth_remembering() if self._size else None
        redo_after_late_calls(view, plan)
        return settlement

    def settled(self, plan: Plan, round_: Round, view: View) -> None:
        has_moved = view.cursor.sent > plan.view.cursor.sent
        if round_.accepted or has_moved:
            self.channel.reporter.delivered(
                [plan.shown[job] for job in round_.accepted],
                seq_passed(view.cursor.sent) if has_moved else None,
            )
        self._report_lag(view)

    def _report_lag(self, view: View) -> None:
        self.channel.reporter.lag(view.log.head - seq_passed(view.cursor.sent))

    def _per_round(self, size: BatchSize) -> int:
        lanes, most = self.outlet.concurrency, self.outlet.max_batch or math.inf
        return int(
            min(size.scores * max(lanes, _FEWEST_CALLS), most * lanes * _MOST_CALLS_IN_A_ROW)
        )

    def _to_delete(self, view: View, job: Job) -> Retry | None:
        if not self.outlet.has("delete"):
            self.channel.reporter.cannot_delete(self.outlet.sink)
            return None
        # Deletes are scarce, so the backend is asked first about what it may never have had.
        may_be_absent = not job.is_gone or job.position <= view.cursor.first_head
        can_ask = view.cursor.confirms and self.outlet.can_see(job.score)
        queue: Queue = "check" if may_be_absent and can_ask else job.delete_queue
        # The delay lets the score's last write land first, which would otherwise undo the delete.
        due = view.now + self.outlet.delay
        return Retry(job.key, queue, due if self.outlet.delay else AT_ONCE, due)

    def _needs_delete(self, job: Job, plan: Plan) -> bool:
        """A removed score does, and so does a withheld edit, whose first value may have gone."""
        is_pulled_from_here = job.pulled_by == self.channel.name and self.channel.is_saved
        is_edit = job.state == "live" and job.score.revision > 0 and not is_pulled_from_here
        return job.is_gone or (is_edit and job not in plan.shown and job not in plan.unshowable)

    def _passed(self, view: View, plan: Plan, settlement: Settlement) -> int:
        """How many of the scores beyond the position the cursor passes.

        It goes to the last one that the sink answered for, and on over those that need no call. So
        in an outage it stays where it is, and no backlog moves into `retries`. Only a few scores
        are moved there unanswered, so that one which always fails holds up no delete behind it.
        """
        passing, shown = plan.passing, plan.shown
        count = len(passing)
        while count and not (passing[count - 1] in shown and passing[count - 1] in settlement):
            count -= 1
        room = _MOST_UNANSWERED - view.rows.count(SENDS) if count < len(passing) else 0
        for number, job in enumerate(passing[count:], count):
            if (room := room - (job in shown)) < 0 and number > count:
                break
            if job not in shown and (number == count or self._needs_delete(job, plan)):
                count = number + 1
        return count
