"""The rules for a backend that answers 401, 429 or 503."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    suppress,
)
from functools import partial

from scorewire.errors import ContractViolation, ScoresRejected, describe
from scorewire.mapping.score import Score
from scorewire.ports import ScoreSink
from scorewire.testing.rules import Finding, require, rule
from scorewire.testing.sinks import destinations, reads
from scorewire.testing.sinks.trial import Trial, answer_of, edited, opened, patiently, this_second

Failing = Callable[[int], AbstractContextManager[object] | AbstractAsyncContextManager[object]]

_WRONG_KEY, _RATE_LIMIT, _UNAVAILABLE = 401, 429, 503
_LONGEST_CALL = 60
_PATIENT_LISTING = 0.75


async def every_status(
    trial: Trial, failing: Failing, open_sink: Callable[[], ScoreSink] | None
) -> None:
    for status in (_WRONG_KEY, _RATE_LIMIT, _UNAVAILABLE):
        await _outage(trial, trial, failing, status)
    if open_sink:
        # A sink that learns about its backend on first use may remember an outage's answer.
        async with opened(trial, open_sink) as fresh:
            await _outage(trial, fresh, failing, _UNAVAILABLE)


async def _outage(healthy: Trial, trial: Trial, failing: Failing, status: int) -> None:
    def score(**fields: object) -> Score:
        return trial.score(timestamp=this_second(), **fields)

    with rule("the backend must hold every score"):
        await healthy.round_trip([first := score(), doomed := score()])
    new, edit = score(), edited(first, value=2)
    batch = [score(**target) for target in trial.targets.values()]
    calls: dict[str, Callable[[], Awaitable[object]]] = {
        "record() or flush()": partial(trial.submit, [new]),
        "record() or flush() of an edit": partial(trial.submit, [edit]),
        "record() or flush() of a batch": partial(trial.submit, batch),
    }
    if hasattr(trial.sink, "delete"):
        calls["delete()"] = partial(trial.delete, doomed)
    changes = list(calls.values())
    if hasattr(trial.sink, "fetch"):
        calls["fetch()"] = lambda: trial.sink.fetch([first])

    while_failing = f"while the backend answers {status}"
    async with _within(failing, status):
        await _facts(trial, while_failing)
        for name, call in calls.items():
            with rule(f"{while_failing}, {name} must raise SinkUnavailable"):
                await _require_outage(trial, call)
        if trial.can_list:
            with rule(f"{while_failing}, read_scores() must raise SinkUnavailable"):
                await _require_outage(
                    trial, partial(reads.listing, trial), may_wait=status != _WRONG_KEY
                )
    with rule(f"once the backend no longer answers {status}, the same calls must take effect"):
        for change in changes:
            await patiently(change)
        await trial.compare([new, edit, *batch], "value")
        await trial.compare_all()
    await destinations.unchanged(trial)


async def _facts(trial: Trial, while_failing: str) -> None:
    """What a sink knows without asking, it may still say. It may not guess."""
    if trial.destination:
        with rule(f"{while_failing}, destination must raise or stay the same"):
            destination = trial.destination
            with suppress(Exception):
                destination = str(await answer_of(trial.sink, "destination"))
            destinations.require_same(trial, destination)
    with rule(f"{while_failing}, lookback_days must raise or stay the same"):
        days = trial.lookback_days
        with suppress(Exception):
            days = await answer_of(trial.sink, "lookback_days")
        require(days == trial.lookback_days, f"{trial.lookback_days} became {days}")


async def between_pages(trial: Trial, failing: Failing) -> None:
    async def read_on() -> None:
        listed.extend([score async for score in scores])
        reads.require_whole(trial, reads.by_id(listed))

    statement = "if a later page fails, read_scores() must raise and not end early"
    async with reads.reading(trial) as scores:
        with rule(statement):
            listed = [await anext(scores)]
        async with _within(failing, _UNAVAILABLE):
            with rule(statement):
                await _outcome(trial, read_on, _PATIENT_LISTING)


async def _require_outage(
    trial: Trial, call: Callable[[], Awaitable[object]], *, may_wait: bool = False
) -> None:
    outcome = await _outcome(trial, call, _PATIENT_LISTING if may_wait else _LONGEST_CALL)
    require(outcome != "returned", "it returned as if all were well")
    require(
        outcome == "raised" or may_wait,
        f"it was still waiting after {_LONGEST_CALL} s; leave retrying to the mirror",
    )


async def _outcome(trial: Trial, call: Callable[[], Awaitable[object]], seconds: float) -> str:
    """Either "returned", "waiting", or "raised" for an error that the mirror takes as an outage."""
    try:
        async with asyncio.timeout(seconds) as limit:
            await call()
    except ContractViolation:
        raise
    except ScoresRejected as error:
        finding = f"it raised {type(error).__name__}, which blames the scores and sets them aside"
        raise Finding(finding) from error
    except NotImplementedError as error:
        finding = "it raised NotImplementedError, which says that the backend cannot do this at all"
        raise Finding(finding) from error
    except Exception as error:
        with rule("errors are logged and stored, so they must be redacted"):
            trial.require_no_secret(describe(error), f"its {type(error).__name__} in an outage")
        return "waiting" if limit.expired() else "raised"
    return "returned"


@asynccontextmanager
async def _within(failing: Failing, status: int) -> AsyncIterator[None]:
    """The manager is shown no exception, so one that lacks a `finally` still ends its outage."""
    manager = failing(status)
    if isinstance(manager, AbstractAsyncContextManager):
        await manager.__aenter__()
    else:
        manager.__enter__()
    try:
        yield
    finally:
        if isinstance(manager, AbstractAsyncContextManager):
            await manager.__aexit__(None, None, None)
        else:
            manager.__exit__(None, None, None)
