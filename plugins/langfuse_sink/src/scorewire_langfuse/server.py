"""Where Langfuse is and how to sign in: from the application's client, options or variables."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

from scorewire import HttpConnection, InvalidOption, SinkUnavailable, basic_auth, first_variable

_CLOUD = "https://cloud.langfuse.com"
_PROJECTS = "/api/public/projects"
_DEFAULT_TIMEOUT = 10.0
_JSON = {"content-type": "application/json"}


@dataclass(frozen=True)
class Server:
    connection: HttpConnection
    environment: str | None
    timeout: float

    @property
    def is_cloud(self) -> bool:
        return f".{urlsplit(self.connection.url).hostname}".endswith(".cloud.langfuse.com")

    async def project(self) -> dict[str, Any]:
        """The project that the keys belong to. Langfuse puts no rate limit on this route."""
        reply = await self.connection.request("GET", _PROJECTS)
        match reply.json().get("data"):
            case [{"id": str()} as project] if reply.status == 200:
                return dict(project)
        error = self.connection.unavailable(reply)
        raise SinkUnavailable(f"{error} (for GET {_PROJECTS})", error.retry_after)

    async def destination(self) -> str:
        url = str(httpx.URL(self.connection.url)).rstrip("/")
        return f"{url}/project/{(await self.project())['id']}"


def find_server(
    client: Any,
    public_key: str | None,
    secret_key: str | None,
    base_url: str | None,
    environment: str | None,
    timeout: float | None,
) -> Server:
    if client is None:
        return _from_settings(public_key, secret_key, base_url, environment, timeout)
    if public_key or secret_key or base_url:
        raise InvalidOption("give a Langfuse client, or keys and a base_url, but not both")
    return _from_client(client, environment, timeout)


def _from_settings(
    public_key: str | None,
    secret_key: str | None,
    base_url: str | None,
    environment: str | None,
    timeout: float | None,
) -> Server:
    if first_variable("LANGFUSE_TRACING_ENABLED").lower() == "false":
        raise InvalidOption(
            "Langfuse is disabled: LANGFUSE_TRACING_ENABLED is false; unset it to send scores"
        )
    public_key = _setting(public_key, "LANGFUSE_PUBLIC_KEY")
    secret_key = _setting(secret_key, "LANGFUSE_SECRET_KEY")
    if not public_key or not secret_key:
        raise InvalidOption(
            "Langfuse's keys are missing; set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, "
            "or give the options public_key and secret_key"
        )
    if timeout is None:
        try:
            timeout = float(first_variable("LANGFUSE_TIMEOUT") or _DEFAULT_TIMEOUT)
        except ValueError:
            raise InvalidOption("LANGFUSE_TIMEOUT must be a number of seconds") from None
    url = _setting(base_url, "LANGFUSE_BASE_URL", "LANGFUSE_HOST") or _CLOUD
    headers = basic_auth(public_key, secret_key) | _JSON
    connection = HttpConnection(
        "Langfuse", url, client=httpx.Client, timeout=timeout, headers=headers
    )
    environment = _setting(environment, "LANGFUSE_TRACING_ENVIRONMENT")
    return Server(connection, environment, timeout)


def _from_client(client: Any, environment: str | None, timeout: float | None) -> Server:
    """The one place that reads the SDK's private attributes, which are the same in 4.15 to 5.x.

    No public one gives the environment, and without it scores land beside the wrong traces.
    """
    if not hasattr(client, "create_score"):
        raise InvalidOption(f"client must be a langfuse.Langfuse, not {type(client).__name__}")
    if not hasattr(client, "api") or not client._tracing_enabled:
        raise InvalidOption(
            "this Langfuse client is disabled: it lacks its keys, or tracing is turned off. "
            "Enable it, or give the options public_key and secret_key in its place"
        )
    wrapper = client.api._client_wrapper
    timeout = (wrapper.get_timeout() or _DEFAULT_TIMEOUT) if timeout is None else timeout
    connection = HttpConnection(
        "Langfuse",
        wrapper.get_base_url(),
        # Looked up each time, because the SDK replaces its HTTP client after a fork.
        client=lambda: client.api._client_wrapper.httpx_client.httpx_client,
        borrowed=True,
        timeout=timeout,
        headers=wrapper.get_headers() | _JSON,
    )
    return Server(connection, environment or client._environment, timeout)


def _setting(given: str | None, *variables: str) -> str | None:
    return (given or "").strip() or first_variable(*variables) or None
