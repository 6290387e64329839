"""Deleting one score's annotation, in whichever project it is and whoever made it."""

from typing import Any

from scorewire import Score, ScoresRejected
from scorewire_phoenix.annotations import score_id, target_of
from scorewire_phoenix.server import DELETING, Row, Server

_KEPT = "Phoenix kept it; use an admin's API key, or the one that wrote it"
_LOOK_UPS = {
    "span": "getSpanByOtelId(spanId: $id)",
    "trace": "getTraceByOtelId(traceId: $id)",
    "session": "getProjectSessionById(sessionId: $id)",
}


class Deleter:
    """The REST API deletes by project and identifier, which suits our own annotations.

    Only GraphQL finds a target without its project, or deletes one annotation among several
    with one identifier. Phoenix promises less of it, so it serves only for those.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._project_paths: dict[str, str] | None = None

    async def delete(self, score: Score) -> None:
        kind, target_id = target_of(score)
        try:
            if not await self._delete_from_our_project(kind, score):
                await self._delete_from_target(kind, target_id, score)
        except Exception:
            self._project_paths = None  # the project may have been deleted, or made anew
            raise

    async def _delete_from_our_project(self, kind: str, score: Score) -> bool:
        """False if it is not there. Phoenix reports success whatever it deleted, so this looks."""
        if (paths := self._project_paths) is None:
            paths = self._project_paths = await self._server.project_paths()
        if self._server.project not in paths:
            return False
        path = f"{paths[self._server.project]}/{kind}_annotations"
        if not await self._holds(path, score):
            return False
        # Without the identifier, this would wipe the project's annotations.
        params = {"identifier": score.id, "delete_all": "true"}
        reply = await self._server.request("DELETE", path, params=params)
        if reply.status != 204:
            raise self._server.unavailable(reply, DELETING)
        if await self._holds(path, score):
            raise ScoresRejected({score.id: _KEPT})
        return True

    async def _holds(self, path: str, score: Score) -> bool:
        rows = self._server.rows(path, needs=DELETING, identifier=score.id)
        return bool([row async for row in rows])

    async def _delete_from_target(self, kind: str, target_id: str, score: Score) -> None:
        fields = f"annotations: {kind}Annotations {{ id name identifier metadata }}"
        query = f"query ($id: String!) {{ target: {_LOOK_UPS[kind]} {{ {fields} }} }}"
        target = (await self._graphql(query, target_id))["target"]
        for annotation in target["annotations"] if target else ():
            if score.id in (annotation["identifier"], score_id(annotation, kind, target_id)):
                deletion = _deletion(kind, annotation)
                mutation = f"mutation ($id: ID!) {{ {deletion} {{ __typename }} }}"
                await self._graphql(mutation, annotation["id"], about=score)

    async def _graphql(self, query: str, its_id: str, about: Score | None = None) -> dict[str, Any]:
        body = {"query": query, "variables": {"id": its_id}}
        reply = await self._server.request("POST", "/graphql", json=body)
        answer = reply.json() if reply.status == 200 else {}
        if about and "not an admin" in str(answer.get("errors")):
            raise ScoresRejected({about.id: _KEPT})
        if answer.get("errors") or not isinstance(data := answer.get("data"), dict):
            raise self._server.unavailable(reply, DELETING)
        return data


def _deletion(kind: str, annotation: Row) -> str:
    owner = "ProjectSession" if kind == "session" else kind.title()
    if annotation["name"] == "note":
        return f"delete{owner}Notes(input: {{annotationIds: [$id]}})"
    if kind == "session":
        return "deleteProjectSessionAnnotation(id: $id)"
    return f"delete{owner}Annotations(input: {{annotationIds: [$id]}})"
