"""Runs the command line in this process, and fills a log through it."""

import csv
import json
import time
from contextlib import redirect_stdout
from tempfile import NamedTemporaryFile, TemporaryFile

from benchmarks import work
from scorewire.cli import main


def run(database, *arguments, read=lambda output: None):
    """Returns the seconds that it took, and what `read` makes of its output."""
    with TemporaryFile("w+") as output:
        started = time.perf_counter()
        with redirect_stdout(output):
            code = main([*arguments, "--workspace", database], standalone_mode=False)
        seconds = time.perf_counter() - started
        work.check(code or 0, 0, f"exit code of {arguments[0]}")
        output.seek(0)
        return seconds, read(output)


def cost(seconds):
    return {"seconds": seconds, "megabytes": work.peak_megabytes()}


def about(number, total):
    """An actor and a target that four of `total` share. An actor's lie all over the log."""
    group = number // 8
    target = {"session_id": f"chat-{group}"} if number % 2 else {"trace_id": f"a{group:031x}"}
    return {"actor": f"user-{number % (total // 4)}", **target}


def import_feedback(database, count):
    with NamedTemporaryFile("w", suffix=".csv") as file:
        writer = csv.DictWriter(file, ["actor", "trace_id", "session_id", *work.feedback(0)])
        writer.writeheader()
        writer.writerows(about(n, count) | work.feedback(n) for n in range(count))
        file.flush()
        types = "--types", "benchmarks.ours", "--type", "helpfulness"
        seconds, result = run(database, "import", file.name, *types, "--json", read=json.load)
    work.check(result["scores"], count * work.SCORES_EACH, "scores imported")
    return cost(seconds)
