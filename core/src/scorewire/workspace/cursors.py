"""What is stored for a cursor: how far it has come, and the scores that it has yet to settle."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, get_args

from pydantic_core import from_json, to_json

from scorewire.errors import InvalidValue
from scorewire.storage.dialect import Query, Transaction
from scorewire.workspace.database import Database, chunks, end_of, marks, seq_passed, upsert

Queue = Literal["send", "erase", "delete", "check", "confirm", "watch"]
"""What a score waits for.

- `send`: to be looked at by the sending lane, which sends it or hands it on to be deleted.
- `erase`, `delete`: to be deleted. Erasures go first, because a backend may ration deletes.
- `check`: to be deleted only if the backend proves to have it.
- `confirm`: accepted, and yet to be seen stored, or seen gone.
- `watch`: seen gone, but a write that is still in the backend's queue could bring it back.
"""
LaneName = Literal["send", "delete", "confirm"]

SENDS: tuple[Queue, ...] = ("send",)
DELETES: tuple[Queue, ...] = ("erase", "delete")
LOOKS: tuple[Queue, ...] = ("check", "confirm", "watch")
REDACTED = "the backend's message is not kept, because it may quote erased text"
SOME_TRANSFORM = "a transform"
"""In place of the names, which format 1 did not keep."""


AT_ONCE = 0.0
"""As a due time. It is before any moment up to which a `drain` does what is due."""
SET_ASIDE = None
"""As a due time: not until `retry` is called."""


class Deadline(NamedTuple):
    time: float
    position: int


@dataclass
class Health:
    """How one lane's calls have been going."""

    held_until: float = 0
    """No call is made before this time, as the backend asked."""
    failures: int = 0
    """Unanswered rounds in a row, less those that only halved a batch."""
    error: str | None = None
    busy_until: float = 0
    """When the backend should have worked off the deletes that it has accepted."""


@dataclass
class Cursor:
    """A row of `cursors`."""

    workspace: str
    name: str
    seq: int = 0
    """The last event passed, as users see it. A rewind does not lower it."""
    sent: int = end_of(0)
    """Each score up to this position was accepted, needs no call, or is in `retries`."""
    confirmed: int = end_of(0)
    """Each score up to this position was seen in the backend, or is in `retries`."""
    made_at: int = 0
    """The position at which the log ended when the cursor was made."""
    skipped: list[list[int]] = field(default_factory=list)
    """Stretches that a caller had it skip, each after one position and up to another."""
    landing: list[Deadline] = field(default_factory=list)
    """By each time, the backend should show what was sent up to that position."""
    late_calls: list[Deadline] = field(default_factory=list)
    """Until each time, a call may land that knows of no change after that position."""
    owner: str | None = None
    lease_until: float = 0
    destination: str | None = None
    transforms: list[str] = field(default_factory=list)
    sink: str | None = None
    can_delete: int = 1
    confirms: int = 0
    """These three describe the sink that ran last."""
    clock: float = 0
    skew: float = 0
    """The cursor's own clock at its last write, and how far that is ahead of the database's."""
    batch_size: int | None = None
    """Set while failures keep the batches small, so that the next run starts there."""
    health: dict[str, Health] = field(
        default_factory=lambda: {n: Health() for n in get_args(LaneName)}
    )
    delivered: int = 0
    deleted: int = 0
    settled: int = 0
    """Totals, by which a `drain` follows another process's sender."""

    def move_to(self, position: int) -> None:
        """Go on after this position, because what lies before it is settled."""
        stretches = ([position if self.sent <= a < position else a, b] for a, b in self.skipped)
        self.skipped = [[a, b] for a, b in stretches if a < b]
        self._set_sent(position)

    def jump_to(self, position: int) -> None:
        """Go back to send again, or ahead without sending."""
        if position > (passed := max(self.sent, end_of(self.seq))):
            if self.skipped and self.skipped[-1][1] == passed:
                passed = self.skipped.pop()[0]
            self.skipped.append([passed, position])
        if self.confirmed == self.sent or self.confirmed > position:
            self.confirmed = position
        self.landing = [Deadline(time, min(sent, position)) for time, sent in self.landing]
        self._set_sent(position)

    def set_confirming(self, confirms: bool) -> None:
        self.confirms = int(confirms)
        self._set_sent(self.sent)

    def has_skipped(self, position: int) -> bool:
        return any(after < position <= until for after, until in self.skipped)

    def is_leased(self, now: float, longest: float = math.inf) -> bool:
        # A lease that ends in the far future means that the clock was set back.
        return self.owner is not None and 0 < self.lease_until - now < longest

    def _set_sent(self, position: int) -> None:
        self.sent, self.seq = position, max(self.seq, seq_passed(position))
        if not self.confirms:  # so that pruning does not wait for it
            self.confirmed = position


class Retry(NamedTuple):
    """A row of `retries`: a score behind the cursor that still needs something.

    The queue only picks the lane. What that lane sends comes from the score's row as it then is.
    """

    key: bytes
    queue: Queue
    due: float | None
    """A time, `AT_ONCE` or `SET_ASIDE`."""
    since: float
    """When it began to wait."""
    attempts: int = 0
    reason: str = ""
    is_suspect: int = 0
    """It failed while others succeeded, so it is tried alone and its failure is no outage."""
    failed_looks: int = 0
    """How often the backend accepted it and then showed something else."""


_COLUMNS = [each.name for each in fields(Cursor)]
_AS_JSON = ("skipped", "landing", "late_calls", "transforms", "health")
_SAVE_CURSOR = upsert("cursors", _COLUMNS, ["workspace", "name"])
_SAVE_RETRIES = upsert("retries", Retry._fields, ["key", "workspace", "cursor"])
_RETRIES = f"SELECT {', '.join(Retry._fields)} FROM retries"
_OWN = "WHERE workspace = ? AND cursor = ?"
_BY_DUE = f"INDEXED BY retries_by_due {_OWN}"
_UPDATE = "UPDATE retries INDEXED BY retries_by_due"
_BY_KEY = f"INDEXED BY sqlite_autoindex_retries_1 {_OWN}"
_QUEUES: tuple[Queue, ...] = get_args(Queue)
# Not min(), for which PostgreSQL may read the whole queue.
_NEXT_DUE = "SELECT " + ", ".join(
    f"(SELECT due FROM retries {_BY_DUE} AND queue = '{queue}' AND due IS NOT NULL"
    " ORDER BY due LIMIT 1)"
    for queue in _QUEUES
)


class CursorRows:
    """One cursor and its retries, within one transaction."""

    def __init__(
        self, transaction: Transaction, workspace: str, name: str, along: Sequence[Query] = ()
    ) -> None:
        self.transaction = transaction
        self._own = workspace, name
        own = "SELECT * FROM cursors WHERE workspace = ? AND name = ?", self._own
        found, *self.read_along = transaction.queries(own, *along)
        """The rows of other queries, which shared the round trip."""
        self.exists = bool(found)
        self.cursor = cursor = _cursor(found[0]) if found else Cursor(workspace, name)
        self.wall_clock = transaction.now()
        # Whatever waits must not wait an hour longer when the clock is set back an hour.
        cursor.skew = max(cursor.skew, cursor.clock - self.wall_clock)
        self.now = cursor.clock = self.wall_clock + cursor.skew

    def save(self) -> None:
        row = vars(self.cursor).copy()
        row.update({name: to_json(row[name]).decode() for name in _AS_JSON})
        self.transaction.insert(_SAVE_CURSOR, [list(row.values())])

    def due(self, queues: Sequence[Queue], limit: int, by: float | None = None) -> list[Retry]:
        """The first queue's before the second's, and the earliest first."""
        sql = f"{_RETRIES} {_BY_DUE} AND queue = ? AND due <= ? ORDER BY due LIMIT ?"
        by = self.now if by is None else by
        found = self.transaction.queries(*[(sql, [*self._own, q, by, limit]) for q in queues])
        return [Retry._make(row) for rows in found for row in rows][:limit]

    def next_due(self) -> dict[Queue, float]:
        """Infinity for a queue in which nothing waits."""
        [times] = self.transaction.query(_NEXT_DUE, *self._own * len(_QUEUES))
        return {q: math.inf if due is None else due for q, due in zip(_QUEUES, times, strict=True)}

    def count(self, queues: Sequence[Queue], *, set_aside: bool = False) -> int:
        sql = f"SELECT count(*) FROM retries {_BY_DUE} AND queue IN ({marks(queues)}) AND due IS"
        sql += " NULL" if set_aside else " NOT NULL"
        return int(self.transaction.query(sql, *self._own, *queues)[0][0])

    def room_in(self, queue: Queue, limit: int) -> int:
        """How many more may wait in a queue of this limit. It reads no more rows than that."""
        waiting = f"SELECT 1 FROM retries {_BY_DUE} AND queue = ? AND due IS NOT NULL LIMIT ?"
        sql = f"SELECT count(*) FROM ({waiting}) AS waiting"
        return limit - int(self.transaction.query(sql, *self._own, queue, limit)[0][0])

    def oldest(self) -> float | None:
        """Since when a score has been pending or set aside, or known not to be stored."""
        sql = (
            f"SELECT min(since) FROM retries {_BY_DUE}"
            " AND (queue NOT IN ('confirm', 'watch') OR (queue = 'confirm' AND failed_looks > 0))"
        )
        since: float | None = self.transaction.query(sql, *self._own)[0][0]
        return since

    def set_aside(self) -> list[Retry]:
        found = self.transaction.query(f"{_RETRIES} {_BY_DUE} AND due IS NULL", *self._own)
        return list(map(Retry._make, found))

    def pending_keys(self) -> set[bytes]:
        sql = f"SELECT key FROM retries {_BY_DUE} AND queue IN ('send', 'erase', 'delete', 'check')"
        return {key for (key,) in self.transaction.query(f"{sql} AND due IS NOT NULL", *self._own)}

    def find(self, keys: Sequence[bytes]) -> dict[bytes, Retry]:
        if not keys or not self.transaction.query(f"{_RETRIES} {_BY_DUE} LIMIT 1", *self._own):
            return {}
        found = self.transaction.queries(
            *[
                (f"{_RETRIES} {_BY_KEY} AND key IN ({marks(some)})", [*self._own, *some])
                for some in chunks(keys)
            ]
        )
        return {row[0]: Retry._make(row) for rows in found for row in rows}

    def put(self, retries: Iterable[Retry]) -> None:
        last_of_each = {retry.key: (*self._own, *retry) for retry in retries}
        self.transaction.insert(_SAVE_RETRIES, list(last_of_each.values()))

    def forget(self, keys: Sequence[bytes]) -> None:
        for some in chunks(keys):
            sql = f"DELETE FROM retries {_BY_KEY} AND key IN ({marks(some)})"
            self.transaction.execute(sql, *self._own, *some)

    def retry_set_aside(self) -> None:
        sql = f"{_UPDATE} SET due = ?, since = ? {_OWN} AND due IS NULL"
        self.transaction.execute(sql, self.now, self.now, *self._own)

    def after_erasure(self) -> None:
        """Clear every stored message, which may quote erased text, and put erasures first."""
        for health in self.cursor.health.values():
            health.error = health.error and REDACTED
        execute = self.transaction.execute
        execute(f"{_UPDATE} SET reason = ? {_OWN} AND reason <> ''", REDACTED, *self._own)
        execute(
            f"{_UPDATE} SET queue = 'erase' {_OWN} AND queue = 'delete' AND EXISTS ("
            "SELECT 1 FROM score_states AS s WHERE s.key = retries.key"
            " AND s.workspace = retries.workspace AND s.state = 'erased')",
            *self._own,
        )

    def drop(self) -> None:
        if self.cursor.destination:  # the name may next be used for another backend
            self.transaction.execute(
                "UPDATE score_states SET pulled_by = ? WHERE workspace = ? AND pulled_by = ?",
                self.cursor.destination,
                *self._own,
            )
        self.transaction.execute(f"DELETE FROM retries {_BY_DUE}", *self._own)
        self.transaction.execute("DELETE FROM cursors WHERE workspace = ? AND name = ?", *self._own)

    def require(self) -> None:
        if not self.exists:
            known = ", ".join(cursor_names(self.transaction, self.cursor.workspace)) or "none"
            raise InvalidValue(
                f"there is no cursor {self.cursor.name!r} (the workspace has: {known}); "
                "check its name"
            )


@contextmanager
def open_cursor(
    database: Database, name: str, *, writing: bool = False, along: Sequence[Query] = ()
) -> Iterator[CursorRows]:
    """Changes to the cursor itself last only if the block calls `save`."""
    with database.writing(f"cursor/{name}") if writing else database.reading() as transaction:
        yield CursorRows(transaction, database.workspace_id, name, along)


def cursor_names(transaction: Transaction, workspace: str) -> list[str]:
    found = transaction.query(
        "SELECT name FROM cursors WHERE workspace = ? ORDER BY name", workspace
    )
    return [name for (name,) in found]


def all_cursors(transaction: Transaction, workspace: str) -> list[CursorRows]:
    return [CursorRows(transaction, workspace, n) for n in cursor_names(transaction, workspace)]


def _cursor(row: Sequence[Any]) -> Cursor:
    parts = dict(zip(_COLUMNS, row, strict=True))
    parts.update({name: from_json(parts[name]) for name in _AS_JSON})
    parts["health"] = {lane: Health(**health) for lane, health in parts["health"].items()}
    for name in ("landing", "late_calls"):
        parts[name] = list(map(Deadline._make, parts[name]))
    return Cursor(**parts)
