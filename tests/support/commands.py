"""Running the `scorewire` command."""

import json
import subprocess
import sys

from tests.support.processes import environment

COMMAND = [sys.executable, "-m", "scorewire"]


def scorewire(*arguments, status=0, env=None, **options):
    """Runs it in a process of its own, and checks its exit status."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(**env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=200,
        **options,
    )
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def scorewire_json(*arguments, **options):
    return json.loads(scorewire(*arguments, "--json", **options).stdout)


def exported(url, *arguments):
    lines = scorewire("export", "--format", "jsonl", "--workspace", url, *arguments).stdout
    return [json.loads(line) for line in lines.split("\n") if line]
