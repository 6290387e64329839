import math
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Generic, Literal, NewType, TypeVar

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, PositiveInt, conint, create_model
from typing_extensions import TypeAliasType

from scorewire import (
    MAX_TEXT,
    ScoreConfig,
    UnsupportedField,
    score_configs,
    score_values,
    verdict_fields,
)
from tests.support.models import models_with_values

T = TypeVar("T")


class Tone(Enum):
    WARM = "warm"
    COLD = "cold"


class Level(IntEnum):
    LOW = 0
    HIGH = 1


def model_of(annotation, default=...):
    return create_model("Sample", x=(annotation, default))


def values(model, value):
    return [scored for _, scored in score_values(model, value)]


@pytest.mark.parametrize(
    ("annotation", "value", "data_type", "scored"),
    [
        (bool, False, "BOOLEAN", False),
        (int, 0, "NUMERIC", 0.0),
        (float | None, 0.5, "NUMERIC", 0.5),
        (Decimal, Decimal("1.25"), "NUMERIC", 1.25),
        (Literal["a", "b", None], "b", "CATEGORICAL", "b"),
        (Literal[1, 2], 2, "CATEGORICAL", "2"),
        (Literal[Tone.WARM], Tone.WARM, "CATEGORICAL", "warm"),
        (Tone, Tone.COLD, "CATEGORICAL", "cold"),
        (Level, Level.LOW, "CATEGORICAL", "0"),
        (Enum("Pair", {"A": (1, 2)}), (1, 2), "CATEGORICAL", "(1, 2)"),
        (Literal["x" * 600], "x" * 600, "CATEGORICAL", "x" * MAX_TEXT),
        (str, "é" * 600, "TEXT", "é" * MAX_TEXT),
        (str, "a\ud800", "TEXT", "a\ufffd"),
        (Annotated[int | None, "note"], 3, "NUMERIC", 3.0),
        (NewType("Stars", int), 3, "NUMERIC", 3.0),
        (TypeAliasType("Flag", bool | None), True, "BOOLEAN", True),
        (TypeAliasType("Maybe", T | None, type_params=(T,))[int], 3, "NUMERIC", 3.0),
    ],
)
def test_each_kind_of_field_gives_its_kind_of_score(annotation, value, data_type, scored):
    model = model_of(annotation)
    instance = model(x=value)
    for given_value in (dict(instance), instance.model_dump(mode="json")):
        [(config, result)] = score_values(model, given_value)
        assert (config.data_type, result, type(result)) == (data_type, scored, type(scored))


@pytest.mark.parametrize(
    "annotation", [list[int], int | str, int | str | None, dict, model_of(int)]
)
def test_other_fields_are_not_scored(annotation):
    assert score_configs(model_of(annotation)) == ()
    with pytest.raises(UnsupportedField, match=r"Sample\.x is not scored") as raised:
        verdict_fields(model_of(annotation))
    assert isinstance(raised.value, TypeError)


@pytest.mark.parametrize("value", [{"x": None}, {"x": ""}, {}])
def test_an_empty_field_gives_no_score(value):
    assert values(model_of(str | None), value) == []


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (bool, "false"),
        (bool, 0),
        (int, "4"),
        (int, True),
        (float, math.nan),
        (Decimal, "many"),
        (Decimal, "NaN"),
        (str, 4),
        (Tone, "tepid"),
        (Literal[1, 2], True),
    ],
)
def test_a_value_of_the_wrong_kind_is_never_guessed(annotation, value):
    with pytest.raises(ValueError, match="x must be"):
        score_values(model_of(annotation), {"x": value})


def test_values_are_found_by_name_or_alias():
    model = model_of(int, Field(alias="starCount"))
    assert values(model, {"starCount": 2}) == values(model, {"x": 2}) == [2.0]


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("ReplyQuality", "reply_quality"), ("HTTPCheck", "http_check"), ("GPT4Judge", "gpt4_judge")],
)
def test_names_start_with_the_class_in_snake_case(name, prefix):
    assert score_configs(create_model(name, x=(int, ...)))[0].name == f"{prefix}.x"


def test_a_generic_type_is_named_without_its_parameters():
    class Rated(BaseModel, Generic[T]):
        x: T

    assert score_configs(Rated[int])[0].name == "rated.x"
    assert score_configs(Rated[int], type_name="other")[0].name == "other.x"


def test_configs_carry_bounds_descriptions_and_categories():
    class Reply(BaseModel):
        stars: Annotated[int, Field(gt=0, lt=6, description="How good")] | None
        share: conint(ge=0, le=100)
        tone: Literal["a", "b", None]

    assert score_configs(Reply) == (
        ScoreConfig("reply.stars", "reply", "stars", "NUMERIC", "How good", 0.0, 6.0),
        ScoreConfig("reply.share", "reply", "share", "NUMERIC", None, 0.0, 100.0),
        ScoreConfig("reply.tone", "reply", "tone", "CATEGORICAL", categories=("a", "b")),
    )


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (bool, ("binary", (False, True), False, None, None)),
        (Tone | None, ("categorical", (Tone.WARM, Tone.COLD), True, None, None)),
        (Annotated[int, Field(gt=0, lt=6)], ("ordinal", (), False, 1, 5)),
        (PositiveInt, ("numeric", (), False, 1, None)),
        (Annotated[float, Field(ge=0, le=1)], ("numeric", (), False, 0, 1)),
        (str, ("text", (), False, None, None)),
    ],
)
def test_verdict_fields_say_how_to_ask_for_each_field(annotation, expected):
    [field] = verdict_fields(model_of(annotation))
    assert (field.kind, field.choices, field.optional, field.lower, field.upper) == expected


@given(models_with_values())
def test_any_model_gives_the_same_scores_from_python_and_from_json(instance):
    model = type(instance)
    scored = score_values(model, dict(instance))
    assert scored == score_values(model, instance.model_dump(mode="json"))
    filled = [name for name, value in instance if value is not None and value != ""]
    assert [config.field for config, _ in scored] == filled
    for config, value in scored:
        assert config in score_configs(model)
        assert config.data_type != "CATEGORICAL" or value in config.categories


@given(st.text(st.characters(exclude_categories=()), min_size=1), st.integers(0, 600))
def test_text_is_always_sendable(text, padding):
    [scored] = values(model_of(str), {"x": "a" * padding + text})
    assert 0 < len(scored.encode().decode()) <= MAX_TEXT


@pytest.mark.parametrize(("words", "word"), [(Literal["N/A", "?"], "N/A"), (Tone, Tone.WARM)])
def test_words_beside_a_number_give_no_score_and_the_number_does(words, word):
    model = create_model("Speed", x=(Annotated[int, Field(ge=1, le=5)] | words, ...))
    [config] = score_configs(model)
    assert (config.data_type, config.categories) == ("NUMERIC", ())
    assert (config.minimum, config.maximum) == (1, 5)
    assert score_values(model, {"x": 3}) == [(config, 3)]
    assert score_values(model, {"x": word}) == []
    assert score_values(model, model(x=word).model_dump(mode="json")) == []
    with pytest.raises(ValueError, match="must be a number"):
        score_values(model, {"x": "3"})
