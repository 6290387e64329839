"""Real processes, which a test may kill, pause or leave running."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def environment(**extra):
    return {**os.environ, "PYTHONPATH": str(ROOT), **extra}


def run_python(code, *arguments, **extra_environment):
    """What the program printed. It must end by itself, without a word on standard error."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(
        command, env=environment(**extra_environment), capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


class Processes:
    def __enter__(self):
        self._started = []
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.communicate()

    def start(self, *command, **options):
        usual = {"env": environment(), "stdout": subprocess.PIPE, "text": True}
        self._started.append(subprocess.Popen(list(map(str, command)), **usual | options))
        return self._started[-1]

    def worker(self, role, stderr=None, **arguments):
        """Runs a function of `tests.support.workers`."""
        command = [sys.executable, "-m", "tests.support.workers", role, json.dumps(arguments)]
        return self.start(*command, stderr=stderr)
