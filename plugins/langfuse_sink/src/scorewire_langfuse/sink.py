"""The Langfuse sink."""

import math
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from scorewire import (
    Closing,
    InvalidOption,
    Score,
    ScoresRejected,
    first_of_each_id,
    run_blocking,
)
from scorewire_langfuse.deleting import Deleter
from scorewire_langfuse.posting import Poster
from scorewire_langfuse.queueing import ClientQueue
from scorewire_langfuse.reading import NoList, fetch_scores, list_scores
from scorewire_langfuse.server import find_server
from scorewire_langfuse.writes import prepare_writes, stored_value

if TYPE_CHECKING:  # importing the SDK takes a second, and sending does not need it
    from langfuse import Langfuse

_USUAL_CONCURRENCY = 4
_SELF_HOSTED_SECONDS_PER_DELETE = 120.0
# Cloud's cheapest plan lists 30 days and allows 30 reads a minute, and no reply names the plan.
_CLOUD_LOOKBACK_DAYS = 30.0
_CLOUD_SECONDS_PER_FETCH = 10.0


class LangfuseScoreSink(Closing):
    """`record` returns only when Langfuse has accepted every score.

    Give it the application's client, or keys, which default to Langfuse's environment variables.
    With `queued=True` it hands scores to the client's background queue, which can lose them.
    """

    def __init__(
        self,
        client: "Langfuse | None" = None,
        *,
        public_key: str | None = None,
        secret_key: str | None = None,
        base_url: str | None = None,
        environment: str | None = None,
        timeout: float | None = None,
        queued: bool = False,
        delete_delay: float = 60,
        concurrency: int | None = None,
        seconds_per_delete: float | None = None,
        seconds_per_fetch: float | None = None,
        lookback_days: float | None = None,
    ) -> None:
        if queued and client is None:
            raise InvalidOption("queued=True needs the application's Langfuse client")
        waits = {
            "delete_delay": delete_delay,
            "seconds_per_delete": seconds_per_delete or 0,
            "seconds_per_fetch": seconds_per_fetch or 0,
        }
        for name, seconds in waits.items():
            if not 0 <= seconds < math.inf:
                raise InvalidOption(f"{name} must be a number of seconds, 0 or more")
        if concurrency is not None and concurrency < 1:
            raise InvalidOption("concurrency must be 1 or more")
        if lookback_days is not None and not lookback_days > 0:
            raise InvalidOption("lookback_days must be more than 0, or inf for no limit")
        self._server = find_server(client, public_key, secret_key, base_url, environment, timeout)
        self._poster = Poster(self._server.connection)
        self._deleter = Deleter(self._server.connection)
        self._queue = ClientQueue(client, self._server) if queued else None
        self.durable = not queued
        # Langfuse applies writes late, so a delete that comes too soon is undone by one.
        self.delete_delay = delete_delay
        self.concurrency = concurrency or (1 if queued else _USUAL_CONCURRENCY)
        if seconds_per_delete is None:
            seconds_per_delete = 0 if self._server.is_cloud else _SELF_HOSTED_SECONDS_PER_DELETE
        self.seconds_per_delete = float(seconds_per_delete)
        if seconds_per_fetch is None:
            seconds_per_fetch = _CLOUD_SECONDS_PER_FETCH if self._server.is_cloud else 0
        self.seconds_per_fetch = float(seconds_per_fetch)
        if lookback_days is None:
            lookback_days = _CLOUD_LOOKBACK_DAYS if self._server.is_cloud else math.inf
        self._listed_days = lookback_days

    def __repr__(self) -> str:
        return f"LangfuseScoreSink(base_url={self._server.connection.url!r})"

    async def destination(self) -> str:
        """The project's address, which is the same for each of its keys and environments."""
        return await self._server.destination()

    async def lookback_days(self) -> float | None:
        """The days that the plan lists, or the project's retention period if that is shorter."""
        retention = (await self._server.project()).get("retentionDays") or math.inf
        days: float = min(self._listed_days, retention)
        return None if days == math.inf else days

    async def record(self, scores: Sequence[Score], /) -> None:
        writes = await run_blocking(prepare_writes, scores, self._server.environment)
        if self._queue is not None and writes and await self._queue.reaches_server():
            await self._queue.put(writes)
        elif reasons := await self._poster.post(writes):
            raise ScoresRejected(reasons)

    async def flush(self) -> None:
        """With `queued=True`, wait until the client has tried to send its queue."""
        if self._queue is not None:
            await self._queue.flush()

    def read_scores(self, *, since: datetime | None = None) -> AsyncIterator[Score]:
        """The project's scores in every environment, newest first, under Langfuse's ids."""
        return first_of_each_id(list_scores(self._server.connection, since))

    async def fetch(self, scores: Sequence[Score], /) -> list[Score]:
        """What Langfuse has stored under these ids. It accepts a write before it stores it."""
        try:
            return await fetch_scores(self._server.connection, scores)
        except NoList as error:
            await self._server.project()  # raises if that 404 was a proxy's, during a restart
            raise NotImplementedError(str(error)) from None

    def as_stored(self, score: Score, /) -> Score:
        """With its value cut or rounded, and no session beside a trace."""
        session_id = None if score.trace_id else score.session_id
        return score.model_copy(update={"value": stored_value(score), "session_id": session_id})

    async def delete(self, score: Score, /) -> None:
        await self._deleter.delete(score.id)

    async def aclose(self) -> None:
        """Flush, and close our own connections. The application's client stays open."""
        await self.flush()
        await self._server.connection.aclose()
