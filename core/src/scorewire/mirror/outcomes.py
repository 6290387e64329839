"""What became of a call to a sink, and what that means for a cursor's lists."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from scorewire.errors import ScoresRejected, SinkUnavailable, TargetsMissing, describe
from scorewire.mapping.text import clean_text
from scorewire.mirror.jobs import Job
from scorewire.mirror.ledger import Action, Books, Entry, key_of
from scorewire.mirror.pacing import Timings

_LONGEST_REASON = 2000


@dataclass
class Outcome:
    """The jobs that one call settled. Others of its batch are to be tried again."""

    accepted: list[Job] = field(default_factory=list)
    outdated: list[Job] = field(default_factory=list)
    rejected: list[tuple[Job, str]] = field(default_factory=list)
    targets_missing: bool = False


async def call_sink(
    call: Callable[[], Awaitable[None]], jobs: list[Job], timeout: float
) -> Outcome:
    """Raises `SinkUnavailable` for whatever is not a verdict on these jobs."""
    try:
        async with asyncio.timeout(timeout):
            await call()
    except ScoresRejected as error:
        reasons = error.reasons
        rejected = [(j, storable(reasons[j.score.id])) for j in jobs if j.score.id in reasons]
        if not rejected:
            raise SinkUnavailable(f"the sink rejected no score of its batch: {error}") from error
        return Outcome(rejected=rejected, targets_missing=isinstance(error, TargetsMissing))
    except SinkUnavailable:
        raise
    except Exception as error:
        raise SinkUnavailable(describe(error)) from error
    return Outcome(accepted=jobs)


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
