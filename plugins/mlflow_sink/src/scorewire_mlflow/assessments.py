"""Scores as MLflow's assessments, and back."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from scorewire import (
    Score,
    ScoresRejected,
    pack_metadata,
    score_from_row,
    typed_value,
    unpack_metadata,
)

Json = dict[str, Any]

SESSION_KEY = "mlflow.trace.session"
STRANGERS = "mlflow:"
"""What the id of a score that was made in MLflow starts with."""

# The widths are those of MLflow's columns. Only lower case, as MySQL compares without it.
_PLAIN_ID = re.compile(r"[a-z0-9_-]{1,50}")
_TRACE_ID = re.compile(r"[A-Za-z0-9_-]{1,50}")
_SPAN_ID = re.compile(r"[0-9a-f]{16}")
_NAME_WIDTH = 250
_OTEL_TRACE_ID = re.compile(r"(?:tr-)?([0-9a-f]{32})", re.IGNORECASE)


def assessment_id(score_id: str) -> str:
    if _PLAIN_ID.fullmatch(score_id):
        return score_id
    return f"sw-{sha256(score_id.encode()).hexdigest()[:40]}"


def trace_id_of(score: Score) -> str | None:
    """MLflow's id for the score's trace, if it has a trace that MLflow could hold."""
    if otel := _OTEL_TRACE_ID.fullmatch(score.trace_id or ""):
        return f"tr-{otel[1].lower()}"
    return score.trace_id if _TRACE_ID.fullmatch(score.trace_id or "") else None


def session_of(trace: Json) -> Any:
    return trace.get("trace_metadata", {}).get(SESSION_KEY)


def assessment_of(score: Score) -> Json:
    """Raises `ScoresRejected` for a score that MLflow has no place for."""
    if reason := _objection(score):
        raise ScoresRejected({score.id: reason})
    author = _storable(score.evaluator or score.source.get("actor", ""))[:_NAME_WIDTH]
    assessment: Json = {
        "assessment_id": assessment_id(score.id),
        "assessment_name": _storable(score.name),
        "feedback": {"value": score.value},
        "rationale": _storable(score.explanation or ""),
        "source": {
            "source_type": "HUMAN" if score.evaluator is None else "LLM_JUDGE",
            "source_id": author or "scorewire",
        },
        "metadata": pack_metadata(score),
    }
    if score.span_id:
        assessment["span_id"] = score.span_id
    if not score.trace_id:
        assessment["metadata"][SESSION_KEY] = score.session_id
    if score.timestamp:
        assessment["create_time"] = _as_stored(score.timestamp)
    return assessment


def as_stored(score: Score) -> Score:
    explanation = _storable(score.explanation or "") or None
    return score.model_copy(update={"name": _storable(score.name), "explanation": explanation})


def differences(sent: Json, kept: Json) -> list[str]:
    """The fields in which what MLflow holds is not what was sent."""
    kept = {"rationale": "", **kept}
    if "create_time" in kept:
        kept["create_time"] = _as_stored(datetime.fromisoformat(kept["create_time"]))
    fields = {field for field in {*sent, "span_id"} if sent.get(field) != kept.get(field)}
    if isinstance(_value(sent), bool) != isinstance(_value(kept), bool):  # True == 1.0
        fields.add("feedback")
    return sorted(fields)


def versions_by_score_id(trace: Json) -> dict[str, list[Json]]:
    """A trace's feedback by the score that it stands for, each score's latest version last.

    MLflow's interface edits by adding an override, so one by the same author is the same score.
    """
    feedback = {a["assessment_id"]: a for a in trace.get("assessments", []) if "feedback" in a}
    chains: dict[str, list[list[Json]]] = defaultdict(list)
    for assessment in feedback.values():
        chain = [assessment]
        while _is_edit_of(chain[0], earlier := feedback.get(chain[0].get("overrides"), {})):
            if earlier in chain:  # ids can be used again, so overrides can form a ring
                break
            chain.insert(0, earlier)
        score_id = _our_id(chain[0]) or STRANGERS + chain[0]["assessment_id"]
        chains[score_id].append(chain)
    return {key: [chain[-1] for chain in sorted(alike, key=len)] for key, alike in chains.items()}


def scores_on(trace: Json) -> list[Score | None]:
    return [
        _as_score(score_id, versions[-1], trace)
        for score_id, versions in versions_by_score_id(trace).items()
    ]


def _objection(score: Score) -> str | None:
    if not score.trace_id and not score.session_id:
        return "MLflow needs a target; give the score a trace_id or a session_id"
    if score.trace_id and not trace_id_of(score):
        return "its trace_id is none of MLflow's; give 32 hex digits, with or without tr-"
    if score.span_id and not _SPAN_ID.fullmatch(score.span_id):
        return "its span_id is none of MLflow's; give 16 hex digits, or no span"
    if not score.trace_id and len(score.session_id or "") > _NAME_WIDTH:
        return f"MLflow's session ids have at most {_NAME_WIDTH} characters; shorten it"
    if len(score.name) > _NAME_WIDTH:
        return f"MLflow's names have at most {_NAME_WIDTH} characters; shorten it"
    return None


def _as_score(score_id: str, assessment: Json, trace: Json) -> Score | None:
    if _our_id(assessment):
        metadata, fields = unpack_metadata(assessment["metadata"])
        metadata.pop(SESSION_KEY, None)
    else:
        metadata, fields = _author(assessment), _target(assessment, trace)
    usual = {
        "id": score_id,
        "name": assessment.get("assessment_name"),
        "explanation": assessment.get("rationale"),
        "timestamp": assessment.get("create_time"),
    }
    value = typed_value(_value(assessment), fields.get("data_type"))
    return score_from_row("MLflow", metadata, **usual | fields | value)


def _our_id(assessment: Json) -> str | None:
    """An override made in MLflow's interface copies our metadata, so the id has to agree too."""
    _, fields = unpack_metadata(assessment.get("metadata", {}))
    is_ours = fields and assessment_id(fields["id"]) == assessment["assessment_id"]
    return fields["id"] if is_ours else None


def _author(assessment: Json) -> Json:
    source = assessment.get("source", {})
    role = "actor" if source.get("source_type") == "HUMAN" else "evaluator"
    return {role: source.get("source_id") or "anonymous"}


def _target(assessment: Json, trace: Json) -> Json:
    session_id = session_of(trace)
    if session_id and assessment.get("metadata", {}).get(SESSION_KEY) == session_id:
        return {"session_id": session_id}
    otel = _OTEL_TRACE_ID.fullmatch(trace["trace_id"])  # other backends know it without tr-
    trace_id = otel[1] if otel else trace["trace_id"]
    return {"trace_id": trace_id, "span_id": assessment.get("span_id")}


def _is_edit_of(later: Json, earlier: Json) -> bool:
    return bool(earlier) and later.get("source") == earlier["source"] and not _our_id(earlier)


def _value(assessment: Json) -> Any:
    return assessment.get("feedback", {}).get("value")


def _as_stored(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _storable(text: str) -> str:
    """PostgreSQL's text columns take no NUL. Values and metadata are kept as JSON, which does."""
    return text.replace("\0", "")
