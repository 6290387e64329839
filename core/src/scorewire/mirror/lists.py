"""Which entry gives way on a cursor's lists, where an id's values and deletes meet."""

import math
import operator
from collections.abc import Callable, Sequence

from scorewire.storage.port import Transaction
from scorewire.workspace.books import Action, Books, Entry, ListName
from scorewire.workspace.database import key_of
from scorewire.workspace.log import Job, newer_values


def set_aside(books: Books, entries: Sequence[Entry]) -> None:
    books.add("set_aside", [entry._replace(due=None) for entry in entries])
    books.state.refused += len(entries)


def superseded(
    books: Books, log: Transaction, deletes: list[Entry], last_seq: float = math.inf
) -> tuple[set[Entry], set[Entry]]:
    """The deletes that a new value has cancelled, and those that it will if the sink takes it.

    A value after `last_seq` is left to another run, so no delete may wait for it.
    """
    newer = newer_values(log, deletes)
    pending = books.find("send", [entry.key for entry in deletes])
    refused = books.find("set_aside", [entry.key for entry in newer])
    skipped = books.progress.skipped
    undecided = {e for e, seq in newer.items() if books.resume_after < seq <= last_seq}
    undecided |= {e for e in deletes if e.key in pending and pending[e.key].seq >= e.seq}
    sent = {e for e, seq in newer.items() if not any(a < seq <= b for a, b in skipped)}
    return {e for e in sent - undecided if e.key not in refused}, undecided


def outranked(deletes: list[Job], earlier: dict[str, Entry]) -> set[str]:
    """The ids whose place among the set-aside is kept for something newer than their delete.

    A value is newer than the delete of its own seq, which dates from when it was withheld.
    """
    found = ((job, earlier.get(key_of(job.score.id))) for job in deletes)
    return {
        job.score.id
        for job, entry in found
        if entry and (entry.seq, entry.action == "send") > (job.seq, False)
    }


def displaced_deletes(refused: list[Job], earlier: dict[str, Entry]) -> list[Entry]:
    """An id has one place among the set-aside. A newer value takes it, and the delete waits."""
    found = ((job, earlier.get(key_of(job.score.id))) for job in refused)
    return [old for job, old in found if old and old.action == "delete" and old.seq <= job.seq]


def forget_older(books: Books, versions: Sequence[tuple[int, str]]) -> None:
    """These scores, each a seq and an id, are dealt with; drop what the lists still say of them."""
    drop(books, "set_aside", versions, operator.le)
    # An entry for the same version stays: a stale sender may have overwritten it just now.
    drop(books, "send", versions, operator.lt)


def drop(
    books: Books,
    name: ListName,
    versions: Sequence[tuple[int, str]],
    is_older: Callable[[int, int], bool],
) -> None:
    if versions and books.has_entries(name):
        seqs = {key_of(score_id): seq for seq, score_id in versions}
        listed = books.find(name, list(seqs))
        books.remove(name, [key for key, entry in listed.items() if is_older(entry.seq, seqs[key])])


def take_off(books: Books, action: Action, jobs: Sequence[Job]) -> set[str]:
    """Remove the jobs' entries, but for those rewritten or dropped meanwhile; return their keys."""
    tried = {job.entry.key: job.entry for job in jobs if job.entry}
    listed = books.find(action, list(tried))
    overtaken = {key for key, entry in tried.items() if listed.get(key) != entry}
    books.remove(action, [key for key in tried if key not in overtaken])
    return overtaken
