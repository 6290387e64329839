"""What the parts share: the contenders' processes, and fresh databases."""

import json
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks import child
from tests.support.postgres import Postgres

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


class Bench(ExitStack):
    def __init__(self, options):
        super().__init__()
        self.options = options
        self.failures = []
        self._folder = self.enter_context(TemporaryDirectory(prefix="scorewire-bench-"))

    @cached_property
    def postgres(self):
        return self.enter_context(Postgres())

    def folder(self):
        return mkdtemp(dir=self._folder)

    def database(self, kind="sqlite"):
        return f"{self.folder()}/log.db" if kind == "sqlite" else self.postgres.new_database()

    def size(self, count):
        return max(round(count * self.options.fraction), 2)

    def run(self, who, function, *arguments):
        """One measurement's figures. A bare `function` is that of the contender's own module."""
        if "." not in function:
            function = f"{'ours' if who == 'release' else who}.{function}"
        python = getattr(self.options, f"{who}_python", sys.executable)
        done = subprocess.run(child.command(python, function, *arguments), stdout=subprocess.PIPE)
        if done.returncode:
            self.failures.append((who, function))
            return defaultdict(lambda: math.nan)
        return json.loads(done.stdout)

    def in_turns(self, contenders, measure):
        """By contender, the figures of `measure(who)` in each round."""
        runs = {who: [] for who in contenders}
        for _ in range(self.options.rounds):
            for who in contenders:
                runs[who].append(measure(who))
        return runs


def medians(runs, key):
    """By contender. One failed round fails the figure."""
    figures = {who: [run[key] for run in rounds] for who, rounds in runs.items()}
    return {
        who: math.nan if any(map(math.isnan, values)) else statistics.median(values)
        for who, values in figures.items()
    }
