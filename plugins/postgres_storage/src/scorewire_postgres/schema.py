"""The tables, in a schema of their own, and creating them safely."""

from typing import Any

import psycopg

from scorewire import ERASED_FORMAT_VERSION, FORMAT_VERSION, StorageError
from scorewire_postgres.transaction import lock_id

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


def open_schema(connection: psycopg.Connection[Any], *, create: bool) -> None:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute("SET LOCAL statement_timeout = '30s'")
        # CREATE ... IF NOT EXISTS is not safe against another process that does the same.
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock_id("schema")])
        # One row of NULL for a schema without tables, and no row without the schema.
        tables = [
            name
            for (name,) in connection.execute(
                "SELECT relname FROM pg_namespace LEFT JOIN pg_class"
                " ON relnamespace = pg_namespace.oid WHERE nspname = 'scorewire'"
            )
        ]
        if any(tables):
            _check_format(connection, tables)
        elif not create:
            raise StorageError("there is no workspace in this PostgreSQL database; check the URL")
        else:
            if not tables:  # a role that was given the schema may lack the right to create one
                connection.execute("CREATE SCHEMA scorewire")
            connection.execute(_TABLES)


def _check_format(connection: psycopg.Connection[Any], tables: list[str]) -> None:
    found = "format" in tables and connection.execute("TABLE scorewire.format").fetchone()
    if not found:
        raise StorageError(
            "the schema 'scorewire' is not a Scorewire workspace; use another database"
        )
    if found[0] > FORMAT_VERSION and found[0] != ERASED_FORMAT_VERSION:
        raise StorageError(
            f"this database has format version {found[0]}, newer than this release's "
            f"{FORMAT_VERSION}; upgrade Scorewire"
        )
