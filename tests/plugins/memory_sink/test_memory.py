from datetime import UTC, datetime, timedelta

import pytest

from scorewire import get_config_store, get_sink, score_configs
from scorewire.testing import check_score_config_store, check_score_sink
from tests.support.samples import Review, a_score


async def test_the_sink_keeps_the_contract_and_is_not_durable():
    async with get_sink("memory") as sink:

        async def recorded():
            return sink.scores.values()

        with pytest.warns(UserWarning, match="outages were not checked"):  # a dict has none
            await check_score_sink(sink, recorded)
    assert sink.durable is False


async def test_the_store_keeps_the_contract_and_refuses_a_name_twice():
    store, config = get_config_store("memory"), score_configs(Review)[0]
    await check_score_config_store(store)
    await store.create(config)
    with pytest.raises(ValueError, match="exists already"):
        await store.create(config)
    assert store.configs["review.rating"] == config


async def test_scores_are_read_back_from_a_time_while_they_are_deleted():
    sink, now = get_sink("memory"), datetime.now(UTC)
    times = {"old": now - timedelta(microseconds=1), "new": now, "untimed": None}
    await sink.record([a_score(name, timestamp=time) for name, time in times.items()])
    async for score in sink.read_scores(since=now):
        await sink.delete(score)
    assert [score.id async for score in sink.read_scores()] == ["old"]


async def test_the_store_lists_its_configs():
    store, config = get_config_store("memory"), score_configs(Review)[0]
    await store.create(config)
    assert await store.configs() == [config]
