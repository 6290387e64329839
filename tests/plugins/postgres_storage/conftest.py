from contextlib import closing

import pytest

from scorewire_postgres import PostgresStorage
from tests.support.proxy import Proxy


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def storage(database):
    with closing(PostgresStorage(database)) as opened:
        opened.open(create=True)
        yield opened


@pytest.fixture
def proxy(database):
    with Proxy(database) as started:
        yield started


@pytest.fixture
def distant(proxy):
    """A storage that reaches the database through `proxy`."""
    with closing(PostgresStorage(proxy.url)) as opened:
        opened.open(create=True)
        yield opened
