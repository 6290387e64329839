"""Storing finished scores, such as another library's, a tool's saved results or a backend's."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from scorewire.errors import ScoresRejected, first_problem
from scorewire.mapping.ids import later_score_id
from scorewire.mapping.score import Score, as_score
from scorewire.workspace.database import Database, chunks
from scorewire.workspace.drafts import Value
from scorewire.workspace.editing import (
    Content,
    Outcome,
    describe_target,
    first_time,
    ids_after_edit,
    is_same,
    judgement_row,
    score_row,
    without_change,
)
from scorewire.workspace.events import MAX_EVENT_BYTES
from scorewire.workspace.hashes import digest, key_of
from scorewire.workspace.rows import GONE, Judgement, ScoreState, target_of
from scorewire.workspace.writer import Writer, writing

_SCORES_PER_EVENT = 1000
_ROOM = MAX_EVENT_BYTES - 2000
_FIELDS = tuple(Score.model_fields)
_NOT_RECORDED = (
    "this id belongs to a score that give() or judge() stored; "
    "change it with that method, or record it under another id"
)
_KEEP_APART = "give it another id, as by passing key= to scores()"


def record(
    database: Database,
    scores: Iterable[Score],
    *,
    importing: bool = False,
    origins: Sequence[str] = (),
) -> dict[str, Outcome]:
    """Store all of the scores or none, and return the outcome for each id.

    What is imported or pulled never brings a removed id back. What is pulled never changes a
    score that was not pulled from the same backend, which `origins` names.
    """
    latest, refused = _checked(scores)
    pages = list(chunks(latest, _SCORES_PER_EVENT))
    outcomes = {}
    with writing(database, (), [key_of(s.id) for s in latest[:_SCORES_PER_EVENT]]) as writer:
        for page in pages:
            recorder = _Recorder(writer, importing, origins)
            recorder.load(page)
            for score in page:
                try:
                    outcomes[score.id] = recorder.add(score)
                except ScoresRejected as refusal:
                    refused |= refusal.reasons
            recorder.end_event()
            writer.flush_and_forget()
        if refused:
            raise ScoresRejected(refused)
    return outcomes


def recorded_digest(score: Score) -> bytes:
    """Tells an edit from the same again. The source and the target are compared by themselves."""
    parts = score.value, score.data_type, score.explanation, score.confidence
    return digest(to_json([score.id, *parts, score.evaluator, score.version]))


def type_name_in(name: str) -> str:
    """The type that a recorded score's name implies."""
    return name.rpartition(".")[0] or name


def _checked(scores: Iterable[Score]) -> tuple[list[Score], dict[str, str]]:
    """The last score of each id, and the reason for each id that is refused."""
    latest: dict[str, Score] = {}
    refused = {}
    for given in map(as_score, scores):
        try:  # `model_copy` skips validation
            score = Score(**{name: getattr(given, name) for name in _FIELDS})
        except ValidationError as error:
            refused[str(given.id)] = first_problem(error)
            continue
        if first := latest.get(score.id):
            targets = {target_of(s.trace_id, s.span_id, s.session_id) for s in (first, score)}
            if first.name != score.name or len(list(filter(any, targets))) > 1:
                refused[score.id] = f"this id comes with two names or targets; {_KEEP_APART}"
        latest[score.id] = score
    return list(latest.values()), refused


class _Recorder:
    """Gathers scores into as few events as their size allows."""

    def __init__(self, writer: Writer, importing: bool, origins: Sequence[str]) -> None:
        self._writer = writer
        self._importing = importing
        self._origins = origins
        self._pulled_by = origins[0] if origins else None
        self._scores: list[dict[str, Any]] = []
        self._bytes = 0

    def load(self, scores: Sequence[Score]) -> None:
        writer = self._writer
        writer.load_scores(keys := [key_of(score.id) for score in scores])
        writer.load_judgements(state.judgement for state in map(writer.score, keys) if state)

    def add(self, score: Score) -> Outcome:
        writer = self._writer
        state = writer.score(key := key_of(score.id))
        origins = self._origins
        if state and origins and (state.state in GONE or state.pulled_by not in origins):
            return Outcome("unchanged")
        given_id = score.id
        if state and state.state in GONE:
            if self._importing:
                return Outcome("left_withdrawn")
            score, key, state = self._next_generation(score, self._owner(given_id, state))
        old = state and self._owner(given_id, state)
        content = self._content(given_id, score, state, old)
        is_pruned_as_is = old and old.state == "pruned" and old.digest in (content.digest, None)
        if old and origins and (is_pruned_as_is or is_same(old, content)):
            return Outcome("unchanged")
        if old and (outcome := without_change(writer, old, content)):
            return outcome
        timestamp = (old and first_time(old)) or score.timestamp or writer.now
        revision = state.revision + 1 if state else 0
        fields = vars(score) | dict(
            zip(("trace_id", "span_id", "session_id"), content.ids, strict=True)
        )
        fields.update(timestamp=timestamp, revision=revision, source=content.source)
        position = self._add_to_event(given_id, {k: v for k, v in fields.items() if v is not None})
        judgement = judgement_row(writer, old, content, position, timestamp)
        value = Value(score.value, score.data_type, score.explanation, score.confidence)
        row = score_row(
            judgement, position, key, score.id, score.name, revision, value, self._pulled_by
        )
        writer.save(judgement, [row])
        return Outcome("edited" if old else "new", timestamp, judgement.seq)

    def end_event(self) -> None:
        if self._scores:
            event: dict[str, Any] = {"type": "scores_recorded", "scores": self._scores}
            self._writer.append(None, event | {"origin": self._pulled_by})
            self._scores, self._bytes = [], 0

    def _owner(self, given_id: str, state: ScoreState) -> Judgement:
        judgement = self._writer.judgement(state.judgement)
        if judgement.kind != "recorded":
            raise ScoresRejected({given_id: _NOT_RECORDED})
        return judgement

    def _next_generation(
        self, score: Score, first: Judgement
    ) -> tuple[Score, bytes, ScoreState | None]:
        """The score under the id that follows its removed one, as `judge` would derive it."""
        field, generations = score.name.partition(".")[2], from_json(first.generations)
        generation, score_id, key, state = self._writer.usable_id(
            partial(later_score_id, score.id, field), generations.get(field, 1)
        )
        if generation != generations.get(field, 1):  # where the next search may start
            noted = to_json(generations | {field: generation}).decode()
            self._writer.save(first._replace(generations=noted))
        return score.model_copy(update={"id": score_id}), key, state

    def _content(
        self, given_id: str, score: Score, state: ScoreState | None, old: Judgement | None
    ) -> Content:
        ids, source = (score.trace_id, score.span_id, score.session_id), score.source
        if old and self._origins and old.target == (score.trace_id, None, None) and score.span_id:
            # A sink may learn to read spans. The score cannot move, but its edits must still come.
            ids, source = old.target, from_json(old.source) | dict(source)
        if state and state.name not in (None, score.name):
            reason = f"this id has the name {state.name!r:.80}, and keeps it; {_KEEP_APART}"
            raise ScoresRejected({given_id: reason})
        if old:
            if (kept := ids_after_edit(old, ids)) is None:
                reason = f"this id is on {describe_target(old)}, and cannot move; {_KEEP_APART}"
                raise ScoresRejected({given_id: reason})
            ids = kept
        return Content(
            "recorded",
            type_name_in(score.name),
            source.get("actor"),
            score.evaluator,
            score.version,
            ids,
            score.subject,
            source,
            score.timestamp,
            recorded_digest(score),
            self._importing,
        )

    def _add_to_event(self, given_id: str, fields: dict[str, Any]) -> int:
        """Returns the score's position."""
        if (size := len(to_json(fields)) + 1) > _ROOM:
            reason = f"it takes {size:,} bytes, and an event may hold 1 MB; shorten it"
            raise ScoresRejected({given_id: reason})
        if self._bytes + size > _ROOM:
            self.end_event()
        self._scores.append(fields)
        self._bytes += size
        return self._writer.position(len(self._scores) - 1)
