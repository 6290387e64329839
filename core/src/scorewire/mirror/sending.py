"""The lane that sends live scores, and hands removed ones on to be deleted."""

import math
import time
from collections.abc import Callable

from scorewire.errors import InvalidValue
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.deadlines import note_sent
from scorewire.mirror.jobs import Job, changed_among, jobs_between
from scorewire.mirror.lane import Lane
from scorewire.mirror.late_calls import redo_after_late_calls
from scorewire.mirror.lease import Lease
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.replies import settle_replies, to_confirm
from scorewire.mirror.rounds import BatchSize, Round, in_batches, probe_distance, round_seconds
from scorewire.mirror.schedule import Goal, Schedule
from scorewire.workspace.cursors import AT_ONCE, SENDS, Queue, Retry
from scorewire.workspace.database import seq_passed
from scorewire.workspace.watching import Watch

_FEWEST_CALLS = 4
"""In a round. They share a commit, and a score that fails alone is seen beside a success."""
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
        limit = max(self._per_round(self._size), probe_distance(cursor.health["send"].failures) + 1)
        plan = Plan.of(view, view.rows.due(SENDS, limit))
        plan.ahead, plan.end = jobs_between(
            view.tables, view.log, cursor.sent, self.goal.last_position(view), limit
        )
        plan.rows_read |= view.rows.find([job.key for job in plan.ahead])
        return plan

    def prepare(self, plan: Plan) -> None:
        # The two take turns at going first, so that neither starves the other. A round that
        # probes keeps the last one's order, or it could pick the very score that just failed.
        if not probe_distance(plan.view.cursor.health["send"].failures):
            self._retries_first = not self._retries_first
        jobs = plan.due + plan.ahead if self._retries_first else plan.ahead + plan.due
        deadline = time.monotonic() + round_seconds(self.goal.patience)
        for place, job in enumerate(jobs):
            if place >= _FEWEST_CALLS and time.monotonic() > deadline:  # transforms may be slow
                plan.postpone(jobs[place:])
                break
            if job.state != "live" or (job.pulled_by and self.channel.is_source_of(job)):
                continue
            try:
                score = self.outlet.outgoing(job.score, is_recorded=job.is_recorded)
            except InvalidValue as error:
                self.channel.reporter.transform_failed(error)
                plan.transform_errors[job] = str(error)
            else:
                if score is not None:
                    plan.outgoing[job] = score
        if self.outlet.transforms:
            self._leave_out_erased(plan)

    async def call(self, plan: Plan, round_: Round) -> None:
        assert self._size
        self._report_lag(plan.view)
        failures = plan.view.cursor.health["send"].failures
        size = min(self._size.scores, self.outlet.max_batch or self._size.scores)
        # One full batch is enough to learn that the sink answers, and how quickly.
        is_trial = not self._is_answering and size >= self._size.FIRST
        most = size if is_trial else self._per_round(self._size)
        try:
            await round_.run(
                self.outlet.record,
                in_batches(list(plan.outgoing), size, most, failures),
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
        passed = self._how_many_to_pass(view, plan, settlement)
        for job in plan.ahead[passed:]:  # they stay ahead of the cursor, and so come again
            settlement.pop(job, None)
        # What is passed now is confirmed by position. An accepted retry needs a row for that.
        for job in set(plan.due).intersection(round_.accepted):
            settlement[job] = to_confirm(self.channel, view, job)
        for job in [job for job in plan.due + plan.ahead[:passed] if job not in settlement]:
            if job not in plan.outgoing:
                needs_delete = self._needs_delete(job, plan)
                settlement[job] = self._to_delete(view, job) if needs_delete else None
            elif job.position > after:  # the cursor passes it, though it was not answered
                settlement[job] = Retry(job.key, "send", AT_ONCE, view.now)
        reached = plan.end if passed == len(plan.ahead) else plan.ahead[passed].position - 1
        if reached > after and (passed or not plan.ahead):
            cursor.move_to(reached)
            note_sent(cursor, after, view.now, self.outlet.apply_delay)
        cursor.delivered += len(round_.accepted)
        cursor.batch_size = self._size.worth_remembering() if self._size else None
        redo_after_late_calls(self.channel, view, plan)
        return settlement

    def settled(self, plan: Plan, round_: Round, view: View) -> None:
        has_moved = view.cursor.sent > plan.view.cursor.sent
        if round_.accepted or has_moved:
            self.channel.reporter.delivered(
                [plan.outgoing[job] for job in round_.accepted],
                seq_passed(view.cursor.sent) if has_moved else None,
            )
        self._report_lag(view)

    def _leave_out_erased(self, plan: Plan) -> None:
        """What was erased while the transforms ran has a later position, and comes as a delete."""
        with self.lease.open() as view:
            if view.log.erasures != plan.view.log.erasures:
                plan.leave_out(set(changed_among(view.tables, view.log, list(plan.outgoing))))

    def _report_lag(self, view: View) -> None:
        self.channel.reporter.lag(view.log.head - seq_passed(view.cursor.sent))

    def _per_round(self, size: BatchSize) -> int:
        at_once, max_batch = self.outlet.concurrency, self.outlet.max_batch or math.inf
        wanted = size.scores * max(at_once, _FEWEST_CALLS)
        return int(min(wanted, max_batch * at_once * _MOST_CALLS_IN_A_ROW))

    def _to_delete(self, view: View, job: Job) -> Retry | None:
        if not self.outlet.has("delete"):
            self.channel.reporter.cannot_delete(self.outlet.sink)
            return None
        # Deletes are scarce, so the backend is asked first about what it may never have had.
        is_withheld, predates_cursor = not job.is_gone, job.position <= view.cursor.made_at
        can_ask = view.cursor.confirms and self.outlet.can_see(job.score.timestamp)
        queue: Queue = "check" if can_ask and (is_withheld or predates_cursor) else job.delete_queue
        # The delay lets the score's last write land first, which would otherwise undo the delete.
        due = view.now + self.outlet.apply_delay
        return Retry(job.key, queue, due if self.outlet.apply_delay else AT_ONCE, due)

    def _needs_delete(self, job: Job, plan: Plan) -> bool:
        """A removed score does. So does a withheld edit, because of its earlier value."""
        if job.state != "live" or self.channel.is_source_of(job):
            return job.is_gone
        is_withheld = job not in plan.outgoing and job not in plan.transform_errors
        return is_withheld and job.has_earlier_value

    def _how_many_to_pass(self, view: View, plan: Plan, settlement: Settlement) -> int:
        """Of the scores ahead. Any unanswered ones among them go into `retries`.

        The cursor goes as far as the sink's last answer, and on over scores that need no call. So
        in an outage it stays where it is. It also goes on to a removal if only a few unanswered
        scores lie in between, so that one which always fails holds up no delete.
        """
        count = _up_to_last_answer(plan, settlement)
        room = view.rows.room_in("send", _MOST_UNANSWERED) if count < len(plan.ahead) else 0
        for place, job in enumerate(plan.ahead[count:], count):
            if job in plan.outgoing:
                room -= 1
                if room < 0:
                    break
            elif place == count or self._needs_delete(job, plan):
                count = place + 1
        return count


def _up_to_last_answer(plan: Plan, settlement: Settlement) -> int:
    for count in range(len(plan.ahead), 0, -1):
        if (job := plan.ahead[count - 1]) in plan.outgoing and job in settlement:
            return count
    return 0
