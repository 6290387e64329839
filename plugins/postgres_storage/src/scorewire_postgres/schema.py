"""The tables, in a schema of their own, and creating them safely."""

from scorewire import ERASED_FORMAT_VERSION, FORMAT_VERSION, StorageError
from scorewire_postgres.pool import Pool
from scorewire_postgres.session import Session
from scorewire_postgres.sql import begin_locked
from scorewire_postgres.wire import rows_of

_TABLES = f"""
CREATE TABLE scorewire.events (
    workspace text COLLATE "C" NOT NULL, seq bigint NOT NULL, text text NOT NULL,
    PRIMARY KEY (workspace, seq));
CREATE TABLE scorewire.records (
    workspace text COLLATE "C" NOT NULL, collection text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL, text text NOT NULL, due double precision,
    PRIMARY KEY (workspace, collection, key));
CREATE INDEX records_due ON scorewire.records (workspace, collection, due) WHERE due IS NOT NULL;
CREATE TABLE scorewire.format (version integer NOT NULL);
INSERT INTO scorewire.format VALUES ({FORMAT_VERSION});
"""
# One row of NULL for a schema without tables, and no row without the schema.
_NAMES = (
    "SELECT relname FROM pg_namespace LEFT JOIN pg_class"
    " ON relnamespace = pg_namespace.oid WHERE nspname = 'scorewire'"
)


def open_schema(pool: Pool, *, create: bool) -> None:
    # CREATE ... IF NOT EXISTS is not safe against another process that does the same.
    with Session(pool, begin_locked("schema")) as session:
        tables = [name for (name,) in rows_of(*session.ask(_NAMES))]
        if any(tables):
            _check_format(session, tables)
        elif not create:
            raise StorageError("there is no workspace in this PostgreSQL database; check the URL")
        elif tables:  # a role that was given the schema may lack the right to create one
            session.commit(_TABLES)
        else:
            session.commit("CREATE SCHEMA scorewire", _TABLES)


def _check_format(session: Session, tables: list[str]) -> None:
    found = rows_of(*session.ask("TABLE scorewire.format")) if "format" in tables else []
    if not found or not isinstance(version := found[0][0], int):
        raise StorageError(
            "the schema 'scorewire' is not a Scorewire workspace; use another database"
        )
    if version > FORMAT_VERSION and version != ERASED_FORMAT_VERSION:
        raise StorageError(
            f"this database has format version {version}, newer than this release's "
            f"{FORMAT_VERSION}; upgrade Scorewire"
        )
