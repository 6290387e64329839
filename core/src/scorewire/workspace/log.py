"""Turning the log's events, and the entries that point into it, into work for a sink."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scorewire.errors import StorageError
from scorewire.mapping.score import Score
from scorewire.workspace.books import WHOLE_EVENT, Entry
from scorewire.workspace.database import PAGE_LENGTH, PAGE_SIZE, Database
from scorewire.workspace.events import decode, scores_of
from scorewire.workspace.outdated import last_version, read_outdated


class Job(NamedTuple):
    """A score to send or delete, with its entry if it comes from a pending list."""

    seq: int
    score: Score
    entry: Entry | None = None


@dataclass(frozen=True)
class Page:
    """The work in the events after `after`, up to and including `last`."""

    after: int
    last: int
    jobs: list[Job] = field(default_factory=list)
    removals: list[tuple[int, Entry]] = field(default_factory=list)
    """The deletes, each with the seq of the event that asks for it."""
    unreadable: list[Entry] = field(default_factory=list)

    def split(self, unsent: list[Job]) -> tuple["Page", "Page"]:
        """The part that a cursor may pass while these jobs are unsent, and the rest."""
        reached = unsent[0].seq - 1 if unsent else self.last
        removals = bisect_right(self.removals, reached, key=lambda removal: removal[0])
        unreadable = bisect_right(self.unreadable, reached, key=lambda entry: entry.seq)
        return (
            Page(self.after, reached, [], self.removals[:removals], self.unreadable[:unreadable]),
            Page(
                reached, self.last, unsent, self.removals[removals:], self.unreadable[unreadable:]
            ),
        )


class LogReader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def head(self) -> int:
        return self._database.head()

    def page(self, after: int, until: int) -> Page:
        with self._database.transaction() as transaction:
            events = transaction.events(after, min(PAGE_LENGTH, until - after), PAGE_SIZE)
        page = Page(after, events[-1][0])
        for seq, text in events:
            try:
                envelope = decode(seq, text)
            except StorageError as error:
                page.unreadable.append(Entry(seq, WHOLE_EVENT, "send", 1, str(error)))
                continue
            page.jobs.extend(
                [Job(seq, s) for s in scores_of(envelope, self._database.workspace_id)]
            )
            event = envelope.event
            if event.type in ("feedback_given", "feedback_withdrawn") and event.replaces:
                page.removals.extend(
                    (seq, Entry(event.replaces, score_id, "delete")) for score_id in event.removed
                )
        return page

    def jobs_for(self, entries: Sequence[Entry]) -> tuple[list[Job], list[Entry]]:
        """The entries' jobs, and the entries whose scores cannot be read, with the reason."""
        by_event = defaultdict(list)
        for entry in entries:
            by_event[entry.seq].append(entry)
        jobs, unreadable = [], []
        for seq, wanted in sorted(by_event.items()):
            page = self.page(seq - 1, seq)
            scores = {job.score.id: job.score for job in page.jobs}
            reason = page.unreadable[0].reason if page.unreadable else f"event {seq} lacks it"
            for entry in wanted:
                if entry.score_id in scores:
                    jobs.append(Job(seq, scores[entry.score_id], entry))
                else:
                    unreadable.append(entry._replace(reason=reason))
        return jobs, unreadable

    def repaired(self, entry: Entry) -> list[Entry]:
        """The work of an event that could not be read; its own entry again if it still cannot."""
        page = self.page(entry.seq - 1, entry.seq)
        if page.unreadable:
            return [entry._replace(attempts=entry.attempts + 1)]
        sends = [Entry(job.seq, job.score.id, "send") for job in page.jobs]
        return sends + [removal for _, removal in page.removals]

    def standing(self, jobs: list[Job]) -> list[Job]:
        """Those whose scores were not since edited or withdrawn."""
        with self._database.transaction() as transaction:
            outdated = read_outdated(transaction, [job.seq for job in jobs])
        if not outdated:
            return jobs
        return [job for job in jobs if job.score.id not in outdated.get(job.seq, ())]

    def current_state(self, jobs: Sequence[Job]) -> list[Entry]:
        """What a backend needs now for each of these scores: its last value, or a delete."""
        entries = []
        with self._database.transaction() as transaction:
            for job in jobs:
                seq, removed = last_version(transaction, job.seq, job.score.id)
                entries.append(Entry(seq, job.score.id, "delete" if removed else "send"))
        return entries
