"""Handing scores to the background queue of the application's client."""

import asyncio
import logging
import time
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from scorewire import SinkUnavailable, run_blocking
from scorewire_langfuse.routes import ARRAY, refuses_arrays
from scorewire_langfuse.server import Server
from scorewire_langfuse.writes import Write

logger = logging.getLogger("scorewire.sinks")

_TIMEOUTS_PER_FLUSH = 12
_SECONDS_BETWEEN_CHECKS = 60


class ClientQueue:
    def __init__(self, client: Any, server: Server) -> None:
        self._client = client
        self._server = server
        # SDK 5 sends only arrays, which older servers refuse. None is for not known yet.
        is_sdk_4 = import_module("langfuse").__version__.startswith("4.")
        self._reaches_server: bool | None = True if is_sdk_4 else None
        self._next_check = time.monotonic()

    async def reaches_server(self) -> bool:
        """False once the server is known to refuse all that the client would send."""
        if self._reaches_server is None and time.monotonic() >= self._next_check:
            self._reaches_server = await self._takes_arrays()
            self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        return self._reaches_server is not False

    async def put(self, writes: Sequence[Write]) -> None:
        await run_blocking(self._create_scores, writes)

    async def flush(self) -> None:
        seconds = _TIMEOUTS_PER_FLUSH * self._server.timeout
        try:
            await asyncio.wait_for(run_blocking(self._client.flush), seconds)
        except TimeoutError:
            raise SinkUnavailable(
                f"the Langfuse client's queue did not empty in {seconds:g} s; was it shut down?"
            ) from None

    async def _takes_arrays(self) -> bool | None:
        try:
            reply = await self._server.connection.request("POST", ARRAY.path, json=[])
        except SinkUnavailable:
            return None
        if refuses_arrays(reply):
            logger.warning(
                "queued=True is ignored: Langfuse at %s is too old for this SDK, whose queue "
                "would lose every score. They are sent directly instead",
                self._server.connection.url,
            )
            return False
        return True if reply.status in (202, 207, 400) else None

    def _create_scores(self, writes: Sequence[Write]) -> None:
        for _, timestamp, body, _ in writes:
            self._client.create_score(
                score_id=body["id"],
                name=body["name"],
                value=body["value"],
                data_type=body["dataType"],
                trace_id=body.get("traceId"),
                observation_id=body.get("observationId"),
                session_id=body.get("sessionId"),
                # The SDK leaves None out, which keeps the old one.
                comment=(body["comment"] or "") if "comment" in body else None,
                metadata=body.get("metadata"),
                environment=body.get("environment"),
                timestamp=timestamp,
            )
