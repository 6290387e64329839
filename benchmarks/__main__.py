"""Measures Scorewire beside its last release, a peer and a floor, and judges each target."""

import argparse
import resource
import sys
import time

from benchmarks import parts, table
from benchmarks.bench import DATABASES, Bench

USUAL = ["caller", "crowd", "stored", "serve", "delays", "idle"]
LONG = ["report", "million"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--release-python", required=True, help="a Python with the last release")
parser.add_argument("--peer-python", required=True, help="a Python with artifactr and evalr")
parser.add_argument(
    "--only", nargs="+", choices=USUAL + LONG, default=USUAL, help=f"default: {' '.join(USUAL)}"
)
parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
parser.add_argument("--turns", type=int, default=11, help="of each short comparison; default: 11")
parser.add_argument("--rounds", type=int, default=5, help="of each long one; default: 5")
parser.add_argument("--peer-count", type=int, default=600, help="fewer, since the peer is slow")
parser.add_argument("--fraction", type=float, default=1, help="of every size, for a quick try")
options = parser.parse_args()

_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for 200 SQLite files
if options.fraction != 1:
    print(f"Sizes are {options.fraction:g} of those for which the targets were set.")
seconds = {}
with Bench(options) as bench:
    for name in options.only:
        started = time.monotonic()
        getattr(parts, name)(bench)
        seconds[name] = time.monotonic() - started
print("\nTargets:", ", ".join(f"{n} {verdict}" for verdict, n in sorted(table.verdicts.items())))
print(f"Took {sum(seconds.values()):.0f} s:", ", ".join(f"{n} {s:.0f}" for n, s in seconds.items()))
for who, function in bench.failures:
    print(f"Failed: {function} ({who})")
sys.exit(any(who == "ours" for who, _ in bench.failures))
