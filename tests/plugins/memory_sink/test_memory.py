import pytest

from scorewire import get_config_store, get_sink, score_configs
from scorewire.testing import check_score_config_store, check_score_sink
from tests.support.samples import Review


async def test_the_sink_keeps_the_contract_and_is_not_durable():
    async with get_sink("memory") as sink:

        async def recorded():
            return sink.scores.values()

        await check_score_sink(sink, recorded)
    assert sink.durable is False


async def test_the_store_keeps_the_contract_and_refuses_a_name_twice():
    store, config = get_config_store("memory"), score_configs(Review)[0]
    await check_score_config_store(store)
    await store.create(config)
    with pytest.raises(ValueError, match="exists already"):
        await store.create(config)
    assert store.configs["review.rating"] == config
