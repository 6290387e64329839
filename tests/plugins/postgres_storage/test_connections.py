"""One process's connections: how many, whose, and for how long."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from scorewire import StorageError, open_workspace
from tests.plugins.postgres_storage.log import append, head, heads
from tests.support.processes import run_python
from tests.support.samples import Review
from tests.support.waiting import wait_until

pytestmark = pytest.mark.service


def connections_to(postgres, database):
    name = database.rpartition("/")[2]
    return len(postgres.as_admin(f"SELECT 1 FROM pg_stat_activity WHERE datname = '{name}'"))


def test_two_hundred_workspaces_share_connections_until_the_last_closes(postgres, database):
    threads = threading.active_count()
    with open_workspace(database) as last:
        with ExitStack() as stack:
            for tenant in range(200):
                workspace = stack.enter_context(open_workspace(database, workspace_id=f"{tenant}"))
                workspace.give_sync(Review(rating=1), actor="a", session_id="s")
            assert connections_to(postgres, database) <= 8
            assert threading.active_count() < threads + 10
        assert connections_to(postgres, database) >= 1
        last.give_sync(Review(rating=1), actor="a", session_id="s")
    wait_until(lambda: connections_to(postgres, database) == 0, seconds=10)


def test_writers_that_wait_for_one_lock_do_not_starve_other_workspaces(postgres, storage):
    with ThreadPoolExecutor(10) as threads, storage.transaction("busy") as holder:
        head(holder)
        waiters = [threads.submit(append, storage, "busy") for _ in range(10)]
        wait_until(lambda: len(postgres.as_admin("SELECT 1 FROM pg_locks WHERE NOT granted")) >= 7)
        append(storage, "other")
        assert not any(waiter.done() for waiter in waiters)
    assert heads(storage, "busy", "other") == [10, 1]


def test_a_server_that_allows_two_connections_serves_a_crowd(postgres, storage, database):
    postgres.as_admin(f"ALTER DATABASE {database.rpartition('/')[2]} CONNECTION LIMIT 2")
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(lambda n: append(storage, "w"), range(300)))
    assert heads(storage, "w") == [300]


def test_a_wrong_password_is_named_though_the_right_one_is_connected(storage, database):
    append(storage)
    with pytest.raises(StorageError, match="password authentication failed"):
        open_workspace(database.replace("app:", "app:wrong"))


PROLOGUE = """
import ctypes, gc, os, sys
from scorewire import open_workspace
from tests.support.samples import Review

workspace = open_workspace(sys.argv[1])

def give(actor):
    for number in range(20):
        workspace.give_sync(Review(rating=1), actor=actor, session_id=str(number))

give("first")
"""


def test_a_workspace_that_is_never_closed_does_not_hold_up_the_exit(database, processes):
    process = processes.start(sys.executable, "-uc", f"{PROLOGUE}print('done')", database)
    assert process.stdout.readline() == "done\n"
    assert process.wait(timeout=4) == 0


def test_idle_connections_have_no_thread_for_the_exit_to_wait_for(database):
    """From Python 3.13, joining one that late takes its whole timeout."""
    program = """
import sys, threading, time
from scorewire import open_workspace

workspace = open_workspace(sys.argv[1])
for _ in range(100):
    time.sleep(0.1 * (threading.active_count() > 1))
print(threading.active_count())
"""
    assert run_python(program, database) == "1"


@pytest.mark.parametrize("ending", ["workspace.close()", "del workspace", "pass"])
async def test_a_fork_without_hooks_leaves_its_parents_connections_alone(proxy, ending):
    program = f"""{PROLOGUE}
if (child := ctypes.PyDLL(None).fork()) == 0:
    give("child")
    {ending}
    gc.collect()
    os._exit(0)
give("parent")
assert os.waitpid(child, 0)[1] == 0
give("parent again")
"""
    run_python(program, proxy.url)
    assert proxy.connections == 2
    with open_workspace(proxy.url) as workspace:
        assert await workspace.head_seq() == 80


def test_a_child_that_leaves_its_parents_transaction_does_not_end_it(storage, database):
    program = """
import contextlib, ctypes, os, sys
from scorewire_postgres import PostgresStorage
from tests.plugins.postgres_storage.log import add, head

with contextlib.suppress(InterruptedError), PostgresStorage(sys.argv[1]).transaction("w") as t:
    add(t, [1])
    head(t)
    if (child := ctypes.PyDLL(None).fork()) == 0:
        raise InterruptedError
    os.waitpid(child, 0)
"""
    run_python(program, database)
    assert heads(storage, "w") == [1]
