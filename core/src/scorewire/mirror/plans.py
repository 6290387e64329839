"""What a lane reads before a round of calls, and what it writes afterwards."""

from dataclasses import dataclass, field

from scorewire.mapping.score import Score
from scorewire.mirror.channel import View
from scorewire.mirror.jobs import Job, jobs_for
from scorewire.workspace.cursors import LaneName, Retry

Settlement = dict[Job, Retry | None]
"""What each score's row in `retries` is to be. None if the score needs nothing more."""


@dataclass
class Plan:
    """What one round is to do."""

    view: View
    """The cursor and the log as they were. Its transaction is over."""
    jobs: list[Job]
    """From `retries`."""
    needless: list[Retry]
    """Retries whose scores changed again, and so come from beyond the position anyway."""
    passing: list[Job] = field(default_factory=list)
    """From beyond the lane's position, in order."""
    reach: int = 0
    """The position that the lane has when it has passed those."""
    shown: dict[Job, Score] = field(default_factory=dict)
    """The jobs that need a call, with each score as the sink is to get it."""
    unshowable: dict[Job, str] = field(default_factory=dict)
    """The jobs on which a transform failed."""

    @classmethod
    def of(cls, view: View, due: list[Retry]) -> "Plan":
        jobs, needless = jobs_for(view.tables, view.log, due)
        needless += [job.retry for job in jobs if job.retry and job.position > view.cursor.sent]
        return cls(view, [job for job in jobs if job.position <= view.cursor.sent], needless)

    def write(self, view: View, settlement: Settlement, lane: LaneName) -> list[tuple[Job, Retry]]:
        """Store the settlement, and return the rows that it wrote.

        A row that somebody else changed since the plan stays, because it asks for later work. But
        the sending lane knows each score's latest state, and yields only to a call to send again.
        """
        planned = {job.key: job.retry for job in settlement} | {r.key: r for r in self.needless}
        present = view.rows.find(list(planned))
        ours = {key for key, was in planned.items() if _times(present.get(key)) == _times(was)}
        if lane == "send":
            ours |= planned.keys() - {key for key, row in present.items() if row.queue == "send"}
        kept = [(job, retry) for job, retry in settlement.items() if retry and job.key in ours]
        view.rows.put([retry for _, retry in kept])
        view.rows.forget(list((ours & present.keys()) - {retry.key for _, retry in kept}))
        return kept


def _times(retry: Retry | None) -> tuple[float | None, float] | None:
    return retry and (retry.due, retry.since)
