"""Posting writes in requests of a size, and by a route, that this server takes."""

from collections.abc import Sequence
from functools import partial

from scorewire import HttpConnection, find_refused
from scorewire_langfuse.routes import ARRAY, INGESTION, ApiRoute, Reasons
from scorewire_langfuse.writes import Write

_MAX_REQUEST_BYTES = 990_000
_NO_SUCH_ROUTE = (404, 405, 410)
_SAMPLE_LENGTH = 32
_FILL = 0.96


class _NoSuchRoute(Exception):
    """Holds the reply that said so."""


class Poster:
    """Remembers what it has learned of the server: its route, and its limit on size."""

    def __init__(self, connection: HttpConnection) -> None:
        self._connection = connection
        self._route = INGESTION
        self._max_bytes = _MAX_REQUEST_BYTES

    async def post(self, writes: Sequence[Write]) -> Reasons:
        """Every write is accepted or has a reason, or this raises `SinkUnavailable`."""
        if not writes:
            return {}
        route = self._route
        try:
            return await self._post_by(route, writes)
        except _NoSuchRoute:
            route = ARRAY if route is INGESTION else INGESTION
        try:
            reasons = await self._post_by(route, writes)
        except _NoSuchRoute as missing:
            raise self._connection.unavailable(missing.args[0]) from None
        self._route = route  # only now: that 404 may have been a proxy's, during a restart
        return reasons

    async def _post_by(self, route: ApiRoute, writes: Sequence[Write]) -> Reasons:
        # Encoding a request at once is twice as fast as by score, so its size is estimated.
        sample = writes[:: len(writes) // _SAMPLE_LENGTH + 1]
        bytes_each = len(route.encode(sample)) / len(sample)
        reasons: Reasons = {}
        start = 0
        while start < len(writes):
            end = start + max(1, int(_FILL * self._max_bytes / bytes_each))
            reasons |= await find_refused(writes[start:end], partial(self._send, route))
            start = end
        return reasons

    async def _send(self, route: ApiRoute, writes: Sequence[Write]) -> Reasons | None:
        body = route.encode(writes)
        if len(body) <= (self._max_bytes if len(writes) > 1 else _MAX_REQUEST_BYTES):
            reply = await self._connection.request("POST", route.path, body=body)
            if reply.status in _NO_SUCH_ROUTE:
                raise _NoSuchRoute(reply)
            if reply.status != 413:
                return route.read_reply(self._connection, reply, writes)
            if len(writes) > 1:
                self._max_bytes = min(self._max_bytes, len(body) // 2)
        return None if len(writes) > 1 else _too_large(writes[0], body)


def _too_large(write: Write, body: bytes) -> Reasons:
    return {
        write.body["id"]: f"at {len(body):,} bytes it is too large for Langfuse or a proxy before "
        "it (413); shorten its metadata, or raise the proxy's limit"
    }
