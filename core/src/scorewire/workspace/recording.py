"""Keeping finished scores, such as those of another library or a backend, in the log."""

import logging
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import UTC, datetime
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json, to_jsonable_python

from scorewire.errors import ScoresRejected, StorageError, first_problem
from scorewire.mapping.checks import Target
from scorewire.mapping.score import Score, as_score
from scorewire.storage.port import Row, Transaction
from scorewire.workspace import index
from scorewire.workspace.database import LOG_LOCK, PAGE_SIZE, Database, digest, key_of
from scorewire.workspace.events import MAX_EVENT_BYTES, Appender, Stubs
from scorewire.workspace.history import Anchor, History
from scorewire.workspace.outdated import Successor, mark_outdated
from scorewire.workspace.states import (
    NAMESAKES,
    PIECES,
    PRUNED,
    RECORDED,
    PieceState,
    RecordedState,
    recorded_states,
)
from scorewire.workspace.watching import announce_write

logger = logging.getLogger("scorewire.workspace")

PULLED = "pulled"
_SCORES_PER_EVENT = 1000
_ROOM = MAX_EVENT_BYTES - 2000
_FIELDS = tuple(Score.model_fields)
_KEY, _EVENT, _REST = slice(32), slice(32, 40), slice(40, None)  # of a planned row
_NOWHERE = (None, None, None)

Reading = Callable[[], AbstractContextManager[Transaction]]


def record_scores(database: Database, scores: Iterable[Score], origin: str | None = None) -> int:
    """Append those that are new or changed, all or none, and return how many they are.

    With `origin`, they were pulled from that cursor's backend, and any that is ours is left out.
    """
    latest = _latest(scores)
    index.keep_close(database)
    # The work is done outside the lock, and done again if these very scores changed meanwhile.
    for _ in range(2):
        with closing(_Plan(database.transaction, latest, origin)) as plan:
            if not plan.rows:
                return 0
            with database.transaction(LOG_LOCK) as transaction:
                if is_written := plan.still_holds(transaction):
                    plan.write(transaction)
        if is_written:
            break
    else:
        with (
            database.transaction(LOG_LOCK) as transaction,
            closing(_Plan(lambda: nullcontext(transaction), latest, origin)) as plan,
        ):
            plan.write(transaction)
    announce_write(database)
    return len(plan.rows)


def remove_recorded(
    transaction: Transaction,
    log: Appender,
    states: Mapping[str, RecordedState],
    stubs: Mapping[str, Stubs] = {},
) -> None:
    """Remove these standing scores. Pruned ones need `stubs`."""
    by_event = defaultdict(list)
    for score_id, state in states.items():
        by_event[state.seq].append(score_id)
    removed: dict[str, RecordedState] = {}
    outdated = {}
    for holder, ids in by_event.items():
        own = [stubs[score_id] for score_id in ids if score_id in stubs]
        event = {"type": "scores_removed", "replaces": holder, "removed": ids, "stubs": own}
        seq, _ = log.add(None, event)
        removed |= {each: states[each]._replace(seq=seq, content_digest=None) for each in ids}
        if not own:
            outdated[holder] = dict.fromkeys(ids, Successor(seq, removed=True))
    transaction.put(RECORDED, [state.row(score_id) for score_id, state in removed.items()])
    mark_outdated(transaction, outdated)


def _latest(scores: Iterable[Score]) -> dict[str, Score]:
    latest: dict[str, Score] = {}
    moved = []
    for score in map(as_score, scores):
        if (earlier := latest.get(score.id)) and _moves(_target(earlier), _target(score)):
            moved.append(score.id)
        latest[score.id] = score
    _warn_of_moves(moved)
    return latest


class _Plan:
    """The events and rows to write. The events wait in a temporary file if they are many."""

    def __init__(self, reading: Reading, scores: dict[str, Score], origin: str | None) -> None:
        self.rows: list[bytes] = []
        """Each a key, the number of its event and the rest of its state; compact and sorted."""
        self._scores = scores
        self._origin = origin
        self._file = SpooledTemporaryFile(4 * PAGE_SIZE)  # noqa: SIM115
        self._events = self._size = 0
        self._group: list[bytes] = []
        self._outdated: dict[int, list[str]] = defaultdict(list)
        self._refused: dict[str, str] = {}
        self._moved: list[str] = []
        self._has_peoples = False
        try:
            self._prepare(reading)
        except BaseException:
            self.close()
            raise

    def still_holds(self, transaction: Transaction) -> bool:
        return (
            History.read(transaction) == self._history
            and self._anchor.holds(transaction)
            and not index.is_any_mentioned(transaction, self._anchor.seq, self._scores.keys())
        )

    def write(self, transaction: Transaction) -> None:
        log = Appender(transaction)
        first = log.head + 1
        self._file.seek(0)
        for _ in range(self._events):
            body, outdated = pickle.load(self._file)
            seq, _ = log.add(None, body)
            log.write()
            successor = Successor(seq, removed=False)
            mark_outdated(
                transaction, {s: dict.fromkeys(i, successor) for s, i in outdated.items()}
            )
        for start in range(0, len(self.rows), 5000):
            rows = [
                Row(text[_KEY], f"[{first + int(text[_EVENT])},{text[_REST]}")
                for text in map(bytes.decode, self.rows[start : start + 5000])
            ]
            transaction.put(RECORDED, rows)
            if self._origin:
                transaction.put(PULLED, [Row(row.key, self._origin) for row in rows])
            elif self._has_pulled:
                transaction.remove(PULLED, [row.key for row in rows])
        if self._has_peoples:  # as when a pull brings back what a restore lost
            transaction.put(PIECES, [PieceState().row(NAMESAKES)])
        _warn_of_moves(self._moved)

    def close(self) -> None:
        self._file.close()

    def _prepare(self, reading: Reading) -> None:
        with reading() as transaction:
            self._now = datetime.fromtimestamp(transaction.now(), UTC)
            self._history = History.read(transaction)
            self._anchor = Anchor.at(transaction, transaction.head())
            self._has_pulled = bool(transaction.scan(PULLED, "", 1))
            unindexed = index.unindexed_ids(transaction, self._scores.keys())
        for scores in self._checked_pages():
            with reading() as transaction:
                states = recorded_states(transaction, [score.id for score in scores])
                new = [score.id for score in scores if score.id not in states]
                owned = index.indexed_ids(transaction, new)
                keys = [key_of(score_id) for score_id in states] if self._origin else []
                origins = {key: row.text for key, row in transaction.get(PULLED, keys).items()}
            for score in scores:
                state = states.get(score.id)
                if state is None and (score.id in owned or score.id in unindexed):
                    if not self._origin:
                        self._refused[score.id] = (
                            "this id belongs to a score that give() or judge() stored; "
                            "change it with that method, or record it under another id"
                        )
                elif not (self._origin and state) or (
                    origins.get(key_of(score.id)) == self._origin
                    and state.content_digest not in (None, PRUNED)
                ):
                    self._add(score, state)
        if self._refused:
            raise ScoresRejected(self._refused)
        self._end_event()
        self.rows.sort()  # a database takes rows several times as fast in the order of their keys

    def _checked_pages(self) -> Iterator[list[Score]]:
        """`model_copy` skips validation, and one bad score would make its event unreadable."""
        scores = iter(self._scores.values())
        while page := list(islice(scores, _SCORES_PER_EVENT)):
            checked = []
            for score in page:
                try:
                    checked.append(Score(**{name: getattr(score, name) for name in _FIELDS}))
                except ValidationError as error:
                    self._refused[str(score.id)] = first_problem(error)
            yield checked

    def _add(self, score: Score, old: RecordedState | None) -> None:
        old = old or RecordedState(0, None, -1, None, _NOWHERE)
        if _moves(old.target, _target(score)):
            self._moved.append(score.id)
        # Backends cannot move a score, so an id keeps the first target that it was given.
        target = old.target if any(old.target) else _target(score)
        if score.session_id and score.trace_id and score.trace_id == target[0]:
            target = (*target[:2], score.session_id)  # which is no target beside a trace
        fields: dict[str, Any] = dict(vars(score), source=dict(sorted(score.source.items())))
        fields.update(zip(("trace_id", "span_id", "session_id"), target, strict=True))
        fields.update(timestamp=None, revision=None)
        for name in ("explanation", "subject"):  # so that digests from before these fields hold
            if fields[name] is None:
                del fields[name]
        content_digest = digest(to_json(fields))
        # After a restore, the backends may hold another value than the log does.
        is_trusted = self._origin or old.seq > self._history.restored_head
        if content_digest == old.content_digest and is_trusted:
            return
        time = old.timestamp or to_jsonable_python((score.timestamp or self._now).astimezone(UTC))
        fields.update(timestamp=time, revision=old.revision + 1, source=score.source)
        encoded = to_json({name: part for name, part in fields.items() if part is not None})
        if len(encoded) > _ROOM:
            self._refused[score.id] = (
                f"it takes {len(encoded):,} bytes, and an event may hold 1 MB; shorten it"
            )
            return
        if self._size + len(encoded) > _ROOM or len(self._group) == _SCORES_PER_EVENT:
            self._end_event()
        self._has_peoples |= "feedback_type" in score.source
        self._group.append(encoded)
        self._size += len(encoded) + 1
        if old.timestamp and old.content_digest != PRUNED:  # or else its event is gone
            self._outdated[old.seq].append(score.id)
        rest = to_json([content_digest, old.revision + 1, time, target])[1:]
        self.rows.append(b"%b%08d%b" % (key_of(score.id).encode(), self._events, rest))

    def _end_event(self) -> None:
        if not self._group:
            return
        origin = b',"origin":%b' % to_json(self._origin) if self._origin else b""
        body = b'{"type":"scores_recorded","scores":[%b]%b}' % (b",".join(self._group), origin)
        try:
            pickle.dump((body, dict(self._outdated)), self._file)
        except OSError as error:
            raise StorageError(
                f"cannot keep this many scores in a temporary file: {error}; free some space, "
                "point TMPDIR at a larger disk, or record fewer at a time"
            ) from error
        self._events += 1
        self._group, self._size = [], 0
        self._outdated.clear()


def _target(score: Score) -> Target:
    return score.trace_id, score.span_id, score.session_id


def _moves(first: Target, then: Target) -> bool:
    compared = 2 if first[0] else 3  # a session beside a trace is no target
    return any(first) and any(then) and first[:compared] != then[:compared]


def _warn_of_moves(ids: list[str]) -> None:
    if ids:
        logger.warning(
            "%d score ids, such as %r, came with a second target. An id is one score on one "
            "target, so the values replace each other; pass key= to scores() to keep them apart",
            len(ids),
            ids[0],
        )
