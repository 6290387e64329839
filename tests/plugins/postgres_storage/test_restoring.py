"""The database goes back in time under a client that stays open."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from scorewire import ERASED_FORMAT_VERSION, Row, StorageError
from tests.support.postgres import Postgres, dump, restore
from tests.support.samples import give_reviews

pytestmark = pytest.mark.service


async def test_a_dump_is_restored_under_an_open_workspace(workspace, database):
    await give_reviews(workspace, 2)
    backup = dump(database)
    await give_reviews(workspace, 3, start=2)
    restore(database, backup)
    assert await workspace.head_seq() == 2
    await give_reviews(workspace, 1, start=4)
    assert await workspace.head_seq() == 3


def append(storage):
    with storage.prefetching_transaction("w", "log", {"a": ["last"]}) as t:
        seq = t.head() + 1
        t.append([(seq, "text")])
        t.put("a", [Row("last", str(seq))])
    return seq


def test_busy_clients_see_the_old_tables_or_the_new_and_never_an_error(storage, database):
    append(storage)
    backup, over = dump(database), threading.Event()

    def read():
        while not over.is_set():
            with storage.transaction("w") as t:
                assert t.get("a", ["last"])["last"].text == str(t.head())

    def write():
        while not over.is_set():
            assert append(storage) > 1

    with ThreadPoolExecutor() as threads:
        clients = [threads.submit(client) for client in (read, read, write, write)]
        try:
            for _ in range(5):
                restore(database, backup)
        finally:
            over.set()
    for client in clients:
        client.result()


def test_a_restored_database_is_stamped_again(storage, database):
    backup = dump(database)
    for _ in range(2):
        restore(database, backup)
        with storage.transaction("w", "log") as t:
            t.drop_events([1])
        with psycopg.connect(database) as connection:
            assert connection.execute("TABLE scorewire.format").fetchall() == [
                (ERASED_FORMAT_VERSION,)
            ]


def test_after_a_failover_to_a_server_that_lags_nothing_is_remembered(database, proxy, distant):
    append(distant)
    lagging = dump(database)
    assert (append(distant), append(distant)) == (2, 3)
    with Postgres() as standby:
        name = database.rpartition("/")[2]
        standby.as_admin(f"CREATE DATABASE {name} OWNER app")
        url = f"{standby.new_database().rpartition('/')[0]}/{name}"
        restore(url, lagging)
        proxy.point_at(url)
        proxy.cut()
        assert (distant.heads(["w"]), append(distant)) == ([1], 2)


def test_connections_to_a_server_that_turned_read_only_are_not_kept(postgres, database, storage):
    name = database.rpartition("/")[2]
    postgres.as_admin(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    storage.close()
    with storage.transaction("one", "log"), storage.transaction("two", "log"):
        postgres.as_admin(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    with pytest.raises(StorageError, match="read-only"):
        append(storage)
    assert append(storage) == 1
