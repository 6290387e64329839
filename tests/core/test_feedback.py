from typing import Generic, TypeVar

import pytest

from scorewire import (
    ConfigsRefused,
    Feedback,
    feedback_types,
    get_config_store,
    score_configs,
    sync_score_configs,
)
from tests.support.samples import Review


def test_a_subclass_registers_in_snake_case_or_under_its_given_name():
    class ToneOfVoice(Feedback):
        warm: bool

    class Reply(Feedback, name="reply_helpfulness"):
        rating: int

    assert feedback_types()["tone_of_voice"] is ToneOfVoice
    assert Reply.feedback_type == "reply_helpfulness"
    assert score_configs(Reply)[0].name == "reply_helpfulness.rating"


def test_abstract_and_parametrised_classes_do_not_register():
    item = TypeVar("item")

    class Base(Feedback, abstract=True):
        note: str = ""

    class Boxed(Base, Generic[item]):
        content: item

    assert score_configs(Boxed[int])[1].name == "boxed.content"
    assert "base" not in feedback_types()
    assert feedback_types()["boxed"] is Boxed


def test_another_class_cannot_take_a_name_but_the_same_class_can_be_defined_again():
    for _ in range(2):

        class Again(Feedback):
            rating: int

    assert feedback_types()["again"] is Again
    with pytest.raises(ValueError, match=r"Again already has the feedback name 'again'"):

        class Rival(Feedback, name="again"):
            rating: int


def test_feedback_is_frozen_and_closed_and_the_registry_read_only():
    with pytest.raises(ValueError, match="Extra inputs"):
        Review(rating=1, ratting=2)
    with pytest.raises(ValueError, match="frozen"):
        Review(rating=1).rating = 2
    with pytest.raises(TypeError):
        feedback_types()["x"] = Review


async def test_sync_creates_only_what_is_missing_in_order():
    store = get_config_store("memory")
    rating, resolved, reason = score_configs(Review)
    assert await sync_score_configs(store, [resolved]) == ["review.resolved"]
    assert await sync_score_configs(store, [Review, Review]) == [rating.name, reason.name]
    assert await sync_score_configs(store, [Review]) == []


async def test_sync_defaults_to_the_registry():
    assert await sync_score_configs(get_config_store("memory"), []) == []
    assert "review.rating" in await sync_score_configs(get_config_store("memory"))


async def test_sync_creates_the_rest_when_one_is_refused(langfuse):
    too_long = score_configs(Review, type_name="x" * 28)  # only `resolved` passes 35 characters
    with pytest.raises(ConfigsRefused) as raised:
        await sync_score_configs(get_config_store("langfuse", **langfuse.options), too_long)
    assert list(raised.value.reasons) == [too_long[1].name]
    assert raised.value.created == [config["name"] for config in langfuse.configs]
    assert len(langfuse.configs) == 2


def test_two_functions_may_each_define_a_class_of_one_name():
    def first():
        class Ballot(Feedback):
            up: bool

        return Ballot

    def second():
        class Ballot(Feedback):
            stars: int

        return Ballot

    names = [score_configs(define())[0].name for define in (first, second)]
    assert names == ["ballot.up", "ballot.stars"]


def test_two_modules_may_not():
    type("Poll", (Feedback,), {"__module__": "shop"})
    with pytest.raises(ValueError, match=r"shop\.Poll already has the feedback name"):
        type("Poll", (Feedback,), {"__module__": "forum"})
