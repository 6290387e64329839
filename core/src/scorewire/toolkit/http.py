"""What every HTTP sink needs: timeouts, fork safety, `Retry-After` and secrets kept secret."""

import asyncio
import json
import math
import os
import re
import time
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, unquote_plus, urlencode, urlsplit

from pydantic_core import to_json

from scorewire.errors import InvalidOption, SinkUnavailable, describe
from scorewire.toolkit.threads import run_blocking

_EXCERPT_LENGTH = 300
_SHORTEST_SECRET = 4
_PASSING_SECRETS_KEPT = 256
_PATIENT_TRIES = 8
_PATIENT_SECONDS = 300
_HEADER_NAME = re.compile(r"[\w.!#$%&'*+^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_PUBLIC_HEADER = re.compile(r"connection|content-.*|accept.*|user-agent|x-fern-.*|.*-sdk-.*")

Params = Mapping[str, str | int | Sequence[str]]


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> dict[str, Any]:
        """The body's JSON object, or an empty one if it is anything else, such as a login page."""
        try:
            parsed = json.loads(self.body)
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


class HttpConnection:
    """Requests to one backend, from any event loop, thread or forked child.

    `client` makes an `httpx.Client`, once per process. With `borrowed`, it returns the
    application's own instead, which is asked for anew each time and never closed. With
    `secret_path`, the URL's path is kept out of messages, as its query always is.
    """

    def __init__(
        self,
        backend: str,
        url: str,
        *,
        client: Callable[[], Any],
        timeout: float,
        headers: Mapping[str, str] | None = None,
        borrowed: bool = False,
        secret_path: bool = False,
    ) -> None:
        if not 0 < timeout < math.inf:
            raise InvalidOption(f"{backend}'s timeout must be a positive number of seconds")
        self._url, credentials = _split_credentials(backend, url)
        self._headers = _checked_headers(backend, {**credentials, **(headers or {})})
        parts = urlsplit(self._url)
        hidden = [pair.partition("=")[2] for pair in parts.query.split("&")]
        self._shown_url = self._url.partition("?")[0]
        if secret_path:
            hidden += [parts.path, *parts.path.split("/")]
            self._shown_url = f"{parts.scheme}://{parts.netloc}"
        self._secrets = _secrets(self._headers, hidden)
        self._passing_secrets: deque[str] = deque(maxlen=_PASSING_SECRETS_KEPT)
        self._backend = backend
        self._make_client = client
        self._borrowed = borrowed
        self._timeout = timeout
        self._clients: dict[int, Any] = {}
        self._client()  # now, so that the first score does not wait for certificates to load

    @property
    def url(self) -> str:
        """The address without credentials or query, which is safe to show."""
        return self._shown_url

    async def request(
        self,
        method: str,
        path: str = "",
        *,
        body: bytes | None = None,
        json: Any = None,
        params: Params | None = None,
        headers: Mapping[str, str] | None = None,
        patient: bool = False,
    ) -> HttpReply:
        """The reply, whatever its status. Raises `SinkUnavailable` if there is none.

        Redirects are not followed: they lead to login pages, which answer 200. A `patient`
        request waits out rate limits, for up to five minutes, before it returns a 429.
        """
        url = _join(self._url, path, params or {})
        own_headers = _checked_headers(self._backend, headers or {})
        self._passing_secrets.extend(_secrets(own_headers, ()))
        if json is not None:
            if body is not None:
                raise TypeError("give a request a body or json, but not both")
            body = to_json(json)
            own_headers.setdefault("content-type", "application/json")

        def send(client: Any) -> HttpReply:
            response = client.request(
                method,
                url,
                content=body,
                headers=self._headers | own_headers,
                timeout=self._timeout,
                follow_redirects=False,
            )
            return HttpReply(response.status_code, response.headers, response.content)

        reply: HttpReply = await self.call(send)
        give_up = time.monotonic() + _PATIENT_SECONDS
        for tries in range(_PATIENT_TRIES - 1 if patient else 0):
            pause = _rate_limit_pause(reply, default=2**tries)
            if pause is None or time.monotonic() + pause > give_up:
                break
            await asyncio.sleep(pause)
            reply = await self.call(send)
        return reply

    async def call(self, use: Callable[[Any], Any]) -> Any:
        """Run `use(client)`, which makes one request, in a worker thread."""
        try:
            # The client times each read, so a reply that trickles in needs a limit of its own.
            async with asyncio.timeout(3 * self._timeout):
                return await run_blocking(lambda: use(self._client()))
        except Exception as error:
            cause = self.redact(describe(error))
        # Raised out here, so that it holds no exception that holds the request and its keys.
        raise SinkUnavailable(f"no answer from {self._backend} at {self.url}: {cause}")

    def unavailable(self, reply: HttpReply) -> SinkUnavailable:
        """The error for a reply that is neither acceptance nor a verdict on the scores."""
        message = f"{self._backend} at {self.url} answered {reply.status}"
        if reply.status in (401, 403):
            message += " (check the keys)"
        elif reply.status < 400:
            message += " without confirming anything (check the URL, and any proxy or login)"
        if excerpt := self.redact(reply.text):
            message += f": {excerpt}"
        return SinkUnavailable(message, _seconds_to_wait(reply))

    def redact(self, text: str) -> str:
        """A backend's words, fit for a message: one short line, without our secrets."""
        for secret in sorted({*self._secrets, *self._passing_secrets}, key=len, reverse=True):
            text = text.replace(secret, "***")
        words = text[: 10 * _EXCERPT_LENGTH].split()
        return "".join(filter(str.isprintable, " ".join(words)))[:_EXCERPT_LENGTH]

    async def aclose(self) -> None:
        """Close this process's connections. A later request opens new ones."""
        if (client := self._clients.pop(os.getpid(), None)) is not None:
            await run_blocking(client.close)

    def _client(self) -> Any:
        if self._borrowed:
            return self._make_client()
        # A forked child must not share its parent's sockets.
        pid = os.getpid()
        return self._clients.get(pid) or self._clients.setdefault(pid, self._make_client())


def basic_auth(user: str, password: str) -> dict[str, str]:
    """The header for HTTP basic authentication."""
    return {"authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


def parse_headers(text: str) -> dict[str, str]:
    """Headers as variables and options hold them: `name=value,name=value`, percent-encoded."""
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(equals and _HEADER_NAME.fullmatch(name.strip()) for name, equals, _ in pairs):
        raise InvalidOption("headers must be written as name=value,name=value")
    return {name.strip().lower(): unquote(value.strip()) for name, _, value in pairs}


def _split_credentials(backend: str, url: str) -> tuple[str, dict[str, str]]:
    """Move `user:password@` into a header, because HTTP clients log their URLs."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            if parts.username is None:
                return bare, {}
            return bare, basic_auth(unquote(parts.username), unquote(parts.password or ""))
    raise InvalidOption(f"{backend}'s URL must look like https://host or http://host:port")


def _join(base_url: str, path: str, params: Params) -> str:
    """The base's own query goes with every request, less the names that `params` sets."""
    address, _, base_query = base_url.partition("#")[0].partition("?")
    path, _, path_query = path.partition("?")
    pairs = [
        pair
        for pair in f"{base_query}&{path_query}".split("&")
        if unquote_plus(pair.partition("=")[0]) not in params
    ]
    query = "&".join(filter(None, [*pairs, urlencode(params, doseq=True)]))
    return (address.rstrip("/") + path if path else address) + (f"?{query}" if query else "")


def _checked_headers(backend: str, headers: Mapping[str, str]) -> dict[str, str]:
    checked = {name.lower(): value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not _HEADER_VALUE.fullmatch(value):
            raise InvalidOption(f"{backend}'s {name} header must be one line of ASCII text")
    return checked


def _secrets(headers: Mapping[str, str], others: Iterable[str]) -> list[str]:
    secrets = set(others)
    for name, value in headers.items():
        if _PUBLIC_HEADER.fullmatch(name):
            continue
        scheme, _, token = value.rpartition(" ")
        secrets.add(token)
        if scheme == "Basic":
            with suppress(ValueError):
                secrets.add(b64decode(token).decode().partition(":")[2])
    return [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]


def _rate_limit_pause(reply: HttpReply, default: float) -> float | None:
    """How long to wait before asking again, or None if the reply is no rate limit."""
    if reply.status not in (429, 503):
        return None
    asked = _seconds_to_wait(reply)
    return default if asked is None and reply.status == 429 else asked


def _seconds_to_wait(reply: HttpReply) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    from email.utils import parsedate_to_datetime  # slow to import, and rarely needed

    retry_after = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
