"""The storage port's optional protocols."""

from contextlib import suppress

import psycopg
import pytest

from scorewire import ERASED_FORMAT_VERSION, FORMAT_VERSION, StorageError, open_workspace
from scorewire_postgres import PostgresStorage
from tests.support.postgres import PASSWORD

pytestmark = pytest.mark.service

EVENTS = [(1, "one"), (2, "two"), (3, "three")]
ERASURES = [("replace_events", [(2, "stub"), (9, "absent")]), ("drop_events", [2, 9])]


@pytest.fixture(autouse=True)
def two_logs(storage):
    for workspace_id in "ab":
        with storage.transaction(workspace_id, "log") as transaction:
            transaction.append(EVENTS)


def events_of(storage, workspace_id):
    with storage.transaction(workspace_id) as transaction:
        return transaction.events(0, 10, 1000)


def version_of(database):
    with psycopg.connect(database) as connection:
        return connection.execute("TABLE scorewire.format").fetchone()[0]


def test_events_are_replaced_and_dropped_in_their_own_workspace_alone(storage):
    with storage.transaction("a", "log") as transaction:
        transaction.replace_events([(2, "stub"), (9, "absent")])
        transaction.drop_events([3, 8])
        assert transaction.head() == 2
    storage.scrub()
    assert events_of(storage, "a") == [(1, "one"), (2, "stub")]
    assert events_of(storage, "b") == EVENTS


@pytest.mark.parametrize(("method", "argument"), ERASURES)
@pytest.mark.parametrize("commits", [True, False])
def test_the_stamp_is_part_of_the_erasure(storage, database, method, argument, commits):
    with suppress(InterruptedError), storage.transaction("a", "log") as transaction:
        getattr(transaction, method)(argument)
        assert transaction.events(0, 10, 1000) != EVENTS
        if not commits:
            raise InterruptedError
    assert version_of(database) == (ERASED_FORMAT_VERSION if commits else FORMAT_VERSION)
    open_workspace(database).close()


def test_workspaces_erase_side_by_side_once_it_is_stamped(storage):
    with storage.transaction("a", "log") as transaction:
        transaction.drop_events([1])
    with storage.transaction("a", "log") as slow:
        slow.drop_events([2])
        assert slow.events(0, 10, 1000) == [(3, "three")]
        with storage.transaction("b", "log") as quick:
            quick.drop_events([1, 2, 3])
        assert events_of(storage, "b") == []


def test_a_format_after_the_erased_one_is_refused(database):
    with psycopg.connect(database) as connection:
        connection.execute("UPDATE scorewire.format SET version = 1002")
    with pytest.raises(StorageError, match="format version 1002, newer than this release's 1;"):
        open_workspace(database)


def test_scattered_events_come_in_order_up_to_a_size(storage):
    with storage.transaction("a") as transaction:
        assert transaction.events_at([3, 9, 1, 3], 1000) == [(1, "one"), (3, "three")]
        assert transaction.events_at([3, 2, 1], 3) == EVENTS[:2]
        assert transaction.events_at([3, 2, 1], 2) == EVENTS[:1]
        assert transaction.events_at([], 1000) == []


def test_heads_come_in_the_order_asked(storage):
    with storage.prefetching_transaction("b", "log", {}) as transaction:
        transaction.append([(transaction.head() + 1, "four")])
    assert storage.heads(["b", "new", "a", "b"]) == [4, 0, 3, 4]
    assert storage.heads([]) == []


def test_a_location_tells_databases_apart_and_shows_no_password(postgres, storage, database):
    assert len({storage.location, PostgresStorage(database).location}) == 1
    assert storage.location != PostgresStorage(postgres.new_database()).location
    assert PASSWORD[-8:] not in repr(storage.location)
