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
        "pgbouncer=true&schema=public&encoding=utf8",
        "sslmode=prefer&supa=base-pooler.x",
        "workaround=supabase-pooler.vercel&",
        "ssl=prefer&prepared_statement_cache_size=0",
        "ssl=false&currentSchema=scorewire",
        "options=-c%20work_mem%3D8MB&pgbouncer=true",
    )
    for url in urls + [f"{database}?{query}" for query in queries]:
        open_workspace(url, create=False).close()


@pytest.mark.service
@pytest.mark.parametrize("query", ["ssl=true", "ssl=require", "sslmode=no-verify"])
def test_another_drivers_demand_for_encryption_is_kept(database, query):
    with pytest.raises(StorageError, match="SSL was required"):
        open_workspace(f"{database}?{query}")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("sslmode=require&sslaccept=strict", "'sslaccept'.*sslmode=verify-full"),
        ("sslaccept=accept_invalid_certs", "'sslaccept'.*sslmode=require"),
        ("sslidentity=client.p12", "'sslidentity'.*libpq's parameters"),
        ("pgbouncer=true&sslmod=require", "'sslmod'.*sslmode="),
        ("ssl=verify-full&sslmode=require", "sslmode twice.*keep one"),
        ("sslmode=verify-full&ssl=true", "sslmode twice.*keep one"),
        ("dbname=a&%64bname=b", "dbname twice.*keep one"),
        ("schema=staging", "'schema'.*workspace_id"),
        ("password=hunter2&schema=staging", "'schema'.*workspace_id"),
        ("currentSchema=staging", "'currentSchema'.*workspace_id"),
        ("search_path=staging", "'search_path'.*workspace_id"),
        ("options=-csearch_path%3Dstaging,public", "search_path.*workspace_id"),
        ("options=--search-path%3Dpublic_b", "search_path.*workspace_id"),
        ("connection_limit=1", "'connection_limit'.*PgBouncer"),
        ("socket_timeout=1", "'socket_timeout'.*correct or remove"),
    ],
)
def test_a_parameter_that_would_not_be_honoured_is_refused_with_its_cure(query, message):
    with pytest.raises(StorageError, match=message):
        open_workspace(f"postgresql://app@127.0.0.1:{free_port()}/db?{query}")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("app:hunter2@{host}/db", "refused"),
        ("app@{host}/db?password=hunter2", "refused"),
        ("app:a?hunter2=b@{host}/db?pgbouncer=true", "refused"),
        ("app:hunter2%zz@{host}/db", "percent-encoded"),
        ("app:a@hunter2@{host}/db", "percent-encoded"),
        ("{host}/hunter2@127.0.0.1/db", "percent-encoded"),
        ("app:a/b?hunter2=c@{host}/db", "percent-encoded"),
        ("app@{host}/db?password=a&hunter2=b", "percent-encoded"),
    ],
)
def test_an_unusable_url_is_explained_without_its_password(rest, message):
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
