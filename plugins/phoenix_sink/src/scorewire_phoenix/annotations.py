"""Scores as Phoenix's span, trace and session annotations."""

import json
from collections.abc import Sequence
from typing import Any

from scorewire import Score, ScoresRejected

NO_TARGET = "Phoenix needs a target; give the score a trace_id or a session_id"


def target_of(score: Score) -> tuple[str, str]:
    """The kind of annotation, and the id of what it annotates."""
    if score.span_id:
        return "span", score.span_id
    if score.trace_id:
        return "trace", score.trace_id
    if score.session_id:
        return "session", score.session_id
    raise ScoresRejected({score.id: NO_TARGET})


def request_body(scores: Sequence[Score]) -> bytes:
    return json.dumps({"data": [_annotation(score) for score in scores]}).encode()


def _annotation(score: Score) -> dict[str, Any]:
    kind, target_id = target_of(score)
    metadata = score.metadata
    if score.timestamp:  # Phoenix dates an annotation by its arrival
        metadata["scorewire.timestamp"] = score.timestamp.isoformat()
    return {
        f"{kind}_id": target_id,
        "name": score.name,
        "identifier": score.id,
        "annotator_kind": "HUMAN" if score.evaluator is None else "LLM",
        "result": _result(score),
        "metadata": metadata,
    }


def _result(score: Score) -> dict[str, Any]:
    if score.data_type == "BOOLEAN":
        return {"score": float(score.value), "label": "true" if score.value else "false"}
    part = {"NUMERIC": "score", "CATEGORICAL": "label", "TEXT": "explanation"}[score.data_type]
    return {part: score.value}
