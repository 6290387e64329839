"""Python's values as SQL literals, and a result's rows as Python's values.

Values go as literals, so that one message can hold many statements. With bound parameters each
statement is several messages, and the server times out no client that goes silent between two of
them: it would keep its lock for hours.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from psycopg import postgres
from psycopg.adapt import Transformer
from psycopg.pq.abc import PGresult

# PostgreSQL's text holds no NUL. That is stored as U+0001 and "0", and U+0001 as itself and "1".
_ESCAPE, _STORED_NUL, _STORED_ESCAPE = "\x01", "\x010", "\x011"
_TEXT, _NUMERIC = postgres.types["text"].oid, postgres.types["numeric"].oid

# SQL around a column `{0}`. The view shows U+FFFD for NUL, which jsonb refuses too.
ESCAPED = "replace({0}, chr(1), chr(1) || '1')"
SHOWN = "replace(replace({0}, chr(1) || '0', '\ufffd'), chr(1) || '1', chr(1))"
SHOWN_JSON = r"replace(replace({0}, $$\\$$, $$\u005c$$), $$\u0000$$, " "'\ufffd')::jsonb"


def literal(value: Any) -> str:
    """It means the same whatever the server's settings, given that the client's text is UTF-8."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        text = value.replace(_ESCAPE, _STORED_ESCAPE).replace("\0", _STORED_NUL)
        if "$" not in text:  # the usual case, in which neither side has anything to escape
            return f"$${text}$$"
        return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, float):
        return f"'{float(value)!r}'::float8"
    return rf"$$\x{value.hex()}$$::bytea"


def row_literal(row: Sequence[Any]) -> str:
    """A whole row as one literal. The server inserts it in half the time of a list of values."""
    fields = [
        ""
        if value is None
        else '"' + value.replace("\\", "\\\\").replace('"', '""') + '"'
        if isinstance(value, str)
        else r"\\x" + value.hex()
        if type(value) is bytes
        else f"{value + 0}"  # the sum makes a plain number of a bool or an enum
        for value in row
    ]
    return literal(f"({','.join(fields)})")


def rows_of(result: PGresult) -> list[Any]:
    """Tuples of the values that SQLite would give."""
    if not result.ntuples:
        return []
    transformer = Transformer()
    transformer.set_pgresult(result)
    rows: list[Any] = transformer.load_rows(0, result.ntuples, tuple)
    for column in range(result.nfields):
        kind, values = result.ftype(column), map(itemgetter(column), rows)
        if kind == _TEXT and _ESCAPE in "".join(filter(None, values)):
            convert = _unescaped
        elif kind == _NUMERIC:  # a sum of whole numbers
            convert = _plain_number
        else:
            continue
        rows = [(*row[:column], convert(row[column]), *row[column + 1 :]) for row in rows]
    return rows


def _unescaped(value: Any) -> Any:
    return value and value.replace(_STORED_NUL, "\0").replace(_STORED_ESCAPE, _ESCAPE)


def _plain_number(value: Any) -> Any:
    return None if value is None else float(value) if value % 1 else int(value)
