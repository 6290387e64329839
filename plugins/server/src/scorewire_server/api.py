"""The routes of the HTTP API.

They are plain Starlette endpoints. A framework's own parsing would read a whole body before the
token or the size was checked.
"""

import json
import logging
from collections.abc import Callable

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from scorewire import Score, Workspace
from scorewire_server.feedback_types import Types
from scorewire_server.openapi import document
from scorewire_server.rate_limit import RateLimit
from scorewire_server.replies import PRIVATE, Refusal, file_route, invalid, json_reply, read_body
from scorewire_server.tokens import Grant, Tokens

logger = logging.getLogger("scorewire.server")

MAX_FEEDBACK_BYTES = 64 * 1024
MAX_BATCH_BYTES = 5 * 1024 * 1024
MAX_BATCH_SCORES = 1000


class Api:
    """`on_write` hears of each commit, and whether the feedback exists after it."""

    def __init__(
        self,
        workspace: Workspace,
        tokens: Tokens,
        types: Types,
        on_write: Callable[[Grant, bool], None] = lambda *_: None,
    ) -> None:
        self._workspace, self._tokens, self._types = workspace, tokens, types
        self._on_write = on_write
        self._rate_limit = RateLimit()
        self._document = document(types)
        self._scores = TypeAdapter(list[Score])

    def routes(self) -> list[Route]:
        return [
            Route("/v1/feedback/{type:path}", self._feedback, methods=["PUT", "GET", "DELETE"]),
            Route("/v1/scores", self._record, methods=["POST"]),
            file_route("/v1/widget.js", "widget.js"),
            Route("/openapi.json", self._openapi),
            Route("/healthz", self._health),
        ]

    async def _feedback(self, request: Request) -> Response:
        grant = self._tokens.grant(request, request.path_params["type"])
        if (model := self._types.get(grant.type_name)) is None:
            raise Refusal(
                422, f"this server has no type {grant.type_name!r}, only {sorted(self._types)}"
            )
        feedback: BaseModel | None
        if request.method == "PUT":
            feedback = _validated(model, await read_body(request, MAX_FEEDBACK_BYTES))
            self._rate_limit.count(grant.identity)
            await self._workspace.give(feedback, **grant.arguments(), source=grant.source)
            self._on_write(grant, True)
        elif request.method == "DELETE":
            self._rate_limit.count(grant.identity)
            withdrawal = await self._workspace.withdraw(model, **grant.arguments())
            self._on_write(grant, False)
            if withdrawal is not None:
                return Response(status_code=204, headers=PRIVATE)
            feedback = None
        else:
            feedback = await self._workspace.get(model, **grant.arguments())
        if feedback is None:
            raise Refusal(404, "this person has no such feedback on this target")
        # A round trip leaves out computed fields, so that a reply can be sent back as a body.
        return json_reply(feedback.model_dump_json(by_alias=False, round_trip=True))

    async def _record(self, request: Request) -> Response:
        self._tokens.with_scope(request, "scores")
        body = await read_body(request, MAX_BATCH_BYTES)
        scores = await run_in_threadpool(self._read_scores, body)
        await self._workspace.record(scores)
        return json_reply(json.dumps({"accepted": len(scores)}))

    def _read_scores(self, body: bytearray) -> list[Score]:
        try:
            batch = from_json(body)
        except ValueError as error:
            raise Refusal(422, f"Invalid JSON: {error}") from None
        if isinstance(batch, list) and len(batch) > MAX_BATCH_SCORES:
            raise Refusal(413, f"a batch holds at most {MAX_BATCH_SCORES:,} scores; split it")
        try:
            return self._scores.validate_python(batch)
        except ValidationError as error:
            raise invalid(error) from None

    async def _openapi(self, request: Request) -> Response:
        mounted_at = request.scope.get("root_path") or "/"
        return json_reply(json.dumps({**self._document, "servers": [{"url": mounted_at}]}))

    async def _health(self, _: Request) -> Response:
        await self._workspace.head_seq()
        return json_reply('{"status":"ok"}')


def _validated(model: type[BaseModel], body: bytearray) -> BaseModel:
    try:
        return model.model_validate_json(body, by_alias=True, by_name=True)
    except ValidationError as error:
        raise invalid(error) from None
    except Exception as error:
        # A type's own "before" validator gets any JSON at all, and Pydantic lets its errors pass.
        fault = f"a validator of {model.__name__} raised {type(error).__name__} for this body"
        logger.warning(fault)
        raise Refusal(422, fault) from None
