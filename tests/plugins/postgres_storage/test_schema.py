"""Creating the schema, and changing it while older releases are running."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from scorewire import StorageError, open_workspace
from scorewire_postgres import PostgresStorage
from tests.support.samples import Review, give_reviews
from tests.support.waiting import wait_until

pytestmark = pytest.mark.service


def name_of(url):
    return url.rpartition("/")[2]


def test_the_tables_are_in_their_own_schema_and_a_newer_format_is_refused(postgres, database):
    open_workspace(database.replace("postgresql://", "postgres://")).close()
    schemas = "SELECT DISTINCT schemaname FROM pg_tables WHERE tableowner = 'app'"
    assert postgres.as_admin(schemas, name_of(database)) == [("scorewire",)]
    postgres.as_admin("UPDATE scorewire.format SET version = 3", name_of(database))
    with pytest.raises(StorageError, match=f"/{name_of(database)} has format version 3") as raised:
        open_workspace(database)
    assert "w0rd" not in str(raised.value)


def test_many_may_open_a_new_database_at_once(database):
    def give(number):
        with open_workspace(database, workspace_id=str(number)) as workspace:
            return workspace.give_sync(Review(rating=1), actor="a", session_id="s").seq

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(give, range(8))) == [1] * 8


def test_a_schema_that_is_not_ours_is_refused(database):
    with psycopg.connect(database) as connection:
        connection.execute("CREATE SCHEMA scorewire; CREATE TABLE scorewire.other (a int)")
    with pytest.raises(StorageError, match="not a Scorewire workspace"):
        open_workspace(database)


def test_an_encoding_that_cannot_hold_all_text_is_refused(postgres, database):
    name = f"{name_of(database)}_latin"
    postgres.as_admin(f"CREATE DATABASE {name} OWNER app ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(StorageError, match=r"LATIN1.*use a UTF-8 database"):
        open_workspace(f"{database}_latin")


async def test_a_role_that_may_not_create_schemas_can_be_given_one(postgres):
    url = postgres.new_database(owner="postgres")
    with pytest.raises(StorageError, match="permission denied"):
        open_workspace(url)
    postgres.as_admin("CREATE SCHEMA scorewire AUTHORIZATION app", name_of(url))
    with open_workspace(url) as workspace:
        assert len(await give_reviews(workspace, 1)) == 1


@pytest.fixture
def format_1(database):
    with psycopg.connect(database) as connection:
        connection.execute(
            "CREATE SCHEMA scorewire; SET search_path = scorewire;"
            "CREATE TABLE events (workspace text, seq bigint, text text);"
            "CREATE TABLE records (workspace text, collection text DEFAULT 1, key text DEFAULT 1);"
            "CREATE TABLE format AS SELECT 1 AS version;"
            f"ALTER DATABASE {name_of(database)} SET statement_timeout = '20s'"
        )
    with closing(PostgresStorage(database)) as storage:
        yield storage


@pytest.mark.parametrize("tables", [("events", "records"), ("records", "events")])
def test_a_change_waits_for_an_old_writer_and_shuts_out_the_next(
    postgres, database, format_1, tables
):
    name = "a\x010"

    def change():
        with format_1.changing_schema(2) as (t, version), psycopg.connect(database) as late:
            for table in tables:
                with pytest.raises(psycopg.errors.LockNotAvailable), late.transaction():
                    late.execute(f"LOCK scorewire.{table} IN ACCESS SHARE MODE NOWAIT")
            found = [
                t.query(f"SELECT workspace FROM {x} WHERE workspace = ?", name) for x in tables
            ]
            return version, found, t.query("SHOW statement_timeout")

    with ThreadPoolExecutor() as threads, psycopg.connect(database) as old:
        old.execute(f"INSERT INTO scorewire.{tables[0]} VALUES (%s)", [name])
        changing = threads.submit(change)
        wait_until(lambda: postgres.as_admin("SELECT 1 FROM pg_locks WHERE NOT granted"))
        old.execute(f"INSERT INTO scorewire.{tables[1]} VALUES (%s)", [name])
        old.commit()
        assert changing.result() == (1, [[(name,)]] * 2, [("0",)])
    assert format_1.format_version() == 2


def test_a_change_that_fails_leaves_the_format_as_it_was(format_1):
    def change():
        with format_1.changing_schema(2) as (t, _):
            t.execute("DROP TABLE records")
            t.query("TABLE records")

    with pytest.raises(StorageError, match="does not exist"):
        change()
    with format_1.transaction() as t:
        assert (format_1.format_version(), t.query("TABLE records")) == (1, [])
