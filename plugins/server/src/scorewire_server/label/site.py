"""The labelling page's server. Ratings go through the ordinary API, with a token for each item."""

import hmac
import json
from collections.abc import Callable, Sequence
from datetime import timedelta

from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from scorewire import InvalidValue, Workspace
from scorewire_server.api import Api
from scorewire_server.app import app_of
from scorewire_server.feedback_types import name_of
from scorewire_server.label.sheet import Item
from scorewire_server.replies import Refusal, file_route, json_reply
from scorewire_server.tokens import Grant, Tokens

_LINK_LIFETIME = timedelta(days=30)


class Site:
    """`on_progress` is called with a rater whose number of rated items has changed."""

    def __init__(
        self,
        workspace: Workspace,
        keys: Sequence[bytes],
        feedback_type: type[BaseModel],
        items: list[Item],
        raters: Sequence[str],
        on_progress: Callable[[str], None],
    ) -> None:
        self._workspace, self._type, self._items = workspace, feedback_type, items
        self._type_name = name_of(feedback_type)
        self._on_progress = on_progress
        # With keys of its own, no token of this page works on `serve`, nor the other way round.
        own_keys = [hmac.digest(key, b"scorewire label", "sha256").hex() for key in keys]
        self._tokens = Tokens(own_keys, workspace.workspace_id)
        self._positions = {item.grant.target: n for n, item in enumerate(items)}
        self.rated = {rater: self._rated_by(rater) for rater in raters}

    def link(self, url: str, rater: str) -> str:
        """The token is in the fragment, which browsers send to no server or proxy."""
        return f"{url}/#{self._tokens.mint({'scope': 'label', 'sub': rater}, _LINK_LIFETIME)}"

    def app(self) -> Starlette:
        api = Api(self._workspace, self._tokens, {self._type_name: self._type}, self._note)
        return app_of(
            [
                file_route("/", "label.html"),
                file_route("/label.css", "label.css"),
                file_route("/label.js", "label.js"),
                Route("/sheet", self._sheet),
                Route("/items/{position:int}", self._item),
                *api.routes(),
            ]
        )

    async def _sheet(self, request: Request) -> Response:
        rater = self._rater(request)
        # Read anew, because the rater may have given feedback in another way meanwhile.
        rated = await run_in_threadpool(self._rated_by, rater)
        self._update(rater, rated)
        sheet = {"rater": rater, "type": self._type_name, "count": len(self._items)}
        return json_reply(json.dumps({**sheet, "rated": sorted(rated)}))

    async def _item(self, request: Request) -> Response:
        rater, position = self._rater(request), request.path_params["position"]
        if position >= len(self._items):
            raise Refusal(404, "the sheet has no such item")
        item = self._items[position]
        claims = item.for_rater(rater).claims()
        cells = list(item.cells.items())
        ids = [(name, text) for name, text in claims.items() if name not in ("type", "sub")]
        token = self._tokens.mint(claims, _LINK_LIFETIME)
        return json_reply(json.dumps({"cells": cells, "ids": ids, "token": token}))

    def _rater(self, request: Request) -> str:
        rater: str = self._tokens.with_scope(request, "label")["sub"]
        if rater not in self.rated:
            raise Refusal(403, "this link is for someone who is no longer a rater")
        return rater

    def _rated_by(self, rater: str) -> set[int]:
        return {n for n, item in enumerate(self._items) if self._exists(item.for_rater(rater))}

    def _exists(self, grant: Grant) -> bool:
        try:
            return self._workspace.get_sync(self._type, **grant.arguments()) is not None
        except InvalidValue:  # it no longer fits the type, so it is to be rated again
            return False

    def _note(self, grant: Grant, exists: bool) -> None:
        position = self._positions.get(grant.target)
        if position is not None and (rated := self.rated.get(grant.actor)) is not None:
            self._update(grant.actor, rated | {position} if exists else rated - {position})

    def _update(self, rater: str, rated: set[int]) -> None:
        before, self.rated[rater] = self.rated[rater], rated
        if len(rated) != len(before):
            self._on_progress(rater)
