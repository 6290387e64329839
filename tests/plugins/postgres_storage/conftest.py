from contextlib import closing

import pytest

from scorewire_postgres import PostgresStorage


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def storage(database):
    with closing(PostgresStorage(database)) as opened:
        opened.open(create=True)
        yield opened
