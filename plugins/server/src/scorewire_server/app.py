"""The ASGI app: the routes, the origins that may call them, and errors as statuses."""

import logging
import math
import re
import time
from collections.abc import Iterable

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from scorewire import InvalidValue, ScoresRejected, StorageError, Workspace
from scorewire_server.api import Api
from scorewire_server.feedback_types import by_name
from scorewire_server.replies import Refusal
from scorewire_server.tokens import Secret, Tokens

logger = logging.getLogger("scorewire.server")

_RETRY_SECONDS = 5
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?/?", re.ASCII)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def create_app(
    workspace: Workspace,
    *,
    secret: Secret,
    types: Iterable[type[BaseModel]] | None = None,
    origins: Iterable[str] = (),
) -> Starlette:
    """What `scorewire serve` runs, to mount in your own app. It never closes the workspace.

    `secret` may be several, for rotation. `types` defaults to those registered so far. `origins`
    names the other sites whose pages may call it, such as `https://app.example.com`.
    """
    api = Api(workspace, Tokens(secret, workspace.workspace_id), by_name(types))
    return app_of(api.routes(), [origins] if isinstance(origins, str) else origins)


def app_of(routes: list[Route], origins: Iterable[str] = ()) -> Starlette:
    allowed = [checked_origin(origin) for origin in origins]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=allowed,
        allow_methods=["GET", "PUT", "DELETE"],
        allow_headers=["Authorization"],
        expose_headers=["Retry-After"],
        max_age=3600,
    )
    errors = (Refusal, HTTPException, InvalidValue, ScoresRejected, StorageError, ClientDisconnect)
    return Starlette(
        routes=routes,
        middleware=[cors] if allowed else [],
        exception_handlers=dict.fromkeys(errors, _ErrorReplies().reply),
    )


def checked_origin(origin: str) -> str:
    """As a browser writes it, since origins are compared as text."""
    if not (match := _ORIGIN.fullmatch(origin.strip().lower())):
        raise InvalidValue(
            "an origin is a scheme and a host, with no path or wildcard, such as "
            "https://app.example.com or http://localhost:3000"
        )
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == _DEFAULT_PORTS.get(scheme) else port}"


class _ErrorReplies:
    def __init__(self) -> None:
        self._outage_logged_at = -math.inf

    async def reply(self, _: Request, error: Exception) -> Response:
        match error:
            case Refusal():
                return error.reply()
            case HTTPException(status_code=405, headers={"Allow": allowed}):
                methods = ", ".join(sorted(allowed.split(", ")))
                return Refusal(405, f"this route takes {methods}", headers=error.headers).reply()
            case HTTPException():
                return Refusal(error.status_code, error.detail).reply()
            case ClientDisconnect():
                return Refusal(400, "the body was cut short").reply()
            case StorageError():
                return self._outage(error)
        return Refusal(422, str(error)).reply()

    def _outage(self, error: StorageError) -> Response:
        """The cause names hosts and paths, so it goes to the log and not to the caller."""
        if (now := time.monotonic()) > self._outage_logged_at + _RETRY_SECONDS:
            self._outage_logged_at = now
            logger.error("answering 503: %s", error)
        detail = "the database is unavailable; it is safe to try again"
        return Refusal(503, detail, headers={"Retry-After": str(_RETRY_SECONDS)}).reply()
