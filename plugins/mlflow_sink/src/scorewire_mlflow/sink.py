"""The MLflow sink."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from urllib.parse import quote

import httpx

from scorewire import (
    HttpReply,
    Score,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    first_of_each_id,
    record_each,
    run_blocking,
)
from scorewire_mlflow.assessments import (
    STRANGERS,
    Json,
    as_stored,
    assessment_id,
    assessment_of,
    differences,
    scores_on,
    trace_id_of,
    versions_by_score_id,
)
from scorewire_mlflow.server import API, MlflowClient, error_code, is_absent, is_refusal

# One string, in camel case. MLflow answers 200 to any other form, and changes nothing.
_UPDATE_MASK = "assessmentName,feedback,rationale,metadata"


class MlflowScoreSink(MlflowClient):
    """Keeps scores as feedback on traces: people's as HUMAN, and evaluators' as LLM_JUDGE."""

    durable = True
    max_batch = 1

    async def destination(self) -> str:
        """The server and workspace, and any named experiment, where sessions' scores go."""
        parts = [str(httpx.URL(self._http.url)).rstrip("/")]
        if self._workspace not in ("", "default"):
            parts.append(f"workspace {self._workspace}")
        if named := await self._named_experiment():
            # Ids are small counters, so only the time tells a rebuilt server from the old one.
            parts.append(
                f"experiment {named['experiment_id']} made at {named.get('creation_time')}"
            )
        return ", ".join(parts)

    def as_stored(self, score: Score, /) -> Score:
        """Without NUL in its name or explanation."""
        return as_stored(score)

    async def record(self, scores: Sequence[Score], /) -> None:
        """Raises `TargetsMissing` for scores whose trace or session has not arrived yet."""
        await record_each(scores, self._record, concurrency=self.concurrency)

    async def flush(self) -> None:
        """Nothing is queued."""

    async def delete(self, score: Score, /) -> None:
        if (trace_id := trace_id_of(score)) and not score.id.startswith(STRANGERS):
            await self._remove(trace_id, assessment_id(score.id))
            return
        traces = []
        if trace_id:
            traces = [trace] if (trace := await self._trace(trace_id)) else []
        elif score.session_id and not score.trace_id:
            traces = await self._traces_of(score.session_id)
        for trace in traces:
            # The first version goes last, since an interrupted delete finds the others by it.
            for version in reversed(versions_by_score_id(trace).get(score.id, [])):
                await self._remove(trace["trace_id"], version["assessment_id"])

    def read_scores(self, *, since: datetime | None = None) -> AsyncIterator[Score]:
        """MLflow can filter only by a trace's time, so this reads every trace, `since` or not."""
        return first_of_each_id(self._scores(), since)

    async def _scores(self) -> AsyncIterator[Score | None]:
        async for trace in self._traces(patient=True):
            if trace.get("assessments"):
                for score in await run_blocking(scores_on, trace):
                    yield score

    async def _record(self, score: Score) -> None:
        """MLflow has no upsert: this creates or else updates, and starts with the likelier."""
        wanted = assessment_of(score)
        trace_id = trace_id_of(score) or await self._home_in_session(score)
        if score.revision == 0 and await self._create(score, trace_id, wanted):
            return
        if kept := await self._update(score, trace_id, wanted):
            if not differences(wanted, kept):
                return
            # An update changes no source, span or time, and removes no key from the metadata.
            await self._remove(trace_id, wanted["assessment_id"])
        if await self._create(score, trace_id, wanted):
            return
        if await self._update(score, trace_id, wanted):
            raise SinkUnavailable("another sender is writing the same score to MLflow")
        reason = "MLflow holds this id on another trace, and cannot move it; give it a new id"
        raise ScoresRejected({score.id: reason})

    async def _home_in_session(self, score: Score) -> str:
        """The earliest trace, as in MLflow's own evaluation, unless the score is on another."""
        traces = await self._traces_of(score.session_id or "")
        if not traces:
            raise TargetsMissing({score.id: f"MLflow has no session {score.session_id} yet"})
        ours = assessment_id(score.id)
        for trace in traces:
            if any(held["assessment_id"] == ours for held in trace.get("assessments", [])):
                return str(trace["trace_id"])
        return str(traces[0]["trace_id"])

    async def _create(self, score: Score, trace_id: str, wanted: Json) -> bool:
        """False if the id is taken."""
        reply = await self._http.request("POST", _path(trace_id), json={"assessment": wanted})
        if _is_conflict(reply):
            return False
        if await self._lacks_trace(reply, trace_id):
            raise TargetsMissing({score.id: f"MLflow shows no trace {trace_id} yet"})
        kept = self._assessment_in(reply, score)
        # MLflow answers 200 to a field that it cannot read, and drops it and those after it.
        if wrong := differences(wanted, kept):
            await self._remove(trace_id, kept["assessment_id"])
            if "assessment_id" in wrong:
                raise SinkUnavailable(
                    "MLflow replaced the score's id, so edits would pile up; "
                    "run it with a database as its --backend-store-uri"
                )
            raise ScoresRejected({score.id: f"MLflow did not keep its {', '.join(wrong)}"})
        return True

    async def _update(self, score: Score, trace_id: str, wanted: Json) -> Json | None:
        """What MLflow holds afterwards, or None if the trace has no such assessment."""
        body = {"assessment": wanted, "update_mask": _UPDATE_MASK}
        path = _path(trace_id, wanted["assessment_id"])
        reply = await self._http.request("PATCH", path, json=body)
        if is_absent(reply) or await self._lacks_trace(reply, trace_id):
            return None
        return self._assessment_in(reply, score)

    async def _remove(self, trace_id: str, assessment: str) -> None:
        reply = await self._http.request("DELETE", _path(trace_id, assessment))
        is_done = reply.status == 200 and reply.text.strip() == "{}"
        if not is_done and not await self._lacks_trace(reply, trace_id):
            raise self._unavailable(reply)

    async def _lacks_trace(self, reply: HttpReply, trace_id: str) -> bool:
        """With basic auth, a missing trace gets the same 403 as an account that may only read."""
        if _is_denial(reply) and await self._trace(trace_id):
            raise SinkUnavailable(
                f"MLflow lets this account read the trace {trace_id}, but not change its "
                "feedback; grant it edit rights on the experiment"
            )
        if is_absent(reply):
            await self._experiments()  # raises if it is the workspace that is missing
        return is_absent(reply) or _is_denial(reply)

    async def _trace(self, trace_id: str) -> Json | None:
        reply = await self._http.request("GET", f"{API}/traces/{trace_id}")
        if is_absent(reply) or _is_denial(reply):
            await self._experiments()  # raises if the account sees nothing at all
            return None
        trace: Json | None = reply.json().get("trace", {}).get("trace_info")
        if not trace:
            raise self._unavailable(reply)
        return trace

    def _assessment_in(self, reply: HttpReply, score: Score) -> Json:
        if is_refusal(reply):
            raise ScoresRejected({score.id: f"MLflow refused it: {self._words(reply)}"})
        kept = reply.json().get("assessment")
        if reply.status != 200 or not isinstance(kept, dict) or "assessment_id" not in kept:
            raise self._unavailable(reply)
        return kept


def _path(trace_id: str, assessment: str | None = None) -> str:
    path = f"{API}/traces/{trace_id}/assessments"
    return path if assessment is None else f"{path}/{quote(assessment, safe='')}"


def _is_conflict(reply: HttpReply) -> bool:
    """Today's servers say 500 to an id that is taken. 3.2 says 400, in its database's words."""
    words = reply.text.lower()
    is_database_error = error_code(reply) in ("INTERNAL_ERROR", "BAD_REQUEST")
    return is_database_error and ("constraint" in words or "duplicate" in words)


def _is_denial(reply: HttpReply) -> bool:
    return reply.status == 403 and reply.text.strip() == "Permission denied"
