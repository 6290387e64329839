"""The mirror's one loop: plan, call the sink, settle. Sends, deletes and looks each run it."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from scorewire.errors import LeaseLost, LogWentBack
from scorewire.mirror.channel import Channel, View
from scorewire.mirror.late_calls import note_unanswered_calls, requeue_unsettled
from scorewire.mirror.lease import Lease
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.replies import storable
from scorewire.mirror.rounds import Round
from scorewire.mirror.schedule import Goal, Schedule
from scorewire.mirror.timings import requested_wait
from scorewire.toolkit.tasks import finish_even_if_cancelled, wait_for
from scorewire.workspace.cursors import LaneName
from scorewire.workspace.database import end_of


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
        self._failures = 0

    @abstractmethod
    def plan(self, view: View) -> Plan:
        """Read what is due."""

    @abstractmethod
    def prepare(self, plan: Plan) -> None:
        """Fill in `outgoing`. This runs the user's transforms, so no transaction is open."""

    @abstractmethod
    async def call(self, plan: Plan, round_: Round) -> None:
        """Talk to the sink."""

    @abstractmethod
    def settle(self, view: View, plan: Plan, round_: Round) -> Settlement | None:
        """Update the cursor by what happened. None if its position is no longer the planned one."""

    def settled(self, plan: Plan, round_: Round, view: View) -> None:  # noqa: B027
        """Called once that is committed."""

    async def idle(self, seconds: float, view: View) -> None:
        await wait_for(self.news, seconds)

    async def run(self) -> None:
        """Until cancelled, or until the lease is lost."""
        while True:
            self._asleep_until = math.inf
            view, schedule, plan = await self.channel.persist(self._plan_if_due)
            # Set first, or the lane would take its own schedule for news and never sleep.
            self._asleep_until = time.monotonic() + schedule.wait(self.name)
            self._tell_lanes(schedule)
            if plan is None:
                await self.idle(schedule.wait(self.name), view)
                continue
            round_ = Round(plan.outgoing, self.goal.patience)
            self.lease.unsettled[self.name] = end_of(view.log.head)
            try:
                await self.call(plan, round_)
            finally:
                await finish_even_if_cancelled(self._settle_and_report(plan, round_))
            if round_.outage:
                await asyncio.sleep(self.timings.backoff(self._failures))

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

    async def _settle_and_report(self, plan: Plan, round_: Round) -> None:
        for failure in round_.failures:
            self.channel.reporter.failed(failure.error, doing=self.name)
        written = await self.channel.persist(partial(self._settle_or_requeue, plan, round_))
        del self.lease.unsettled[self.name]
        if written:
            view, schedule, reasons = written
            self.channel.reporter.set_aside(reasons)
            self.settled(plan, round_, view)
            self._tell_lanes(schedule)
            self.goal.on_settled()

    def _settle_or_requeue(
        self, plan: Plan, round_: Round
    ) -> tuple[View, Schedule, list[str]] | None:
        """Settle, in one transaction, if the lease, the log and the position are as planned.

        Returns the cursor as it then is, and why any scores were set aside.
        """
        try:
            with self.lease.open(writing=True, planned=plan.view.anchor) as view:
                if (settlement := self.settle(view, plan, round_)) is not None:
                    self._note_health(view, plan, round_)
                    note_unanswered_calls(self.channel, view, plan, round_)
                    rows = plan.write(view, settlement, self.name)
                    reasons = [round_.rejected.get(j, r.reason) for j, r in rows if r.due is None]
                    return view, Schedule.of(view, self.goal), reasons
        except (LeaseLost, LogWentBack) as error:
            requeue_unsettled(
                self.channel, plan, round_, log_went_back=isinstance(error, LogWentBack)
            )
            del self.lease.unsettled[self.name]
            raise
        requeue_unsettled(self.channel, plan, round_, log_went_back=False)
        return None

    def _note_health(self, view: View, plan: Plan, round_: Round) -> None:
        health, outage = view.cursor.health[self.name], round_.outage
        if round_.was_answered:
            health.failures, health.error = 0, None
        if outage:
            is_alone = len(outage.jobs) == 1
            which = f" (score {outage.jobs[0].score.id})" if is_alone else ""
            health.error = storable(view, plan, outage.jobs, f"{outage.error}{which}")
            health.held_until = max(health.held_until, view.now + requested_wait(outage.error))
            # Halving a batch may take a dozen rounds, which must not grow the back-off.
            health.failures += self.name != "send" or is_alone
        self._failures = health.failures
