"""The rules for a sink that has `fetch`."""

from collections.abc import Sequence
from functools import partial
from uuid import uuid4

from scorewire.mapping.score import Score
from scorewire.testing.rules import brief, require, rule
from scorewire.testing.sinks import reads
from scorewire.testing.sinks.blocking import require_free_loop
from scorewire.testing.sinks.trial import Held, Trial, patiently, stub_of, this_second

_MOST_SCORES = 100


async def fetched(trial: Trial, scores: Sequence[Score]) -> Held:
    found: list[Score] = []
    for start in range(0, len(scores), _MOST_SCORES):
        asked = scores[start : start + _MOST_SCORES]
        found += await patiently(partial(trial.sink.fetch, list(asked)))
    held = reads.by_id(found)
    others = sorted(held.keys() - {score.id for score in scores})
    require(not others, f"it returned ids that were not asked for: {brief(others)}")
    return held


async def everything(trial: Trial) -> None:
    with rule("fetch() must be async, and return the scores that the backend holds"):
        await trial.round_trip([sent := trial.score(timestamp=this_second(), value=2)])
        trial.compare_with(await fetched(trial, [sent]), [sent], "value")
    with rule("fetch() must leave the event loop free"):
        await require_free_loop(lambda: fetched(trial, [sent]))
    with rule("fetch() must return nothing for a score that the backend does not hold"):
        targets = [*trial.targets.values(), {"trace_id": uuid4().hex}]
        unsent = [trial.score(timestamp=this_second(), **target) for target in targets]
        absent = await fetched(trial, [*unsent, *trial.deleted.values()])
        require(not absent, f"it returned {brief(sorted(absent))}")
    scores = trial.readable()
    with rule("fetch() must return each score once, with its id and latest value"):
        held = await fetched(trial, scores)
        trial.compare_with(held, scores)
        trial.compare_with(held, trial.ordinary(scores), "value")
    reads.parts(trial, "fetch()", held, scores)
    with rule("fetch() must need only a score's id, name, target and timestamp"):
        await from_stubs(trial, reads.one_of_each_kind(trial.ordinary(scores)))


async def from_stubs(trial: Trial, scores: Sequence[Score]) -> None:
    """A stub's value is false, so a sink that returns what it was given is found out too."""
    trial.compare_with(await fetched(trial, [stub_of(s) for s in scores]), scores, "value")


async def among_many(trial: Trial, many: Sequence[Score]) -> None:
    with rule(f"fetch() must find {_MOST_SCORES} scores among many, on whichever page they are"):
        half = _MOST_SCORES // 2
        scores = [*many[:half], *many[-half:]]
        trial.compare_with(await fetched(trial, scores), scores, "value")
