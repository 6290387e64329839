"""Reads come early and writes go late, and no caller can tell."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scorewire import Row, StorageError, open_workspace
from scorewire_postgres import PostgresStorage
from tests.support.proxy import Proxy
from tests.support.samples import Review
from tests.support.waiting import wait_until

pytestmark = pytest.mark.service


def give(storage, keys):
    with storage.prefetching_transaction("w", "log", {"a": keys, "b": keys, "c": []}) as t:
        assert t.now() == pytest.approx(time.time(), abs=60)
        head = t.head()
        found = t.get("a", keys) | t.get("b", keys[:1]) | t.get("c", [])
        t.append([(head + n, key) for n, key in enumerate(keys, 1)])
        for collection in "ab":
            t.put(collection, [Row(key, "text") for key in keys])
        t.put("c", [])
        t.remove("c", [])
    return head, found


@pytest.mark.parametrize("givers", [1, 200])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_prefetched_write_takes_two_round_trips(postgres, database, storage, givers, pooled):
    keys = [f"key-{n}" for n in range(givers)]
    with (
        postgres.pgbouncer(database) as bouncer,
        Proxy(bouncer if pooled else database, round_trip=0.05) as proxy,
        closing(PostgresStorage(proxy.url)) as distant,
    ):
        assert give(distant, keys) == (0, {})
        proxy.round_trips = 0
        assert give(distant, keys) == (givers, {key: Row(key, "text") for key in keys})
        assert proxy.round_trips == 2


def test_a_give_takes_at_most_three_round_trips(proxy):
    with open_workspace(proxy.url) as workspace:
        workspace.give_sync(Review(rating=1), actor="a", session_id="first")
        proxy.round_trips = 0
        workspace.give_sync(Review(rating=1), actor="a", session_id="second")
        assert proxy.round_trips <= 3


def test_a_mirrors_transaction_pays_for_its_lock_its_gets_and_its_commit(proxy, distant):
    proxy.round_trips = 0
    with distant.transaction("w", "cursor") as t:
        t.get("a", ["k"])
        t.get("b", ["k"])
        t.head()
        t.put("a", [Row("k", "text")])
        t.remove("b", ["k"])
    assert proxy.round_trips == 4


def test_a_reader_waits_for_neither_begin_nor_commit(postgres, proxy, distant):
    proxy.round_trips = 0
    with distant.transaction("w") as t:
        assert (t.get("a", []), proxy.round_trips) == ({}, 0)
        assert (t.get("a", ["k"]), t.head(), t.now() > 0) == ({}, 0, True)
        assert proxy.round_trips == 1
        proxy.go_silent(requests=False)
    unfinished = "SELECT 1 FROM pg_stat_activity WHERE usename = 'app' AND state <> 'idle'"
    wait_until(lambda: not postgres.as_admin(unfinished))
    proxy.resume()
    proxy.round_trips = 0
    assert distant.heads(["w", "x"]) == [0, 0]
    assert (proxy.round_trips, proxy.connections) == (1, 1)


def test_a_writer_returns_only_once_its_commit_is_confirmed(proxy, distant, storage):
    def write():
        with distant.transaction("w", "log") as t:
            t.append([(1, "text")])
            proxy.go_silent(requests=False)

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(write)
        wait_until(lambda: storage.heads(["w"]) == [1])
        assert not writing.done()
        proxy.resume()
        writing.result()


def test_a_head_is_never_older_than_the_rows_read_before_it(storage):
    with storage.transaction("w", "cursor") as mirror:
        give(storage, ["k"])
        assert (list(mirror.get("a", ["k"])), mirror.head()) == (["k"], 1)


def test_a_large_write_is_sent_as_it_goes_and_is_still_all_or_nothing(proxy, distant):
    rows = [Row(f"{n:05}", "x" * 500) for n in range(12_000)]
    for commits in False, True:
        with suppress(InterruptedError), distant.transaction("w", "log") as t:
            proxy.round_trips = 0
            t.put("a", rows)
            assert proxy.round_trips >= 5
            if not commits:
                raise InterruptedError
        keys = [row.key for row in rows]
        with distant.prefetching_transaction("w", "log", {"a": keys}) as t:
            assert t.get("a", keys) == {row.key: row for row in rows if commits}


@pytest.mark.parametrize("bad", [(1, "same seq"), (2, "a\0'); --"), (2, "\ud800")])
def test_a_failure_that_the_caller_swallows_still_fails_the_commit(storage, bad):
    def write():
        with storage.transaction("w", "log") as t:
            t.append([(1, "good"), bad])
            with pytest.raises(StorageError, match=r"duplicate|NUL|Unicode"):
                t.count("a")
            t.put("a", [Row("k", "text")])

    with pytest.raises(StorageError, match="has failed"):
        write()
    with storage.transaction("w") as t:
        assert (t.head(), t.count("a")) == (0, 0)


def test_a_reader_may_not_write_or_outlive_its_block(storage):
    with storage.transaction("w") as t, pytest.raises(StorageError, match="read-only"):
        t.put("a", [Row("k", "text")])
    with pytest.raises(StorageError, match="ended"):
        t.count("a")


KEYS = st.lists(st.sampled_from("klm"), unique=True)
STEPS = st.tuples(st.sampled_from(["put", "remove", "get", "scan"]), st.sampled_from("ab"), KEYS)


def test_reads_see_the_writes_before_them(storage):
    texts, held = map(str, itertools.count()), {"a": {}, "b": {}}

    @given(KEYS, st.lists(STEPS, max_size=12))
    def check(prefetched, steps):
        with storage.prefetching_transaction("w", "log", {"a": prefetched}) as t:
            for step, collection, keys in steps:
                rows = held[collection]
                if step == "put":
                    rows.update({key: Row(key, next(texts), 0.1) for key in keys})
                    t.put(collection, [rows[key] for key in keys])
                elif step == "remove":
                    t.remove(collection, keys)
                    held[collection] = {key: rows[key] for key in rows if key not in keys}
                elif step == "get":
                    assert t.get(collection, keys) == {k: rows[k] for k in keys if k in rows}
                else:
                    assert t.scan(collection, "", 9) == sorted(rows.values())

    check()


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_text_stays_text_whatever_the_servers_settings(database, conforming):
    with psycopg.connect(database) as connection:
        alter = f"ALTER DATABASE {connection.info.dbname} SET"
        connection.execute(f"{alter} standard_conforming_strings = {conforming}")
        connection.execute(f"{alter} backslash_quote = off; {alter} extra_float_digits = 0")
    numbers = itertools.count()
    pieces = st.sampled_from([*"'\"\\{}%$;,\n\ré😀", "--", "/*", "%s", "\\x00", "NULL", "E'"])

    @settings(max_examples=40)
    @given(st.lists(pieces).map("".join), st.floats(allow_nan=False))
    @example("\\'); DROP SCHEMA scorewire CASCADE; --", 0.1 + 0.2)
    def check(text, due):
        name, row = f"{text}{next(numbers)}", Row(f"k{text}", text, due)
        with storage.prefetching_transaction(name, text, {text: [row.key]}) as t:
            t.append([(1, text), (2, "old")])
            t.replace_events([(2, text)])
            t.put(text, [row, Row(text, "gone")])
            t.remove(text, [text])
        with storage.transaction(name) as t:
            assert t.events(0, 9, 9999) == [(1, text), (2, text)]
            assert t.get(text, [row.key, text]) == {row.key: row}
            assert t.scan(text, "", 9) == t.earliest(text, 9) == [row]
            assert (t.collections(), t.count(text), t.scan(text, row.key, 9)) == ([text], 1, [])
        assert storage.heads([name]) == [2]

    with closing(PostgresStorage(database)) as storage:
        storage.open(create=True)
        check()
