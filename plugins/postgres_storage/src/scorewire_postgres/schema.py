"""The schema `scorewire`: its format version, and changing it while nobody else is in it."""

from collections.abc import Iterator
from contextlib import contextmanager

from scorewire import StorageError
from scorewire_postgres.pool import Pool
from scorewire_postgres.sql import BEGIN_WRITING, take_lock
from scorewire_postgres.transaction import Transaction, transaction
from scorewire_postgres.values import ESCAPED

# One row of NULL for a schema without tables, and no row without the schema.
_NAMES = (
    "SELECT relname FROM pg_namespace LEFT JOIN pg_class"
    " ON relnamespace = pg_namespace.oid WHERE nspname = 'scorewire'"
)
_BEGIN_CHANGING = (
    f"{BEGIN_WRITING};SET LOCAL statement_timeout = 0;SET LOCAL lock_timeout = 0;"
    f"SET LOCAL enable_hashjoin = on;{take_lock('schema')}"
)
# Format 1's first writers take its two tables in either order. Waiting for one while holding the
# other could deadlock, so this lets go and tries again.
_SHUT_OUT_FORMAT_1 = """
DO $$ BEGIN LOOP BEGIN
    LOCK events;
    PERFORM set_config('lock_timeout', '200ms', true);
    LOCK records;
    PERFORM set_config('lock_timeout', '0', true);
    EXIT;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN NULL;
END; END LOOP; END $$"""
_NAMES_IN_FORMAT_1 = {"events": ["workspace"], "records": ["workspace", "collection", "key"]}


def format_version(pool: Pool) -> int | None:
    with transaction(pool, BEGIN_WRITING, is_writer=False) as reading:
        return _version(reading, [name for (name,) in reading.query(_NAMES)])


@contextmanager
def changing_schema(pool: Pool, version: int) -> Iterator[tuple[Transaction, int | None]]:
    with transaction(pool, _BEGIN_CHANGING, is_writer=True) as changing:
        rows, [(encoding,)] = changing.queries((_NAMES, ()), ("SHOW server_encoding", ()))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StorageError(
                f"this database's encoding, {encoding}, cannot hold all text; use a UTF-8 "
                "database, and move any workspaces there with pg_dump --schema=scorewire"
            )
        names = [name for (name,) in rows]
        if not names:  # a role that was given the schema may lack the right to create one
            changing.execute("CREATE SCHEMA scorewire")
        if (found := _version(changing, names)) is None:
            changing.execute("CREATE TABLE format (version integer NOT NULL)")
            changing.execute("INSERT INTO format VALUES (?)", version)
        elif found in (1, 1001):
            changing.execute(_SHUT_OUT_FORMAT_1)
            _escape_names(changing)
        else:
            changing.execute("LOCK events")
        changing.query("SELECT")  # so that the locks are held before the caller begins
        yield changing, found
        changing.execute("UPDATE format SET version = ?", version)


def _version(reading: Transaction, names: list[str | None]) -> int | None:
    if not any(names):
        return None
    found = reading.query("TABLE format") if "format" in names else []
    if not found or not isinstance(version := found[0][0], int):
        raise StorageError(
            "the schema 'scorewire' is not a Scorewire workspace; use another database"
        )
    return version


def _escape_names(changing: Transaction) -> None:
    """Format 1 stored names unescaped, so a migration would not find some. Its JSON needs none."""
    for table, columns in _NAMES_IN_FORMAT_1.items():
        changes = ", ".join(f"{column} = {ESCAPED.format(column)}" for column in columns)
        changing.execute(
            f"UPDATE {table} SET {changes} WHERE strpos({' || '.join(columns)}, chr(1)) > 0"
        )
