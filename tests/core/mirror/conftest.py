import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from scorewire import hookimpl, register_plugin, unregister_plugin
from scorewire.cli import main


@pytest.fixture
def command(database):
    """Runs a command on the test's database, in this process, and returns all that it printed.

    The sink that is passed is the plugin named "test", which is also the tests' cursor.
    """
    offered = SimpleNamespace(sink=None)

    @hookimpl
    def scorewire_sink(options):
        return offered.sink

    def run(*arguments, sink=None, status=0, env=None):
        offered.sink = sink
        arguments = [*map(str, arguments), "--workspace", database]
        with _outside_the_event_loop():
            done = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stdout if "--json" in arguments else done.output

    register_plugin("test", SimpleNamespace(scorewire_sink=scorewire_sink))
    yield run
    unregister_plugin("test")


@contextmanager
def _outside_the_event_loop():
    """A command needs the main thread for its signal handlers, and starts a loop of its own."""
    loop = asyncio.get_running_loop()
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        asyncio.set_event_loop(loop)
