"""The one way to change a workspace's judgements: `give`, `judge`, `record` and imports use it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from scorewire.mapping.ids import random_id
from scorewire.storage.dialect import Transaction
from scorewire.workspace.database import PLACES, SAVE_LOG, Database, Log, chunks
from scorewire.workspace.hashes import hash_of, key_of
from scorewire.workspace.rows import (
    GONE,
    SAVE_JUDGEMENTS,
    SAVE_SCORES,
    SAVE_VERSIONS,
    Judgement,
    ScoreState,
    judgements_by,
    scores_by,
    stored_time,
)
from scorewire.workspace.watching import announce_write

SAVE_EVENTS = "INSERT INTO events VALUES {rows}"


@contextmanager
def writing(
    database: Database, judgement_keys: Sequence[bytes] = (), score_keys: Sequence[bytes] = ()
) -> Iterator["Writer"]:
    """One transaction. The rows of these keys are read with the lock, to save round trips."""
    with database.writing() as transaction:
        writer = Writer(database, transaction, judgement_keys, score_keys)
        yield writer
        writer.flush()
    announce_write(database)


class Writer:
    """Keeps the rows that it has read or changed, and writes the changes together in `flush`."""

    def __init__(
        self,
        database: Database,
        transaction: Transaction,
        judgement_keys: Sequence[bytes],
        score_keys: Sequence[bytes],
    ) -> None:
        self.transaction = transaction
        self.workspace = workspace = database.workspace_id
        self._forget_rows()
        by_key = [judgements_by("key", workspace, some) for some in chunks(judgement_keys)]
        of_ids = [scores_by("key", workspace, some) for some in chunks(score_keys)]
        log, *found = transaction.queries(database.log_query, *by_key, *of_ids)
        self._numbers.update(dict.fromkeys(judgement_keys))
        self._scores.update(dict.fromkeys(score_keys))
        self._keep_judgements(found[: len(by_key)])
        self._keep_scores(found[len(by_key) :])
        self.log = self._saved_log = database.log_from(log)
        self.head = self.log.head
        self.clock = transaction.now()
        self.now = datetime.fromtimestamp(self.clock, UTC)
        self.now_text = stored_time(self.now)

    def latest(self, key: bytes) -> Judgement | None:
        """The last judgement with this identity. Its key must have been given to `writing`."""
        number = self._numbers[key]
        return None if number is None else self._judgements[number]

    def judgement(self, number: int) -> Judgement:
        self.load_judgements([number])
        return self._judgements[number]

    def score(self, key: bytes) -> ScoreState | None:
        if key not in self._scores:
            self.load_scores([key])
        return self._scores[key]

    def has_any_score(self, keys: Iterable[bytes]) -> bool:
        """These keys must have been given to `writing`."""
        return any(map(self._scores.__getitem__, keys))

    def load_judgements(self, numbers: Iterable[int]) -> None:
        if wanted := [number for number in numbers if number not in self._judgements]:
            queries = [judgements_by("number", self.workspace, some) for some in chunks(wanted)]
            self._keep_judgements(self.transaction.queries(*queries))

    def load_scores(self, keys: Iterable[bytes]) -> None:
        if wanted := [key for key in keys if key not in self._scores]:
            self._scores.update(dict.fromkeys(wanted))
            queries = [scores_by("key", self.workspace, some) for some in chunks(wanted)]
            self._keep_scores(self.transaction.queries(*queries))

    def usable_id(
        self, id_of: Callable[[int], str], generation: int
    ) -> tuple[int, str, bytes, ScoreState | None]:
        """The first generation from this one whose id was never removed; that id, its key and row.

        A removed id never returns, because a backend may carry out its delete at any later time.
        """
        while True:
            state = self.score(key := key_of(score_id := id_of(generation)))
            if state is None or state.state not in GONE:
                return generation, score_id, key, state
            generation += 1

    def position(self, place: int = 0) -> int:
        """A place in the event that is appended next."""
        return (self.head + 1) * PLACES + place

    def append(self, actor: str | None, event: Mapping[str, Any]) -> tuple[int, str]:
        """Returns the seq and the envelope's text."""
        self.head += 1
        envelope = {
            "seq": self.head,
            "id": random_id(),
            "ts": self.now,
            "actor": actor,
            "event": event,
        }
        text = to_json(envelope).decode()
        name_hash = hash_of(event["name"]) if "name" in event else None
        self._events.append((self.workspace, self.head, self.clock, event["type"], name_hash, text))
        return self.head, text

    def save(self, judgement: Judgement, scores: Iterable[ScoreState] = ()) -> None:
        number, old = judgement.number, self._judgements.get(judgement.number)
        if old and old.has_events and old.seq != judgement.seq:
            self._versions.append(old.as_version())
        is_new = number in self._new_judgements or (not old and number >= self.position())
        waiting = self._new_judgements if is_new else self._changed_judgements
        self._judgements[number] = waiting[number] = judgement
        if judgement.key:
            self._numbers[judgement.key] = number
        for score in scores:
            self.save_score(score)

    def save_score(self, score: ScoreState) -> None:
        is_new = self._scores.get(score.key, score) is None or score.key in self._new_scores
        (self._new_scores if is_new else self._changed_scores)[score.key] = score
        self._scores[score.key] = score

    def flush(self) -> None:
        """Rows that are known to be new get a plain INSERT, which costs far less than an upsert."""
        insert = self.transaction.insert
        for sql, rows in (
            (SAVE_EVENTS, self._events),
            (SAVE_JUDGEMENTS, self._changed_judgements.values()),  # first, to free their keys
            ("INSERT INTO judgements VALUES {rows}", self._new_judgements.values()),
            (SAVE_VERSIONS, self._versions),
            (SAVE_SCORES, self._changed_scores.values()),
            ("INSERT INTO score_states VALUES {rows}", self._new_scores.values()),
        ):
            if rows:
                insert(sql, list(rows))
        if (log := (self.workspace, self.head, *self.log[2:])) != self._saved_log:
            insert(SAVE_LOG, [log])
            self._saved_log = Log(*log)
        self._forget_changes()

    def flush_and_forget(self) -> None:
        """Between the pages of a large change, so that memory stays flat."""
        self.flush()
        self._forget_rows()

    def _keep_judgements(self, results: list[list[Any]]) -> None:
        for rows in results:
            for judgement in map(Judgement._make, rows):
                self._judgements[judgement.number] = judgement
                if judgement.key:
                    self._numbers[judgement.key] = judgement.number

    def _keep_scores(self, results: list[list[Any]]) -> None:
        for rows in results:
            self._scores.update({row[1]: ScoreState._make(row) for row in rows})

    def _forget_rows(self) -> None:
        self._numbers: dict[bytes, int | None] = {}
        self._judgements: dict[int, Judgement] = {}
        self._scores: dict[bytes, ScoreState | None] = {}
        self._forget_changes()

    def _forget_changes(self) -> None:
        self._events: list[tuple[Any, ...]] = []
        self._versions: list[tuple[Any, ...]] = []
        self._changed_judgements: dict[int, Judgement] = {}
        self._changed_scores: dict[bytes, ScoreState] = {}
        self._new_judgements: dict[int, Judgement] = {}
        self._new_scores: dict[bytes, ScoreState] = {}
