"""The database goes back in time under a client that stays open."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scorewire import StorageError
from tests.plugins.postgres_storage.log import append, head, heads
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


def test_busy_clients_see_the_old_tables_or_the_new_and_never_an_error(storage, database):
    append(storage)
    backup, over = dump(database), threading.Event()

    def read():
        while not over.is_set():
            with storage.transaction() as t:
                assert t.query("TABLE format") == [(2,)]
                assert head(t) > 0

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
        assert (heads(distant, "w"), append(distant)) == ([1], 2)


def test_connections_to_a_server_that_turned_read_only_are_not_kept(postgres, database, storage):
    name = database.rpartition("/")[2]
    postgres.as_admin(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    storage.close()
    with storage.transaction("one") as one, storage.transaction("two") as two:
        assert (head(one), head(two)) == (0, 0)
        postgres.as_admin(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    with pytest.raises(StorageError, match="read-only"):
        append(storage)
    assert append(storage) == 1
