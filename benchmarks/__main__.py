"""Runs the contenders in turn, and prints medians and ratios."""

import argparse
import json
import statistics
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks import scale, work
from benchmarks.stand_in import running_stand_in
from tests.support.postgres import Postgres

# Each figure's label, and whether more is better.
FIGURES = {
    "langfuse": ("Backlog to Langfuse, scores/s", True),
    "memory": ("Backlog to memory, scores/s", True),
    "give": ("give(), a second", True),
    "scores": ("scores(verdict), µs", False),
    "same": ("give() to the backend, same process, ms", False),
    "other": ("give() to the sink, another process, ms", False),
    "idle": ("Idle mirror, % of a core", False),
    "import": ("Import, s", False),
}


def show(*cells):
    def text(cell):
        if isinstance(cell, str):
            return cell
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"

    print(f"{cells[0]:42}" + "".join(f"{text(cell):>14}" for cell in cells[1:]), flush=True)


def beside_the_peers(options):
    pythons = {"ours": sys.executable, "peer": options.peer_python, "floor": sys.executable}
    rounds = {name: [] for name in pythons}
    with running_stand_in(0.02) as url:
        for _ in range(options.rounds):
            for name, python in pythons.items():
                work.ask_stand_in(url, "reset")
                with TemporaryDirectory() as folder:
                    command = [python, "-m", f"benchmarks.{name}", folder, url, str(options.pieces)]
                    rounds[name].append(json.loads(subprocess.check_output(command)))
    show(
        f"{options.pieces:,} pieces, median of {options.rounds}",
        "Scorewire",
        "Peer",
        "Floor",
        "x the peer",
    )
    for key, (label, more_is_better) in FIGURES.items():
        ours, peer, floor = (
            statistics.median(run[key] for run in runs) if key in runs[0] else "-"
            for runs in rounds.values()
        )
        show(label, ours, peer, floor, ours / peer if more_is_better else peer / ours)


def as_the_log_grows(options):
    with running_stand_in(0) as url, Postgres() as postgres:
        for name in ("SQLite", "PostgreSQL"):
            by_size = []
            for pieces in options.sizes:
                with TemporaryDirectory() as folder:
                    database = f"{folder}/log.db" if name == "SQLite" else postgres.new_database()
                    by_size.append(scale.measure_log(folder, database, url, pieces))
            show(name, *options.sizes, "ratio")
            for label in by_size[0]:
                figures = [measured[label] for measured in by_size]
                show(f"  {label}", *figures, figures[-1] / figures[0])


def otel_by_call_size(_):
    sizes = (30, 300, 3000, 30_000)
    with running_stand_in(0) as url:
        show("OpenTelemetry sink, scores a call", *sizes)
        show("  µs a score", *(scale.otel_microseconds_per_score(url, size) for size in sizes))


PARTS = {"peers": beside_the_peers, "scale": as_the_log_grows, "otel": otel_by_call_size}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--peer-python", required=True, help="a Python with artifactr and evalr")
parser.add_argument("--only", choices=PARTS)
parser.add_argument("--pieces", type=int, default=3000)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--sizes", type=int, nargs=2, default=[100_000, 1_000_000])
options = parser.parse_args()
for name in [options.only] if options.only else PARTS:
    PARTS[name](options)
    print()
