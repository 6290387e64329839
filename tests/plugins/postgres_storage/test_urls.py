"""URLs as frameworks and hosting providers write them."""

import socket
import traceback

import pytest

from scorewire import StorageError, open_workspace
from tests.support.server import free_port


@pytest.mark.service
def test_a_url_for_another_driver_reaches_the_same_database(storage, database):
    drivers = "psycopg", "psycopg2", "asyncpg", "pg8000", "psycopg_async", "psycopg2cffi"
    urls = [database.replace("://", f"+{driver}://") for driver in drivers]
    urls.append(database.replace("postgresql://", "postgres+psycopg://"))
    queries = (
        "pgbouncer=true",
        "pgbouncer=true&connection_limit=1&pool_timeout=0&schema=public",
        "sslmode=prefer&supa=base-pooler.x",
        "workaround=supabase-pooler.vercel&",
        "ssl=prefer&prepared_statement_cache_size=0",
        "ssl=false&pool_max_conns=10",
        "options=-c%20work_mem%3D8MB&pgbouncer=true",
    )
    for url in urls + [f"{database}?{query}" for query in queries]:
        open_workspace(url, create=False).close()


@pytest.mark.service
@pytest.mark.parametrize(
    "query", ["ssl=true", "ssl=require", "sslmode=no-verify", "sslaccept=strict&pgbouncer=true"]
)
def test_another_drivers_demand_for_encryption_is_kept(database, query):
    with pytest.raises(StorageError, match="SSL was required"):
        open_workspace(f"{database}?{query}")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("app:hunter2@{host}/db?pgbouncer=true&sslmod=require", "'sslmod'.*correct or remove"),
        ("app:a?hunter2=b@{host}/db?pgbouncer=true", "refused"),
        ("app:a/b?hunter2=c@{host}/db", "percent-encoded"),
        ("app@{host}/db?password=a&hunter2=b", "percent-encoded"),
    ],
)
def test_an_unknown_parameter_is_named_unless_it_may_be_part_of_a_password(rest, message):
    url = "postgresql+psycopg://" + rest.format(host=f"127.0.0.1:{free_port()}")
    with pytest.raises(StorageError, match=message) as raised:
        open_workspace(url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.service
@pytest.mark.parametrize(("query", "seconds"), [("", 2), ("?connect_timeout=3", 3)])
def test_the_urls_timeout_comes_first_and_then_the_environments(monkeypatch, query, seconds):
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "2")
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(StorageError, match=f"no answer .* in {seconds} s"),
    ):
        open_workspace(f"postgresql://app@127.0.0.1:{silent.getsockname()[1]}/db{query}")
