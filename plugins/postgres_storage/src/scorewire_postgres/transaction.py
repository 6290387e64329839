"""The storage port's transaction, in SQL."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import psycopg

from scorewire import ERASED_FORMAT_VERSION, FORMAT_VERSION, Row

_ROWS = "SELECT key, text, due FROM scorewire.records WHERE workspace = %s AND collection = %s"
# Once stamped it matches no row, so it locks none.
_STAMP = (
    f"UPDATE scorewire.format SET version = {ERASED_FORMAT_VERSION}"
    f" WHERE version = {FORMAT_VERSION}"
)


def lock_id(*names: str) -> int:
    return int.from_bytes(
        sha256(json.dumps(["scorewire", *names]).encode()).digest()[:8], signed=True
    )


class PostgresTransaction:
    def __init__(self, connection: psycopg.Connection[Any], workspace: str, began: float) -> None:
        self._connection = connection
        self._workspace = workspace
        self._began = began

    def now(self) -> float:
        return self._began

    def head(self) -> int:
        query = "SELECT seq FROM scorewire.events WHERE workspace = %s ORDER BY seq DESC LIMIT 1"
        return next((int(seq) for (seq,) in self._run(query)), 0)

    def heads(self, workspaces: Sequence[str]) -> list[int]:
        found = self._connection.execute(
            "SELECT (SELECT max(seq) FROM scorewire.events WHERE workspace = w)"
            " FROM unnest(%b::text[]) AS w",
            [list(workspaces)],
        )
        return [seq or 0 for (seq,) in found]

    def append(self, events: Sequence[tuple[int, str]]) -> None:
        self._run(
            "INSERT INTO scorewire.events SELECT %s, * FROM unnest(%b::bigint[], %b::text[])",
            [seq for seq, _ in events],
            [text for _, text in events],
        )

    def events(self, after: int, limit: int, max_size: int) -> list[tuple[int, str]]:
        return self._run(
            "SELECT seq, text FROM ("
            "  SELECT *, sum(octet_length(text)) OVER (ORDER BY seq) - octet_length(text) AS before"
            "  FROM (SELECT seq, text FROM scorewire.events"
            "        WHERE workspace = %s AND seq > %s ORDER BY seq LIMIT %s) AS page"
            ") AS sized WHERE before <= %s ORDER BY seq",
            after,
            limit,
            max_size,
        ).fetchall()

    def events_at(self, seqs: Sequence[int], max_size: int) -> list[tuple[int, str]]:
        return self._run(
            "SELECT seq, text FROM ("
            "  SELECT *, sum(octet_length(text)) OVER (ORDER BY seq) - octet_length(text) AS before"
            "  FROM scorewire.events WHERE workspace = %s AND seq = ANY(%b::bigint[])"
            ") AS sized WHERE before <= %s ORDER BY seq",
            list(seqs),
            max_size,
        ).fetchall()

    def replace_events(self, events: Sequence[tuple[int, str]]) -> None:
        self._connection.execute(_STAMP)
        self._run(
            "UPDATE scorewire.events SET text = new.text FROM (SELECT %s::text AS w) AS scope,"
            " unnest(%b::bigint[], %b::text[]) AS new (seq, text)"
            " WHERE workspace = w AND events.seq = new.seq",
            [seq for seq, _ in events],
            [text for _, text in events],
        )

    def drop_events(self, seqs: Sequence[int]) -> None:
        self._connection.execute(_STAMP)
        self._run(
            "DELETE FROM scorewire.events WHERE workspace = %s AND seq = ANY(%b::bigint[])",
            list(seqs),
        )

    def get(self, collection: str, keys: Sequence[str]) -> dict[str, Row]:
        if len(keys) == 1:
            found = self._run(f"{_ROWS} AND key = %s", collection, keys[0])
        else:
            # With `key = ANY(...)` and stale statistics, the planner reads the whole collection.
            found = self._run(
                f"SELECT found.* FROM (SELECT %s::text AS w, %s::text AS c) AS scope,"
                f" unnest(%b::text[]) AS wanted, LATERAL ({_ROWS % ('w', 'c')}"
                " AND key = wanted LIMIT 1) AS found",
                collection,
                list(keys),
            )
        return {row[0]: Row(*row) for row in found}

    def put(self, collection: str, rows: Sequence[Row]) -> None:
        self._run(
            "INSERT INTO scorewire.records"
            " SELECT %s, %s, * FROM unnest(%b::text[], %b::text[], %b::float8[])"
            " ON CONFLICT (workspace, collection, key)"
            " DO UPDATE SET text = excluded.text, due = excluded.due",
            collection,
            [row.key for row in rows],
            [row.text for row in rows],
            [row.due for row in rows],
        )

    def remove(self, collection: str, keys: Sequence[str]) -> None:
        self._run(
            "DELETE FROM scorewire.records"
            " WHERE workspace = %s AND collection = %s AND key = ANY(%b::text[])",
            collection,
            list(keys),
        )

    def scan(self, collection: str, after: str, limit: int) -> list[Row]:
        found = self._run(f"{_ROWS} AND key > %s ORDER BY key LIMIT %s", collection, after, limit)
        return [Row(*row) for row in found]

    def earliest(self, collection: str, limit: int) -> list[Row]:
        found = self._run(f"{_ROWS} AND due IS NOT NULL ORDER BY due LIMIT %s", collection, limit)
        return [Row(*row) for row in found]

    def count(self, collection: str) -> int:
        query = "SELECT count(*) FROM scorewire.records WHERE workspace = %s AND collection = %s"
        return int(self._run(query, collection).fetchall()[0][0])

    def collections(self) -> list[str]:
        query = "SELECT DISTINCT collection FROM scorewire.records WHERE workspace = %s"
        return [name for (name,) in self._run(query)]

    def _run(self, query: str, *values: object) -> psycopg.Cursor[Any]:
        return self._connection.execute(query, (self._workspace, *values))
