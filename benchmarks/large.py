"""The memory that one very large call, or many large events, take."""

import itertools
import json
import os
import select
import subprocess
import sys
import time

from benchmarks import child, commands, work
from benchmarks.awkward import score, set_all_aside
from benchmarks.ours import give_sync, opened
from scorewire import Feedback, open_workspace


class Attachment(Feedback):
    """One score, in an event that an unscored field makes large."""

    useful: bool
    pages: list[str]


def record(database, count):
    scores = [score(n) for n in range(count)]
    writer = child.command(sys.executable, "large.keep_giving", database)
    with (
        open_workspace(database) as workspace,
        subprocess.Popen(writer, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other,
    ):
        other.stdout.readline()
        before, started = work.peak_megabytes(), time.perf_counter()
        workspace.record_sync(scores)
        seconds, megabytes = time.perf_counter() - started, work.peak_megabytes() - before
        wait = json.loads(other.communicate()[0])
        work.check(sum(1 for _ in workspace.find_sync(type_name="judge")), count, "scores stored")
    return {"seconds": seconds, "megabytes": megabytes, "wait": wait}


def keep_giving(database):
    """Until its input closes. Returns the longest give's seconds, and fails if a give does."""
    longest = 0
    with open_workspace(database) as workspace:
        print("ready", flush=True)
        for number in itertools.count():
            started = time.perf_counter()
            give_sync(workspace, number)
            longest = max(longest, time.perf_counter() - started)
            if select.select([sys.stdin], [], [], 0.02)[0]:
                break
    return longest


async def set_aside(database, events):
    attachment = Attachment(useful=True, pages=[os.urandom(450).hex() for _ in range(1000)])
    async with opened(database) as workspace:
        for number in range(events):
            await workspace.give(attachment, actor="user", session_id=f"session-{number}")
        await set_all_aside(workspace, events)


def status(database, events):
    _, result = commands.run(database, "status", "--cursor", "memory", "--json", read=json.load)
    work.check(len(result["set_aside"]), events, "scores listed")
    return {"megabytes": work.peak_megabytes()}


def retry(database, events):
    _, result = commands.run(database, "retry", "memory", "--json", read=json.load)
    work.check(result["delivered"], events, "scores delivered")
    return {"megabytes": work.peak_megabytes()}
