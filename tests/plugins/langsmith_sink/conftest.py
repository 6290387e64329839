import pytest

from scorewire import get_sink
from tests.support.langsmith import LangSmithStandIn


@pytest.fixture(autouse=True)
def profiles(tmp_path, monkeypatch):
    """In place of the developer's own file."""
    monkeypatch.setenv("LANGSMITH_CONFIG_FILE", str(path := tmp_path / "config.json"))
    return path


@pytest.fixture
def langsmith():
    with LangSmithStandIn() as server:
        yield server


@pytest.fixture
async def sink(langsmith):
    async with get_sink("langsmith", **langsmith.options, patience=0.2) as opened:
        yield opened
