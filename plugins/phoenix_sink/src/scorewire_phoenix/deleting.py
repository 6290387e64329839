"""Deleting one score's annotation, in whichever project it is and whoever made it."""

from collections.abc import Sequence
from typing import Any

from scorewire import HttpReply, Score, ScoresRejected
from scorewire_phoenix.annotations import score_id, target_of
from scorewire_phoenix.server import DELETING, Row, Server, without_nul

_KEPT = "Phoenix kept it; use an admin's API key, or the one that wrote it"
_TARGETS_PER_QUERY = 25  # each takes two of the 50 aliases that Phoenix allows
_LOOK_UPS = {
    "span": "getSpanByOtelId(spanId: ${})",
    "trace": "getTraceByOtelId(traceId: ${})",
    "session": "getProjectSessionById(sessionId: ${})",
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

    async def delete_renamed(self, kind: str, scores: Sequence[Score]) -> None:
        """A name is part of an annotation's key, so a score under a new name leaves its old row."""
        by_id = {score.id: score for score in scores}
        target_ids = list({target_of(score)[1] for score in scores})
        for start in range(0, len(target_ids), _TARGETS_PER_QUERY):
            some = target_ids[start : start + _TARGETS_PER_QUERY]
            reply = await self._look_up(kind, some, "id name identifier")
            if reply.status == 429 or reply.status >= 500:
                raise self._server.unavailable(reply)
            # Writing must not depend on GraphQL, which an old server or a gateway may lack.
            targets = reply.json().get("data")
            for target in filter(None, targets.values() if isinstance(targets, dict) else ()):
                for annotation in target["annotations"]:
                    score = by_id.get(annotation["identifier"])
                    if score and annotation["name"] != without_nul(score.name):
                        await self._delete_annotation(kind, annotation, score)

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
        reply = await self._look_up(kind, [target_id], "id name identifier metadata")
        [target] = self._data(reply).values()
        for annotation in target["annotations"] if target else ():
            if score.id in (annotation["identifier"], score_id(annotation, kind, target_id)):
                await self._delete_annotation(kind, annotation, score)

    async def _look_up(self, kind: str, target_ids: Sequence[str], fields: str) -> HttpReply:
        """Asks for these fields of each target's annotations."""
        variables = {f"target{number}": each for number, each in enumerate(target_ids)}
        declared = ", ".join(f"${name}: String!" for name in variables)
        annotations = f"{{ annotations: {kind}Annotations {{ {fields} }} }}"
        asked = " ".join(
            f"{name}: {_LOOK_UPS[kind].format(name)} {annotations}" for name in variables
        )
        return await self._graphql(f"query ({declared}) {{ {asked} }}", variables)

    async def _delete_annotation(self, kind: str, annotation: Row, score: Score) -> None:
        mutation = f"mutation ($id: ID!) {{ {_deletion(kind, annotation)} {{ __typename }} }}"
        self._data(await self._graphql(mutation, {"id": annotation["id"]}), about=score)

    async def _graphql(self, query: str, variables: dict[str, str]) -> HttpReply:
        body = {"query": query, "variables": variables}
        return await self._server.request("POST", "/graphql", json=body)

    def _data(self, reply: HttpReply, about: Score | None = None) -> dict[str, Any]:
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
