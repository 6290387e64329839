from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from scorewire import ScoreConfig, SinkUnavailable, sync_score_configs
from scorewire.testing import check_score_config_store
from scorewire_langfuse import LangfuseScoreConfigStore
from tests.support.samples import Review
from tests.support.server import LOGIN_PAGE, RESET, Reply


@pytest.fixture(params=["keys", "client"])
async def store(request, langfuse):
    has_client = request.param == "client"
    arguments = {"client": request.getfixturevalue("client")} if has_client else langfuse.options
    async with LangfuseScoreConfigStore(**arguments) as opened:
        yield opened


async def test_it_keeps_the_contract(store, langfuse):
    await check_score_config_store(store)
    assert len(langfuse.configs) == 5


async def test_bounds_description_and_categories_are_passed_on(store, langfuse):
    class Answer(BaseModel):
        stars: Annotated[int, Field(ge=0, le=5, description="How good")]
        tone: Literal["warm", "cold"]

    await sync_score_configs(store, [Answer])
    stars, tone = langfuse.configs
    assert (stars["minValue"], stars["maxValue"], stars["description"]) == (0, 5, "How good")
    assert tone["categories"] == [{"label": "warm", "value": 0}, {"label": "cold", "value": 1}]


async def test_names_lists_every_page_even_past_an_empty_one(store, langfuse):
    for number in range(350):
        name = f"invalid:{number}" if 150 <= number < 250 else f"config {number}"
        langfuse.add_config(name=name, dataType="NUMERIC", isArchived=number % 2 == 0)
    assert len(await store.names()) == 250


@pytest.mark.parametrize("name", ["a" * 36, "a:b", "qualite\u0301", "\U00020000" * 18])
async def test_a_name_that_langfuse_would_refuse_fails_locally(store, langfuse, name):
    with pytest.raises(ValueError, match=r"type_name=.*shorter field name"):
        await store.create(ScoreConfig(name, "t", "f", "NUMERIC"))
    assert langfuse.requests == []


async def test_a_config_that_the_server_refuses_is_a_value_error(store):
    with pytest.raises(ValueError, match="maximum must exceed minimum"):
        await store.create(ScoreConfig("t.f", "t", "f", "NUMERIC", minimum=1, maximum=1))


@pytest.mark.parametrize("fault", [Reply(500, b"oops"), LOGIN_PAGE, RESET])
async def test_a_failed_create_is_an_outage_and_never_repeated(store, langfuse, fault):
    langfuse.fault = fault
    with pytest.raises(SinkUnavailable):
        await store.create(ScoreConfig("t.f", "t", "f", "TEXT"))
    assert len(langfuse.requests) == 1


async def test_configs_come_back_as_langfuse_holds_them(store):
    configs = {
        ScoreConfig("t.a", "t", "a", "NUMERIC", "How good", minimum=0, maximum=5),
        ScoreConfig("t.b.c", "t", "b.c", "BOOLEAN"),
        ScoreConfig("t.d", "t", "d", "CATEGORICAL", categories=("warm", "cold")),
        ScoreConfig("t.e", "t", "e", "TEXT"),
    }
    for config in configs:
        await store.create(config)
    assert set(await store.configs()) == configs


async def test_nul_is_removed_from_a_config(store):
    await store.create(ScoreConfig("t.f", "t", "f", "CATEGORICAL", "a\0b", categories=("c\0d",)))
    [config] = await store.configs()
    assert (config.description, config.categories) == ("ab", ("cd",))


async def test_a_sync_waits_out_rate_limits(store, langfuse):
    limit = Reply(429, {"message": "Rate limit exceeded"}, {"Retry-After": 0})
    langfuse.fault = lambda _: len(langfuse.requests) % 2 == 1 and limit
    await sync_score_configs(store, [Review])
    assert len(langfuse.configs) == 3
