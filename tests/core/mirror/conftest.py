from types import SimpleNamespace

import pytest

from scorewire import hookimpl, register_plugin, unregister_plugin
from tests.support.commands import scorewire


@pytest.fixture
def command(database):
    """Runs a command on the test's database, in this process, and returns all that it printed.

    The sink that is passed is the plugin named "test", which is also the tests' cursor.
    """
    offered = SimpleNamespace(sink=None)

    @hookimpl
    def scorewire_sink(options):
        return offered.sink

    def run(*arguments, sink=None, **options):
        offered.sink = sink
        done = scorewire(*arguments, "--workspace", database, **options)
        return done.stdout if "--json" in arguments else done.output

    register_plugin("test", SimpleNamespace(scorewire_sink=scorewire_sink))
    yield run
    unregister_plugin("test")
