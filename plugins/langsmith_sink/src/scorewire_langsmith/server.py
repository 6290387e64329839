"""The routes of LangSmith that the sink uses, and what their replies mean."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx
from pydantic_core import from_json

from scorewire import (
    HttpConnection,
    HttpReply,
    InvalidOption,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    first_variable,
)
from scorewire_langsmith.feedback import Json

_CLOUD = "https://api.smith.langchain.com"
_PAGE_LENGTH = 100
_OVERLAP = 10
_IDS_REMEMBERED = 1000


class Project:
    """A tracing project's feedback. Methods that write take the id of the score to blame."""

    def __init__(
        self,
        base_url: str | None,
        api_key: str | None,
        workspace_id: str | None,
        name: str | None,
        timeout: float,
    ) -> None:
        url = base_url or _setting("ENDPOINT") or _CLOUD
        headers = {
            "x-api-key": api_key or _setting("API_KEY"),
            "x-tenant-id": workspace_id or _setting("WORKSPACE_ID"),
        }
        if not headers["x-api-key"] and url.rstrip("/").endswith(".langchain.com"):
            raise InvalidOption(
                "LangSmith needs a key; set the option api_key, or LANGSMITH_API_KEY"
            )
        headers = {header: value for header, value in headers.items() if value}
        self.http = HttpConnection(
            "LangSmith", url, client=httpx.Client, timeout=timeout, headers=headers
        )
        self.name = name or _setting("PROJECT") or _setting("SESSION") or "default"
        self._id: str | None = None

    async def id(self, *, patient: bool = False) -> str:
        """Also proves the URL and the key right, without which a 404 would mean nothing."""
        if known := self._id:
            return known
        params = {"limit": 1, "name": self.name, "include_stats": "false"}
        projects = await self._rows("/sessions", params, patient)
        if not projects:
            raise SinkUnavailable(
                f"LangSmith has no project {self.name!r}; "
                "set the option project, or LANGSMITH_PROJECT"
            )
        self._id = str(projects[0]["id"])
        return self._id

    def look_up_again(self) -> None:
        """A project that is deleted and made again has a new id."""
        self._id = None

    async def get(self, feedback_id: str) -> Json | None:
        reply = await self.http.request("GET", f"/feedback/{feedback_id}")
        if _is_absent(reply):
            return None
        if reply.status != 200 or reply.json().get("id") != feedback_id:
            raise self.http.unavailable(reply)
        return reply.json()

    async def create(self, score_id: str, feedback: Json) -> None:
        body = feedback | {"session_id": await self.id()}
        reply = await self.http.request("POST", "/feedback", json=body)
        if _is_absent(reply):
            raise TargetsMissing({score_id: f"LangSmith lacks its target: {self._words(reply)}"})
        if reply.status != 409:  # an earlier attempt got through, but does not show yet
            self._require_success(score_id, reply)

    async def update(self, score_id: str, feedback_id: str, content: Json) -> None:
        reply = await self.http.request("PATCH", f"/feedback/{feedback_id}", json=content)
        if not _is_absent(reply):
            self._require_success(score_id, reply)

    async def delete(self, feedback_id: str) -> None:
        reply = await self.http.request("DELETE", f"/feedback/{feedback_id}")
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

    async def _rows(self, path: str, params: Json, patient: bool) -> list[Json]:
        reply = await self.http.request("GET", path, params=params, patient=patient)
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


def _setting(name: str) -> str:
    """LangSmith's own client takes the quotes off too, which `docker --env-file` leaves on."""
    return first_variable(f"LANGSMITH_{name}", f"LANGCHAIN_{name}").strip("\"'")
