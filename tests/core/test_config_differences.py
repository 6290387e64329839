import json
from dataclasses import replace
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from scorewire import score_configs, sync_score_configs
from tests.support.commands import scorewire_process


class Reply(BaseModel):
    stars: Annotated[int, Field(ge=1, le=10)]
    tone: Literal["warm", "curt"]
    solved: bool


STARS, TONE, SOLVED = score_configs(Reply)


class Store:
    def __init__(self, *held):
        self.held = list(held)

    async def names(self):
        return [config.name for config in self.held]

    async def create(self, config):
        self.held.append(config)

    async def configs(self):
        return self.held


@pytest.mark.parametrize(
    ("held", "difference"),
    [
        (replace(STARS, maximum=5), "from 1 up to 5, and the type has NUMERIC from 1 up to 10"),
        (replace(STARS, minimum=None), "the store has NUMERIC up to 10,"),
        (replace(TONE, categories=("warm",)), "'warm', and the type has CATEGORICAL of 'curt', "),
        (replace(SOLVED, data_type="TEXT"), "the store has TEXT, and the type has BOOLEAN"),
    ],
)
async def test_a_changed_scale_is_named_and_left(caplog, held, difference):
    store = Store(held)
    assert len(await sync_score_configs(store, [Reply])) == 2
    [message] = caplog.messages
    assert held.name in message
    assert difference in message
    assert store.held[0] is held


async def test_the_same_scale_in_a_backends_own_terms_is_no_difference(caplog):
    store = Store(
        replace(STARS, maximum=5),
        replace(STARS, description="other", minimum=1),
        replace(TONE, categories=("curt", "warm")),
        replace(SOLVED, data_type="CATEGORICAL", categories=("true", "false")),
    )
    assert await sync_score_configs(store, [Reply]) == []
    assert caplog.messages == []


async def test_a_store_that_cannot_tell_still_gets_its_configs(caplog):
    class Failing(Store):
        async def configs(self):
            raise OSError("down")

    class Silent(Store):
        configs = ()

    for store in (Silent(STARS), Failing(STARS)):
        assert await sync_score_configs(store, [Reply]) == [TONE.name, SOLVED.name]
    assert caplog.messages == ["the store's score configs cannot be compared: OSError: down"]


TYPES_AND_STORE = """
import pydantic, scorewire

class Reply(scorewire.Feedback):
    stars: int = pydantic.Field(ge=1, le=10)

class Store:
    async def names(self):
        return ["reply.stars"]

    async def create(self, config):
        raise AssertionError

    async def configs(self):
        return [scorewire.ScoreConfig("reply.stars", "reply", "stars", "NUMERIC", None, 1, 5)]

class Plugin:
    @scorewire.hookimpl
    def scorewire_config_store(self, options):
        return Store()

scorewire.register_plugin("old", Plugin())
"""


def test_the_command_names_the_difference(tmp_path):
    (tmp_path / "changed.py").write_text(TYPES_AND_STORE)
    command = ("sync-configs", "old", "--types", "changed.py")
    difference = "the store has NUMERIC from 1 up to 5, and the type has NUMERIC from 1 up to 10"
    done = scorewire_process(*command, cwd=tmp_path)
    assert f"reply.stars differs, and is left as it is: {difference}" in done.stdout
    assert done.stderr == ""
    result = json.loads(scorewire_process(*command, "--json", cwd=tmp_path).stdout)
    assert result == {"created": [], "refused": {}, "different": {"reply.stars": difference}}
