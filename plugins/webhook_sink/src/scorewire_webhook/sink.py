"""The webhook sink."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

import httpx

from scorewire import (
    Closing,
    HttpConnection,
    InvalidOption,
    Score,
    ScoresRejected,
    find_refused,
    first_variable,
    latest_by_id,
)
from scorewire_webhook.signing import HOW_TO_MAKE_A_SECRET, key_of, signed_headers

# The other fields of a removed score's stub are placeholders.
_TRUE_OF_A_STUB = {"id", "name", "trace_id", "span_id", "session_id", "timestamp", "revision"}
_TOO_LARGE = 413


class WebhookSink(Closing):
    """Posts `scores.recorded` and `scores.deleted` messages to `url`, signed with `secret`.

    They default to `SCOREWIRE_WEBHOOK_URL` and `SCOREWIRE_WEBHOOK_SECRET`. A message holds at
    most `max_batch` scores.
    """

    def __init__(
        self,
        *,
        url: str | None = None,
        secret: str | None = None,
        max_batch: int = 50,
        timeout: float = 15,
    ) -> None:
        # A blank option is a mistake, and must not send scores to the variable's URL instead.
        url = first_variable("SCOREWIRE_WEBHOOK_URL") if url is None else url.strip()
        secret = first_variable("SCOREWIRE_WEBHOOK_SECRET") if secret is None else secret
        if not url:
            raise InvalidOption("the webhook needs the option url, or SCOREWIRE_WEBHOOK_URL")
        if not secret:
            raise InvalidOption(
                "the webhook needs the option secret, or SCOREWIRE_WEBHOOK_SECRET; "
                + HOW_TO_MAKE_A_SECRET
            )
        if max_batch < 1:
            raise InvalidOption("the webhook's max_batch must be 1 or more")
        self.max_batch = max_batch
        self._key = key_of(secret)
        # Many services put a token in a webhook's path or query, so neither is ever shown.
        self._http = HttpConnection(
            "the webhook",
            url,
            client=partial(httpx.Client, event_hooks={"request": [_hide_path]}),
            timeout=timeout,
            headers={"content-type": "application/json"},
            secret_path=True,
        )
        parts = urlsplit(url)
        path = _digest(f"{parts.path or '/'}?{parts.query}".encode())[:12]
        self.destination = f"{self._http.url.lower()} (path {path})"

    def __repr__(self) -> str:
        return f"<WebhookSink to {self.destination}>"

    async def record(self, scores: Sequence[Score], /) -> None:
        await self._send("scores.recorded", latest_by_id(scores))

    async def delete(self, score: Score, /) -> None:
        await self._send("scores.deleted", latest_by_id([score]), _TRUE_OF_A_STUB)

    async def flush(self) -> None:
        """Nothing is queued."""

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _send(self, kind: str, scores: list[Score], fields: set[str] | None = None) -> None:
        refused: dict[str, str] = {}
        for start in range(0, len(scores), self.max_batch):
            batch = scores[start : start + self.max_batch]
            data = [score.model_dump(mode="json", include=fields) for score in batch]
            refused |= await find_refused(data, partial(self._post, kind))
        if refused:
            raise ScoresRejected(refused)

    async def _post(self, kind: str, data: Sequence[dict[str, Any]]) -> dict[str, str] | None:
        now = datetime.now(UTC)
        body = _encoded({"type": kind, "timestamp": now.isoformat(), "data": data})
        # Receivers drop repeats by this id, so a retry of the same scores must have the same one.
        message_id = f"msg_{_digest(_encoded([kind, data]))[:32]}"
        headers = signed_headers(self._key, message_id, int(now.timestamp()), body)
        reply = await self._http.request("POST", body=body, headers=headers)
        if 200 <= reply.status < 300:
            return {}
        # Receivers answer 400 to a wrong signature too, so only 413 is a verdict on the scores.
        if reply.status != _TOO_LARGE:
            raise self._http.unavailable(reply)
        if len(data) > 1:
            return None
        return {data[0]["id"]: f"the receiver answered 413: {len(body):,} bytes are too many"}


class _UrlShownAsItsHost(httpx.URL):
    def __str__(self) -> str:
        return f"{self.scheme}://{self.netloc.decode()}"


def _hide_path(request: httpx.Request) -> None:
    """httpx logs the URL of every request."""
    request.url = _UrlShownAsItsHost(request.url)


def _encoded(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()
