"""Scores as LangSmith's feedback, and back."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from pydantic_core import to_json

from scorewire import (
    Score,
    ScoresRejected,
    pack_metadata,
    score_from_row,
    typed_value,
    unpack_metadata,
)

Json = dict[str, Any]

BLANK: Json = {"score": None, "value": None, "comment": None}
"""All that an update can change, with nothing in it."""

_STRANGERS = "langsmith:"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OUR_IDS = UUID("b1f3c0de-6a52-4c8e-9d17-3e5f0a7c24d9")  # stored in backends: it must never change
_LARGEST_SCORE = 99_999.9999
_DECIMALS = 4
_SPAN_ID = re.compile(r"[0-9a-f]{16}")
_IN_METADATA = ("data_type", "trace_id", "span_id", "session_id")
_JUDGE = ("evaluator", "version", "confidence")


class Place(NamedTuple):
    """A key on a run or a thread, under the names of the listing's filters."""

    key: str
    run: str | None
    feedback_thread_id: str | None


def place_of(feedback: Json) -> Place:
    run = feedback.get("run_id")
    return Place(feedback["key"], run, None if run else feedback.get("feedback_thread_id"))


def own_ids(score_id: str, project_id: str) -> tuple[str, str]:
    """A score's usual feedback id, and the one for a project that finds the first taken.

    Ids span LangSmith's workspace, and feedback cannot move from one project to another.
    """
    usual = score_id if _UUID.fullmatch(score_id) else str(uuid5(_OUR_IDS, score_id))
    return usual, str(uuid5(_OUR_IDS, f"{project_id}/{usual}"))


def possible_ids(score_id: str, project_id: str) -> list[str]:
    """Where a score may be: where we would put it, or where someone made it in LangSmith."""
    theirs = score_id.removeprefix(_STRANGERS)
    is_theirs = theirs != score_id and _UUID.fullmatch(theirs)
    return [*own_ids(score_id, project_id), *([theirs] if is_theirs else [])]


def feedback_of(score: Score, extend_retention: bool) -> Json:
    """All but the ids. Raises `ScoresRejected` for a score that LangSmith has no place for."""
    time = (score.timestamp or datetime.now(UTC)).astimezone(UTC).isoformat()
    content = content_of(score)
    if content["value"] == "":
        raise ScoresRejected({score.id: "LangSmith keeps no empty text; leave the field out"})
    return {
        "key": _storable(score.name),
        **target_of(score),
        **{part: held for part, held in content.items() if held is not None},
        "created_at": time,
        "modified_at": time,
        "feedback_source": {
            "type": "api" if score.evaluator is None else "model",
            "metadata": {_storable(k): _storable(v) for k, v in pack_metadata(score).items()},
        },
        "extend_trace_retention": extend_retention,
    }


def content_of(score: Score) -> Json:
    content = BLANK | {"comment": _storable(score.explanation or "") or None}
    if isinstance(score.value, str):
        return content | {"value": _storable(score.value)}
    if isinstance(score.value, bool):
        return content | {"score": score.value}
    if abs(score.value) > _LARGEST_SCORE:
        return content | {"value": score.value}
    return content | {"score": round(score.value, _DECIMALS)}


def as_stored(score: Score) -> Score:
    content = content_of(score)
    return score.model_copy(
        update={
            "name": _storable(score.name),
            "value": content["value"] if content["score"] is None else content["score"],
            "explanation": content["comment"],
            "source": {_storable(key): _storable(text) for key, text in score.source.items()},
        }
    )


def is_blank(held: Json) -> bool:
    return all(held.get(part) in (None, "") for part in BLANK)


def is_updatable(held: Json, wanted: Json) -> bool:
    """An update changes neither the key, nor the target, nor the metadata."""
    return _fixed_parts(held) == _fixed_parts(wanted)


def is_ghost(held: Json) -> bool:
    """Whether this is feedback of ours that we blanked and deleted, and that has come back."""
    return is_blank(held) and bool(_unpacked(held)[1])


def score_of(held: Json) -> Score | None:
    metadata, fields = _unpacked(held)
    number, value, comment = held.get("score"), held.get("value"), held.get("comment")
    data_type = fields.get("data_type")
    if data_type in ("CATEGORICAL", "TEXT") and value is not None:
        value = _as_text(value)
    elif number is not None and (fields or not (value and isinstance(value, str))):
        value = number
    elif value is None and comment and not fields:  # a reviewer's note
        value, comment, data_type = comment, None, "TEXT"
    if not fields:
        metadata, fields = _author(held), {"id": _STRANGERS + held["id"], **_strangers_target(held)}
    usual = {
        "name": held["key"],
        "explanation": comment,
        "timestamp": _zoned(held.get("created_at")),
    }
    return score_from_row("LangSmith", metadata, **usual | fields | typed_value(value, data_type))


def target_of(score: Score) -> Json:
    span, trace = (score.span_id or "").lower(), (score.trace_id or "").lower()
    if _SPAN_ID.fullmatch(span):  # LangSmith makes a run's id from an OpenTelemetry span's so
        return {"run_id": str(UUID(int=int(span, 16)))}
    if _UUID.fullmatch(span):  # naming the trace spares LangSmith a search for the run
        return {"run_id": span} | ({"trace_id": trace} if _UUID.fullmatch(trace) else {})
    if span:
        reason = "LangSmith knows no run by this span_id; give 16 hex digits, or a run's UUID"
    elif _UUID.fullmatch(trace):
        return {"run_id": trace}
    elif trace:
        reason = (
            "LangSmith knows no run by this trace_id alone; give a span_id too, "
            "or a run's UUID, with its hyphens, as the trace_id"
        )
    elif not score.session_id:
        reason = "LangSmith needs a target; give the score a span, a run's UUID or a session_id"
    elif "\0" in score.session_id:
        reason = "LangSmith's thread ids hold no NUL; give another session_id"
    else:
        return {"feedback_thread_id": score.session_id}
    raise ScoresRejected({score.id: reason})


def _unpacked(held: Json) -> tuple[Json, Json]:
    """Our metadata and fields, or nothing if the feedback is someone else's."""
    metadata, fields = unpack_metadata((held.get("feedback_source") or {}).get("metadata") or {})
    is_ours = fields and held["id"] in own_ids(fields["id"], held.get("session_id") or "")
    return (metadata, fields) if is_ours else ({}, {})


def _fixed_parts(feedback: Json) -> tuple[Any, ...]:
    """A judge's details are left out: a new confidence is not worth deleting the feedback for."""
    metadata, fields = _unpacked(feedback)
    source = {key: text for key, text in metadata.items() if text and key not in _JUDGE}
    return place_of(feedback), source, *map(fields.get, _IN_METADATA)


def _author(held: Json) -> Json:
    source = held.get("feedback_source") or {}
    if source.get("type") in ("model", "auto_eval"):
        return {"evaluator": held["key"]}  # LangSmith knows an evaluator by its key
    return {"actor": source.get("user_name") or source.get("user_id") or "anonymous"}


def _strangers_target(held: Json) -> Json:
    if thread := held.get("feedback_thread_id"):
        return {"session_id": thread}
    run = held.get("run_id") or ""
    if run.startswith("00000000-0000-0000-"):
        return {"trace_id": held.get("trace_id") or run, "span_id": UUID(run).hex[16:]}
    return {"trace_id": run}


def _as_text(value: Any) -> str:
    """The label "1" may come back as a number."""
    return value if isinstance(value, str) else to_json(value).decode()


def _zoned(time: str | None) -> str | None:
    """LangSmith's times are in UTC, but do not always say so."""
    return time if not time or re.search(r"(Z|[+-]\d\d:\d\d)$", time) else f"{time}Z"


def _storable(text: str) -> str:
    return text.replace("\0", "")
