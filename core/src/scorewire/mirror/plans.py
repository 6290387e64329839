"""What a lane reads before a round of calls, and what it writes afterwards."""

from dataclasses import dataclass, field

from scorewire.mapping.score import Score
from scorewire.mirror.channel import View
from scorewire.mirror.jobs import Job, jobs_for
from scorewire.workspace.cursors import LaneName, Retry

Settlement = dict[Job, Retry | None]
"""What each score's row in `retries` is to be: None if it needs none. Others' rows stay."""


@dataclass
class Plan:
    """What one round is to do."""

    view: View
    """The cursor and the log as they were. Its transaction is over."""
    due: list[Job]
    """Scores behind the cursor whose retries are due."""
    obsolete: list[bytes]
    """Retries of scores that changed again, and so lie ahead of the cursor anyway."""
    rows_read: dict[bytes, Retry]
    """The rows of `retries` as they were, to tell whether somebody changed one meanwhile."""
    ahead: list[Job] = field(default_factory=list)
    """The next scores ahead of the cursor, in order."""
    end: int = 0
    """The cursor's position once all of those are behind it."""
    outgoing: dict[Job, Score] = field(default_factory=dict)
    """The jobs that need a call, with each score as the sink is to get it."""
    transform_errors: dict[Job, str] = field(default_factory=dict)
    must_be_absent: set[Job] = field(default_factory=set)
    """When confirming, the outgoing jobs that the backend should not have."""

    @classmethod
    def of(cls, view: View, retries: list[Retry]) -> "Plan":
        jobs, without_a_score = jobs_for(view.tables, view.log, retries)
        changed = [job for job in jobs if job.position > view.cursor.sent]
        return cls(
            view,
            due=[job for job in jobs if job.position <= view.cursor.sent],
            obsolete=[retry.key for retry in without_a_score] + [job.key for job in changed],
            rows_read={retry.key: retry for retry in retries},
        )

    def postpone(self, jobs: list[Job]) -> None:
        """Leave these to a later round. Those that lie ahead must be the last of `ahead`."""
        later = set(jobs)
        self.end = next((job.position - 1 for job in self.ahead if job in later), self.end)
        self.leave_out(later)

    def leave_out(self, jobs: set[Job]) -> None:
        """The cursor may still pass the places that these had."""
        self.due = [job for job in self.due if job not in jobs]
        self.ahead = [job for job in self.ahead if job not in jobs]
        self.outgoing = {job: score for job, score in self.outgoing.items() if job not in jobs}

    def write(self, view: View, settlement: Settlement, lane: LaneName) -> list[tuple[Job, Retry]]:
        """Store the settlement, and return the rows that it wrote."""
        present = view.rows.find([job.key for job in settlement] + self.obsolete)

        def may_overwrite(key: bytes) -> bool:
            """A row that somebody changed since the plan asks for later work, so it stays.

            But the sending lane knows a score's latest state, and yields only to "send again".
            """
            row = present.get(key)
            is_as_read = _row_version(row) == _row_version(self.rows_read.get(key))
            return is_as_read or (lane == "send" and not (row and row.queue == "send"))

        written = [(job, row) for job, row in settlement.items() if row and may_overwrite(job.key)]
        view.rows.put([row for _, row in written])
        finished = present.keys() - {row.key for _, row in written}
        view.rows.forget(list(filter(may_overwrite, finished)))
        return written


def _row_version(retry: Retry | None) -> tuple[float | None, float] | None:
    """Whoever asks for further work on a score sets one of these times anew."""
    return retry and (retry.due, retry.since)
