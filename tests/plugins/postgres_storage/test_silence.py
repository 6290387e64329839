"""A silent server is given up on, and a slow one is not. Cases wait side by side, to save time."""

import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

from scorewire import StorageError, open_workspace
from scorewire_postgres import PostgresStorage
from tests.plugins.postgres_storage.log import add, append, head, heads
from tests.support.proxy import Proxy
from tests.support.samples import ScriptedSink, give_reviews, quick_mirror
from tests.support.waiting import eventually, following, wait_until

pytestmark = [pytest.mark.service, pytest.mark.timeout(90)]

# Two in a row must fail within the 20 s that a give is promised.
LIMIT = 10


def side_by_side(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


@contextmanager
def giving_up(seconds=LIMIT):
    began = time.monotonic()
    with pytest.raises(StorageError, match=r"answer|timeout"):
        yield
    assert time.monotonic() - began < seconds


def test_silence_at_any_moment_is_an_error_and_then_all_is_well(storage, database):
    def opening(proxy, _):
        proxy.go_silent()
        open_workspace(f"{proxy.url}?application_name=another-pool")

    def beginning(proxy, distant):
        proxy.go_silent()
        append(distant, "beginning")

    def reading(proxy, distant):
        proxy.go_silent(requests=False)
        heads(distant, "w")

    def committing(proxy, distant):
        append(distant, "committing", before_commit=proxy.go_silent)

    def sending(proxy, distant):
        with distant.transaction("sending") as t:
            head(t)
            proxy.go_silent()
            add(t, [2], "sending", "x" * 5_000_000)

    def forgotten(proxy, distant):
        proxy.forget()
        heads(distant, "w")

    def crowded(proxy, distant):
        def one():
            with giving_up():
                heads(distant, "w")

        proxy.go_silent()
        side_by_side(*[one] * 50)
        raise StorageError("none had an answer")

    def run(case):
        with Proxy(database) as proxy, closing(PostgresStorage(proxy.url)) as distant:
            append(distant, case.__name__)
            with giving_up():
                case(proxy, distant)
            proxy.resume()
            append(distant, case.__name__)

    cases = opening, beginning, reading, committing, sending, forgotten, crowded
    side_by_side(*[lambda case=case: run(case) for case in cases])


async def test_follow_recovers_from_silence(proxy, workspace, caplog):
    sink = ScriptedSink()
    with open_workspace(proxy.url) as distant:
        async with following(quick_mirror(distant, sink)):
            await give_reviews(distant, 1)
            await eventually(lambda: len(sink.held) == 1)
            proxy.go_silent()
            with giving_up(20):
                await give_reviews(distant, 1, start=1)
            await give_reviews(workspace, 1, start=1)
            await eventually(lambda: "will try again" in caplog.text)
            proxy.resume()
            await eventually(lambda: len(sink.held) == 2)


def test_packets_that_are_really_dropped(processes):
    command = "unshare", "--net", sys.executable, "-m", "tests.support.dropped_packets"
    process = processes.start(*command)
    assert (process.stdout.read(), process.wait()) == ("recovered\n", 0)


def test_a_long_wait_for_a_healthy_server_is_not_silence(postgres, storage, database):
    """Each waits 12 s: for a lock, behind a PgBouncer that is full too, and for a statement."""
    with psycopg.connect(database) as connection:
        connection.execute(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_sleep(12); RETURN NEW; END';"
            "CREATE TRIGGER slow BEFORE INSERT ON scorewire.events"
            " FOR EACH ROW WHEN (NEW.envelope = 'slow') EXECUTE FUNCTION dawdle()"
        )
    held = threading.Event()

    def wait_for_the_lock(url):
        held.wait()
        with closing(PostgresStorage(url)) as waiter:
            append(waiter)

    with postgres.pgbouncer(database) as bouncer:
        waiters = [lambda url=url: wait_for_the_lock(url) for url in [database, *[bouncer] * 5]]
        side_by_side(lambda: append(storage, text="slow", before_commit=held.set), *waiters)
    assert heads(storage, "w") == [7]


def test_silence_during_a_wait_for_a_lock_is_noticed(storage, proxy, distant):
    with ThreadPoolExecutor() as threads, storage.transaction("w") as holder:
        head(holder)
        waiter = threads.submit(append, distant)
        wait_until(lambda: proxy.connections > 2)  # the server has vouched for it once
        proxy.go_silent()
        with giving_up():
            waiter.result()


def test_a_busy_writer_keeps_its_lock_and_a_frozen_or_cut_off_one_loses_it(
    storage, database, processes
):
    def busy():
        with storage.transaction("busy") as t:
            add(t, [head(t, "busy") + 1], "busy")
            time.sleep(18)
            add(t, [head(t, "busy") + 1], "busy")

    def frozen():
        program = (
            "import sys, time, scorewire_postgres as p\n"
            "with p.PostgresStorage(sys.argv[1]).transaction('frozen') as t:\n"
            "    t.now(); print(flush=True); time.sleep(60)"
        )
        holder = processes.start(sys.executable, "-c", program, database)
        assert holder.stdout.readline() == "\n"
        holder.send_signal(signal.SIGSTOP)
        append(storage, "frozen")

    def cut_off():
        with Proxy(database) as proxy, closing(PostgresStorage(proxy.url)) as distant:
            with giving_up():
                append(distant, "cut off", before_commit=proxy.forget)
            append(storage, "cut off")

    side_by_side(busy, frozen, cut_off)
    assert heads(storage, "busy", "frozen", "cut off") == [2, 1, 1]


def test_silent_hosts_share_the_time_and_a_silent_resolver_has_no_more(database, monkeypatch):
    over, getaddrinfo = threading.Event(), socket.getaddrinfo

    def resolve(host, *arguments, **options):
        if host == "localhost":
            over.wait()
        return getaddrinfo("127.0.0.1", *arguments, **options)

    def fail(url):
        with giving_up():
            open_workspace(url)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with ExitStack() as stack:
        stack.callback(over.set)
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        dead = f"127.0.0.1:{silent.getsockname()[1]}"
        side_by_side(
            lambda: open_workspace(database.replace("@", f"@{dead},{dead},")).close(),
            lambda: fail(f"postgresql://app@{dead},{dead},{dead}/db"),
            lambda: fail(database.replace("127.0.0.1", "localhost")),
        )
