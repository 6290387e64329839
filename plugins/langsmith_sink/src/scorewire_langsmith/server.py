"""The routes of LangSmith that the sink uses, and what their replies mean."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx
from pydantic_core import from_json

from scorewire import HttpConnection, HttpReply, ScoresRejected, SinkUnavailable, TargetsMissing
from scorewire_langsmith.feedback import Json
from scorewire_langsmith.settings import Agent, Login

_PAGE_LENGTH = 100
_OVERLAP = 10
_IDS_REMEMBERED = 1000


class Project:
    """A tracing project's feedback. Methods that write take the id of the score to blame."""

    def __init__(self, login: Login, name: str | Agent, timeout: float) -> None:
        self.http = HttpConnection(
            "LangSmith", login.url, client=httpx.Client, timeout=timeout, headers=login.headers
        )
        self.name = name
        self._api = login.api_path
        self._id: str | None = None

    async def id(self, *, patient: bool = False) -> str:
        """Also proves the URL and the key right, without which a 404 would mean nothing."""
        return self._id or str((await self.look_up(patient=patient))["id"])

    async def look_up(self, *, patient: bool = False) -> Json:
        which: Json = {"name": self.name}
        if isinstance(self.name, Agent):
            which = {"id": await self._resolve(self.name, patient)}
        params = {"limit": 1, **which, "include_stats": "false"}
        projects = await self._rows("/sessions", params, patient)
        if not projects:
            raise SinkUnavailable(
                f"LangSmith has no project {self.name!r}; "
                "set the option project, or LANGSMITH_PROJECT"
            )
        self._id = str(projects[0]["id"])
        return projects[0]

    def look_up_again(self) -> None:
        """A project that is deleted and made again has a new id."""
        self._id = None

    async def get(self, feedback_id: str) -> Json | None:
        """The feedback with this id, in whichever of the workspace's projects it is."""
        reply = await self.http.request("GET", f"{self._api}/feedback/{feedback_id}")
        if _is_absent(reply):
            return None
        if reply.status != 200 or reply.json().get("id") != feedback_id:
            raise self.http.unavailable(reply)
        return reply.json()

    async def create(self, score_id: str, feedback: Json) -> bool:
        """False if the id is taken."""
        reply = await self.http.request("POST", f"{self._api}/feedback", json=feedback)
        if _is_absent(reply):
            raise TargetsMissing({score_id: f"LangSmith lacks its target: {self._words(reply)}"})
        if reply.status == 409:
            return False
        self._require_success(score_id, reply)
        return True

    async def update(self, score_id: str, feedback_id: str, content: Json) -> bool:
        """False if the feedback has gone."""
        path = f"{self._api}/feedback/{feedback_id}"
        reply = await self.http.request("PATCH", path, json=content)
        if _is_absent(reply):
            return False
        self._require_success(score_id, reply)
        return True

    async def delete(self, feedback_id: str) -> None:
        reply = await self.http.request("DELETE", f"{self._api}/feedback/{feedback_id}")
        if not _is_absent(reply) and not _is_success(reply):
            raise self.http.unavailable(reply)

    async def feedback(self, filters: Json, *, patient: bool = False) -> AsyncIterator[Json]:
        """Every row, some twice: others' writes shift the offsets, so the pages overlap."""
        params = {"session": await self.id(patient=patient), "limit": _PAGE_LENGTH, **filters}
        recent: deque[str] = deque(maxlen=_IDS_REMEMBERED)
        offset = 0
        while True:
            page = await self._rows("/feedback", params | {"offset": offset}, patient)
            may_have_skipped = offset > 0 and not any(row["id"] in recent for row in page)
            if may_have_skipped:
                offset -= _PAGE_LENGTH - _OVERLAP
                continue
            recent.extend(row["id"] for row in page)
            for row in page:
                yield row
            if len(page) < _PAGE_LENGTH:
                return
            offset += _PAGE_LENGTH - _OVERLAP

    async def _resolve(self, agent: Agent, patient: bool) -> str:
        params = {"kind": "AGENT", "id": agent.id, "environment": agent.environment.upper()}
        reply = await self.http.request(
            "GET", "/api/v1/sessions/resolutions", params=params, patient=patient
        )
        if reply.status == 404:
            raise SinkUnavailable(
                f"LangSmith has no agent {agent.id!r} in {agent.environment!r}; check "
                "LANGSMITH_AGENT_ID and LANGSMITH_AGENT_ENVIRONMENT, or set the option project"
            )
        if reply.status != 200 or "session_id" not in reply.json():
            raise self.http.unavailable(reply)
        return str(reply.json()["session_id"])

    async def _rows(self, path: str, params: Json, patient: bool) -> list[Json]:
        reply = await self.http.request("GET", self._api + path, params=params, patient=patient)
        rows: Any = None
        with suppress(ValueError):
            rows = from_json(reply.body)
        if reply.status != 200 or not isinstance(rows, list):
            raise self.http.unavailable(reply)
        return rows

    def _require_success(self, score_id: str, reply: HttpReply) -> None:
        if reply.status == 413 or (reply.status in (400, 422) and _detail(reply)):
            raise ScoresRejected({score_id: f"LangSmith refused it: {self._words(reply)}"})
        if not _is_success(reply):
            raise self.http.unavailable(reply)

    def _words(self, reply: HttpReply) -> str:
        detail = _detail(reply) or reply.text
        if isinstance(detail, list):  # each entry also quotes the input, which is the user's text
            detail = "; ".join(
                f"{entry.get('loc')}: {entry.get('msg')}" if isinstance(entry, dict) else str(entry)
                for entry in detail
            )
        return self.http.redact(str(detail))


def _detail(reply: HttpReply) -> Any:
    """Why a request failed, if LangSmith itself says so."""
    return reply.json().get("detail") or reply.json().get("error")


def _is_absent(reply: HttpReply) -> bool:
    return reply.status == 404 and bool(_detail(reply))


def _is_success(reply: HttpReply) -> bool:
    return 200 <= reply.status < 300 and "html" not in reply.headers.get("content-type", "")
