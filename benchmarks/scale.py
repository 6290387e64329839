"""Whether time per piece and memory stay flat as the log grows."""

import asyncio
import contextlib
import io
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import work
from benchmarks.ours import Helpfulness
from scorewire import Score, get_sink, open_workspace
from scorewire.cli import main as command


def measure_log(folder, database, url, pieces):
    """Import, drain and export run as commands, so that each has a peak memory of its own."""
    ratings, export = Path(folder, "ratings.csv"), Path(folder, "export.csv")
    with ratings.open("w") as file:
        file.write("actor,session_id,rating,resolved,reason\n")
        for n in range(pieces):
            file.write(f"user,session-{n},{','.join(map(str, work.piece(n).values()))}\n")
    keys = ["-o", f"base_url={url}", "-o", "public_key=pk", "-o", "secret_key=sk"]
    work.ask_stand_in(url, "reset")
    figures = {}
    for step, arguments in {
        "import": ["import", ratings, "--types", "benchmarks.ours", "--type", "helpfulness"],
        "drain": ["mirror", "langfuse", "--once", *keys],
        "export": ["export"],
    }.items():
        seconds, megabytes = _run_command([*arguments, "--workspace", database], export)
        figures[f"{step}, µs a piece"] = seconds / pieces * 1e6
        figures[f"{step}, peak MB"] = megabytes
    work.check_arrived(work.ask_stand_in(url, "state")["scores"], pieces)
    with export.open() as lines:
        work.check_arrived(sum(1 for _ in lines) - 1, pieces)
    os.sync()  # so that writing the export back does not slow what follows
    feedback = Helpfulness(**work.piece(1))
    with open_workspace(database) as workspace:
        figures["give, ms"] = _median_milliseconds(
            1000, lambda n: workspace.give_sync(feedback, actor="late", session_id=str(n))
        )
    with contextlib.redirect_stdout(io.StringIO()):
        figures["status, ms"] = _median_milliseconds(
            50, lambda _: command(["status", "--workspace", database], standalone_mode=False)
        )
    return figures


def otel_microseconds_per_score(url, per_call):
    fields = {"name": "helpfulness.rating", "data_type": "NUMERIC", "trace_id": work.TRACE}
    scores = [Score(id=f"otel-{n:08}", value=n, **fields) for n in range(30_000)]
    sink = get_sink("otel", endpoint=f"{url}/v1/logs")

    async def send_all():
        for start in range(0, len(scores), per_call):
            await sink.record(scores[start : start + per_call])

    work.ask_stand_in(url, "reset")
    milliseconds = _median_milliseconds(3, lambda _: asyncio.run(send_all()))
    work.check_arrived(work.ask_stand_in(url, "state")["scores"], 10_000)
    return milliseconds * 1000 / len(scores)


def _run_command(arguments, output):
    started = time.perf_counter()
    with output.open("w") as file:
        process = subprocess.Popen([sys.executable, "-m", "scorewire", *arguments], stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"scorewire {arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def _median_milliseconds(count, action):
    times = []
    for number in range(count):
        started = time.perf_counter()
        action(number)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000
