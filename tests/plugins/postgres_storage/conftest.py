from contextlib import closing

import pytest

from scorewire import open_workspace
from scorewire_postgres import PostgresStorage
from tests.support.proxy import Proxy


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def storage(database):
    open_workspace(database).close()
    with closing(PostgresStorage(database)) as opened:
        yield opened


@pytest.fixture
def proxy(database):
    with Proxy(database) as started:
        yield started


@pytest.fixture
def distant(proxy, storage):
    """A storage that reaches the database through `proxy`, and has connected."""
    with closing(PostgresStorage(proxy.url)) as opened:
        opened.format_version()
        yield opened
