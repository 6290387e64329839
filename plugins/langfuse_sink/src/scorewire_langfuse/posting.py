"""Posting writes in requests of a size, and by a route, that this server takes."""

from collections.abc import Sequence

from scorewire import HttpConnection, run_blocking
from scorewire_langfuse.routes import ARRAY, INGESTION, ApiRoute, Reasons
from scorewire_langfuse.writes import Write

_MAX_REQUEST_BYTES = 990_000
_NO_SUCH_ROUTE = (404, 405, 410)


class Poster:
    """Remembers what it has learned of the server: its route, and its limit on size."""

    def __init__(self, connection: HttpConnection) -> None:
        self._connection = connection
        self._route = INGESTION
        self._max_bytes = _MAX_REQUEST_BYTES

    async def post(self, writes: Sequence[Write], *, may_reroute: bool = True) -> Reasons:
        """Every write is accepted or has a reason, or this raises `SinkUnavailable`."""
        reasons: Reasons = {}
        start = 0
        while start < len(writes):
            route = self._route
            count, body = await run_blocking(_pack, route, writes, start, self._max_bytes)
            batch = writes[start : start + count]
            reasons |= await self._post_one_request(route, batch, body, may_reroute)
            start += count
        return reasons

    async def _post_one_request(
        self, route: ApiRoute, batch: Sequence[Write], body: bytes, may_reroute: bool
    ) -> Reasons:
        if len(body) > _MAX_REQUEST_BYTES:
            return _too_large(batch[0], body)
        reply = await self._connection.request("POST", route.path, body=body)
        if reply.status in _NO_SUCH_ROUTE and may_reroute:
            return await self._post_by_other_route(route, batch)
        if reply.status == 413:
            if len(batch) == 1:
                return _too_large(batch[0], body)
            self._max_bytes = min(self._max_bytes, len(body) // 2)
            return await self.post(batch, may_reroute=may_reroute)
        reasons = route.read_reply(self._connection, reply, batch)
        if reasons is None:
            half = len(batch) // 2
            return await self.post(batch[:half]) | await self.post(batch[half:])
        return reasons

    async def _post_by_other_route(self, missing: ApiRoute, batch: Sequence[Write]) -> Reasons:
        self._route = ARRAY if missing is INGESTION else INGESTION
        try:
            return await self.post(batch, may_reroute=False)
        except BaseException:
            self._route = missing  # that 404 may have been a proxy's, during a restart
            raise


def _pack(
    route: ApiRoute, writes: Sequence[Write], start: int, max_bytes: int
) -> tuple[int, bytes]:
    """As many writes as fit, and at least one."""
    parts: list[bytes] = []
    size = len(route.wrapper)
    for index in range(start, len(writes)):
        part = route.encode(writes[index])
        size += len(part) + 1
        if parts and size > max_bytes:
            break
        parts.append(part)
    return len(parts), route.wrapper % b",".join(parts)


def _too_large(write: Write, body: bytes) -> Reasons:
    return {
        write.body["id"]: f"at {len(body):,} bytes it is too large for Langfuse or a proxy before "
        "it (413); shorten its metadata, or raise the proxy's limit"
    }
