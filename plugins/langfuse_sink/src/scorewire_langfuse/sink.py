"""The Langfuse sink."""

import asyncio
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from scorewire import (
    Closing,
    InvalidOption,
    Score,
    ScoresRejected,
    SinkUnavailable,
    run_blocking,
)
from scorewire_langfuse.posting import Poster
from scorewire_langfuse.server import find_server
from scorewire_langfuse.writes import Write, prepare_writes

if TYPE_CHECKING:  # importing the SDK takes a second, and sending does not need it
    from langfuse import Langfuse

_TIMEOUTS_PER_FLUSH = 12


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
    ) -> None:
        if queued and client is None:
            raise InvalidOption("queued=True needs the application's Langfuse client")
        if not 0 <= delete_delay < math.inf:
            raise InvalidOption("delete_delay must be a number of seconds, 0 or more")
        self._server = find_server(client, public_key, secret_key, base_url, environment, timeout)
        self._poster = Poster(self._server.connection)
        self._queue = client if queued else None
        self.durable = not queued
        # Langfuse applies writes late, so a delete that comes too soon is undone by one.
        self.delete_delay = delete_delay

    def __repr__(self) -> str:
        return f"LangfuseScoreSink(base_url={self._server.connection.url!r})"

    async def record(self, scores: Sequence[Score], /) -> None:
        writes = await run_blocking(prepare_writes, scores, self._server.environment)
        if self._queue is not None:
            await run_blocking(_enqueue, self._queue, writes)
        elif reasons := await self._poster.post(writes):
            raise ScoresRejected(reasons)

    async def flush(self) -> None:
        """With `queued=True`, wait until the client has tried to send its queue."""
        if self._queue is None:
            return
        seconds = _TIMEOUTS_PER_FLUSH * self._server.timeout
        try:
            await asyncio.wait_for(run_blocking(self._queue.flush), seconds)
        except TimeoutError:
            raise SinkUnavailable(
                f"the Langfuse client's queue did not empty in {seconds:g} s; was it shut down?"
            ) from None

    async def delete(self, score: Score, /) -> None:
        connection = self._server.connection
        segment = quote(score.id, safe="")
        if segment in (".", ".."):
            segment = segment.replace(".", "%2E")
        reply = await connection.request("DELETE", f"/api/public/scores/{segment}")
        from_langfuse = "message" in reply.json()
        if reply.status == 400 and from_langfuse:
            cause = connection.redact(reply.text)
            raise ScoresRejected({score.id: f"Langfuse refused to delete it: {cause}"})
        if not (reply.status == 204 or (reply.status in (200, 202) and from_langfuse)):
            raise connection.unavailable(reply)

    async def aclose(self) -> None:
        """Flush, and close our own connections. The application's client stays open."""
        await self.flush()
        await self._server.connection.aclose()


def _enqueue(client: Any, writes: Sequence[Write]) -> None:
    for _, timestamp, body in writes:
        client.create_score(
            score_id=body["id"],
            name=body["name"],
            value=body["value"],
            data_type=body["dataType"],
            trace_id=body.get("traceId"),
            observation_id=body.get("observationId"),
            session_id=body.get("sessionId"),
            metadata=body.get("metadata"),
            environment=body.get("environment"),
            timestamp=timestamp,
        )
