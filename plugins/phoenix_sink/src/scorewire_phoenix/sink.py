"""The Phoenix sink."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from functools import cached_property, partial

import httpx

from scorewire import (
    Score,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    find_refused,
    first_of_each_id,
    latest_by_id,
    run_blocking,
)
from scorewire_phoenix.annotations import NO_TARGET, as_annotation, as_stored, target_of
from scorewire_phoenix.deleting import Deleter
from scorewire_phoenix.reading import list_scores
from scorewire_phoenix.server import is_refusal
from scorewire_phoenix.settings import PhoenixClient

_SCORES_PER_REQUEST = 100
_MISSING_TARGETS = re.compile(r"\w+ with IDs (.*) do not exist\.", re.DOTALL)
_MAX_KEY_BYTES = 2600  # PostgreSQL indexes rows of up to 2,704
_UNFIT_FOR_POSTGRESQL = (
    "Phoenix failed on it: on PostgreSQL it takes no NUL in an id or a target, "
    f"and about {_MAX_KEY_BYTES:,} bytes of id and name"
)


class PhoenixScoreSink(PhoenixClient):
    """Keeps scores as annotations: people's as HUMAN, and evaluators' as LLM."""

    durable = True

    @property
    def destination(self) -> str:
        """The server alone: a write finds its target in any project."""
        return str(httpx.URL(self._server.connection.url)).rstrip("/")

    def as_stored(self, score: Score, /) -> Score:
        """Without NUL, and with no session beside a trace."""
        return as_stored(score)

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
            stored = [s for s in alike if s.id not in refused and s.id not in missing]
            await self._deleter.delete_renamed(kind, stored)
        if refused:
            raise ScoresRejected(refused)
        if missing:
            raise TargetsMissing(missing)

    async def flush(self) -> None:
        """Nothing is queued."""

    async def delete(self, score: Score, /) -> None:
        [score] = latest_by_id([score])
        try:
            await self._deleter.delete(score)
        except SinkUnavailable:
            if "\0" not in score.id + target_of(score)[1]:
                raise
            raise ScoresRejected({score.id: _UNFIT_FOR_POSTGRESQL}) from None

    def read_scores(self, *, since: datetime | None = None) -> AsyncIterator[Score]:
        """The annotations of `project`, or of every project if none is named."""
        return first_of_each_id(list_scores(self._server), since)

    @cached_property
    def _deleter(self) -> Deleter:
        return Deleter(self._server)

    async def _post(
        self, kind: str, missing: dict[str, str], scores: Sequence[Score]
    ) -> dict[str, str] | None:
        """Store the scores, less those whose target is absent, which join `missing`."""
        body = {"data": [as_annotation(score) for score in scores]}
        may_fail = any(map(_is_unfit_for_postgresql, scores))
        reply = await self._server.request(
            "POST",
            f"/v1/{kind}_annotations",
            json=body,
            # Without sync, Phoenix answers first and may drop the annotation later.
            params={"sync": "true"},
            # After a 500 it closes the connection unannounced, which would fail the next request.
            headers={"connection": "close"} if may_fail else None,
        )
        stored = reply.json().get("data") if reply.status == 200 else None
        if isinstance(stored, list) and len(stored) == len(scores):
            return {}
        if reply.status == 500 and may_fail:
            return None if len(scores) > 1 else {scores[0].id: _UNFIT_FOR_POSTGRESQL}
        absent = _MISSING_TARGETS.fullmatch(reply.text) if reply.status == 404 else None
        if not (absent or reply.status == 413 or is_refusal(reply)):
            raise self._server.unavailable(reply)
        # One bad annotation keeps its whole request from being stored.
        if absent and (waiting := _named_in(absent[1], scores)):
            for score in waiting:
                missing[score.id] = f"Phoenix has no {kind} {target_of(score)[1]} yet"
            rest = [score for score in scores if score.id not in missing]
            return await find_refused(rest, partial(self._post, kind, missing))
        if len(scores) > 1:
            return None
        return {scores[0].id: f"Phoenix refused it: {self._server.redact(reply.text)}"}


def _is_unfit_for_postgresql(score: Score) -> bool:
    too_long = len((score.id + score.name).encode()) > _MAX_KEY_BYTES
    return too_long or "\0" in score.id + target_of(score)[1]


def _named_in(listed_ids: str, scores: Sequence[Score]) -> Sequence[Score]:
    """The scores whose targets the list names; none if commas in the ids make that unclear."""
    if len(scores) == 1:
        return scores
    if any(", " in target_of(score)[1] for score in scores):
        return []
    named = set(listed_ids.split(", "))
    return [score for score in scores if target_of(score)[1] in named]
