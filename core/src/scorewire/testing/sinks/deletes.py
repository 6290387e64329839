"""The rules for a sink that has `delete`."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from scorewire.testing.rules import require, rule
from scorewire.testing.sinks.blocking import MOST_TRIES, require_free_loop
from scorewire.testing.sinks.trial import Trial, edited, this_second
from scorewire.testing.sinks.writes import ONE_PER_NAME


async def one_score(trial: Trial) -> None:
    doomed, namesake, other = trial.score(), trial.score(), trial.score(name="check.other")
    with rule("delete() must remove the score, given a stub with its id, name, target and time"):
        await trial.round_trip([doomed, namesake, other])
        await trial.delete(doomed)
        require(doomed.id not in await trial.held(), "the backend still holds it")
    with rule("delete() must remove no other score"):
        await trial.compare([other])
        require(
            namesake.id in await trial.held(),
            f"one rater's withdrawal deleted another's score. {ONE_PER_NAME}",
        )
    with rule("delete() must succeed for a score that the backend does not hold"):
        await trial.delete(doomed)
        for target in trial.targets.values():
            await trial.delete(trial.score(**target))
    for kind, target in trial.targets.items():
        with rule(f"delete() on a {kind} must remove every revision of the score, and no other"):
            first = trial.score(timestamp=this_second(), **target)
            await trial.round_trip([first, trial.score(**target)])
            await trial.round_trip([latest := edited(first, value=0)])
            await trial.delete(latest)
            await trial.compare_all()
    with rule("delete() must leave the event loop free"):
        spares = [trial.score() for _ in range(MOST_TRIES)]
        await trial.round_trip(spares)
        await require_free_loop(lambda: trial.delete(spares.pop()))


async def stubs(trial: Trial) -> None:
    with rule("delete() must need only a score's id, name, target and timestamp"):
        label = {"data_type": "CATEGORICAL", "value": "good"} if trial.keeps("CATEGORICAL") else {}
        common = {"timestamp": this_second() - timedelta(days=2), "revision": 2, **label}
        scores = [
            trial.score(explanation="Why.", subject="reply", **common, **maker, **target)
            for target in trial.targets.values()
            for maker in ({"source": {"actor": "ann"}}, {"evaluator": "judge", "version": "1"})
        ]
        await trial.round_trip(scores)
        for score in scores:
            await trial.delete(score)
        await trial.compare_all()


async def after_a_late_write(trial: Trial) -> None:
    """The other rules delete what `recorded()` has waited for. A mirror waits only the delay."""
    delay = float(getattr(trial.sink, "delete_delay", None) or 0)
    with rule("delete_delay must cover the time that a write takes to land"):
        await trial.round_trip([old := trial.score(timestamp=this_second())])
        for score in (trial.score(timestamp=this_second()), edited(old, value=2)):
            await trial.send([score])
            if delay:
                # Once the write has landed, the rest of a long delay would prove nothing more.
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await trial.held()
            await trial.delete(score)
            require(
                score.id not in await trial.held(),
                f"a score that was deleted {delay:g} s after it was sent appeared afterwards. "
                "Set delete_delay to the longest that the backend may queue a write",
            )


async def return_of_an_id(trial: Trial) -> None:
    """A transform may keep one revision from the sink, which deletes it, and pass the next."""
    with rule("a score that is recorded after its delete must be stored, or refused by name"):
        score = trial.score(timestamp=this_second())
        await trial.round_trip([score])
        await trial.delete(score)
        await trial.compare_all()
        await trial.offer([edited(score, revision=2)])
