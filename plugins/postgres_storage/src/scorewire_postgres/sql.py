"""The statements, as text. Values are literals, so that one message can hold many statements.

With bound parameters each statement is several messages, and the server times out no client that
goes silent between two of them: it would keep its lock for hours.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256

from scorewire import FORMAT_VERSION, Row

TIMEOUT_SECONDS = 30

_SETTINGS = (
    f"SELECT set_config('statement_timeout', '{TIMEOUT_SECONDS}s', true),"
    # Every query has an index. The planner would ignore it while its statistics lag.
    " set_config('enable_sort', 'off', true), set_config('jit', 'off', true),"
    " set_config('extra_float_digits', '3', true)"
)
# Before any other table, and before a snapshot is taken. A restore then cannot deadlock with the
# transaction, or swap the tables for ones that look empty to it.
HOLD_TABLES = "LOCK scorewire.events IN ACCESS SHARE MODE"
BEGIN_READING = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
    f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s';{HOLD_TABLES};{_SETTINGS}"
)


def literal(text: str) -> str:
    """Both forms mean the same whatever the server's settings, and the client's text is UTF-8."""
    if "$" not in text:  # the usual case, in which neither side has anything to escape
        return f"$${text}$$"
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def begin_locked(*names: str) -> str:
    digest = sha256(json.dumps(["scorewire", *names]).encode()).digest()
    return (
        # READ COMMITTED, so that what follows the lock sees what its last holder committed.
        f"BEGIN ISOLATION LEVEL READ COMMITTED;{_SETTINGS},"
        # A frozen or vanished client must not keep the lock.
        " set_config('idle_in_transaction_session_timeout', '15s', true),"
        " CASE current_setting('synchronous_commit')"
        " WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END;"
        f"SELECT pg_advisory_xact_lock({int.from_bytes(digest[:8], signed=True)})"
    )


def heads(workspaces: Iterable[str]) -> str:
    names = ",".join(map(literal, workspaces))
    return f"SELECT {_head('name')} FROM unnest(ARRAY[{names}]) AS name"


def _head(workspace: str) -> str:
    return (
        f"coalesce((SELECT seq FROM scorewire.events WHERE workspace = {workspace}"
        " ORDER BY seq DESC LIMIT 1), 0)"
    )


class Statements:
    """Those of one workspace.

    Scattered rows are joined on their whole primary key. With `key = ANY(...)` and stale
    statistics, the planner reads the whole collection.
    """

    def __init__(self, workspace: str) -> None:
        self._workspace = literal(workspace)
        self._rows = f"FROM scorewire.records WHERE workspace = {self._workspace}"

    def clock_and_head(self) -> str:
        return f"SELECT extract(epoch FROM clock_timestamp())::float8, {_head(self._workspace)}"

    def events(self, after: int, limit: int, max_size: int) -> str:
        page = (
            f"SELECT seq, text FROM scorewire.events WHERE workspace = {self._workspace}"
            f" AND seq > {after:d} ORDER BY seq LIMIT {limit:d}"
        )
        return _up_to_size(page, max_size)

    def events_at(self, seqs: Iterable[int], max_size: int) -> str:
        """`seqs` are in order."""
        wanted = ",".join(f"{seq:d}" for seq in seqs)
        page = (
            f"SELECT found.* FROM unnest('{{{wanted}}}'::bigint[]) AS wanted, LATERAL ("
            f"SELECT seq, text FROM scorewire.events WHERE workspace = {self._workspace}"
            " AND seq = wanted LIMIT 1) AS found"
        )
        return _up_to_size(page, max_size)

    def get(self, keys: Mapping[str, Sequence[str]]) -> str:
        wanted = " UNION ALL ".join(
            f"SELECT {literal(collection)}::text, unnest(ARRAY[{','.join(map(literal, some))}])"
            for collection, some in keys.items()
        )
        return (
            f"SELECT c, k, text, due FROM ({wanted}) AS wanted (c, k), LATERAL ("
            f"SELECT text, due {self._rows} AND collection = c AND key = k LIMIT 1) AS found"
        )

    def scan(self, collection: str, after: str, limit: int) -> str:
        return (
            f"SELECT key, text, due {self._rows} AND collection = {literal(collection)}"
            f" AND key > {literal(after)} ORDER BY key LIMIT {limit:d}"
        )

    def earliest(self, collection: str, limit: int) -> str:
        return (
            f"SELECT key, text, due {self._rows} AND collection = {literal(collection)}"
            f" AND due IS NOT NULL ORDER BY due LIMIT {limit:d}"
        )

    def count(self, collection: str) -> str:
        return f"SELECT count(*) {self._rows} AND collection = {literal(collection)}"

    def collections(self) -> str:
        return f"SELECT DISTINCT collection {self._rows}"

    # The values for the writes below.

    def event_values(self, events: Iterable[tuple[int, str]]) -> Iterator[str]:
        return (f"({self._workspace},{seq:d},{literal(text)})" for seq, text in events)

    def seq_values(self, seqs: Iterable[int]) -> Iterator[str]:
        return (f"({self._workspace},{seq:d})" for seq in seqs)

    def row_values(self, collection: str, rows: Iterable[Row]) -> Iterator[str]:
        scope = f"{self._workspace},{literal(collection)}"
        for key, text, due in rows:
            when = "NULL" if due is None else f"'{float(due)}'"
            yield f"({scope},{literal(key)},{literal(text)},{when})"

    def key_values(self, collection: str, keys: Iterable[str]) -> Iterator[str]:
        scope = f"{self._workspace},{literal(collection)}"
        return (f"({scope},{literal(key)})" for key in keys)


# Once stamped it matches no row, so it locks none.
STAMP = f"UPDATE scorewire.format SET version = {{}} WHERE version = {FORMAT_VERSION}"
APPEND = "INSERT INTO scorewire.events VALUES {}"
REPLACE = (
    "UPDATE scorewire.events SET text = t FROM (VALUES {}) AS new (w, s, t)"
    " WHERE workspace = w AND seq = s"
)
DROP = (
    "DELETE FROM scorewire.events USING (VALUES {}) AS gone (w, s) WHERE workspace = w AND seq = s"
)
PUT = (
    "INSERT INTO scorewire.records VALUES {} ON CONFLICT (workspace, collection, key)"
    " DO UPDATE SET text = excluded.text, due = excluded.due"
)
REMOVE = (
    "DELETE FROM scorewire.records USING (VALUES {}) AS gone (w, c, k)"
    " WHERE workspace = w AND collection = c AND key = k"
)


def _up_to_size(page: str, max_size: int) -> str:
    return (
        "SELECT seq, text FROM ("
        "SELECT *, sum(octet_length(text)) OVER (ORDER BY seq) - octet_length(text) AS before"
        f" FROM ({page}) AS page) AS sized WHERE before <= {max_size:d} ORDER BY seq"
    )
