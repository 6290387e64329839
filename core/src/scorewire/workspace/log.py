"""The log as a mirror reads it: scores to send, and scores to delete."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from scorewire.errors import StorageError
from scorewire.mapping.score import Score
from scorewire.storage.port import Transaction
from scorewire.workspace import index
from scorewire.workspace.books import WHOLE_EVENT, Entry
from scorewire.workspace.database import (
    LOG_LOCK,
    PAGE_SIZE,
    Database,
    StoredEvent,
    events_at,
    events_between,
)
from scorewire.workspace.events import (
    Appender,
    Envelope,
    Stubs,
    decode,
    removals_of,
    scores_of,
    stub_of,
    stubs_of,
)
from scorewire.workspace.history import History
from scorewire.workspace.outdated import last_versions, read_outdated
from scorewire.workspace.states import recorded_states

_MOST_BYTES = 4 * PAGE_SIZE


class Job(NamedTuple):
    """A score to send or delete, with its entry if it comes from a pending list."""

    seq: int
    score: Score
    place: int = 0
    """Among its event's scores."""
    entry: Entry | None = None
    is_of_an_edit: bool = False
    """Its event replaces another, though its own field may be new."""

    def deletes_a_stub(self) -> bool:
        is_delete = self.entry is not None and self.entry.action == "delete"
        return is_delete and self.score == stub_of(self.score)


@dataclass
class Page:
    """The work in the events after `after`, up to and including `last`."""

    after: int
    last: int
    history: History
    size: int = 0
    jobs: list[Job] = field(default_factory=list)
    removals: list[tuple[int, Entry]] = field(default_factory=list)
    """The deletes, each with the seq of the event that asks for it."""
    unreadable: list[Entry] = field(default_factory=list)


class Log(NamedTuple):
    database: Database
    cursor: str | None = None
    """What was pulled from this cursor's backend is not sent back."""
    for_transform: bool = False
    """Texts are left whole, for it to see."""

    def page(self, after: int, until: int) -> Page:
        with self.database.transaction() as transaction:
            history, events = History.read(transaction), events_between(transaction, after, until)
        page = Page(after, events[-1][0] if events else until, history)
        self._add(page, events)
        return page

    def jobs_for(
        self, transaction: Transaction, entries: Sequence[Entry]
    ) -> tuple[list[Job], list[Entry], list[Entry]]:
        """Jobs for as many entries as memory allows; the unreadable ones; and the pruned ones."""
        jobs, unreadable, pruned = [], [], []
        size = 0
        for entry, job, reason in self.look_up(transaction, entries):
            if job is not None:
                jobs.append(job)
                score = job.score
                texts = (score.value, score.explanation, *score.source.values())
                if (size := size + sum(len(t) for t in texts if isinstance(t, str))) > _MOST_BYTES:
                    break
            elif reason:
                unreadable.append(entry._replace(reason=reason))
            else:
                pruned.append(entry)
        return jobs, unreadable, pruned

    def look_up(
        self, transaction: Transaction, entries: Sequence[Entry]
    ) -> Iterator[tuple[Entry, Job | None, str | None]]:
        """Each entry's job, perhaps of a stub; or else why not, unless its event was pruned."""
        by_event = defaultdict(list)
        for entry in entries:
            by_event[entry.seq].append(entry)
        for seq, text in events_at(transaction, list(by_event)):
            scores, is_edit, reason = {}, False, f"event {seq} lacks it"
            try:
                envelope = decode(seq, text)
                if envelope.event.type == "pruned":  # what stays of the newest event
                    continue
                scores = {s.id: s for s in (*stubs_of(envelope), *self.scores(envelope))}
                is_edit = _is_an_edit(envelope)
            except StorageError as error:
                reason = str(error)
            for entry in by_event.pop(seq):
                score = scores.get(entry.score_id)
                yield entry, Job(seq, score, 0, entry, is_edit) if score else None, reason
        was_pruned = by_event and History.read(transaction).pruned
        for seq, lost in by_event.items():
            missing = None if was_pruned else f"event {seq} is missing; restore it from a backup"
            yield from ((entry, None, missing) for entry in lost)

    def scores(self, envelope: Envelope) -> list[Score]:
        return scores_of(envelope, self.database.workspace_id, uncut=self.for_transform)

    def repaired(self, entry: Entry) -> list[Entry]:
        """The work of an event that could not be read; its own entry again if it still cannot."""
        page = self.page(entry.seq - 1, entry.seq)
        if page.unreadable:
            return [entry._replace(attempts=entry.attempts + 1)]
        sends = [Entry(job.seq, job.score.id, "send") for job in page.jobs]
        return sends + [removal for _, removal in page.removals]

    def count_removals(self, after: int, until: int) -> int:
        count = 0
        while after < until:
            with self.database.transaction() as transaction:
                events = events_between(transaction, after, until)
            for seq, text in events:
                with suppress(StorageError):
                    count += len(removals_of(decode(seq, text))) if '"removed":["' in text else 0
            after = events[-1][0] if events else until
        return count

    def add_stubs(self, scores: Sequence[Score]) -> list[Entry]:
        """Deletes for removed scores, whose own events may be gone. Other cursors ignore them."""
        with self.database.transaction(LOG_LOCK) as transaction:
            still_removed = removed_at(transaction, [score.id for score in scores])
            scores = [score for score in scores if score.id in still_removed]
            log = Appender(transaction)
            nothing: dict[str, object] = {"type": "scores_removed", "replaces": None, "removed": []}
            seq, _ = log.add(None, nothing | {"stubs": [Stubs.of(score) for score in scores]})
            log.write()
        return [Entry(seq, score.id, "delete") for score in scores]

    def _add(self, page: Page, events: list[StoredEvent]) -> None:
        for seq, text in events:
            page.size += len(text)
            try:
                envelope = decode(seq, text)
            except StorageError as error:
                page.unreadable.append(Entry(seq, WHOLE_EVENT, "send", 1, str(error)))
                continue
            event = envelope.event
            if event.type != "scores_recorded" or not event.origin or event.origin != self.cursor:
                scores, is_edit = enumerate(self.scores(envelope)), _is_an_edit(envelope)
                page.jobs += [Job(seq, score, place, None, is_edit) for place, score in scores]
            for holder, score_id in removals_of(envelope):
                page.removals.append((seq, Entry(holder, score_id, "delete")))


def removed_at(transaction: Transaction, ids: Sequence[str]) -> dict[str, int]:
    """Of those ids that were removed here, even if since pruned, the seq that did it."""
    seqs = index.indexed_ids(transaction, ids) | index.unindexed_ids(transaction, set(ids))
    for score_id, state in recorded_states(transaction, ids).items():
        seqs[score_id] = 0 if state.content_digest else state.seq
    return {score_id: seq for score_id, seq in seqs.items() if seq}


def outdated_among(transaction: Transaction, versions: Sequence[Job]) -> set[tuple[int, str]]:
    """The seq and id of every score in these jobs' events that was since edited or removed."""
    outdated = read_outdated(transaction, [job.seq for job in versions])
    return {(seq, score_id) for seq, scores in outdated.items() for score_id in scores}


def newer_values(transaction: Transaction, deletes: Sequence[Entry]) -> dict[Entry, int]:
    """Of those whose id has since been given a value again, the seq that holds it."""
    last = last_versions(transaction, [(entry.seq, entry.score_id) for entry in deletes])
    found = zip(deletes, last, strict=True)
    newer = {entry: seq for entry, (seq, _) in found if seq > entry.seq}
    # No trail leads on from an event of stubs.
    states = recorded_states(transaction, [e.score_id for e in deletes if e not in newer])
    for entry in deletes:
        if (state := states.get(entry.score_id)) and state.content_digest and state.seq > entry.seq:
            newer[entry] = state.seq
    return newer


def current_state(transaction: Transaction, jobs: Sequence[Job]) -> list[Entry]:
    """What a backend needs now for each of these scores: its last value, a delete, or both.

    An id that was used again needs both, since the sink may refuse the new value.
    """
    deletes = [Entry(job.seq, job.score.id, "delete") for job in jobs]
    last = last_versions(transaction, [(job.seq, job.score.id) for job in jobs])
    newer = newer_values(transaction, deletes)
    entries = []
    for job, delete, (_, removed) in zip(jobs, deletes, last, strict=True):
        if removed := removed or (job.seq if job.deletes_a_stub() else 0):
            entries.append(delete._replace(seq=removed))
        if standing := newer.get(delete, 0 if removed else job.seq):
            entries.append(Entry(standing, job.score.id, "send"))
    return entries


def time_of_first_after(transaction: Transaction, after: int) -> float | None:
    """When the next event was written, unless it cannot be read or there is none."""
    while events := transaction.events(after, 1, 0):
        try:
            envelope = decode(*events[0])
        except StorageError:  # the mirror will set it aside
            break
        if envelope.event.type != "pruned":
            return envelope.ts.timestamp()
        after = envelope.seq
    return None


def _is_an_edit(envelope: Envelope) -> bool:
    return getattr(envelope.event, "replaces", None) is not None
