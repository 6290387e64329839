"""The log's events, and the scores that each one holds."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple
from uuid import uuid4

from pydantic import Field, ValidationError
from pydantic_core import to_json

from scorewire.errors import InvalidValue, StorageError, first_problem
from scorewire.mapping.checks import NO_SOURCE, FrozenDict
from scorewire.mapping.score import (
    STORED,
    FrozenModel,
    Score,
    ScoreDataType,
    ScoreValue,
    score_from_checked,
)
from scorewire.mapping.text import MAX_EXPLANATION, MAX_TEXT, Uncut
from scorewire.storage.port import Transaction
from scorewire.workspace.database import StoredEvent, events_at

MAX_EVENT_BYTES = 1_000_000
_NO_FIELDS = dict.fromkeys(Score.model_fields)


class FieldScore(FrozenModel):
    """What the mapping made of one field, when the judgement was given."""

    id: str
    name: str
    value: ScoreValue
    data_type: ScoreDataType
    revision: int
    explanation: str | None = None
    confidence: float | None = None


class Stubs(NamedTuple):
    """All that is needed to delete some scores of one target and time."""

    trace_id: str | None
    span_id: str | None
    session_id: str | None
    timestamp: datetime | None
    ids_and_names: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, *scores: Score) -> "Stubs":
        first, named = scores[0], tuple((score.id, score.name) for score in scores)
        return cls(first.trace_id, first.span_id, first.session_id, first.timestamp, named)

    def scores(self) -> list[Score]:
        shared = _NO_FIELDS | {"value": 0.0, "data_type": "NUMERIC", "revision": 0}
        shared |= {"source": NO_SOURCE, **dict(zip(self._fields[:4], self, strict=False))}
        return [score_from_checked(shared | {"id": i, "name": n}) for i, n in self.ids_and_names]


class _Removing(FrozenModel):
    replaces: int | None
    """The seq of the event that held these scores until now."""
    removed: tuple[str, ...]
    """The ids of that event's scores that no longer stand."""
    stubs: tuple[Stubs, ...] = ()
    """In place of scores that were erased from this event, or pruned with the one it replaces."""


class _PieceEvent(_Removing):
    feedback_type: str
    trace_id: str | None
    span_id: str | None
    session_id: str | None
    key: str | None


class Judgement(_PieceEvent):
    value: Any
    """The whole model as JSON data."""
    timestamp: datetime
    """When it was first given."""
    source: dict[str, str]
    scores: tuple[FieldScore, ...]
    taken: tuple[str, ...] = ()
    """The ids that it took over from `record`."""


class FeedbackGiven(Judgement):
    type: Literal["feedback_given"]


class VerdictGiven(Judgement):
    type: Literal["verdict_given"]
    evaluator: str
    version: str
    about: str
    """What its scores' ids derive from."""
    confidence: dict[str, float]


class FeedbackWithdrawn(_PieceEvent):
    type: Literal["feedback_withdrawn"]


class ScoresRemoved(_Removing):
    """Evaluators' scores were removed, or this is what is left of an event that was erased."""

    type: Literal["scores_removed", "erased"]


class ScoresRecorded(FrozenModel):
    type: Literal["scores_recorded"]
    scores: tuple[Score, ...]
    stubs: tuple[Stubs, ...] = ()
    origin: str | None = None
    """The cursor from whose backend they were pulled."""


class AppEvent(FrozenModel):
    type: Literal["app_event"]
    name: str
    data: Any


class Pruned(FrozenModel):
    """Holds the place of a newest event that was pruned, so that its seq is not used again."""

    type: Literal["pruned"]


class Envelope(FrozenModel):
    """An event with its place in the log."""

    seq: int
    id: str
    ts: datetime
    actor: str | None
    event: Annotated[
        FeedbackGiven
        | FeedbackWithdrawn
        | VerdictGiven
        | ScoresRecorded
        | ScoresRemoved
        | AppEvent
        | Pruned,
        Field(discriminator="type"),
    ]


class Appender:
    """Gathers the events of a transaction that holds the log's lock."""

    def __init__(self, transaction: Transaction) -> None:
        self.now = datetime.fromtimestamp(transaction.now(), UTC)
        self.head = transaction.head()
        self._transaction = transaction
        self._events: list[StoredEvent] = []

    def add(self, actor: str | None, event: Mapping[str, Any] | bytes) -> StoredEvent:
        self.head += 1
        start = to_json({"seq": self.head, "id": uuid4(), "ts": self.now, "actor": actor})[:-1]
        body = event if isinstance(event, bytes) else to_json(event)
        self._events.append((self.head, (b'%b,"event":%b}' % (start, body)).decode()))
        return self._events[-1]

    def write(self) -> None:
        if self._events:
            self._transaction.append(self._events)
            self._events = []


def rewritten(envelope: Envelope, event: Mapping[str, Any]) -> StoredEvent:
    """Another event in the envelope's place, with its id and time but not its actor."""
    place = {"seq": envelope.seq, "id": envelope.id, "ts": envelope.ts, "actor": None}
    return envelope.seq, to_json({**place, "event": event}).decode()


def check_size(size: int, what: str) -> None:
    if size > MAX_EVENT_BYTES:
        raise InvalidValue(
            f"{what} takes {size:,} bytes, and an event may hold 1 MB; "
            "shorten it, or keep the large part elsewhere"
        )


def decode(seq: int, text: str) -> Envelope:
    try:
        return Envelope.model_validate_json(text, context=STORED)
    except ValidationError as error:
        raise StorageError(
            f"event {seq} cannot be read ({first_problem(error)}); restore it from a backup"
        ) from None


def read_event(transaction: Transaction, seq: int) -> Envelope:
    for event in events_at(transaction, [seq]):
        return decode(*event)
    raise StorageError(f"event {seq} is missing; restore it from a backup")


def holds_recorded_scores(text: str) -> bool:
    return '"event":{"type":"scores_recorded"' in text[:200]


def narrowed(text: str, needles: list[str]) -> str:
    """The event without most of the recorded scores that hold no needle, to decode it quickly."""
    if len(text) < 5000 or not holds_recorded_scores(text):
        return text
    boundary = ',{"id":"'  # within a JSON string, the quotes would be escaped
    first, last = text.find(boundary), text.rfind(boundary)
    kept = {}
    for needle in needles if first < last else ():
        end = first
        while (at := text.find(needle, end, last)) >= 0:
            start, end = text.rfind(boundary, 0, at + len(boundary)), text.find(boundary, at + 1)
            kept[start] = text[start:end]
    return "".join([text[:first], *map(kept.__getitem__, sorted(kept)), text[last:]])


def scores_of(envelope: Envelope, workspace_id: str, *, uncut: bool = False) -> list[Score]:
    """The event's scores as they were given, whether or not they still stand."""
    event = envelope.event
    if isinstance(event, ScoresRecorded):
        return list(event.scores)
    if not isinstance(event, Judgement):
        return []
    shared = _NO_FIELDS | {
        "trace_id": event.trace_id,
        "span_id": event.span_id,
        "session_id": event.session_id,
        "timestamp": event.timestamp,
        "subject": event.key,
    }
    if isinstance(event, VerdictGiven):
        shared.update(evaluator=event.evaluator, version=event.version)
        shared["source"] = FrozenDict(event.source)
    else:
        shared["session_id"] = None if event.trace_id else event.session_id
        shared["source"] = FrozenDict(
            event.source,
            workspace_id=workspace_id,
            feedback_type=event.feedback_type,
            actor=envelope.actor,
        )
    return [
        score_from_checked(shared | (_uncut(field, event) if uncut else vars(field)))
        for field in event.scores
    ]


def stub_of(score: Score) -> Score:
    return Stubs.of(score).scores()[0]


def stubs_of(envelope: Envelope) -> list[Score]:
    return [score for stubs in getattr(envelope.event, "stubs", ()) for score in stubs.scores()]


def removals_of(envelope: Envelope) -> list[tuple[int, str]]:
    """The scores that the event removes: the seq at which each can be found, and its id."""
    event = envelope.event
    if not isinstance(event, _Removing) or not event.removed or event.replaces is None:
        return []
    own = {score.id for score in stubs_of(envelope)}
    return [(envelope.seq if each in own else event.replaces, each) for each in event.removed]


def texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts_in(item)


def _uncut(field: FieldScore, event: Judgement) -> dict[str, Any]:
    """The score's parts, with the whole of each text that was cut."""
    own = event.value
    for name in field.name.removeprefix(f"{event.feedback_type}.").split("."):
        own = own.get(name) if isinstance(own, dict) else None
    parts = dict(vars(field))
    for part, limit in (("value", MAX_TEXT), ("explanation", MAX_EXPLANATION)):
        if isinstance(cut := parts[part], str) and len(cut) == limit:
            texts = texts_in([own, event.value])  # an alias may have stored it under another name
            whole = next((text for text in texts if text.strip().startswith(cut.strip())), None)
            # A serializer changed it. Half a word, such as half an address, escapes a pattern.
            parts[part] = Uncut(whole or cut.rpartition(" ")[0] or cut)
    return parts
