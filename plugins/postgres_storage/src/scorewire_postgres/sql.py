"""The core's SQL as PostgreSQL is to run it, with plans that do not depend on statistics.

Statistics are missing on a new or restored database, and know nothing of a workspace that is new.
The planner then takes `workspace = ?` to match next to nothing, and reads the whole workspace
through any index that starts with that column. Four rules leave it no such choice:

1. Only index scans and nested loops are allowed.
2. Each `CREATE INDEX` gets a collation of its own name for `workspace`, and `INDEXED BY` compares
   the workspace in that collation. No other index can serve that comparison. Without
   `INDEXED BY`, only the primary key can.
3. `workspace = ? AND column IN (?, ...)` on a primary key becomes a join on both columns.
4. A `CROSS JOIN` on `inner.workspace = outer.workspace` hides the outer column in an expression.
   Otherwise the planner infers `inner.workspace = ?`, and may look rows up by that alone.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any

from scorewire_postgres.values import literal

TIMEOUT_SECONDS = 30

_INDEX = re.compile(r"CREATE (?:UNIQUE )?INDEX (\w+) ON ")
_INDEXED_BY_KEY = re.compile(r" INDEXED BY sqlite_autoindex_\w+")
# Up to the first comparison of that table's workspace, under its alias if it has one. An index that
# SQLite lacks is named in a comment.
_INDEXED_BY = re.compile(
    r"( AS (\w+))?( /\*)? INDEXED BY (\w+)(.*?\b(?(2)\2\.)workspace) =", re.DOTALL
)
# Not a list of keys, since `key` comes first in its indexes.
_LIST = re.compile(
    r"\b((?:\w+\.)?workspace) = \? AND ([\w.]+)(?<!key) IN \((\?(?:[?, ]|\(SELECT [^()]*\))*)\)"
)
_JOINED = re.compile(r"\.workspace = \w+\.workspace")

_SETTINGS = {
    "search_path": "scorewire",
    "extra_float_digits": "3",
    "statement_timeout": f"{TIMEOUT_SECONDS}s",
    "jit": "off",
} | {f"enable_{step}": "off" for step in ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin")}
_SET = "SELECT " + ",".join(f"set_config('{n}','{value}',true)" for n, value in _SETTINGS.items())

# Before any other table, and before a snapshot is taken. A restore or an upgrade then cannot
# deadlock with the transaction, or swap the tables for ones that look empty to it.
HOLD_TABLES = "LOCK scorewire.events IN ACCESS SHARE MODE"
BEGIN_READING = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
    f"SET LOCAL statement_timeout = '{TIMEOUT_SECONDS}s';{HOLD_TABLES};{_SET}"
)
BEGIN_WRITING = (
    # READ COMMITTED, so that what follows a lock sees what its last holder committed.
    f"BEGIN ISOLATION LEVEL READ COMMITTED;{_SET},"
    # A frozen or vanished client must not keep its lock.
    "set_config('idle_in_transaction_session_timeout','15s',true),"
    "CASE current_setting('synchronous_commit')"
    " WHEN 'off' THEN set_config('synchronous_commit','on',true) END"
)


def take_lock(name: str) -> str:
    digest = sha256(f"scorewire/{name}".encode()).digest()
    return f"SELECT pg_advisory_xact_lock({int.from_bytes(digest[:8], signed=True)})"


def statement(sql: str, values: Sequence[Any]) -> str:
    return _template(sql) % tuple(map(literal, values))


def insertion(sql: str, row_literals: Sequence[str]) -> str:
    """`sql` is `INSERT INTO table VALUES {rows} ...`, and the rows have all of its columns."""
    start, _, end = sql.partition(" VALUES {rows}")
    table = start.removeprefix("INSERT INTO ")
    return f"{start} SELECT * FROM unnest(ARRAY[{','.join(row_literals)}]::{table}[]){end}"


def first_rows(query: str, max_bytes: int) -> str:
    """The rows gain a last column, the bytes before each."""
    return (
        "SELECT * FROM (SELECT *, sum(bytes::integer) OVER (ROWS UNBOUNDED PRECEDING) - bytes"
        f" AS bytes_before FROM ({query}) AS page) AS sized WHERE bytes_before < {max_bytes:d}"
    )


@lru_cache(maxsize=512)
def _template(sql: str) -> str:
    if index := _INDEX.match(sql):
        sql = sql.replace("workspace", f"workspace COLLATE {index[1]}")
        sql = f'CREATE COLLATION IF NOT EXISTS {index[1]} FROM "C";{sql}'
    sql, found = _INDEXED_BY_KEY.sub("", sql), 1
    while found:  # one may stand within the reach of another
        sql, found = _INDEXED_BY.subn(r"\1\3 \5 COLLATE \4 =", sql)
    sql = _LIST.sub(r"(\1, \2) IN (SELECT ?, unnest(ARRAY[\3]))", sql)
    if "CROSS JOIN" in sql:
        sql = _JOINED.sub(r"\g<0> || ''", sql)
    # Unlike `length`, this does not unpack the long texts that a page then leaves out.
    sql = re.sub(r"\blength(\([\w.]+\) AS bytes)", r"octet_length\1", sql)
    return sql.replace("%", "%%").replace("?", " %s")
