"""The rows of `judgements` and `score_states`, and the `Score`s that they make."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from scorewire.mapping.checks import NO_SOURCE, FrozenDict, Target
from scorewire.mapping.score import Score, ScoreDataType, score_from_checked
from scorewire.storage.dialect import Query
from scorewire.workspace.database import marks, upsert

Kind = Literal["feedback", "verdict", "recorded"]
State = Literal["live", "pruned", "removed", "erased"]
"""What is pruned is forgotten here, but still current in the backends."""

GONE: tuple[State, ...] = ("removed", "erased")


class Judgement(NamedTuple):
    """storage/schema.py explains the columns."""

    workspace: str
    number: int
    key: bytes | None
    kind: Kind
    state: State
    seq: int
    has_events: int
    type_name: str
    actor: str | None
    evaluator: str | None
    version: str | None
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    subject: str | None
    timestamp: str | None
    updated_at: str | None
    source: str
    dropped_keys: str
    digest: bytes | None
    revisions: str
    generations: str
    given_at: float | None
    is_imported: int
    imported: str | None
    actor_hash: int | None
    evaluator_hash: int | None
    version_hash: int | None
    session_hash: int | None
    source_hashes: str
    trace_hash: int | None

    @property
    def target(self) -> Target:
        return target_of(self.trace_id, self.span_id, self.session_id)

    def as_version(self) -> tuple[Any, ...]:
        """Its row in `versions`, for when another event takes over."""
        hashes = self.actor_hash, self.evaluator_hash, self.version_hash, self.session_hash
        return self.workspace, self.number, self.seq, *hashes, self.source_hashes


class ScoreState(NamedTuple):
    workspace: str
    key: bytes
    judgement: int
    position: int
    state: State
    id: str | None
    name: str | None
    revision: int
    data_type: ScoreDataType | None = None
    number: float | None = None
    text: str | None = None
    explanation: str | None = None
    confidence: float | None = None
    minimum: float | None = None
    maximum: float | None = None
    pulled_by: str | None = None
    size: int = 0

    def without_value(self, state: State) -> "ScoreState":
        place = self.workspace, self.key, self.judgement, self.position
        return ScoreState(
            *place, state, self.id, self.name, self.revision, pulled_by=self.pulled_by
        )


BY_KEY = "INDEXED BY sqlite_autoindex_score_states_1"
SAVE_JUDGEMENTS = upsert("judgements", Judgement._fields, ["workspace", "number"])
SAVE_SCORES = upsert("score_states", ScoreState._fields, ["key", "workspace"])
SAVE_VERSIONS = "INSERT INTO versions VALUES {rows} ON CONFLICT DO NOTHING"


def judgements_by(column: Literal["key", "number"], workspace: str, values: Sequence[Any]) -> Query:
    index = "INDEXED BY judgements_by_key" if column == "key" else ""
    return (
        f"SELECT * FROM judgements {index} WHERE workspace = ? AND {column} IN ({marks(values)})"
        f" AND {column} IS NOT NULL",
        [workspace, *values],
    )


def scores_by(column: Literal["key", "judgement"], workspace: str, values: Sequence[Any]) -> Query:
    index = BY_KEY if column == "key" else "INDEXED BY scores_by_judgement"
    return (
        f"SELECT * FROM score_states {index} WHERE workspace = ? AND {column} IN ({marks(values)})",
        [workspace, *values],
    )


def target_of(trace_id: str | None, span_id: str | None, session_id: str | None) -> Target:
    """A session beside a trace is context, and no part of the target."""
    return trace_id, span_id, None if trace_id else session_id


def stored_time(time: datetime) -> str:
    """Always of one length, so that the order of the texts is the order of the times."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


SCORE_COLUMNS = (
    "s.id, s.name, s.data_type, s.number, s.text, s.explanation, s.confidence, s.revision"
)
JUDGEMENT_COLUMNS = (
    "j.kind, j.type_name, j.actor, j.evaluator, j.version, j.trace_id, j.span_id, j.session_id,"
    " j.subject, j.timestamp, j.source"
)
JOINED_COLUMNS = f"{SCORE_COLUMNS}, s.judgement, {JUDGEMENT_COLUMNS}"
JOIN_JUDGEMENT = (
    "CROSS JOIN judgements AS j WHERE j.workspace = s.workspace AND j.number = s.judgement"
)
_OF_SCORE, _JUDGEMENT, _OF_JUDGEMENT = slice(8), 8, slice(9, 20)


def scores_from(workspace: str, rows: Iterable[Sequence[Any]]) -> list[Score]:
    """From rows that start with `JOINED_COLUMNS`."""
    scores, shared, last = [], {}, None
    for row in rows:
        if row[_JUDGEMENT] != last:
            last, shared = row[_JUDGEMENT], shared_fields(workspace, row[_OF_JUDGEMENT])
        scores.append(score_from(shared, row))
    return scores


def score_from(shared: dict[str, Any], row: Sequence[Any]) -> Score:
    """From a row that starts with `SCORE_COLUMNS`. One without a value gives a stub."""
    score_id, name, data_type, number, text, explanation, confidence, revision = row[_OF_SCORE]
    fields = shared.copy()
    fields["id"], fields["name"], fields["revision"] = score_id, name, revision
    fields["explanation"], fields["confidence"] = explanation, confidence
    if data_type is None:
        fields.update(source=NO_SOURCE, subject=None)
    else:
        fields["data_type"] = data_type
        fields["value"] = (
            number == 1 if data_type == "BOOLEAN" else text if number is None else number
        )
    return score_from_checked(fields)


def shared_fields(workspace: str, row: Sequence[Any]) -> dict[str, Any]:
    """What a judgement's scores have in common, from its `JUDGEMENT_COLUMNS`."""
    kind, type_name, actor, evaluator, version, trace, span, session, subject, time, source = row
    own = NO_SOURCE if source == "{}" else FrozenDict(from_json(source))
    if kind == "feedback":
        own = FrozenDict(own, workspace_id=workspace, feedback_type=type_name, actor=actor)
        session = None if trace else session
    return {
        "id": None,
        "name": None,
        "value": 0.0,
        "data_type": "NUMERIC",
        "trace_id": trace,
        "span_id": span,
        "session_id": session,
        "timestamp": time and datetime.fromisoformat(time),
        "evaluator": evaluator,
        "version": version,
        "confidence": None,
        "source": own,
        "revision": 0,
        "explanation": None,
        "subject": subject,
    }
