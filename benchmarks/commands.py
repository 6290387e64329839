"""Runs the command line in this process, and fills a log through it."""

import csv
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


def cost(seconds, pieces):
    return {"microseconds": seconds / pieces * 1e6, "megabytes": work.peak_megabytes()}


def about(number, total, each, prefix):
    """An actor and a target that `each` of `total` share. An actor's lie all over the log."""
    group = number // (2 * each)
    target = (
        {"session_id": f"{prefix}-{group}"} if number % 2 else {"trace_id": f"{prefix}{group:031x}"}
    )
    return {"actor": f"user-{prefix}{number % (total // each)}", **target}


def import_pieces(database, pieces, prefix):
    """`prefix` is a hex digit that sets these apart from other pieces. Mirroring counts them."""
    with NamedTemporaryFile("w", suffix=".csv") as file:
        columns = ["actor", "trace_id", "session_id", *work.piece(0)]
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(about(n, pieces, 4, prefix) | work.piece(n) for n in range(pieces))
        file.flush()
        types = "--types", "benchmarks.ours", "--type", "helpfulness"
        return cost(run(database, "import", file.name, *types)[0], pieces)
