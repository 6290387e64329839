"""Work on a workspace that is already filled."""

import asyncio
import itertools
import json
import select
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import child, commands, work
from benchmarks.commands import about, cost
from benchmarks.ours import give_sync
from scorewire import FeedbackMirror, Score, get_sink, open_workspace

LOOKUPS = 600
"""Each is of another target, as in an application, and they are too many for a statement cache."""


def disk(database, count):
    files = Path(database).parent.iterdir()
    return {"bytes": sum(file.stat().st_size for file in files) / count}


def find(database, count):
    with open_workspace(database) as workspace:
        return _finds(workspace, count)


async def reading(turns, database, count):
    """`find` in milliseconds, and `verify` in seconds."""
    commands.import_feedback(database, count)
    with open_workspace(database) as workspace, open_workspace(f"{database}2") as of_recorded:
        traces = _record_by_trace(of_recorded, count * work.SCORES_EACH)
        mirror = FeedbackMirror(workspace, get_sink("memory"), cursor="memory")
        await mirror.drain()
        for _ in range(turns):
            yield _finds(workspace, count)
            yield {"recorded": _median_find(of_recorded, [{"trace_id": t} for t in traces], 12)}
            started = time.perf_counter()
            found = await mirror.verify()
            seconds = time.perf_counter() - started
            work.check((found.checked, found.total), (count * work.SCORES_EACH, 0), "verified")
            yield {"verify": seconds}


def _finds(workspace, count):
    """The release has no filter `name`, so `type_name` stands in for it there."""
    figures = {}
    for name, first in ("trace_id", 0), ("session_id", 1):
        numbers = range(first, count, max(count // 8 // LOOKUPS, 1) * 8)
        wheres = [{name: about(number, count)[name]} for number in numbers]
        figures[name] = _median_find(workspace, wheres, 4 * work.SCORES_EACH)
    by_name = "name" if hasattr(workspace, "rows") else "type_name"
    for label, name in ("evaluator", "evaluator"), ("name", by_name):
        figures[label] = _median_find(workspace, [{name: "helpfulness.absent"}] * 3, 0)
    return figures


def _median_find(workspace, filters, expected):
    def look(where):
        work.check(len(list(workspace.find_sync(**where))), expected, f"scores of {where}")

    return work.median_milliseconds(look, filters)


def _record_by_trace(workspace, count):
    """Twelve scores on each trace, and ten traces to a call. Returns some of the traces."""
    traces = [f"{number + 1:032x}" for number in range(count // 12)]
    usual = {"value": 1, "data_type": "NUMERIC", "evaluator": "judge", "version": "1"}
    for start in range(0, len(traces), 10):
        workspace.record_sync(
            [
                Score(id=f"{trace}-{n}", name=f"metric{n}", trace_id=trace, **usual)
                for trace in traces[start : start + 10]
                for n in range(12)
            ]
        )
    return traces[:: max(len(traces) // LOOKUPS, 1)]


class Confirmable(work.CountingSink):
    """A backend that takes no memory: it has whatever it is asked about."""

    fetched = 0

    async def fetch(self, scores):
        self.fetched += len(scores)
        return scores


async def mirror_and_confirm(database, count):
    sink, started = Confirmable(), time.perf_counter()
    async with open_workspace(database) as workspace:
        for _ in range(2):  # the second run confirms what the first sent
            await FeedbackMirror(workspace, sink, cursor="confirmed").drain()
    work.check({sink.count, sink.fetched}, {count * work.SCORES_EACH}, "sent, and confirmed")
    return cost(time.perf_counter() - started)


def export(database, count):
    seconds, lines = commands.run(database, "export", read=lambda rows: sum(1 for _ in rows))
    work.check(lines - 1, count * work.SCORES_EACH, "scores exported")
    return cost(seconds)


def upgrade(database, count):
    seconds, _ = commands.run(database, "upgrade")
    figures = cost(seconds)
    with open_workspace(database) as workspace:
        work.check(asyncio.run(workspace.head_seq()), count, "events migrated")
    return figures


def erase(database, count):
    """One person, while another process gives."""
    writer = child.command(sys.executable, "stored.keep_giving", database)
    with (
        open_workspace(database) as workspace,
        subprocess.Popen(writer, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other,
    ):
        other.stdout.readline()
        started = time.perf_counter()
        erased = workspace.erase_sync(actor=about(0, count)["actor"])
        seconds = time.perf_counter() - started
        longest_give = json.loads(other.communicate()[0])
    work.check(erased, 4 * work.SCORES_EACH, "scores erased")
    return {"seconds": seconds, "longest_give": longest_give}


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
