"""Few round trips, and values that come back as they went in."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scorewire import StorageError, open_workspace
from scorewire_postgres import PostgresStorage
from tests.plugins.postgres_storage.log import add, append, head, heads
from tests.support.proxy import Proxy
from tests.support.samples import Review, many_scores
from tests.support.waiting import wait_until

pytestmark = pytest.mark.service


@pytest.mark.parametrize("pooled", [False, True])
def test_a_give_an_edit_and_a_record_each_take_two_round_trips(postgres, database, pooled):
    with (
        postgres.pgbouncer(database) as bouncer,
        Proxy(bouncer if pooled else database, round_trip=0.05) as proxy,
        open_workspace(proxy.url) as workspace,
    ):
        workspace.give_sync(Review(rating=1), actor="a", session_id="first")
        for write in (
            lambda: workspace.give_sync(Review(rating=1), actor="a", session_id="second"),
            lambda: workspace.give_sync(Review(rating=2), actor="a", session_id="second"),
            lambda: workspace.record_sync(many_scores(100)),
        ):
            proxy.round_trips = 0
            write()
            assert proxy.round_trips == 2


def test_a_reader_waits_for_neither_begin_nor_commit(postgres, proxy, distant):
    append(distant)
    proxy.round_trips = 0
    with distant.transaction() as t:
        assert t.queries() == []
        assert t.queries(("SELECT ?", [1]), ("SELECT ?", [2])) == [[(1,)], [(2,)]]
        assert t.now() == pytest.approx(time.time(), abs=30)
        assert proxy.round_trips == 1
        proxy.go_silent(requests=False)
    unfinished = "SELECT 1 FROM pg_stat_activity WHERE usename = 'app' AND state <> 'idle'"
    wait_until(lambda: not postgres.as_admin(unfinished))
    proxy.resume()
    assert (heads(distant, "w"), proxy.connections) == ([1], 1)


def test_a_writer_returns_only_once_its_commit_is_confirmed(proxy, distant, storage):
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(
            append, distant, before_commit=lambda: proxy.go_silent(requests=False)
        )
        wait_until(lambda: heads(storage, "w") == [1])
        assert not writing.done()
        proxy.resume()
        writing.result()


def test_a_write_without_a_read_is_not_made_twice_when_its_reply_is_lost(postgres, proxy, distant):
    def write():
        with distant.transaction("w") as t:
            t.execute("INSERT INTO format VALUES (2)")

    def count():
        return len(postgres.as_admin("TABLE scorewire.format", proxy.url.rpartition("/")[2]))

    heads(distant, "w")
    append(distant)
    proxy.go_silent(requests=False)
    with ThreadPoolExecutor() as threads:
        writing = threads.submit(write)
        locked = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
        wait_until(lambda: count() > 1 or postgres.as_admin(locked))
        proxy.cut()
        proxy.resume()
        writing.result()
    assert count() == 2


def test_a_large_write_is_sent_as_it_goes_and_is_still_all_or_nothing(proxy, distant):
    for commits in False, True:
        with suppress(InterruptedError), distant.transaction("w") as t:
            proxy.round_trips = 0
            add(t, [])
            add(t, range(1, 12_001), text="x" * 500)
            assert proxy.round_trips >= 5
            assert head(t) == 12_000
            if not commits:
                raise InterruptedError
        assert heads(distant, "w") == [12_000 * commits]


@pytest.mark.parametrize(("seq", "text"), [(1, "same seq"), (2, "\ud800")])
def test_a_failure_that_the_caller_swallows_still_fails_the_commit(storage, seq, text):
    def write():
        with storage.transaction("w") as t:
            add(t, [1])
            add(t, [seq], text=text)
            with pytest.raises(StorageError, match=r"duplicate|Unicode"):
                head(t)

    with pytest.raises(StorageError, match="has failed"):
        write()
    assert heads(storage, "w") == [0]


def test_a_reader_may_not_write_or_outlive_its_block(storage):
    with pytest.raises(StorageError, match="read-only"), storage.transaction() as t:
        add(t, [1])
    with pytest.raises(StorageError, match="ended"):
        head(t)


def test_a_page_ends_with_the_row_that_reaches_its_size(storage):
    with storage.transaction("w") as t:
        add(t, range(1, 10), text="four")
        sql = "SELECT seq, length(envelope) AS bytes FROM events WHERE workspace = ? ORDER BY seq"
        assert t.page(sql, "w", max_bytes=1) == [(1, 4)]
        assert t.page(sql, "w", max_bytes=8) == [(1, 4), (2, 4)]
        assert len(t.page(sql, "w", max_bytes=2**62)) == 9


def test_numbers_come_whole_and_sums_are_plain(storage):
    with storage.transaction() as t:
        for count in 0, 3, 100_000:
            assert list(t.numbers("SELECT generate_series(1, ?)", count)) == [*range(1, count + 1)]
        assert repr(t.query("SELECT sum(?), 1-?, 7 % 4", 2**40, -1)) == repr([(2**40, 2, 3)])


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_values_come_back_as_given_whatever_the_servers_settings(database, conforming):
    with psycopg.connect(database) as connection:
        alter = f"ALTER DATABASE {connection.info.dbname} SET"
        connection.execute(f"{alter} standard_conforming_strings = {conforming}")
        connection.execute(f"{alter} backslash_quote = off; {alter} extra_float_digits = 0")
        connection.execute(f"{alter} bytea_output = escape; {alter} search_path = ''")
    parts = st.sampled_from([*"'\"\\{}%$?;,() \n\ré😀01\0\x01", "--", "/*", "%s", "NULL", "{rows}"])
    numbers = st.integers(-(2**63), 2**63 - 1)

    @settings(max_examples=60)
    @given(st.lists(parts).map("".join), st.floats(allow_nan=False), numbers, st.binary())
    @example("\\'); DROP SCHEMA scorewire CASCADE; --\x010\0", 0.1 + 0.2, -(2**63), b"\0$$\\")
    def check(text, fraction, number, data):
        with storage.transaction(text) as t:
            t.insert("INSERT INTO events VALUES {rows}", [(text, number, fraction, "", None, text)])
            assert t.query(
                "DELETE FROM events WHERE workspace = ? AND seq IN (?) RETURNING *, ?",
                text,
                number,
                data,
            ) == [(text, number, fraction, "", None, text, data)]

    open_workspace(database).close()
    with closing(PostgresStorage(database)) as storage:
        check()


def test_the_view_has_proper_types_and_shows_nul_as_a_replacement_character(workspace, database):
    text, shown = "a\0\x010\\u0000\\\0", "a\ufffd\x010\\u0000\\\ufffd"
    review = Review(rating=1, reason=text)
    envelope = workspace.give_sync(review, actor=text, session_id="s", source={text: text})
    assert workspace.get_sync(Review, actor=text, session_id="s") == review
    [score] = workspace.find_sync(name="review.reason", actor=text, source={text: text})
    assert (score.value, score.source[text]) == (text, text)
    with psycopg.connect(database) as connection:
        rows = connection.execute(
            "SELECT text, actor, source, timestamp, updated_at, pg_typeof(source)::text"
            " FROM scorewire.scores WHERE name = 'review.reason'"
        ).fetchall()
    assert rows == [(shown, shown, {shown: shown}, envelope.ts, envelope.ts, "jsonb")]


def test_a_long_name_that_needs_escaping_is_found(workspace):
    name = "a" + "\x01" * 150 + "z"
    workspace.record_sync(many_scores(1, name=name))
    assert [score.name for score in workspace.find_sync(name=name)] == [name]
