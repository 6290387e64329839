"""Recording in a backend that takes one score to a request."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from scorewire.errors import ScoresRejected, TargetsMissing
from scorewire.mapping.score import Score
from scorewire.toolkit.sinks import latest_by_id
from scorewire.toolkit.threads import run_blocking


async def record_each(
    scores: Iterable[Score], send: Callable[[Score], Awaitable[None]], *, concurrency: int = 1
) -> None:
    """Await `send(score)` for the last score of each id, and raise as `record` must.

    A score that `send` refuses holds up no other. After any other error, no more are begun.
    """
    waiting = (await run_blocking(latest_by_id, scores))[::-1]
    refused: dict[str, str] = {}
    missing: dict[str, str] = {}
    failures: list[Exception] = []

    async def work() -> None:
        while waiting and not failures:
            try:
                await send(waiting.pop())
            except ScoresRejected as error:
                (missing if isinstance(error, TargetsMissing) else refused).update(error.reasons)
            except Exception as error:
                failures.append(error)

    # Requests in flight are waited for, or one could land after the retry that follows it.
    await asyncio.gather(*(work() for _ in range(min(concurrency, len(waiting)))))
    if failures:
        raise failures[0]
    if refused:
        raise ScoresRejected(refused)
    if missing:
        raise TargetsMissing(missing)
