"""The Phoenix sink."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from scorewire import (
    HttpReply,
    Score,
    ScoresRejected,
    TargetsMissing,
    find_refused,
    latest_by_id,
    run_blocking,
)
from scorewire_phoenix.annotations import NO_TARGET, request_body, target_of
from scorewire_phoenix.server import PhoenixClient

_SCORES_PER_REQUEST = 100
_MISSING_TARGETS = re.compile(r"\w+ with IDs (.*) do not exist\.", re.DOTALL)


class PhoenixScoreSink(PhoenixClient):
    """Keeps scores as annotations: people's as HUMAN, and evaluators' as LLM.

    Phoenix finds a score's trace in whichever project it is, but deleting needs `project`.
    """

    durable = True

    async def record(self, scores: Sequence[Score], /) -> None:
        """Raises `TargetsMissing` for scores whose span, trace or session has not arrived yet."""
        latest = await run_blocking(latest_by_id, scores)
        if homeless := [score.id for score in latest if not (score.trace_id or score.session_id)]:
            raise ScoresRejected(dict.fromkeys(homeless, NO_TARGET))
        by_kind = defaultdict(list)
        for score in latest:
            by_kind[target_of(score)[0]].append(score)
        refused: dict[str, str] = {}
        missing: dict[str, str] = {}
        for kind, alike in by_kind.items():
            for start in range(0, len(alike), _SCORES_PER_REQUEST):
                batch = alike[start : start + _SCORES_PER_REQUEST]
                refused |= await find_refused(batch, partial(self._post, kind, missing))
        if refused:
            raise ScoresRejected(refused)
        if missing:
            raise TargetsMissing(missing)

    async def flush(self) -> None:
        """Nothing is queued."""

    async def delete(self, score: Score, /) -> None:
        """Phoenix reports success whatever it deleted, so this looks for the annotation after."""
        [score] = latest_by_id([score])
        annotations = f"/{target_of(score)[0]}_annotations"
        ours, others = await self._projects()
        if await self._list(ours + annotations, identifier=score.id):
            # Without the identifier, this would wipe the project's annotations.
            params = {"identifier": score.id, "delete_all": "true"}
            reply = await self._connection.request("DELETE", ours + annotations, params=params)
            if reply.status != 204:
                raise self._connection.unavailable(reply)
            if await self._list(ours + annotations, identifier=score.id):
                reason = "Phoenix kept it; use an admin's API key, or the one that wrote it"
                raise ScoresRejected({score.id: reason})
            return
        for name, path in others.items():
            if await self._list(path + annotations, identifier=score.id):
                reason = f"it is in the project {name!r}, not {self._project!r}; set project={name}"
                raise ScoresRejected({score.id: reason})

    async def _post(
        self, kind: str, missing: dict[str, str], scores: Sequence[Score]
    ) -> dict[str, str] | None:
        """Store the scores, less those whose target is absent, which join `missing`."""
        # Without sync, Phoenix answers first and may drop the annotation later.
        reply = await self._connection.request(
            "POST", f"/v1/{kind}_annotations", body=request_body(scores), params={"sync": "true"}
        )
        stored = reply.json().get("data") if reply.status == 200 else None
        if isinstance(stored, list) and len(stored) == len(scores):
            return {}
        absent = _MISSING_TARGETS.fullmatch(reply.text) if reply.status == 404 else None
        if not absent and not _is_refusal(reply):
            raise self._connection.unavailable(reply)
        # One bad annotation keeps its whole request from being stored.
        if absent and (waiting := _named_in(absent[1], scores)):
            for score in waiting:
                missing[score.id] = f"Phoenix has no {kind} {target_of(score)[1]} yet"
            rest = [score for score in scores if score.id not in missing]
            return await find_refused(rest, partial(self._post, kind, missing))
        if len(scores) > 1:
            return None
        return {scores[0].id: f"Phoenix refused it: {self._connection.redact(reply.text)}"}


def _is_refusal(reply: HttpReply) -> bool:
    from_proxy = "html" in reply.headers.get("content-type", "")
    return reply.status == 413 or (reply.status in (400, 422) and not from_proxy)


def _named_in(listed_ids: str, scores: Sequence[Score]) -> Sequence[Score]:
    """The scores whose targets the list names; none if commas in the ids make that unclear."""
    if len(scores) == 1:
        return scores
    if any(", " in target_of(score)[1] for score in scores):
        return []
    named = set(listed_ids.split(", "))
    return [score for score in scores if target_of(score)[1] in named]
