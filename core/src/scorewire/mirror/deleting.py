"""The lane that deletes. It runs beside the sending, so that no delete holds up a score."""

from scorewire.mirror.channel import View
from scorewire.mirror.jobs import changed_among
from scorewire.mirror.lane import Lane
from scorewire.mirror.plans import Plan, Settlement
from scorewire.mirror.replies import settle_replies, storable, to_confirm
from scorewire.mirror.rounds import Round, in_batches
from scorewire.workspace.cursors import DELETES, Retry

_DELETES_IN_A_ROW = 100


class Deleting(Lane):
    name = "delete"

    def plan(self, view: View) -> Plan:
        due = view.rows.due(DELETES, _DELETES_IN_A_ROW * self.outlet.concurrency)
        return Plan.of(view, due)

    def prepare(self, plan: Plan) -> None:
        for job in plan.due:
            plan.outgoing[job] = self.outlet.outgoing_delete(job.score, is_recorded=job.is_recorded)

    async def call(self, plan: Plan, round_: Round) -> None:
        await round_.run(
            self.outlet.delete,
            in_batches(plan.due, 1, len(plan.due), plan.view.cursor.health["delete"].failures),
            concurrency=self.outlet.concurrency,
            first_alone=True,
            should_stop=lambda: self.lease.is_lost,
        )

    def settle(self, view: View, plan: Plan, round_: Round) -> Settlement:
        settlement = settle_replies(self.channel, view, plan, round_, lambda job: job.delete_queue)
        health = view.cursor.health["delete"]
        for job in round_.accepted:
            busy_for = max(0, health.busy_until - view.now)
            settlement[job] = to_confirm(self.channel, view, job, busy_for)
            health.busy_until = view.now + busy_for + self.outlet.seconds("seconds_per_delete")
        if outage := round_.outage:  # so that `status` shows which delete is stuck, and why
            [job] = outage.jobs
            reason = storable(view, plan, [job], outage.error)
            settlement[job] = job.retry and job.retry._replace(
                attempts=job.retry.attempts + 1, reason=reason
            )
        view.cursor.deleted += len(round_.accepted)
        # A withheld score's id is not removed, so an edit may have been sent during its delete.
        withheld = [job for job in round_.called if not job.is_gone]
        due = view.now + self.outlet.apply_delay
        for job in changed_among(view.tables, view.log, withheld):
            settlement.pop(job, None)
            view.rows.put([Retry(job.key, "send", due, due)])
        return settlement
