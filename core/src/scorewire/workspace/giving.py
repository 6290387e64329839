"""Giving, editing and withdrawing people's feedback and evaluators' verdicts."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from scorewire.errors import InvalidValue
from scorewire.workspace.database import Database
from scorewire.workspace.drafts import Draft, Identity, Value
from scorewire.workspace.editing import (
    Content,
    Outcome,
    describe_target,
    first_time,
    ids_after_edit,
    judgement_row,
    removed_row,
    row_mark,
    score_row,
    without_change,
)
from scorewire.workspace.hashes import hash_of, key_of
from scorewire.workspace.rows import GONE, Judgement, ScoreState
from scorewire.workspace.writer import Writer, writing


class Withdrawal(NamedTuple):
    identities: list[Identity]
    """The first that has current feedback is withdrawn."""


class _Slot(NamedTuple):
    """The id that a field's score has or would get, and its row if it has one."""

    id: str
    key: bytes
    state: ScoreState | None = None


def store(
    database: Database, changes: Sequence[Draft | Withdrawal], *, importing: bool = False
) -> list[Outcome | InvalidValue]:
    """Make the changes in order, in one commit. One that is refused spoils no other."""
    first_slots = [_first_slots(c) if isinstance(c, Draft) else {} for c in changes]
    judgement_keys = [
        identity.key
        for change in changes
        for identity in ([change.identity] if isinstance(change, Draft) else change.identities)
    ]
    score_keys = [slot.key for slots in first_slots for slot in slots.values()]
    outcomes: list[Outcome | InvalidValue] = []
    with writing(database, judgement_keys, score_keys) as writer:
        for change, slots in zip(changes, first_slots, strict=True):
            try:
                if isinstance(change, Draft):
                    outcomes.append(_give(writer, change, slots, importing))
                else:
                    outcomes.append(_withdraw(writer, change))
            except InvalidValue as refusal:
                outcomes.append(refusal)
        return outcomes if importing else [_with_envelope(writer, each) for each in outcomes]


def _give(writer: Writer, draft: Draft, slots: dict[str, _Slot], importing: bool) -> Outcome:
    """`slots` holds the first id of each possible field, which is all that new feedback needs."""
    identity = draft.identity
    last = writer.latest(identity.key)  # which may have been withdrawn
    current = last if last and last.state not in GONE else None
    revisions: dict[str, int] = from_json(current.revisions) if current else {}
    generations: dict[str, int] = from_json(last.generations) if last else {}
    recorded: list[Judgement] = []
    if last or writer.has_any_score([slot.key for slot in slots.values()]):
        slots = _slots(writer, identity, [*slots, *revisions], generations)
        recorded = _recorded_under(writer, slots.values(), current)
        for field, slot in slots.items():
            if slot.state:  # a repair may have raised the revision
                revisions[field] = max(slot.state.revision, revisions.get(field, 0))
    earlier = [current, *recorded] if current else recorded
    content = _content(draft, earlier, importing)
    if last and (outcome := without_change(writer, last, content)):
        return outcome
    if importing and generations and not last:  # `record` had these ids, and some were removed
        return Outcome("left_withdrawn")

    timestamp = draft.timestamp or writer.now
    if earlier:
        timestamp = min(filter(None, map(first_time, earlier)), default=timestamp)
    emptied = {field: slots[field] for field in revisions if field not in draft.values}
    for field in emptied:
        generations[field] = generations.get(field, 0) + 1
    revisions = {field: revisions.get(field, -1) + 1 for field in draft.values}
    start = writer.position()
    judgement = judgement_row(
        writer,
        last,
        content,
        start,
        timestamp,
        key=identity.key,
        revisions=to_json(revisions).decode(),
        generations=to_json(generations).decode() if generations else "{}",
    )
    if earlier and draft.source is None:
        judgement = _with_pruned_source(judgement, earlier[0])
    scores, in_event = [], []
    for position, (field, value) in enumerate(draft.values.items(), start):
        (score_id, key, _), name = slots[field], f"{identity.type_name}.{field}"
        scores.append(score_row(judgement, position, key, score_id, name, revisions[field], value))
        in_event.append(_field_score(score_id, name, revisions[field], value))
    removed = _removed_rows(writer, judgement, emptied, len(scores)) if emptied else []
    event = {
        "type": f"{content.kind}_given",
        **_naming(judgement),
        "value": draft.model,
        "timestamp": timestamp,
        "scores": in_event,
    }
    if content.source:
        event["source"] = content.source
    if current or removed:
        event.update(replaces=current and current.seq, removed=[score.id for score in removed])
    if identity.judge:
        event.update(identity.judge._asdict(), confidence=draft.confidence)
    if last and not current:
        writer.save(last._replace(key=None))
    writer.save(judgement, scores + removed)
    for each in recorded:
        take_over(writer, each, judgement)
    seq, envelope = writer.append(identity.actor, event)
    return Outcome("edited" if earlier else "new", timestamp, seq, envelope, len(removed))


def _withdraw(writer: Writer, withdrawal: Withdrawal) -> Outcome:
    for identity in withdrawal.identities:
        if (old := writer.latest(identity.key)) and old.state not in GONE:
            break
    else:
        return Outcome("unchanged")
    # What was pruned has lost its actor and its subject, and in format 1001 its target too.
    named = old._replace(
        type_name=identity.type_name,
        subject=identity.subject,
        trace_id=identity.trace_id,
        span_id=identity.span_id,
        session_id=old.session_id or identity.session_id,
        actor_hash=hash_of(identity.actor),
        trace_hash=hash_of(identity.trace_id),
        session_hash=hash_of(old.session_id or identity.session_id),
    )
    if old.digest and old.imported is not None:  # a file that holds it must not bring it back
        named = named._replace(imported=old.imported + row_mark(old.digest, None))
    slots = _slots(writer, identity, from_json(old.revisions), from_json(old.generations))
    removed = _removed_rows(writer, named, slots, 0)
    seq, envelope = writer.append(identity.actor, withdrawal_event(named, removed))
    writer.save(without_fields(named, list(slots), seq)._replace(state="removed"), removed)
    return Outcome("edited", None, seq, envelope, len(removed))


def withdrawal_event(judgement: Judgement, removed: Iterable[ScoreState]) -> dict[str, Any]:
    return {
        "type": "feedback_withdrawn",
        **_naming(judgement),
        "replaces": judgement.seq,
        "removed": [score.id for score in removed],
    }


def without_fields(judgement: Judgement, fields: Sequence[str], seq: int) -> Judgement:
    """The judgement once the event at `seq` has removed the scores of these fields."""
    revisions, generations = from_json(judgement.revisions), from_json(judgement.generations)
    for field in fields:
        revisions.pop(field, None)
        generations[field] = generations.get(field, 0) + 1
    return judgement._replace(
        seq=seq,
        has_events=1,
        digest=None,
        revisions=to_json(revisions).decode(),
        generations=to_json(generations).decode(),
    )


def _first_slots(draft: Draft) -> dict[str, _Slot]:
    id_of = draft.identity.score_id
    return {f: _Slot(score_id := id_of(f), key_of(score_id)) for f in draft.possible_fields}


def _slots(
    writer: Writer,
    identity: Identity,
    fields: Iterable[str],
    generations: dict[str, int],
) -> dict[str, _Slot]:
    """Each field's present id. `generations` is brought up to date."""
    slots = {}
    for field in dict.fromkeys(fields):
        generation, *slot = writer.usable_id(
            partial(identity.score_id, field), generations.get(field, 0)
        )
        slots[field] = _Slot(*slot)  # type: ignore[arg-type]
        if generation:
            generations[field] = generation
    return slots


def _recorded_under(
    writer: Writer, slots: Iterable[_Slot], own: Judgement | None
) -> list[Judgement]:
    """What `record` or `pull` stored under these ids, which the new judgement takes over."""
    numbers = {slot.state.judgement for slot in slots if slot.state} - {own and own.number}
    return [each for each in map(writer.judgement, numbers) if each.kind == "recorded"]


def _content(draft: Draft, earlier: list[Judgement], importing: bool) -> Content:
    identity = draft.identity
    ids = identity.trace_id, identity.span_id, identity.session_id
    for judgement in earlier:
        if (kept := ids_after_edit(judgement, ids)) is None:
            raise InvalidValue(
                f"this verdict's scores are already on {describe_target(judgement)}, and cannot "
                "move; pass key= in place of subject=, or beside the span, to judge each thing "
                "by itself"
            )
        ids = kept
    source = draft.source
    if source is None:
        source = from_json(earlier[0].source) if earlier else {}
    judge = identity.judge
    return Content(
        "verdict" if judge else "feedback",
        identity.type_name,
        identity.actor,
        judge.evaluator if judge else None,
        judge.version if judge else None,
        ids,
        identity.subject,
        source,
        draft.changed_at or draft.timestamp,
        draft.digest,
        importing,
    )


def _with_pruned_source(judgement: Judgement, old: Judgement) -> Judgement:
    """A source of which only hashes are left still answers filters, and stays in backends."""
    if old.source != "{}" or not old.source_hashes:
        return judgement
    return judgement._replace(source_hashes=old.source_hashes, dropped_keys="[]")


def _removed_rows(
    writer: Writer, judgement: Judgement, slots: dict[str, _Slot], first_place: int
) -> list[ScoreState]:
    return [
        removed_row(slot.state, writer.position(place))._replace(
            judgement=judgement.number, id=slot.id, name=f"{judgement.type_name}.{field}"
        )
        for place, (field, slot) in enumerate(slots.items(), first_place)
        if slot.state
    ]


def take_over(writer: Writer, recorded: Judgement, judgement: Judgement) -> None:
    """The recorded score's events become earlier versions, so that an erase finds them."""
    writer.save(recorded._replace(seq=judgement.seq))
    writer.flush()
    writer.transaction.execute(
        "INSERT INTO versions SELECT workspace, ?, seq, actor_hash, evaluator_hash, version_hash,"
        " session_hash, source_hashes FROM versions WHERE workspace = ? AND judgement = ?"
        " ON CONFLICT DO NOTHING",
        judgement.number,
        writer.workspace,
        recorded.number,
    )
    for table, column in (("versions", "judgement"), ("judgements", "number")):
        writer.transaction.execute(
            f"DELETE FROM {table} WHERE workspace = ? AND {column} = ?",
            writer.workspace,
            recorded.number,
        )


def _naming(judgement: Judgement) -> dict[str, str]:
    parts = {
        "feedback_type": judgement.type_name,
        "trace_id": judgement.trace_id,
        "span_id": judgement.span_id,
        "session_id": judgement.session_id,
        "key": judgement.subject,
    }
    return {name: part for name, part in parts.items() if part is not None}


def _field_score(score_id: str, name: str, revision: int, value: Value) -> dict[str, Any]:
    score = {
        "id": score_id,
        "name": name,
        "value": value.value,
        "data_type": value.data_type,
        "revision": revision,
    }
    if value.explanation is not None:
        score["explanation"] = value.explanation
    if value.confidence is not None:
        score["confidence"] = value.confidence
    return score


def _with_envelope(writer: Writer, outcome: Outcome | InvalidValue) -> Outcome | InvalidValue:
    """Giving the same again returns the envelope that is stored."""
    if isinstance(outcome, InvalidValue) or outcome.envelope or not outcome.seq:
        return outcome
    writer.flush()  # it may have been given in this very commit
    found = writer.transaction.query(
        "SELECT envelope FROM events WHERE workspace = ? AND seq = ?", writer.workspace, outcome.seq
    )
    return outcome._replace(envelope=found[0][0] if found else "")
