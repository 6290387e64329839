"""Everything that the parts of one mirror share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from scorewire.mirror.lease import Lease
from scorewire.mirror.ledger import set_aside
from scorewire.mirror.pacing import Timings, until_it_works
from scorewire.mirror.reporting import Reporter
from scorewire.ports import ScoreSink
from scorewire.toolkit.threads import run_blocking
from scorewire.workspace.books import Action, Ledger
from scorewire.workspace.log import Job, LogReader

Result = TypeVar("Result")


@dataclass(frozen=True)
class Route:
    """From one workspace's log, past one cursor's ledger, to one sink."""

    workspace_id: str
    log: LogReader
    ledger: Ledger
    sink: ScoreSink
    timings: Timings
    reporter: Reporter

    async def persist(self, use_database: Callable[[], Result]) -> Result:
        """Run a blocking use of the database, again while that is locked, full or down."""
        return await until_it_works(
            partial(run_blocking, use_database),
            self.timings,
            partial(self.reporter.failed, doing="use its database"),
        )

    def due_jobs(self, lease: Lease, action: Action, limit: int) -> list[Job]:
        """The pending work that is due. What cannot be read from the log is set aside."""
        with lease.reading() as books:
            due = [e for e in books.earliest(action, limit) if (e.due or 0) <= books.now]
        jobs, unreadable = self.log.jobs_for(due)
        if unreadable:
            with lease.writing() as books:
                books.remove(action, [entry.key for entry in unreadable])
                set_aside(books, unreadable)
            self.reporter.set_aside(unreadable)
        return jobs
