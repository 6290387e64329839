"""Copying the log, and making from each event the rows that today's release would have made."""

import logging
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from scorewire.errors import first_problem
from scorewire.mapping.score import STORED, Score
from scorewire.mapping.text import MAX_EXPLANATION, MAX_TEXT
from scorewire.migrations.format_2.old_tables import OldWorkspace
from scorewire.migrations.format_2.rebuilding import NewWorkspace, Page
from scorewire.workspace.drafts import Identity, Judge, Value, content_digest, identity_of
from scorewire.workspace.editing import Content, judgement_row, row_mark, score_row
from scorewire.workspace.events import (
    AppEvent,
    Envelope,
    FeedbackWithdrawn,
    Given,
    ScoresRecorded,
    VerdictGiven,
)
from scorewire.workspace.giving import take_over
from scorewire.workspace.hashes import UNREADABLE, hash_of, key_of
from scorewire.workspace.recording import recorded_digest, type_name_in
from scorewire.workspace.rows import GONE, Judgement, Kind, State
from scorewire.workspace.writer import SAVE_EVENTS

logger = logging.getLogger("scorewire.upgrade")


class _Stubs(NamedTuple):
    """What a delete needs, in place of scores that were erased or pruned."""

    trace_id: str | None
    span_id: str | None
    session_id: str | None
    timestamp: datetime | None
    ids_and_names: list[tuple[str, str]]


class _OldFields(BaseModel):
    """An event's fields that only format 1 has."""

    stubs: list[_Stubs] = []
    taken: list[str] = []
    """The ids that it took over from `record`."""


class _Event(NamedTuple):
    envelope: Envelope
    text: str
    old_fields: _OldFields
    identity: Identity | None

    def ids(self) -> Iterator[str]:
        event = self.envelope.event
        yield from (score.id for score in getattr(event, "scores", ()))
        yield from getattr(event, "removed", ())
        yield from self.old_fields.taken
        yield from (each for stubs in self.old_fields.stubs for each, _ in stubs.ids_and_names)


_NO_OLD_FIELDS = _OldFields()


def replay(old: OldWorkspace, new: NewWorkspace) -> None:
    for texts in old.events():
        events, unreadable = [], []
        for seq, text in texts:
            if text.endswith('"event":{"type":"pruned"}}'):  # it only kept the head in place
                continue
            try:
                events.append(_decoded(new.name, text))
            except ValidationError as error:
                _report_unreadable(new, seq, error)
                unreadable.append((seq, text))
        _copy(new, events, unreadable)
        keys = [key_of(score_id) for event in events for score_id in event.ids()]
        with new.page([e.identity.key for e in events if e.identity], keys) as page:
            page.load_judgements({state.judgement for state in map(page.score, keys) if state})
            for event in events:
                _apply(page, event)


def _report_unreadable(new: NewWorkspace, seq: int, error: ValidationError) -> None:
    logger.warning(
        "event %d of the workspace %r cannot be read (%s), so its scores are left out; its text "
        "stays in the table events until the next erase",
        seq,
        new.name,
        first_problem(error),
    )


def _decoded(workspace: str, text: str) -> _Event:
    envelope = Envelope.model_validate_json(text, context=STORED)
    event, old_fields, identity = envelope.event, _NO_OLD_FIELDS, None
    if '"stubs":' in text or '"taken":' in text:
        old_fields = _OldFields.model_validate(from_json(text)["event"])
    if isinstance(event, Given) and len(text) > MAX_TEXT and (whole := _uncut(event)):
        data = from_json(text)
        for place, part, whole_text in whole:
            data["event"]["scores"][place][part] = whole_text
        envelope = Envelope.model_validate_json(text := to_json(data).decode(), context=STORED)
    if isinstance(event, Given | FeedbackWithdrawn):
        judge = None
        if isinstance(event, VerdictGiven):
            judge = Judge(event.evaluator, event.version, event.about)
        target = event.trace_id, event.span_id, event.session_id
        identity = identity_of(
            workspace, event.feedback_type, envelope.actor, target, event.key, judge
        )
    return _Event(envelope, text, old_fields, identity)


def _uncut(event: Given) -> list[tuple[int, str, str]]:
    """For each text that format 1 cut: its score's place, which part it is, and the whole text."""
    found = []
    for place, score in enumerate(event.scores):
        text = score.value if score.data_type == "TEXT" else None
        for part, cut, limit in (
            ("value", text, MAX_TEXT),
            ("explanation", score.explanation, MAX_EXPLANATION),
        ):
            if isinstance(cut, str) and len(cut) == limit:
                own = event.value
                for name in score.name.removeprefix(f"{event.feedback_type}.").split("."):
                    own = own.get(name) if isinstance(own, dict) else None
                # An explanation, or a field with an alias, is stored under another name.
                texts = _texts_in([own, event.value])
                found.append((place, part, next((t for t in texts if t.startswith(cut)), cut)))
    return found


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts_in(item)


def _copy(new: NewWorkspace, events: list[_Event], unreadable: list[tuple[int, str]]) -> None:
    rows = []
    for envelope, text, *_ in events:
        event = envelope.event
        # No judgement owns an event whose scores were all erased, and prune goes by the type.
        kind = "erased" if isinstance(event, ScoresRecorded) and not event.scores else event.type
        name_hash = hash_of(event.name) if isinstance(event, AppEvent) else None
        rows.append((new.name, envelope.seq, envelope.ts.timestamp(), str(kind), name_hash, text))
    time = rows[0][2] if rows else new.transaction.now()
    rows += [(new.name, seq, time, "unreadable", UNREADABLE, text) for seq, text in unreadable]
    new.transaction.insert(SAVE_EVENTS, rows)


def _apply(page: Page, decoded: _Event) -> None:
    envelope, _, old_fields, identity = decoded
    event = envelope.event
    page.turn_to(envelope.seq, envelope.ts)
    for stubs in old_fields.stubs:
        kind: Kind = "recorded" if isinstance(event, ScoresRecorded) else "feedback"
        is_erased = event.type in ("erased", "scores_recorded")
        _name_scores(page, stubs, kind, "erased" if is_erased else "removed")
    if isinstance(event, ScoresRecorded):
        for place, score in enumerate(event.scores):
            _record(page, score, page.position(place), event.origin)
    elif isinstance(event, Given) and identity:
        _give(page, event, identity, old_fields.taken)
    elif identity:
        _withdraw(page, identity)
    first_place = len(getattr(event, "scores", ()))
    for place, score_id in enumerate(getattr(event, "removed", ()), first_place):
        state = page.removed(page.known_score(key_of(score_id)), page.position(place))
        page.save_score(state)
        owner = page.judgement(state.judgement)
        if event.type == "scores_removed" and (owner.state, owner.seq) == ("live", event.replaces):
            page.save(_ended(owner)._replace(seq=envelope.seq, imported=None))


def _name_scores(page: Page, stubs: _Stubs, kind: Kind, state: State) -> None:
    """Give these ids rows, for the later event that edits or removes them."""
    judgement = page.blank(kind, state, stubs.timestamp, stubs[:3])
    rows = [
        known._replace(judgement=judgement.number, id=score_id, name=name)
        for score_id, name in stubs.ids_and_names
        if (known := page.known_score(key_of(score_id))).id is None
    ]
    if rows:
        page.save(judgement, rows)


def _record(page: Page, score: Score, position: int, pulled_by: str | None) -> None:
    state = page.score(key := key_of(score.id))
    owner = state and page.judgement(state.judgement)
    old = None
    if owner and owner.kind == "recorded" and owner.has_events:
        old = owner._replace(state="live")  # format 1 let a removed id return
    content = Content(
        "recorded",
        type_name_in(score.name),
        score.source.get("actor"),
        score.evaluator,
        score.version,
        (score.trace_id, score.span_id, score.session_id),
        score.subject,
        score.source,
        score.timestamp,
        recorded_digest(score),
        is_imported=False,
    )
    judgement = _next_version(page, old, content, position, is_edit=score.revision > 0)
    value = Value(score.value, score.data_type, score.explanation, score.confidence)
    row = score_row(
        judgement, position, key, score.id, score.name, score.revision, value, pulled_by
    )
    page.save(judgement, [row])


def _give(page: Page, event: Given, identity: Identity, taken: list[str]) -> None:
    old = page.latest(identity.key)
    if old and (old.state in GONE or event.replaces is None):
        page.save(_ended(old)._replace(key=None))
        old = None
    values = {
        score.name.removeprefix(f"{event.feedback_type}."): Value(
            score.value, score.data_type, score.explanation, score.confidence
        )
        for score in event.scores
    }
    confidence = event.confidence if isinstance(event, VerdictGiven) else {}
    content = _content(identity)._replace(
        source=event.source,
        timestamp=event.timestamp,
        digest=content_digest(identity.key, event.value, values, confidence),
    )
    revisions = {field: score.revision for field, score in zip(values, event.scores, strict=False)}
    is_edit = event.replaces is not None or any(revisions.values())
    judgement = _next_version(page, old, content, page.position(), is_edit=is_edit)._replace(
        key=identity.key, revisions=to_json(revisions).decode()
    )
    rows = [
        score_row(judgement, page.position(place), key_of(s.id), s.id, s.name, s.revision, value)
        for place, (s, value) in enumerate(zip(event.scores, values.values(), strict=False))
    ]
    keys = {row.key for row in rows}.union(map(key_of, taken))
    earlier = [state for state in map(page.score, keys) if state]
    owners = [page.judgement(number) for number in {state.judgement for state in earlier}]
    page.save(judgement, [state._replace(judgement=judgement.number) for state in earlier] + rows)
    for owner in owners:
        if owner.kind == "recorded":
            take_over(page, owner, judgement)


def _withdraw(page: Page, identity: Identity) -> None:
    old = page.latest(identity.key)
    if old is None or old.state in GONE:  # what it withdraws was pruned
        if old:
            page.save(old._replace(key=None))
        old = judgement_row(
            page, None, _content(identity), page.position(), page.now, key=identity.key
        )
    page.save(_ended(old)._replace(seq=page.head + 1))


def _content(identity: Identity) -> Content:
    """As far as the identity tells it."""
    judge = identity.judge
    return Content(
        "verdict" if judge else "feedback",
        identity.type_name,
        identity.actor,
        judge.evaluator if judge else None,
        judge.version if judge else None,
        (identity.trace_id, identity.span_id, identity.session_id),
        identity.subject,
        source={},
        timestamp=None,
        digest=b"",
        is_imported=False,
    )


def _next_version(
    page: Page, old: Judgement | None, content: Content, position: int, *, is_edit: bool
) -> Judgement:
    row = judgement_row(page, old, content, position, content.timestamp or page.now)
    if old and old.digest and old.imported is not None:
        # Format 1 did not note what came from a file, so no file may bring back any old value.
        row = row._replace(imported=old.imported + row_mark(old.digest, None))
    if is_edit:
        row = row._replace(number=row.number if old else page.unknown_number(), given_at=page.clock)
    return row


def _ended(judgement: Judgement) -> Judgement:
    return judgement._replace(state="removed", digest=None, revisions="{}")
