"""What the parts share: the contenders' processes, and fresh databases."""

import json
import math
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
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
        """One measurement's figures."""
        done = subprocess.run(self._command(who, function, arguments), stdout=subprocess.PIPE)
        return self._failed(who, function) if done.returncode else json.loads(done.stdout)

    def in_rounds(self, contenders, measure, at_most=math.inf):
        """By contender, the figures of `measure(who)` in each round."""
        runs = {who: [] for who in contenders}
        for _ in range(min(self.options.rounds, at_most)):
            for who in contenders:
                runs[who].append(measure(who))
        return runs

    def in_turns(self, contenders, function, arguments_of):
        """The same for one process each, whose short turns meet the machine in the same state."""
        children, runs = {}, {who: [] for who in contenders}
        for who in contenders:
            command = self._command(who, function, [self.options.turns, *arguments_of(who)])
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            children[who] = self.enter_context(subprocess.Popen(command, **pipes))
        while children:
            for who, process in list(children.items()):
                with suppress(BrokenPipeError):  # its exit code tells
                    process.stdin.write(b"\n")
                if line := process.stdout.readline():
                    runs[who].append(json.loads(line))
                elif children.pop(who).wait():
                    runs[who] = [self._failed(who, function)]
        return runs

    def _command(self, who, function, arguments):
        """A bare `function` is that of the contender's own module."""
        if "." not in function:
            function = f"{'ours' if who == 'release' else who}.{function}"
        python = getattr(self.options, f"{who}_python", sys.executable)
        return child.command(python, function, *arguments)

    def _failed(self, who, function):
        self.failures.append((who, function))
        return defaultdict(lambda: math.nan)


def samples(runs, key):
    """By contender, this figure from each run that has it. A run that failed gives NaN."""
    return {
        who: [run[key] for run in some if key in run or isinstance(run, defaultdict)]
        for who, some in runs.items()
    }
