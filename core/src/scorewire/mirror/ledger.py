"""What became of a call to a sink, and what that means for a cursor's lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scorewire.mapping.text import clean_text
from scorewire.mirror.pacing import Timings
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import delete_delay
from scorewire.workspace.books import Action, Books, Entry, key_of
from scorewire.workspace.log import Job

_LONGEST_REASON = 2000


@dataclass
class Outcome:
    """What became of each job of a batch."""

    accepted: list[Job] = field(default_factory=list)
    outdated: list[Job] = field(default_factory=list)
    rejected: list[tuple[Job, str]] = field(default_factory=list)
    targets_missing: bool = False
    unsettled: list[Job] = field(default_factory=list)
    """Beside a rejection, nothing is claimed of these, so they are sent again."""


def storable(reason: object) -> str:
    return clean_text(str(reason)[:_LONGEST_REASON])


def settle(books: Books, action: Action, outcome: Outcome, timings: Timings) -> list[Entry]:
    """Write an outcome into the lists, and return the entries that it sets aside."""
    rejected = [job for job, _ in outcome.rejected]
    answered = outcome.accepted + rejected
    renewed = _take_off(books, action, answered + outcome.outdated)
    earlier = books.find("set_aside", [key_of(job.score.id) for job in rejected])
    forget_older(books, [(job.seq, job.score.id) for job in answered])
    waiting, given_up = [], []
    for job, reason in outcome.rejected:
        key = key_of(job.score.id)
        old = job.entry or earlier.get(key)
        attempts = old.attempts + 1 if old else 1
        entry = Entry(job.seq, job.score.id, action, attempts, reason)
        since = (old and old.missing_since) or books.now
        if not outcome.targets_missing or books.now - since >= timings.target_patience:
            given_up.append(entry)
        elif key not in renewed:
            due = books.now + timings.backoff(attempts)
            waiting.append(entry._replace(missing_since=since, due=due))
    books.add(action, waiting)
    set_aside(books, given_up)
    return given_up


def schedule(books: Books, entries: Sequence[Entry], sink: ScoreSink) -> None:
    """Make work pending: sends at once, and deletes after the sink's delay if it can delete."""
    books.add("send", [e._replace(due=books.now) for e in entries if e.action == "send"])
    if hasattr(sink, "delete"):
        due = books.now + delete_delay(sink)
        books.add("delete", [e._replace(due=due) for e in entries if e.action == "delete"])


def set_aside(books: Books, entries: Sequence[Entry]) -> None:
    books.add("set_aside", [entry._replace(due=None) for entry in entries])
    books.state.refused += len(entries)


def forget_older(books: Books, versions: Sequence[tuple[int, str]]) -> None:
    """These scores, each a seq and an id, are dealt with; drop what the lists still say of them."""
    if not versions:
        return
    if books.has_entries("set_aside"):
        books.remove("set_aside", [key_of(score_id) for _, score_id in versions])
    if books.has_entries("send"):
        # An entry for the same version stays: a stale sender may have overwritten it just now.
        seqs = {key_of(score_id): seq for seq, score_id in versions}
        pending = books.find("send", list(seqs))
        books.remove("send", [key for key, entry in pending.items() if entry.seq < seqs[key]])


def _take_off(books: Books, action: Action, jobs: Sequence[Job]) -> set[str]:
    """Remove the jobs' entries. Those written again meanwhile stay; return their keys."""
    tried = {job.entry.key: job.entry for job in jobs if job.entry}
    renewed = {key for key, now in books.find(action, list(tried)).items() if now != tried[key]}
    books.remove(action, [key for key in tried if key not in renewed])
    return renewed
