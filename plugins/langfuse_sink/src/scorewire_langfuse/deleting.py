"""Deleting scores one at a time, since Langfuse counts deletes strictly and runs them slowly."""

import asyncio
from urllib.parse import quote
from weakref import WeakValueDictionary

from scorewire import HttpConnection, ScoresRejected, SinkUnavailable
from scorewire_langfuse.writes import NUL_IN_ID


class Deleter:
    def __init__(self, connection: HttpConnection) -> None:
        self._connection = connection
        self._turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._last_outage: SinkUnavailable | None = None

    async def delete(self, score_id: str) -> None:
        """Calls that waited behind a failure share it, and do not run into the limit too."""
        if "\0" in score_id:
            raise ScoresRejected({score_id: NUL_IN_ID})
        earlier_outage = self._last_outage
        async with self._turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if self._last_outage and self._last_outage is not earlier_outage:
                raise self._last_outage
            try:
                await self._send(score_id)
            except SinkUnavailable as outage:
                self._last_outage = outage
                raise

    async def _send(self, score_id: str) -> None:
        segment = quote(score_id, safe="")
        if segment in (".", ".."):
            segment = segment.replace(".", "%2E")
        reply = await self._connection.request("DELETE", f"/api/public/scores/{segment}")
        from_langfuse = "message" in reply.json()
        if reply.status == 400 and from_langfuse:
            cause = self._connection.redact(reply.text)
            raise ScoresRejected({score_id: f"Langfuse refused to delete it: {cause}"})
        if not (reply.status == 204 or (reply.status in (200, 202) and from_langfuse)):
            raise self._connection.unavailable(reply)
