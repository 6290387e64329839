import pytest

from scorewire import get_sink
from tests.support.mlflow import Experiment, running_mlflow


@pytest.fixture(scope="session")
def mlflow():
    with running_mlflow() as server:
        yield server


@pytest.fixture
def experiment(mlflow):
    return Experiment(mlflow)


@pytest.fixture
async def sink(experiment):
    async with get_sink("mlflow", **experiment.options) as opened:
        yield opened
