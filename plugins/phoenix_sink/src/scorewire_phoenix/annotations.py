"""Scores as Phoenix's span, trace and session annotations, and annotations as scores."""

import json
import re
from typing import Any
from uuid import UUID, uuid5

from scorewire import Score, ScoresRejected, score_from_row
from scorewire_phoenix.server import Row, without_nul

NO_TARGET = "Phoenix needs a target; give the score a trace_id or a session_id"

_TIMESTAMP = "scorewire.timestamp"
_EXPLANATION = "scorewire.explanation"
_DERIVED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-5[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
# Workspaces store the ids that derive from this, so it must never change.
_OTHERS_ANNOTATIONS = UUID("0b8f3c6e-7a41-4d52-9e0d-52c1f6a7d3b9")


def target_of(score: Score) -> tuple[str, str]:
    """The kind of annotation, and the id of what it annotates."""
    if score.span_id:
        return "span", score.span_id
    if score.trace_id:
        return "trace", score.trace_id
    if score.session_id:
        return "session", score.session_id
    raise ScoresRejected({score.id: NO_TARGET})


def as_annotation(score: Score) -> Row:
    kind, target_id = target_of(score)
    # Phoenix dates an annotation by its arrival. Set or not, this key marks one as ours.
    metadata = {**score.metadata, _TIMESTAMP: score.timestamp and score.timestamp.isoformat()}
    if score.data_type == "TEXT" and score.explanation:  # the text takes the explanation's place
        metadata[_EXPLANATION] = score.explanation
    content = {"name": score.name, "result": _result(score), "metadata": metadata}
    return {
        f"{kind}_id": target_id,
        "identifier": score.id,
        "annotator_kind": "HUMAN" if score.evaluator is None else "LLM",
        **without_nul(content),
    }


def as_stored(score: Score) -> Score:
    texts = without_nul(score.model_dump(include={"name", "value", "explanation"}))
    return score.model_copy(
        update={
            **texts,
            "explanation": texts["explanation"] or None,
            "source": without_nul(dict(score.source)),
            "session_id": None if score.trace_id else score.session_id,
        }
    )


def score_id(annotation: Row, kind: str, target_id: str) -> str:
    """Our identifier. Others' are often empty or shared, so theirs derives from the whole key."""
    if _is_ours(annotation):
        return str(annotation["identifier"])
    key = [kind, target_id, annotation["name"], annotation["identifier"]]
    return str(uuid5(_OTHERS_ANNOTATIONS, json.dumps(key)))


def as_score(annotation: Row, kind: str, **target: str) -> Score | None:
    metadata = dict(annotation.get("metadata") or {})
    timestamp = metadata.pop(_TIMESTAMP, None)
    result = annotation.get("result") or {}
    value, data_type = _typed_value(result)
    of_text = metadata.pop(_EXPLANATION, None)
    if data_type == "CATEGORICAL" and result.get("score") is not None:
        metadata.setdefault("score", result["score"])
    if _TIMESTAMP not in (annotation.get("metadata") or {}):
        timestamp = None if _is_ours(annotation) else annotation.get("created_at")
        metadata = _author(annotation) | metadata
    target_id = annotation[f"{kind}_id"]
    return score_from_row(
        "Phoenix",
        metadata,
        id=score_id(annotation, kind, target_id),
        name=annotation["name"],
        value=value,
        data_type=data_type,
        timestamp=timestamp,
        explanation=of_text if data_type == "TEXT" else result.get("explanation"),
        **{f"{kind}_id": target_id, **target},
    )


def _is_ours(annotation: Row) -> bool:
    """Whoever writes over ours may drop the mark, so an id of our form counts too."""
    identifier = annotation["identifier"]
    is_marked = _TIMESTAMP in (annotation.get("metadata") or {})
    return bool(identifier and (is_marked or _DERIVED_ID.fullmatch(identifier)))


def _author(annotation: Row) -> dict[str, str]:
    if annotation["annotator_kind"] != "HUMAN":
        return {"evaluator": annotation["name"]}
    user, identifier = annotation.get("user_id"), annotation["identifier"]
    # Through the API, the user is only whoever owns the key.
    actor = (user or identifier) if annotation.get("source") == "APP" else (identifier or user)
    return {"actor": actor or "anonymous"}


def _result(score: Score) -> dict[str, Any]:
    if score.data_type == "TEXT":
        return {"explanation": score.value}
    result: dict[str, Any] = {"explanation": score.explanation}
    if score.data_type == "BOOLEAN":
        return result | {"score": float(score.value), "label": "true" if score.value else "false"}
    return result | {"score" if score.data_type == "NUMERIC" else "label": score.value}


def _typed_value(result: dict[str, Any]) -> tuple[Any, str]:
    number, label = result.get("score"), result.get("label")
    if label is None:
        return (result.get("explanation"), "TEXT") if number is None else (number, "NUMERIC")
    if (label.lower(), number) in (("true", 1), ("false", 0)):
        return bool(number), "BOOLEAN"
    return label, "CATEGORICAL"
