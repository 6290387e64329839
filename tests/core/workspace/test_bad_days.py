"""Swapped files, forks, cancellations, crowds and exits."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from pydantic import create_model

from scorewire import StorageError, Verdict, open_workspace
from tests.support.commands import COMMAND
from tests.support.processes import environment, run_python
from tests.support.samples import SPAN, TRACE, Review, a_score, give_reviews, many_scores
from tests.support.server import free_port
from tests.support.waiting import wait_until

ALICE = {"actor": "alice", "session_id": "s"}


def replace_it(path):
    open_workspace(other := path.with_name("other.db")).close()
    other.replace(path)


@pytest.mark.parametrize(
    "harm",
    [Path.unlink, replace_it, lambda path: Path(f"{path}-wal").unlink()],
    ids=["deleted", "replaced", "wal"],
)
async def test_a_give_to_a_file_that_is_gone_raises(tmp_path, harm):
    with open_workspace(tmp_path / "a.db") as workspace:
        await give_reviews(workspace, 1)
        harm(tmp_path / "a.db")
        for number in (1, 2):
            with pytest.raises(StorageError, match="deleted or replaced while open"):
                await give_reviews(workspace, 1, start=number)


APP = """
import os
from scorewire import open_workspace
from tests.support.samples import Review

workspace = open_workspace(os.environ["DATABASE"])
workspace.give_sync(Review(rating=1), actor="the master", session_id="s")

def application(request, start_response):
    workspace.give_sync(Review(rating=1), actor=request["PATH_INFO"], session_id="s")
    start_response("200 OK", [("Content-Length", "0")])
    return []
"""
SERVERS = {
    "uwsgi": "pyuwsgi --http-socket {at} --wsgi-file app.py --master --processes 2 --die-on-term"
    " --daemonize2 {folder}/log --pidfile2 {folder}/pid",
    "gunicorn": "gunicorn app:application --bind {at} --workers 2 --preload --daemon --pid pid",
}


@pytest.mark.parametrize("server", SERVERS)
def test_workers_that_a_real_server_forked_lose_nothing(tmp_path, database, server):
    at = f"127.0.0.1:{free_port()}"
    (tmp_path / "app.py").write_text(APP)
    program, *arguments = SERVERS[server].format(at=at, folder=tmp_path).split()
    command = [Path(sys.executable).with_name(program), *arguments]
    env = environment(DATABASE=database, HOME=str(tmp_path))
    subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)
    try:
        client = httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=60)
        for number in range(20):
            client.get(f"http://{at}/{number}", headers={"Connection": "close"}).raise_for_status()
            if number % 5 == 4:  # believing itself the file's last user, this would drop the WAL
                open_workspace(database).close()
        with open_workspace(database) as workspace:
            assert len(list(workspace.find_sync())) == 21
    finally:
        # Read only now: until it serves, uWSGI's file may name the launcher, which has exited.
        master = int((tmp_path / "pid").read_text())
        os.killpg(os.getpgid(master), signal.SIGKILL)


WITHOUT_HOOKS = """
import ctypes, os, signal, subprocess, sys
from scorewire import open_workspace
from tests.support.samples import Review

def give(actor):
    workspace.give_sync(Review(rating=1), actor=actor, session_id="s")

workspace = open_workspace(sys.argv[1])
give("parent")
go_on, may_go_on = os.pipe()
if (child := ctypes.PyDLL(None).fork()) == 0:
    os.read(go_on, 1)
    give("child")
    os.kill(os.getpid(), signal.SIGKILL)
workspace.close()
if (crashing := os.fork()) == 0:  # leaves a new WAL that holds its give
    workspace = open_workspace(sys.argv[1])
    give("crashed")
    os.kill(os.getpid(), signal.SIGKILL)
os.waitpid(crashing, 0)
os.write(may_go_on, b"!")
os.waitpid(child, 0)
print(*(score.source["actor"] for score in open_workspace(sys.argv[1]).find_sync()))
"""


def test_a_child_drops_its_inherited_connection_without_harming_a_newer_wal(tmp_path):
    assert run_python(WITHOUT_HOOKS, tmp_path / "a.db") == "parent crashed child"


@pytest.mark.parametrize("method", ["give", "record", "withdraw"])
async def test_a_cancelled_call_never_lands_after_a_later_one(workspace, method):
    def call(number, rating):
        if method == "record":
            return workspace.record([a_score(str(number), value=rating, source={"actor": "a"})])
        if method == "withdraw" and rating == 1:
            return workspace.withdraw(Review, actor="a", session_id=str(number))
        return workspace.give(Review(rating=rating), actor="a", session_id=str(number))

    async def cancel_then_call(number):
        first = asyncio.ensure_future(call(number, 1))
        await asyncio.sleep(number % 3 / 2000)
        first.cancel()
        await call(number, 5)

    for start in range(0, 200, 4):
        await asyncio.gather(*map(cancel_then_call, range(start, start + 4)))
    assert [score.value async for score in workspace.find(actor="a")] == [5] * 200


async def test_calls_for_one_piece_take_effect_in_order(workspace):
    reviews = [Review(rating=1, reason=str(number)) for number in range(100)]
    given = await asyncio.gather(*(workspace.give(review, **ALICE) for review in reviews))
    assert [envelope.seq for envelope in given] == list(range(1, 101))
    assert await workspace.get(Review, **ALICE) == reviews[-1]


async def test_a_crowd_shares_commits_and_a_bad_call_fails_alone(workspace):
    verdict = Verdict(value=Review(rating=1), evaluator="judge", version="1", trace_id=TRACE)
    await workspace.judge(verdict)
    calls = [workspace.give(Review(rating=2), actor=str(n // 2), session_id="s") for n in range(64)]
    calls.insert(30, workspace.judge(verdict, span_id=SPAN))
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert "key=" in str(results.pop(30))
    assert results[::2] == results[1::2] == await workspace.read(after_seq=1)
    assert len({envelope.ts for envelope in results}) < 16  # one time for each commit


def test_a_crowd_of_threads_each_get_their_own_envelope(workspace):
    def give(number):
        return workspace.give_sync(Review(rating=1), actor=str(number), session_id="s")

    with ThreadPoolExecutor(32) as threads:
        given = list(threads.map(give, range(300)))
    assert [envelope.actor for envelope in given] == list(map(str, range(300)))
    assert sorted(envelope.seq for envelope in given) == list(range(1, 301))


async def test_everyone_who_waits_for_a_locked_file_gets_the_error(tmp_path):
    with (
        open_workspace(f"sqlite:///{tmp_path}/a.db?timeout=0.2") as workspace,
        closing(sqlite3.connect(tmp_path / "a.db")) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        calls = [workspace.give(Review(rating=1), actor=str(n), session_id="s") for n in range(600)]
        results = await asyncio.gather(*calls, return_exceptions=True)
        assert {type(result) for result in results} == {StorageError}
        assert await workspace.get(Review, **ALICE) is None


def test_a_write_during_a_large_record_is_neither_held_up_nor_overwritten(workspace):
    class Pausing(type(a_score())):
        def __getattribute__(self, name):
            if name == "confidence" and not paused.is_set():
                paused.set()
                assert may_go_on.wait(60)
            return super().__getattribute__(name)

    paused, may_go_on = threading.Event(), threading.Event()
    scores = [*many_scores(1500), Pausing(**dict(a_score("last")))]
    with ThreadPoolExecutor() as threads:
        recording = threads.submit(workspace.record_sync, scores)
        paused.wait()
        other = type(workspace)(workspace.database.storage)
        other.record_sync([a_score("s0", value=-1)])
        may_go_on.set()
        recording.result()
    found = [score for score in workspace.find_sync() if score.id == "s0"]
    assert [(score.value, score.revision) for score in found] == [(0, 1)]


def test_the_wal_stays_short_without_automatic_checkpoints(tmp_path):
    with open_workspace(tmp_path / "a.db") as workspace:
        for number in range(30):
            workspace.give_sync(
                Review(rating=1, reason="x" * 900_000), actor=str(number), session_id="s"
            )
        assert (tmp_path / "a.db-wal").stat().st_size < 25_000_000


SETS = """
import sys
from pydantic import BaseModel, RootModel
from scorewire import Feedback, open_workspace

class Inner(BaseModel):
    tags: frozenset[str]

class Tagged(Feedback):
    up: bool = True
    tags: set[str]
    inner: dict[str, list[Inner]]
    wrapped: RootModel[set[str]]

tags = set("abcdefghij")
tagged = Tagged(tags=tags, inner={"k": [Inner(tags=tags)]}, wrapped=tags)
print(open_workspace(sys.argv[1]).give_sync(tagged, actor="a", session_id="s").seq)
"""


def test_the_same_set_from_another_process_is_unchanged(tmp_path):
    assert [run_python(SETS, tmp_path / "a.db", PYTHONHASHSEED=seed) for seed in "12"] == ["1", "1"]


RETURNS_FROM_MAIN = """
import asyncio, sys, threading
from scorewire import FeedbackMirror, get_sink, open_workspace

begun = threading.Event()
mirror = FeedbackMirror(
    open_workspace(sys.argv[1]), get_sink("memory"), cursor=None, on_batch=lambda *_: begun.set()
)

async def main():
    asyncio.create_task(mirror.follow())
    await asyncio.to_thread(begun.wait)

if sys.argv[2] == "task":
    asyncio.run(main())
else:
    threading.Thread(target=asyncio.run, args=[mirror.follow()], daemon=True).start()
    begun.wait()
"""


@pytest.fixture(scope="module")
def backlog(tmp_path_factory):
    with open_workspace(path := tmp_path_factory.mktemp("backlog") / "a.db") as workspace:
        workspace.record_sync(many_scores(30_000))
    return path


@pytest.mark.parametrize("runs_in", ["task", "daemon thread"])
def test_an_application_that_returns_during_a_backlog_exits_cleanly(backlog, runs_in):
    assert [run_python(RETURNS_FROM_MAIN, backlog, runs_in) for _ in range(2)] == ["", ""]


def test_sigterm_during_a_backlog_exits_cleanly(backlog, langfuse, processes):
    for cursor in ("one", "two"):
        langfuse.requests.clear()
        command = [*COMMAND, "mirror", "langfuse", *langfuse.arguments, "--workspace", backlog]
        mirror = processes.start(*command, "--cursor", cursor, stderr=subprocess.PIPE)
        wait_until(lambda: langfuse.requests)
        mirror.terminate()
        assert mirror.communicate(timeout=60)[1].endswith("Stopped.\n")
        assert mirror.returncode == 0


async def test_a_number_too_long_to_read_back_is_refused_unstored(workspace):
    counted = create_model("Counted", up=(bool, True), count=list[int])
    with pytest.raises(ValueError, match="could not be read back"):
        await workspace.give(counted(count=[10**5000]), **ALICE)
    assert await workspace.head_seq() == 0
