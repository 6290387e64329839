"""Reading requests within limits, and answering them."""

import json
from collections.abc import Mapping
from importlib.resources import files

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

# Everyone's feedback has the same URL, so no cache may keep a reply.
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PROBLEMS_SHOWN = 10
_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css", "html": "text/html"}
_FILE_HEADERS = {
    "Cache-Control": "max-age=300",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
}


class Refusal(Exception):
    """Ends a request with this status. `fields` maps each faulty field to its fault."""

    def __init__(
        self,
        status: int,
        detail: str,
        *,
        fields: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self._status, self._fields, self._headers = status, fields or {}, headers or {}

    def reply(self) -> Response:
        body = json.dumps({"detail": str(self), "fields": self._fields})
        return Response(body, self._status, {**PRIVATE, **self._headers}, "application/json")


def problems(error: ValidationError) -> dict[str, str]:
    """The first faults by field, without the input that Pydantic's own message quotes."""
    first = error.errors(include_url=False, include_input=False)[:_PROBLEMS_SHOWN]
    found: dict[str, str] = {}
    for problem in first:
        field = ".".join(map(str, problem["loc"]))[:200]
        found.setdefault(field, problem["msg"].removeprefix("Value error, "))
    return found


def in_words(fields: Mapping[str, str]) -> str:
    return "; ".join(f"{field}: {fault}" if field else fault for field, fault in fields.items())


def invalid(error: ValidationError) -> Refusal:
    fields = problems(error)
    return Refusal(422, in_words(fields), fields={f: fault for f, fault in fields.items() if f})


def json_reply(text: str | bytes) -> Response:
    return Response(text, 200, PRIVATE, "application/json")


async def read_body(request: Request, limit: int) -> bytearray:
    """Stops at the limit, whether or not the request declares its length."""
    declared = request.headers.get("content-length", "")
    if not (declared.isdecimal() and int(declared) > limit):
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                break
        else:
            return body
    raise Refusal(413, f"the body is over the limit of {limit:,} bytes; send less")


def file_route(path: str, name: str) -> Route:
    """Serves a file of the folder `static`."""
    content = files("scorewire_server").joinpath("static", name).read_bytes()
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]

    async def send(_: Request) -> Response:
        return Response(content, 200, _FILE_HEADERS, media_type)

    return Route(path, send)
