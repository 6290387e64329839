"""Where Phoenix is and how to sign in: from options, or variables as its own client reads them."""

import re

import httpx

from scorewire import Closing, HttpConnection, first_variable, parse_headers
from scorewire_phoenix.server import Server

_OTLP_PATH = re.compile(r"/+v1/traces/*(?=[?#]|$)")


class PhoenixClient(Closing):
    """What the sink and the config store share."""

    def __init__(
        self,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        project: str | None = None,
        timeout: float = 30,
    ) -> None:
        headers = parse_headers(first_variable("PHOENIX_CLIENT_HEADERS"))
        if api_key := api_key or first_variable("PHOENIX_API_KEY"):
            headers["authorization"] = f"Bearer {api_key.strip()}"
        url = _OTLP_PATH.sub("", base_url or _base_url())
        connection = HttpConnection(
            "Phoenix", url, client=httpx.Client, timeout=timeout, headers=headers
        )
        project = project or first_variable("PHOENIX_PROJECT", "PHOENIX_PROJECT_NAME")
        self._server = Server(connection, project or None)

    def __repr__(self) -> str:
        url, project = self._server.connection.url, self._server.project
        return f"{type(self).__name__}(base_url={url!r}, project={project!r})"

    async def aclose(self) -> None:
        await self._server.connection.aclose()


def _base_url() -> str:
    if url := first_variable("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL"):
        return url
    host, port = first_variable("PHOENIX_HOST"), first_variable("PHOENIX_PORT")
    # After all of Phoenix's own variables, since this one may name a collector.
    if not (host or port) and (url := first_variable("OTEL_EXPORTER_OTLP_ENDPOINT")):
        return url
    if "://" in host:
        return host
    host = re.sub(r"^0\.0\.0\.0\b", "127.0.0.1", host) or "127.0.0.1"
    return f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:{port or 6006}"
