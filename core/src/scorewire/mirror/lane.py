"""The mirror's one loop: plan, call the sink, settle. Sends, deletes and looks each run it."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from scorewire.errors import LeaseLost
from scorewire.mapping.score import Score
from scorewire.mapping.text import clean_text
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.jobs import Job, changed_among
from scorewire.mirror.lease import Lease
from scorewire.mirror.rounds import Failure, Round, is_suspect
from scorewire.mirror.schedule import AT_ONCE, Goal, Schedule
from scorewire.mirror.timings import requested_wait
from scorewire.toolkit.tasks import finish_even_if_cancelled, wait_for
from scorewire.workspace.cursors import WITHHELD, LaneName, Queue, Retry

_LONGEST_REASON = 2000
_QUICK_TRIES = 4
"""A score that fails by itself is tried this often at once, in case the sink is only flaky."""


@dataclass
class Plan:
    """What one round is to do."""

    view: View
    """The cursor and the log as they were. Its transaction is over."""
    jobs: list[Job]
    """From `retries`."""
    passing: list[Job] = field(default_factory=list)
    """From beyond the lane's position, in order."""
    reach: int = 0
    """The position that the lane has when it has passed those."""
    needless: list[Retry] = field(default_factory=list)
    """Retries whose scores changed again, and so come from beyond the position anyway."""
    shown: dict[Job, Score] = field(default_factory=dict)
    """Those that need a call, as the sink is to get them."""
    unshowable: dict[Job, str] = field(default_factory=dict)
    """Those on which a transform failed."""


Settlement = dict[Job, Retry | None]
"""What each score's row in `retries` is to be."""


class Lane(ABC):
    name: ClassVar[LaneName]

    def __init__(
        self, channel: Channel, lease: Lease, goal: Goal, tell_lanes: Callable[[Schedule], None]
    ) -> None:
        self.news = asyncio.Event()
        self.channel, self.outlet, self.timings = channel, channel.outlet, channel.timings
        self.lease, self.goal = lease, goal
        self._tell_lanes = tell_lanes
        self._asleep_until = math.inf

    @abstractmethod
    def plan(self, view: View) -> Plan:
        """Read what is due."""

    @abstractmethod
    def prepare(self, plan: Plan) -> None:
        """Fill in `shown`. This runs the user's transforms, so no transaction is open."""

    @abstractmethod
    async def call(self, plan: Plan, round_: Round) -> None:
        """Talk to the sink."""

    @abstractmethod
    def settle(self, view: View, plan: Plan, round_: Round) -> Settlement | None:
        """Update the cursor by what happened. None if somebody moved it meanwhile."""

    def settled(self, plan: Plan, round_: Round, view: View) -> None:  # noqa: B027
        """Called once that is committed."""

    async def idle(self, seconds: float, view: View) -> None:
        await wait_for(self.news, seconds)

    async def run(self) -> None:
        """Until cancelled, or until the lease is lost."""
        while True:
            self._asleep_until = math.inf
            view, schedule, plan = await self.channel.persist(self._plan_if_due)
            self._tell_lanes(schedule)
            if plan is None:
                self._asleep_until = time.monotonic() + schedule.wait(self.name)
                await self.idle(schedule.wait(self.name), view)
                continue
            round_ = Round(plan.shown, self.goal.patience)
            try:
                await self.call(plan, round_)
            finally:
                await finish_even_if_cancelled(self._settle_or_put_right(plan, round_))
            if round_.outage:
                await asyncio.sleep(self.timings.backoff(view.cursor.lanes[self.name].failures + 1))

    def consider(self, schedule: Schedule) -> None:
        """Wake up if there is work sooner than this lane thought."""
        if time.monotonic() + schedule.wait(self.name) < self._asleep_until - 0.01:
            self.news.set()

    def _plan_if_due(self) -> tuple[View, Schedule, Plan | None]:
        with self.lease.open() as view:
            self.channel.bind(view.cursor)  # another process may have bound it anew
            schedule = Schedule.of(view, self.goal)
            plan = None if schedule.wait(self.name) > 0 else self.plan(view)
        if plan:
            self.prepare(plan)
        return view, schedule, plan

    async def _settle_or_put_right(self, plan: Plan, round_: Round) -> None:
        for failure in round_.failures:
            self.channel.reporter.failed(failure.error, doing=self.name)
        written = None
        try:
            written = await self.channel.persist(partial(self._write, plan, round_))
        except LeaseLost:
            await self.channel.persist(partial(self._put_right, round_))
            raise
        if written is None:
            await self.channel.persist(partial(self._put_right, round_))
            return
        view, schedule, set_aside = written
        self.channel.reporter.set_aside([round_.rejected.get(j, r.reason) for j, r in set_aside])
        self.settled(plan, round_, view)
        self._tell_lanes(schedule)
        self.goal.on_settled()

    def _write(
        self, plan: Plan, round_: Round
    ) -> tuple[View, Schedule, list[tuple[Job, Retry]]] | None:
        """Settle, in one transaction, if the lease, the position and the log are as planned."""
        with self.lease.open(writing=True, planned=plan.view.head) as view:
            if (settlement := self.settle(view, plan, round_)) is None:
                return None
            self._note_health(view, plan, round_)
            planned = {job.key: job.retry for job in settlement} | {r.key: r for r in plan.needless}
            present = view.rows.find(list(planned))
            # A row that somebody else wrote meanwhile asks for more than this round has done.
            ours = {key for key, was in planned.items() if _due(present.get(key)) == _due(was)}
            kept = [(job, retry) for job, retry in settlement.items() if retry and job.key in ours]
            view.rows.put([retry for _, retry in kept])
            view.rows.forget(list((ours & present.keys()) - {retry.key for _, retry in kept}))
            set_aside = [(job, retry) for job, retry in kept if retry.due is None]
            return view, Schedule.of(view, self.goal), set_aside

    def _put_right(self, round_: Round) -> None:
        """Our calls may have landed on top of later values, so those are sent again."""
        if not round_.called:
            return
        with self.channel.open(checked=False) as view:
            changed = changed_among(view.tables, view.log, round_.called)
            if not view.rows.exists:  # it was dropped
                return
        with self.channel.open(writing=True, checked=False) as view:
            view.rows.put([Retry(job.key, "send", view.now, view.now) for job in changed])
            if round_.failures or round_.was_cancelled_in_a_call:
                self.channel.note_late_calls(view, min(job.position for job in round_.called))

    def _note_health(self, view: View, plan: Plan, round_: Round) -> None:
        lane, outage = view.cursor.lanes[self.name], round_.outage
        if round_.was_answered:
            lane.failures, lane.error = 0, None
        if outage:
            lane.error = self.reason(view, plan, outage.jobs, outage.error)
            lane.held_until = view.now + requested_wait(outage.error)
            # Halving a batch may take a dozen rounds, which must not grow the back-off.
            lane.failures += self.name != "send" or len(outage.jobs) == 1
        may_land = any(not failure.error.retry_after for failure in round_.failures)
        if round_.called and (may_land or round_.was_cancelled_in_a_call):
            self.channel.note_late_calls(view, self.goal.last_position(plan.view))

    def reason(self, view: View, plan: Plan, jobs: list[Job], message: object) -> str:
        """A backend's words, to be stored. They may quote its copy of an erased score."""
        if view.log.erasures != plan.view.log.erasures or any(j.state == "erased" for j in jobs):
            return WITHHELD
        return clean_text(str(message)[:_LONGEST_REASON])

    def replies(
        self, view: View, plan: Plan, round_: Round, queue_of: Callable[[Job], Queue]
    ) -> Settlement:
        """For each score that was accepted, was refused, or failed by itself."""
        settlement: Settlement = dict.fromkeys(round_.accepted)

        def retry(job: Job, message: object, due: float | None, suspect: bool = False) -> None:
            old = job.retry if job.retry and job.retry.queue == queue_of(job) else None
            settlement[job] = Retry(
                job.key,
                queue_of(job),
                due,
                old.since if old and old.due is not None else view.now,
                _attempts(job) + 1,
                self.reason(view, plan, [job], message),
                int(suspect),
                old.failed_looks if old else 0,
            )

        for job, message in (round_.rejected | plan.unshowable).items():
            retry(job, message, None)
        waits: dict[int, float] = {}  # one time for many, so that they share a call
        for job, message in round_.lacking_target.items():
            wait = waits.setdefault(_attempts(job), self.timings.backoff(_attempts(job) + 1))
            since = job.retry.since if job.retry and job.retry.due is not None else view.now
            is_given_up = view.now - since >= self.timings.target_patience
            retry(job, message, None if is_given_up else view.now + wait)
        for failure in filter(round_.is_own_fault, round_.failures):
            message = f"it fails while others succeed: {failure.error}"
            retry(failure.jobs[0], message, self._due_again(view, failure), suspect=True)
        view.cursor.settled += len(settlement) - (
            0 if self.channel.is_saved else len(round_.lacking_target)
        )
        return settlement

    def to_confirm(self, view: View, job: Job, backend_is_busy_for: float = 0) -> Retry | None:
        """What follows an accepted call that the cursor's confirmed position will not pass."""
        if not (self.channel.is_saved and (view.cursor.confirms or self.outlet.delay)):
            return None  # even without confirming, `verify` must know that it is fresh
        old = (
            job.retry
            if job.retry and job.retry.failed_looks
            else Retry(job.key, "confirm", 0, view.now)
        )
        due = next_look(view.now, old.since, self.channel) + backend_is_busy_for
        return old._replace(queue="confirm", due=due, attempts=0, is_suspect=0)

    def _due_again(self, view: View, failure: Failure) -> float:
        attempts = _attempts(failure.jobs[0]) + 1 if is_suspect(failure.jobs[0]) else 1
        if failure.timed_out:  # or a score that hangs would take most of the lane's time
            return view.now + 10 * failure.seconds
        return AT_ONCE if attempts < _QUICK_TRIES else view.now + self.timings.backoff(attempts)


def next_look(now: float, since: float, channel: Channel) -> float:
    """Each wait is as long as all before it, because a backend can be many minutes behind."""
    last = since + channel.timings.target_patience
    return max(now + channel.outlet.delay, min(now + (now - since), last))


def _attempts(job: Job) -> int:
    return job.retry.attempts if job.retry else 0


def _due(retry: Retry | None) -> tuple[float | None, float] | None:
    return retry and (retry.due, retry.since)
