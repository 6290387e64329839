"""What a new value does to the judgement that is stored: the rules that all writes share."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic_core import from_json, to_json

from scorewire.mapping.checks import Target
from scorewire.workspace.drafts import Value
from scorewire.workspace.hashes import digest, hash_of, source_hashes
from scorewire.workspace.rows import GONE, Judgement, Kind, ScoreState, stored_time, target_of
from scorewire.workspace.writer import Writer

Effect = Literal["new", "edited", "unchanged", "left_withdrawn", "outdated"]
"""The last two are for a file's rows, which never undo a removal or a later edit."""

BAR = "|"
"""In `imported`: the rows before it were overruled by an edit or an erase, and never return."""


class Outcome(NamedTuple):
    effect: Effect
    timestamp: datetime | None = None
    """When the judgement was first given."""
    seq: int = 0
    envelope: str | None = None
    """The text of the event, if one was appended."""
    removed_scores: int = 0


class Content(NamedTuple):
    """A judgement as it is to be stored."""

    kind: Kind
    type_name: str
    actor: str | None
    evaluator: str | None
    version: str | None
    ids: Target
    """The target, with any session beside a trace."""
    subject: str | None
    source: Mapping[str, str]
    timestamp: datetime | None
    digest: bytes
    is_imported: bool


def ids_after_edit(old: Judgement, given: Target) -> Target | None:
    """An edit keeps the ids that it leaves out. None if it would move, which backends cannot do."""
    if not any(old.target):
        return given
    if any(given) and target_of(*given) != old.target:
        return None
    return old.trace_id, old.span_id, given[2] or old.session_id


def describe_target(judgement: Judgement) -> str:
    trace_id, span_id, session_id = judgement.target
    kind = "span" if span_id else "trace" if trace_id else "session"
    return f"the {kind} {span_id or trace_id or session_id!r:.80}"


def without_change(writer: Writer, old: Judgement, new: Content) -> Outcome | None:
    """The outcome, if the new content leaves the stored judgement as it is."""
    # For what a restore put back, the backends may hold a later value, so that is sent again.
    if is_same(old, new) and old.seq > writer.log.restored_head:
        times = [time for time in (old.given_at, _seconds(new.timestamp)) if time is not None]
        noted = old._replace(given_at=max(times, default=None), imported=_imported(old, new))
        if noted != old:
            writer.save(noted)
        return Outcome("unchanged", first_time(old), old.seq)
    if not new.is_imported:
        return None
    if old.state in GONE or old.imported is None:
        return Outcome("left_withdrawn")
    barred = old.imported.rpartition(BAR)[0] if old.is_imported else old.imported
    time = _seconds(new.timestamp)
    is_older = time is not None and old.given_at is not None and time < old.given_at
    return Outcome("outdated") if _row_mark(new) in barred or is_older else None


def judgement_row(
    writer: Writer,
    old: Judgement | None,
    new: Content,
    position: int,
    timestamp: datetime,
    *,
    key: bytes | None = None,
    revisions: str = "{}",
    generations: str = "{}",
) -> Judgement:
    """The row for the event that is appended next. After a removal it is a new row."""
    current = old if old and old.state not in GONE else None
    dropped = "[]"
    if current and (current.source, current.dropped_keys) != ("{}", "[]"):
        keys = {*from_json(current.source), *from_json(current.dropped_keys)}
        dropped = to_json(sorted(keys - new.source.keys())).decode()
    trace_id, span_id, session_id = new.ids
    return Judgement(
        writer.workspace,
        current.number if current else position,
        key,
        new.kind,
        "live",
        writer.head + 1,
        1,
        new.type_name,
        new.actor,
        new.evaluator,
        new.version,
        trace_id,
        span_id,
        session_id,
        new.subject,
        writer.now_text if timestamp is writer.now else stored_time(timestamp),
        writer.now_text,
        to_json(new.source).decode() if new.source else "{}",
        dropped,
        new.digest,
        revisions,
        generations,
        _seconds(new.timestamp) if new.timestamp or new.is_imported else writer.clock,
        int(new.is_imported),
        _imported(old, new),
        hash_of(new.actor),
        hash_of(new.evaluator),
        hash_of(new.version),
        hash_of(session_id),
        source_hashes(new.source) if new.source else "",
        hash_of(trace_id),
    )


def score_row(
    judgement: Judgement,
    position: int,
    key: bytes,
    score_id: str,
    name: str,
    revision: int,
    value: Value,
    pulled_by: str | None = None,
) -> ScoreState:
    score, data_type, explanation, confidence, minimum, maximum = value
    text, number = (score, None) if isinstance(score, str) else (None, float(score))
    return ScoreState(
        judgement.workspace,
        key,
        judgement.number,
        position,
        "live",
        score_id,
        name,
        revision,
        data_type,
        number,
        text,
        explanation,
        confidence,
        minimum,
        maximum,
        pulled_by,
        len(text or "") + len(explanation or "") + len(judgement.source),
    )


def removed_row(state: ScoreState, position: int) -> ScoreState:
    """It keeps its value, by which a transform may choose the name to delete it under."""
    return state._replace(state="removed", position=position, revision=state.revision + 1)


def first_time(judgement: Judgement) -> datetime | None:
    return datetime.fromisoformat(judgement.timestamp) if judgement.timestamp else None


def is_same(old: Judgement, new: Content) -> bool:
    return (
        old.state == "live"
        and old.digest == new.digest
        and (old.trace_id, old.span_id, old.session_id, old.subject) == (*new.ids, new.subject)
        and from_json(old.source) == new.source
    )


def _seconds(time: datetime | None) -> float | None:
    return None if time is None else time.timestamp()


def _row_mark(new: Content) -> str:
    return row_mark(new.digest, new.timestamp)


def row_mark(content_digest: bytes, timestamp: datetime | None) -> str:
    """What stands for a file's row in a judgement's `imported`."""
    if timestamp:
        content_digest = digest(content_digest + to_json(timestamp.timestamp()))
    return f"{content_digest[:6].hex()} "


def _imported(old: Judgement | None, new: Content) -> str | None:
    marks = old.imported if old else ""
    if marks is None or not new.is_imported or (mark := _row_mark(new)) in marks:
        return marks
    return marks + (BAR if marks and old and not old.is_imported else "") + mark
