"""The rules for a backend that several calls, or several sinks, use."""

from collections.abc import Callable

from scorewire.mapping.score import Score
from scorewire.ports import ScoreSink
from scorewire.testing.rules import rule
from scorewire.testing.sinks import fetches, reads
from scorewire.testing.sinks.trial import Trial, edited, opened, this_second, together

_MOST_CALLS = 32


async def calls_in_flight(trial: Trial) -> None:
    can_delete = hasattr(trial.sink, "delete")
    if trial.concurrency > 1:
        with rule(f"{trial.concurrency} calls in flight must not disturb each other"):
            count = min(2 * trial.concurrency, _MOST_CALLS)
            scores = [trial.score(value=number) for number in range(count)]
            for version in (scores, [edited(s, value=float(s.value) + 0.5) for s in scores]):
                await trial.in_parallel(trial.send, ([score] for score in version))
                await trial.compare(version, "value")
            if can_delete:
                await trial.in_parallel(trial.delete, version[1:])
                await trial.compare_all()
    if can_delete:
        with rule("delete() and record() must not disturb each other when they run at once"):
            await trial.round_trip(doomed := [trial.score(), trial.score()])
            await together(trial.send([trial.score()]), trial.delete(doomed[0]))
            await together(trial.delete(doomed[1]), trial.send([trial.score()]))
            await trial.compare_all()


async def second_sink(trial: Trial, open_sink: Callable[[], ScoreSink]) -> None:
    """As after a restart, and when senders take turns at one cursor."""

    def one_per_target() -> list[Score]:
        return [trial.score(timestamp=this_second(), **t) for t in trial.targets.values()]

    repeated, changed, doomed = one_per_target(), one_per_target(), one_per_target()
    with rule("the backend must hold every score"):
        await trial.round_trip([*repeated, *changed, *doomed])
    can_fetch = hasattr(trial.sink, "fetch")
    async with opened(trial, open_sink) as second:
        if can_fetch:
            with rule("a second sink's fetch() must return what the first recorded"):
                await fetches.from_stubs(second, changed)
        if trial.can_list:
            with rule("a second sink's read_scores() must list what the first recorded"):
                reads.require_whole(second, await reads.listing(second))
        with rule("a second sink must replace what the first recorded, not add to it"):
            await second.round_trip([*repeated, *(edited(s, value=2) for s in changed)], "value")
        if can_fetch:
            with rule("fetch() must ask the backend, which a second sink may have changed"):
                await fetches.from_stubs(trial, [trial.expected[s.id] for s in changed])
        if hasattr(second.sink, "delete"):
            with rule("a second sink must delete what the first recorded"):
                for score in doomed:
                    await second.delete(score)
                await second.compare_all()
        with rule("a sink must replace what a second has recorded since"):
            await second.round_trip(newer := one_per_target())
            again = [edited(score, revision=2) for score in changed]
            await trial.round_trip([*again, *(edited(s, value=2) for s in newer)], "value")
    with rule("opening and closing a second sink must harm neither the first nor any score"):
        await trial.send([trial.score()])
        await trial.compare_all()
