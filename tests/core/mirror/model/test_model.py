import pytest

from tests.core.mirror.model.history import run_history

QUICK_SEEDS = range(6)
MORE_SEEDS = [pytest.param(seed, marks=pytest.mark.service) for seed in range(6, 20)]


@pytest.mark.parametrize("seed", [*QUICK_SEEDS, *MORE_SEEDS])
async def test_a_random_history_keeps_every_promise(database, seed):
    await run_history(database, seed)
