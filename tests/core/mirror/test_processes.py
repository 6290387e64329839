"""Crashes, pauses and many workers."""

import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

from scorewire import open_workspace
from tests.support.processes import run_python
from tests.support.samples import give_reviews, many_scores, quick_mirror
from tests.support.waiting import caught_up, eventually, wait_until


@pytest.mark.service
async def test_twenty_kills_in_one_backlog_lose_nothing(
    workspace, database, langfuse, langfuse_sink, processes
):
    chance, given = random.Random(1), many_scores(6000)
    for start in range(0, len(given), 50):
        await workspace.record(given[start : start + 50])
    # One request at a time gets through, so that the backlog outlasts the kills.
    turn = threading.Semaphore(0)
    langfuse.fault = lambda request: request.method == "POST" and turn.acquire(timeout=0.5) and None

    def writes():
        return sum(request.method == "POST" for request in langfuse.requests)

    async def has_moved():
        return await workspace.cursor("test") > position

    for kill in range(20):
        before, position = writes(), await workspace.cursor("test")
        mirror = processes.worker("mirror", url=database, langfuse=langfuse.options, lease=0.2)
        wait_until(lambda before=before: writes() > before)
        turn.release()
        if kill % 5 == 4:  # the other kills come before the first round is settled
            await eventually(has_moved)
        time.sleep(chance.uniform(0, 0.03))
        mirror.kill()
        mirror.wait()
    langfuse.fault = None
    assert 0 < await workspace.cursor("test") < await workspace.head_seq()
    await quick_mirror(workspace, langfuse_sink).drain()
    assert langfuse.values == {score.id: score.value for score in given}


@pytest.mark.service
async def test_what_a_killed_writer_had_given_arrives(database, langfuse, langfuse_sink, processes):
    chance, returned = random.Random(2), set()
    for round_number in range(5):
        writer = processes.worker("endless_writer", url=database, actor=f"writer {round_number}")
        returned.add(writer.stdout.readline().strip())
        time.sleep(chance.uniform(0, 0.05))
        writer.kill()
        returned.update(writer.stdout.read().split())
    with open_workspace(database) as workspace:
        await quick_mirror(workspace, langfuse_sink).drain()
        assert len(await workspace.read()) == await workspace.head_seq() == len(langfuse.values)
    assert returned <= set(langfuse.values)


@pytest.mark.service
async def test_four_workers_share_a_new_database_and_take_over(database, langfuse, processes):
    workers = {
        f"worker-{number}": processes.worker(
            "mirror",
            subprocess.PIPE,
            url=database,
            langfuse=langfuse.options,
            name=f"worker-{number}",
            lease=5,
            reviews=[200, 200 * number],
        )
        for number in range(4)
    }
    assert [worker.stdout.readline() for worker in workers.values()] == ["ready\n"] * 4
    with open_workspace(database) as workspace:
        await caught_up(workspace)
        assert await workspace.head_seq() == len(langfuse.accepted) == len(langfuse.values) == 800
        [sender] = Counter(body["environment"] for body in langfuse.accepted)
        workers[sender].kill()
        await give_reviews(workspace, 1, start=800)
        await caught_up(workspace)
    assert langfuse.accepted[800]["environment"] != sender
    for worker in workers.values():
        worker.kill()
        assert worker.stderr.read() == ""


EVERYWHERE = """
import asyncio, json, os, sys, threading, warnings
import uvloop
from scorewire import get_sink, open_workspace
from tests.support.samples import *

warnings.simplefilter("ignore", DeprecationWarning)  # forking beside threads is the point
sink, workspace = get_sink(sys.argv[1], **json.loads(sys.argv[2])), open_workspace(sys.argv[3])

async def use(name):
    await sink.record([a_score(name)])
    await workspace.give(Review(rating=1), actor=name, session_id="s")
    await quick_mirror(workspace, sink).drain()

for number in range(3):
    asyncio.run(use(f"run {number}"))
threads = [threading.Thread(target=asyncio.run, args=[use(f"thread {n}")]) for n in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
uvloop.run(use("uvloop"))
if (child := os.fork()) == 0:
    asyncio.run(use("child"))
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
asyncio.run(use("parent again"))
"""


@pytest.mark.parametrize("name", ["langfuse", "otel"])
async def test_one_sink_serves_many_loops_threads_and_a_fork(database, langfuse, otlp, name):
    server = {"langfuse": langfuse, "otel": otlp}[name]
    options = langfuse.options if name == "langfuse" else {"endpoint": otlp.endpoint}
    run_python(EVERYWHERE, name, json.dumps(options), database)
    assert len(await server.recorded()) == 2 * 8


GIVE_FIVE = """
import os, sys
from scorewire import Feedback, open_workspace

class Rating(Feedback):
    stars: int

with open_workspace(sys.argv[1]) as workspace:
    for stars in range(5):
        workspace.give_sync(Rating(stars=stars), actor="alice", session_id="s")
        os.write(1, b"returned")
"""


@pytest.mark.service
def test_the_disk_has_each_give_before_it_returns(tmp_path):
    trace = tmp_path / "calls"
    strace = ["strace", "-fy", "-e", "trace=write,pwrite64,fsync,fdatasync", "-o", trace]
    program = [sys.executable, "-c", GIVE_FIVE, tmp_path / "feedback.db"]
    subprocess.run([*strace, *program], check=True, stdout=subprocess.DEVNULL)
    gives = trace.read_text().split('"returned"')[:-1]
    last_calls = [re.findall(r"(\w+)\(\d+<[^>]*-wal>", calls)[-1] for calls in gives]
    assert [call.endswith("sync") for call in last_calls] == [True] * 5
