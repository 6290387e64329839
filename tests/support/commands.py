"""Running the `scorewire` command."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

from click.testing import CliRunner

from scorewire.cli import main
from tests.support.processes import environment

COMMAND = [sys.executable, "-m", "scorewire"]


def scorewire(*arguments, status=0, **options):
    """Runs it in this process, which is many times quicker, and checks its exit status."""
    with _outside_the_event_loop():
        done = CliRunner().invoke(
            main,
            list(map(str, arguments)),
            catch_exceptions=False,
            prog_name="scorewire",
            **options,
        )
    assert done.exit_code == status, done.output
    return done


def scorewire_process(*arguments, status=0, env=None, **options):
    """For when the process is the point, or the command would register types or plugins here."""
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


@contextmanager
def _outside_the_event_loop():
    """A command needs the main thread for its signal handlers, and starts a loop of its own."""
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        if loop:
            asyncio._set_running_loop(loop)
            asyncio.set_event_loop(loop)
