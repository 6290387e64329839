"""The rules for reading back: `read_scores`, `as_stored` and `lookback_days`."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, timedelta, timezone

from scorewire.mapping.score import Score
from scorewire.testing.rules import brief, require, require_equal, rule
from scorewire.testing.sinks.blocking import BULK, require_free_loop
from scorewire.testing.sinks.trial import NO_TARGET, Held, Trial, answer_of, has_target, this_second

_AN_ITERATOR = "read_scores() must be an async iterator of Scores that leaves the event loop free"
_STORED_PARTS = ("name", "value", "explanation", "trace_id", "span_id", "session_id")
_OLDEST_DAYS = 400


def by_id(scores: Iterable[Score]) -> Held:
    held = defaultdict(list)
    for score in scores:
        require(isinstance(score, Score), f"it gave a {type(score).__name__} in place of a Score")
        held[score.id].append(score)
    return dict(held)


async def listing(trial: Trial, **options: datetime) -> Held:
    return by_id([score async for score in trial.sink.read_scores(**options)])


@asynccontextmanager
async def reading(trial: Trial) -> AsyncIterator[AsyncIterator[Score]]:
    """A listing that may be left unfinished."""
    scores = aiter(trial.sink.read_scores(since=None))
    try:
        yield scores
    finally:
        if hasattr(scores, "aclose"):
            await scores.aclose()


async def first_page(trial: Trial) -> None:
    async def read() -> None:
        async with reading(trial) as scores:
            await anext(scores, None)

    if not hasattr(trial.sink, "read_scores"):
        return
    with rule(_AN_ITERATOR):
        try:
            await require_free_loop(read, computing=BULK)
        except NotImplementedError:  # an older server may lack the list that its sink reads
            return
    trial.can_list = True


async def lookback(trial: Trial) -> None:
    with rule("lookback_days must be a positive number, None, or an async method that returns one"):
        days = await answer_of(trial.sink, "lookback_days")
        is_number = type(days) in (int, float) and 0 < days < math.inf
        require(days is None or is_number, f"it is {brief(days)}")
    trial.lookback_days = days
    if days:
        # The rules for reading will expect this score, which shows whether the number is true.
        with rule("a score within lookback_days must be stored, or refused by name"):
            age = timedelta(days=round(0.9 * min(days, _OLDEST_DAYS), 2))
            await trial.offer([trial.score(timestamp=this_second() - age)])


def as_stored(trial: Trial) -> None:
    if hasattr(trial.sink, "as_stored"):
        with rule("as_stored() must be a plain method that returns a Score with the same id"):
            for score in trial.expected.values():
                [stored_id] = by_id([trial.sink.as_stored(score)])
                require_equal(stored_id, score.id, "it")


async def everything(trial: Trial) -> None:
    listings: list[Held] = []

    async def read() -> None:
        listings.append(await listing(trial))

    with rule(_AN_ITERATOR):
        await require_free_loop(read, waiting=BULK, computing=BULK)
    with rule("read_scores() must list each current score once, with its id and latest value"):
        require_whole(trial, listings[-1])
    parts(trial, "read_scores()", listings[-1], trial.readable())


def require_whole(trial: Trial, listed: Held) -> None:
    scores = trial.readable()
    if missing := [score for score in scores if score.id not in listed]:
        if all(trial.is_older(score, days=1) for score in missing):
            question = "If the backend shows no old scores, set lookback_days"
        elif not any(map(has_target, missing)):
            question = NO_TARGET
        elif all(score.id in trial.odd for score in missing):
            question = "Does it lose odd scores, or change their ids?"
        else:
            question = "Does it stop after its first page, or skip rows between pages?"
        count = f"{len(missing):,} of {len(scores):,}"
        require(False, f"it left out {count}, such as {brief(missing[0].id)}. {question}")
    trial.compare_all_with(listed, scores)


def parts(trial: Trial, method: str, held: Held, readable: Sequence[Score]) -> None:
    """What `read_scores` and `fetch` both owe of each score."""
    scores = trial.ordinary(readable)
    with rule(f"{method} must give each score's name, data type and target"):
        trial.compare_with(held, scores, "name", "data_type")
        trial.compare_with(held, (s for s in scores if s.trace_id), "trace_id", "span_id")
        trial.compare_with(held, (s for s in scores if not s.trace_id), "session_id")
    with rule(f"{method} must give each score's explanation"):
        trial.compare_with(held, (s for s in scores if s.data_type != "TEXT"), "explanation")
    with rule(f"{method} must give each score's timestamp"):
        # A sink may date an edit a little later, to make it win.
        dated = (score for score in scores if score.timestamp and not score.revision)
        trial.compare_with(held, dated, "timestamp")
    if trial.keeps("metadata"):
        with rule(f"{method} must give a person's source[\"actor\"], and an evaluator's name"):
            trial.compare_with(held, scores, "evaluator")
            for score in scores:
                if actor := score.source.get("actor"):
                    require_equal(held[score.id][0].source.get("actor"), actor, "the actor")
    if hasattr(trial.sink, "as_stored"):
        with rule(f"as_stored() must give exactly what {method} returns"):
            for score in readable:
                _require_as_stored(trial.sink.as_stored(score), held[score.id][0])


def _require_as_stored(foretold: Score, held: Score) -> None:
    pairs = {part: (getattr(foretold, part), getattr(held, part)) for part in _STORED_PARTS}
    pairs["actor"] = foretold.source.get("actor"), held.source.get("actor")
    for part, (ours, theirs) in pairs.items():
        if ours != theirs:
            require(False, f"it gave the {part} {_shown(ours)} where that gave {_shown(theirs)}")


def _shown(value: object) -> str:
    is_long = isinstance(value, str) and len(value) > 100
    return brief(value) + (f" ({len(str(value)):,} characters)" if is_long else "")


def one_of_each_kind(scores: Iterable[Score]) -> list[Score]:
    kinds = {
        (s.data_type, s.span_id, s.session_id, s.evaluator, "actor" in s.source, s.revision > 0): s
        for s in scores
    }
    return list(kinds.values())


async def since(trial: Trial) -> None:
    start = this_second() - timedelta(hours=round(min(24, 12 * (trial.lookback_days or 2))))
    with rule("read_scores(since=) must list the scores dated from then on, that moment included"):
        times = (start - timedelta(seconds=1), start, start + timedelta(seconds=1))
        scores = [trial.score(timestamp=t, **on) for t in times for on in trial.targets.values()]
        await trial.round_trip(scores)
        listed = await listing(trial, since=start.astimezone(timezone(timedelta(hours=9))))
        later = (s for s in trial.expected.values() if s.timestamp and s.timestamp >= start)
        trial.compare_with(listed, trial.ordinary(later), "value")
    if trial.keeps("timestamp"):
        with rule("read_scores(since=) must leave out the scores dated earlier"):
            earlier = [s.id for s in scores if s.timestamp == times[0] and s.id in listed]
            require(not earlier, f"it listed {brief(earlier)}")
