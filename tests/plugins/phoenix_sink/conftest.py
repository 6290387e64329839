import pytest

from tests.support.phoenix import Chat, running_phoenix


@pytest.fixture(scope="session")
def phoenix():
    with running_phoenix() as url:
        yield url


@pytest.fixture
def chat(phoenix):
    return Chat(phoenix).export()
