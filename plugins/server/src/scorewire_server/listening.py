"""Running an app under uvicorn, for the commands."""

import gc
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SECRET_VARIABLE = "SCOREWIRE_SECRET"
_MAX_HEADER_BYTES = 64 * 1024


class _BoundedHeaders(HttpToolsProtocol):
    """uvicorn's fast parser keeps a header of any size in memory, before any token is checked."""

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MAX_HEADER_BYTES:
            self.send_400_response("The headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


def address_options(command: Callable[..., Any]) -> Callable[..., Any]:
    host = click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        metavar="ADDRESS",
        help="Where to listen. 0.0.0.0 lets other machines in.",
    )
    port = click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=8000,
        show_default=True,
        metavar="PORT",
        help="0 picks a free one.",
    )
    return host(port(command))


def listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # an unset variable must not open the server to every network
        raise click.BadParameter("give an address, such as 127.0.0.1", param_hint="--host")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise click.ClickException(
            f"cannot listen there: {error.strerror}; choose another --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        return f"http://{socket.gethostname()}:{port}"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM, and then finish the requests that are under way."""
    config = uvicorn.Config(
        app,
        http=_BoundedHeaders,
        access_log=False,  # a client may put its token in the URL by mistake
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=10,
    )
    # By default the collector walks the requests that await a commit again and again, which
    # takes a tenth of the server's time under load.
    gc.freeze()
    gc.set_threshold(20_000)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
