"""Posting writes in requests of a size, and by a route, that this server takes."""

import time
from collections.abc import Sequence
from functools import partial

from scorewire import HttpConnection, find_refused
from scorewire_langfuse.routes import ARRAY, INGESTION, ApiRoute, Reasons
from scorewire_langfuse.writes import Write, sorting_last

_MAX_REQUEST_BYTES = 990_000
_NO_SUCH_ROUTE = (404, 405, 410)
_SAMPLE_LENGTH = 32
_FILL = 0.96
_STORAGE_TICK = 1.0


class _NoSuchRoute(Exception):
    """Holds the reply that said so."""


class Poster:
    """Remembers what it has learned of the server: its route, and its limit on size."""

    def __init__(self, connection: HttpConnection) -> None:
        self._connection = connection
        self._route = INGESTION
        self._max_bytes = _MAX_REQUEST_BYTES
        self._recent: list[tuple[float, dict[str, Write]]] = []

    async def post(self, writes: Sequence[Write]) -> Reasons:
        """Every write is accepted or has a reason, or this raises `SinkUnavailable`."""
        if not writes:
            return {}
        ties = self._ties_among(writes)
        try:
            reasons = await self._post_by_either_route(writes)
            if ties and self._route is INGESTION:
                reasons |= await self._post_by_either_route([sorting_last(tie) for tie in ties])
            return reasons
        finally:
            now = time.monotonic()
            recent = [(until, sent) for until, sent in self._recent if until > now]
            self._recent = [*recent, (now + _STORAGE_TICK, {w.body["id"]: w for w in writes})]

    def _ties_among(self, writes: Sequence[Write]) -> list[Write]:
        """The writes that change what was sent within the last second, under the same time."""
        by_id = {write.body["id"]: write for write in writes}
        tied = {
            score_id
            for until, sent in self._recent
            if until > time.monotonic()
            for score_id in by_id.keys() & sent.keys()
            if _is_tie(by_id[score_id], sent[score_id])
        }
        return [by_id[score_id] for score_id in tied]

    async def _post_by_either_route(self, writes: Sequence[Write]) -> Reasons:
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


def _is_tie(write: Write, earlier: Write) -> bool:
    is_same_time = (write.timestamp, write.leap) == (earlier.timestamp, earlier.leap)
    return is_same_time and write.body != earlier.body


def _too_large(write: Write, body: bytes) -> Reasons:
    return {
        write.body["id"]: f"at {len(body):,} bytes it is too large for Langfuse or a proxy before "
        "it (413); shorten its metadata, or raise the proxy's limit"
    }
