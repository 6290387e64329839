"""Giving, editing and withdrawing people's feedback and evaluators' verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import Target
from scorewire.storage.port import Transaction
from scorewire.workspace import index
from scorewire.workspace.database import LOG_LOCK, Database, StoredEvent, key_of
from scorewire.workspace.events import Appender, Stubs
from scorewire.workspace.history import History
from scorewire.workspace.outdated import Successor, mark_outdated
from scorewire.workspace.pieces import Draft, Piece
from scorewire.workspace.recording import PULLED, remove_recorded
from scorewire.workspace.states import (
    NAMESAKES,
    PIECES,
    PRUNED,
    RECORDED,
    TAKEN_BACK,
    PieceState,
    RecordedState,
    piece_states,
    recorded_states,
)
from scorewire.workspace.watching import announce_write

Effect = Literal["new", "edited", "unchanged", "left_withdrawn"]

_NEVER_GIVEN = PieceState()


class Given(NamedTuple):
    effect: Effect
    timestamp: datetime | None
    seq: int
    """Of the piece's last event."""
    text: str | None = None
    """That event's, if it is new."""
    removed_scores: int = 0


@contextmanager
def writing(
    database: Database, drafts: Sequence[Draft], withdrawn: Sequence[Piece] = ()
) -> Iterator["PieceWriter"]:
    """One transaction, in which these drafts may be given and these pieces withdrawn."""
    keys = [NAMESAKES, *[draft.piece.row_key for draft in drafts], *[p.row_key for p in withdrawn]]
    first_ids = _first_ids([draft for draft in drafts if draft.piece.judge])
    needs = {PIECES: keys, RECORDED: [key_of(score_id) for score_id in first_ids.values()]}
    with database.transaction(LOG_LOCK, needs) as transaction:
        writer = PieceWriter(transaction, keys)
        writer.look_for_recorded(_first_ids(drafts) if writer.has_namesakes else first_ids)
        yield writer
        writer.write()
    announce_write(database)


def import_drafts(database: Database, drafts: Sequence[Draft]) -> list[Given | InvalidValue]:
    """Like giving each, but what was withdrawn or removed stays so."""
    with writing(database, drafts) as writer:
        results = [writer.give(draft, revive=False) for draft in drafts]
    index.catch_up(database, most_pages=4)
    return results


class PieceWriter:
    """Changes pieces in a transaction that holds the log's lock."""

    def __init__(self, transaction: Transaction, row_keys: Sequence[str]) -> None:
        self.transaction = transaction
        self.log = Appender(transaction)
        self._states = piece_states(transaction, row_keys)
        self.has_namesakes = NAMESAKES in self._states
        self._first_ids: dict[tuple[str, str], str] = {}
        self._recorded: dict[str, RecordedState] = {}
        self._changed: set[str] = set()
        self._outdated: dict[int, dict[str, Successor]] = {}

    def look_for_recorded(self, first_ids: dict[tuple[str, str], str]) -> None:
        if first_ids:
            self._first_ids = first_ids
            self._recorded = recorded_states(self.transaction, first_ids.values())

    def state(self, piece: Piece) -> PieceState:
        return self._states.get(piece.row_key, _NEVER_GIVEN)

    def give(self, draft: Draft, *, revive: bool = True) -> Given | InvalidValue:
        piece, old = draft.piece, self.state(draft.piece)
        # After a restore, the backends may hold another value than the log does.
        if old.content_digest == draft.content_digest and old.seq > self._restored_head:
            return Given("unchanged", old.timestamp, old.seq)
        recorded = self._recorded_for(draft, old) if self._recorded else {}
        standing = {field: state for field, state in recorded.items() if state.content_digest}
        was_taken_back = not old.content_digest and not standing and (old.seq or recorded)
        if not revive and (was_taken_back or TAKEN_BACK in old.generations):
            return Given("left_withdrawn", None, old.seq)
        if piece.judge and (error := _elsewhere(piece, old, standing)):
            return error
        times = [datetime.fromisoformat(s.timestamp) for s in standing.values() if s.timestamp]
        timestamp = old.timestamp or min(times, default=None) or draft.timestamp or self.log.now
        earlier = {field: state.revision for field, state in standing.items()} | dict(old.revisions)
        revisions = {field: earlier.get(field, -1) + 1 for field in draft.fields}
        if spent := recorded.keys() - (standing.keys() & revisions):
            old = old._replace(generations={**old.generations, **dict.fromkeys(spent, 1)})
        event = {
            "type": "verdict_given" if piece.judge else "feedback_given",
            "value": draft.value,
            "timestamp": timestamp,
            "source": draft.source,
            "scores": [
                {
                    "id": self._id(piece, field, old),
                    "name": f"{piece.feedback_type}.{field}",
                    **parts,
                    "revision": revisions[field],
                }
                for field, parts in draft.fields.items()
            ],
            **_naming(piece),
        }
        if piece.judge:
            event.update(piece.judge._asdict(), confidence=draft.confidence)
        if recorded:
            event["taken"] = [self._first_ids[piece.row_key, field] for field in recorded]
        seq, text = self._replace(piece, old, event, draft.content_digest, revisions)
        if recorded:
            self._take_over(draft, recorded, seq)
        effect: Effect = "edited" if old.content_digest or standing else "new"
        return Given(effect, timestamp, seq, text, len(earlier.keys() - revisions))

    def withdraw(self, piece: Piece) -> StoredEvent | None:
        old = self.state(piece)
        if old.content_digest is None:
            return None
        withdrawal = {"type": "feedback_withdrawn", **_naming(piece)}
        event = {"type": "scores_removed"} if piece.judge else withdrawal
        return self._replace(piece, old, event, None, {})

    def bar_imports(self, piece: Piece) -> None:
        """Even once it is given anew, an old file must not put the old value back."""
        old = self.state(piece)
        self._states[piece.row_key] = old._replace(generations={**old.generations, TAKEN_BACK: 1})
        self._changed.add(piece.row_key)

    def write(self) -> None:
        self.log.write()
        if self._changed:
            self.transaction.put(PIECES, [self._states[key].row(key) for key in self._changed])
            mark_outdated(self.transaction, self._outdated, whole=True)
            self._changed, self._outdated = set(), {}

    @cached_property
    def _restored_head(self) -> int:
        return History.read(self.transaction).restored_head

    def _id(self, piece: Piece, field: str, state: PieceState) -> str:
        generation = state.generations.get(field, 0)
        known = None if generation else self._first_ids.get((piece.row_key, field))
        return known or piece.score_id(field, generation)

    def _replace(
        self,
        piece: Piece,
        old: PieceState,
        event: dict[str, Any],
        content_digest: str | None,
        revisions: dict[str, int],
    ) -> StoredEvent:
        old_ids = {field: self._id(piece, field, old) for field in old.revisions}
        removed = {field: old_ids[field] for field in old_ids if field not in revisions}
        event["replaces"] = old.seq if old.content_digest else None
        event["removed"] = list(removed.values())
        is_pruned = old.content_digest == PRUNED
        if is_pruned and removed:
            named = tuple((each, f"{piece.feedback_type}.{f}") for f, each in removed.items())
            event["stubs"] = [Stubs(*piece.target, old.timestamp, named)]
        seq, text = self.log.add(piece.actor, event)
        if old_ids and not is_pruned:
            self._outdated[old.seq] = {
                score_id: Successor(seq, field in removed) for field, score_id in old_ids.items()
            }
        self._states[piece.row_key] = PieceState(
            seq,
            content_digest,
            event.get("timestamp"),
            revisions,
            {**old.generations, **{f: old.generations.get(f, 0) + 1 for f in removed}},
            piece.target if piece.judge and content_digest else None,
        )
        self._changed.add(piece.row_key)
        return seq, text

    def _recorded_for(self, draft: Draft, old: PieceState) -> dict[str, RecordedState]:
        """By field, what `record` stored under the ids that this piece would use."""
        return {
            field: state
            for field in draft.possible_fields
            if field not in old.generations
            and field not in old.revisions
            and (state := self._recorded.get(self._first_ids.get((draft.piece.row_key, field), "")))
        }

    def _take_over(self, draft: Draft, recorded: dict[str, RecordedState], seq: int) -> None:
        """From now on these ids are the piece's. Those of its empty fields are removed."""
        outdated: dict[int, dict[str, Successor]] = defaultdict(dict)
        keys, emptied, stubs = [], {}, {}
        for field, state in recorded.items():
            score_id = self._first_ids[draft.piece.row_key, field]
            keys.append(key_of(score_id))
            del self._recorded[score_id]
            if state.content_digest and field not in draft.fields:
                emptied[score_id] = state
            if state.content_digest == PRUNED:
                named = ((score_id, f"{draft.piece.feedback_type}.{field}"),)
                stubs[score_id] = Stubs(*state.target, self.state(draft.piece).timestamp, named)
            elif state.content_digest and field in draft.fields:
                outdated[state.seq][score_id] = Successor(seq, removed=False)
        mark_outdated(self.transaction, outdated)
        remove_recorded(self.transaction, self.log, emptied, stubs)
        self.transaction.remove(RECORDED, keys)
        self.transaction.remove(PULLED, keys)


def _first_ids(drafts: Iterable[Draft]) -> dict[tuple[str, str], str]:
    """By row key and field, the ids under which `record` may have stored a score."""
    return {
        (draft.piece.row_key, field): draft.piece.score_id(field, 0)
        for draft in drafts
        for field in draft.possible_fields
    }


def _naming(piece: Piece) -> dict[str, str | None]:
    return {
        "feedback_type": piece.feedback_type,
        "trace_id": piece.trace_id,
        "span_id": piece.span_id,
        "session_id": piece.session_id,
        "key": piece.key,
    }


def _elsewhere(
    piece: Piece, old: PieceState, recorded: dict[str, RecordedState]
) -> InvalidValue | None:
    """Backends cannot move a score, so the new value would land on the first target."""
    targets: list[Target | None] = [old.target, *(state.target for state in recorded.values())]
    for trace_id, span_id, session_id in filter(None, targets):
        first = trace_id, span_id, None if trace_id else session_id
        if any(first) and first != piece.target:
            kind = "span" if span_id else "trace" if trace_id else "session"
            return InvalidValue(
                f"this verdict's scores already stand on the {kind} "
                f"{span_id or trace_id or session_id!r}, and cannot move; pass key= in place of "
                "subject=, or beside the span, to judge each thing by itself"
            )
    return None
