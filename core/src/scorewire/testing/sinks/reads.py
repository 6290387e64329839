"""The rules for a sink that has `read_scores`."""

from collections import defaultdict
from datetime import datetime, timedelta, timezone

from scorewire.mapping.score import Score
from scorewire.testing.rules import brief, require, require_equal, rule
from scorewire.testing.sinks.blocking import require_free_loop
from scorewire.testing.sinks.trial import Held, Trial, this_second


async def listing(trial: Trial, **options: datetime) -> Held:
    listed = defaultdict(list)
    async for score in trial.sink.read_scores(**options):
        require(isinstance(score, Score), f"it yielded a {type(score).__name__}")
        listed[score.id].append(score)
    return dict(listed)


async def everything(trial: Trial) -> None:
    listings: list[Held] = []

    async def read() -> None:
        listings.append(await listing(trial))

    with rule("read_scores() must be an async iterator of Scores that leaves the event loop free"):
        await require_free_loop(read)
    listed, scores = listings[-1], trial.ordinary()
    with rule("read_scores() must list each standing score once, with its id and latest value"):
        trial.compare_all_with(listed)
    with rule("read_scores() must give each score's name, data type and target"):
        trial.compare_with(listed, scores, "name", "data_type")
        trial.compare_with(listed, (s for s in scores if s.trace_id), "trace_id", "span_id")
        trial.compare_with(listed, (s for s in scores if not s.trace_id), "session_id")
    with rule("read_scores() must give each score's explanation"):
        trial.compare_with(listed, (s for s in scores if s.data_type != "TEXT"), "explanation")
    with rule("read_scores() must give each score's timestamp"):
        # A sink may date an edit a little later, to make it win.
        dated = (score for score in scores if score.timestamp and not score.revision)
        trial.compare_with(listed, dated, "timestamp")
    if trial.keeps("metadata"):
        with rule("read_scores() must give a person's source[\"actor\"], and an evaluator's name"):
            trial.compare_with(listed, scores, "evaluator")
            for score in scores:
                if actor := score.source.get("actor"):
                    require_equal(listed[score.id][0].source.get("actor"), actor, "the actor")


async def since(trial: Trial) -> None:
    now = this_second()
    start = now - timedelta(days=1)
    with rule("read_scores(since=) must list the scores dated from then on, that moment included"):
        times = (start - timedelta(seconds=1), start, start + timedelta(seconds=1))
        scores = [trial.score(timestamp=t, **on) for t in times for on in trial.targets.values()]
        await trial.round_trip(scores)
        listed = await listing(trial, since=start.astimezone(timezone(timedelta(hours=9))))
        later = (s for s in trial.ordinary() if s.timestamp and s.timestamp >= start)
        trial.compare_with(listed, later, "value")
    if trial.keeps("timestamp"):
        with rule("read_scores(since=) must leave out the scores dated earlier"):
            earlier = [s.id for s in scores if s.timestamp == times[0] and s.id in listed]
            require(not earlier, f"it listed {brief(earlier)}")
