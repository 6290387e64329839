import pytest

from scorewire import get_sink
from tests.support.langsmith import LangSmithStandIn


@pytest.fixture
def langsmith():
    with LangSmithStandIn() as server:
        yield server


@pytest.fixture
async def sink(langsmith):
    async with get_sink("langsmith", **langsmith.options, patience=0.2) as opened:
        yield opened
