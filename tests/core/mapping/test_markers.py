import logging
from decimal import Decimal
from enum import Enum
from functools import cached_property
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, computed_field, create_model

from scorewire import (
    Explains,
    InvalidValue,
    Scored,
    UnsupportedField,
    Verdict,
    open_workspace,
    score_configs,
    score_values,
    scores,
    verdict_fields,
)
from scorewire.mapping.configs import possible_fields
from scorewire.mapping.stored import stored_value


class Tone(Enum):
    WARM = "warm"
    COLD = "cold"


class Rubric(BaseModel):
    clarity: Annotated[int, Field(ge=1, le=5)]
    depth: int | None = Field(None, alias="howDeep")
    why: Annotated[str | None, Explains()] = None
    grader: str = Field("ann@example.com", exclude=True)


class Review(BaseModel):
    rating: int | None = None
    reason: Annotated[str | None, Explains("rating")] = None
    problems: Annotated[set[Literal["wrong", "slow"]] | None, Scored()] = None
    rubric: Annotated[Rubric, Scored()] | None = None
    overall: Annotated[str, Explains()] = ""
    private: Rubric | None = None


def judged(value, **fields):
    return scores(Verdict(value=value, evaluator="judge", version="1", **fields), session_id="s")


def given(value):
    return {s.name.partition(".")[2]: (s.value, s.explanation) for s in judged(value)}


def model_of(annotation):
    return create_model("Sample", x=(annotation, ...))


def test_an_explanation_is_no_score_and_is_whole():
    assert given(Review(rating=2, reason="é" * 10_001)) == {"rating": (2, "é" * 10_001)}


def test_an_explanation_with_nothing_to_explain_is_a_text_score():
    [score] = judged(Review(reason="x" * 600))
    assert (score.name, score.data_type, score.value) == ("review.reason", "TEXT", "x" * 500)


def test_the_closest_explanation_wins_and_none_is_lost():
    rubric = Rubric(clarity=3, why="muddled")
    assert given(Review(rating=2, reason="poor", problems=set(), rubric=rubric, overall="meh")) == {
        "rating": (2, "poor"),
        "problems.wrong": (False, "meh"),
        "problems.slow": (False, "meh"),
        "rubric.clarity": (3, "muddled"),
    }
    assert given(Review(rating=2, overall="meh")) == {"rating": (2, "meh")}
    assert given(Review(rating=2, reason="poor", overall="meh")) == {
        "rating": (2, "poor"),
        "overall": ("meh", None),
    }


def test_an_explanation_names_whole_fields_or_parts_of_them():
    class Parts(BaseModel):
        a: int = 1
        ab: int = 2
        tones: Annotated[list[Tone], Scored()] = [Tone.COLD, Tone.COLD]
        why: Annotated[str, Explains("a", "tones.cold")] = "so"

    assert given(Parts()) == {
        "a": (1, "so"),
        "ab": (2, None),
        "tones.warm": (False, None),
        "tones.cold": (True, "so"),
    }


def test_configs_name_every_score_but_no_explanation():
    assert [(c.field, c.data_type, c.maximum, c.categories) for c in score_configs(Review)] == [
        ("rating", "NUMERIC", None, ()),
        ("problems.wrong", "BOOLEAN", None, ()),
        ("problems.slow", "BOOLEAN", None, ()),
        ("rubric.clarity", "NUMERIC", 5, ()),
        ("rubric.depth", "NUMERIC", None, ()),
    ]


def test_json_gives_the_same_values_as_the_model():
    review = Review(rating=1, reason="r", problems={"slow"}, rubric=Rubric(clarity=3, howDeep=2))
    data = review.model_dump(mode="json", by_alias=True)
    assert [value for _, value in score_values(Review, data)] == [1, False, True, 3, 2]
    assert [score.value for score in judged(review)] == [1, False, True, 3, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"problems": "slow"}, "problems must be a set or a list"),
        ({"problems": ["late"]}, "problems must be one of wrong, slow"),
        ({"rubric": 3}, "rubric.clarity must lie in a model"),
    ],
)
def test_parts_of_the_wrong_kind_are_refused(data, cause):
    with pytest.raises(InvalidValue, match=cause):
        score_values(Review, data)


def test_a_scored_set_is_written_in_one_order():
    letters = tuple("abcdefghijklmnop")
    model = model_of(Annotated[frozenset[Literal[letters]] | None, Scored()])
    assert model(x=letters).model_dump(mode="json") == {"x": list(letters)}
    assert model(x=letters).model_dump() == {"x": frozenset(letters)}
    assert model(x=None).model_dump_json() == '{"x":null}'


def test_only_marked_computed_fields_are_scored():
    class Marks(BaseModel):
        points: list[int]

        @computed_field
        @property
        def total(self) -> "Annotated[int, Field(le=10), Scored()]":
            return sum(self.points)

        @computed_field
        @cached_property
        def passed(self) -> Annotated[bool, Scored()]:
            return self.total > 5

        @computed_field
        @property
        def secret(self) -> str:
            return "private"

    assert given(Marks(points=[3, 4])) == {"total": (7, None), "passed": (True, None)}
    assert score_configs(Marks)[0].maximum == 10
    assert judged(Marks(points=[]), confidence={"total": 0.5})[0].confidence == 0.5


def test_a_part_has_its_own_confidence_or_its_fields():
    review = Review(problems=set(), rubric=Rubric(clarity=1))
    confidence = {"problems": 0.5, "problems.slow": 0.25}
    assert [s.confidence for s in judged(review, confidence=confidence)] == [0.5, 0.25, None]
    with pytest.raises(ValueError, match=r"confidence names problems\.late"):
        judged(review, confidence={"problems.late": 1})


class Thread(BaseModel):
    reply: Annotated["Thread | None", Scored()] = None


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (model_of(Annotated[list[str], Scored()]), r"Sample\.x is marked Scored"),
        (model_of(Annotated[dict[Tone, Tone], Scored()]), r"Sample\.x is marked Scored"),
        (model_of(Annotated[int, Explains()]), "must be a str"),
        (model_of(Annotated[str, Explains("ratng")]), "explains 'ratng', which gives no score"),
        (Thread, "holds its own type"),
    ],
)
def test_a_marker_that_cannot_work_is_refused(model, cause):
    with pytest.raises(UnsupportedField, match=cause):
        score_configs(model)


async def test_an_excluded_field_is_neither_scored_nor_stored():
    class Contact(BaseModel):
        rating: int = 1
        email: str = Field("bob@example.com", exclude=True)
        note: Annotated[str, Explains()] = Field("cy@example.com", exclude=True)
        rubric: Annotated[Rubric, Scored()] = Rubric(clarity=2)

    assert given(Contact()) == {"rating": (1, None), "rubric.clarity": (2, None)}
    async with open_workspace(":memory:") as workspace:
        envelope = await workspace.give(Contact(), actor="ann", session_id="s")
    assert [score.name for score in envelope.event.scores] == [
        "contact.rating",
        "contact.rubric.clarity",
    ]
    assert "example.com" not in envelope.model_dump_json()


@pytest.mark.skipif(not hasattr(Field(), "exclude_if"), reason="needs Pydantic 2.12")
def test_a_field_excluded_by_its_value_is_not_scored_then():
    class Note(BaseModel):
        text: str = Field(exclude_if=lambda text: "@" in text)

    assert (given(Note(text="a@b")), given(Note(text="ok"))) == ({}, {"text": ("ok", None)})


@pytest.mark.parametrize(
    ("annotation", "value", "data_type", "scored", "categories"),
    [
        (int | float, 2.5, "NUMERIC", 2.5, ()),
        (int | Decimal | None, Decimal("0.5"), "NUMERIC", 0.5, ()),
        (Literal["a"] | Literal["b", None], "b", "CATEGORICAL", "b", ("a", "b")),
        (Tone | Literal["n/a"], Tone.COLD, "CATEGORICAL", "cold", ("warm", "cold", "n/a")),
    ],
)
def test_a_union_of_one_kind_is_scored(annotation, value, data_type, scored, categories):
    model = model_of(annotation)
    for data in (dict(model(x=value)), model(x=value).model_dump(mode="json")):
        [(config, result)] = score_values(model, data)
        assert (config.data_type, result, config.categories) == (data_type, scored, categories)


@pytest.mark.parametrize("annotation", [bool | int, Literal["a"] | str, list[int] | dict])
def test_a_mixed_union_is_not(annotation):
    assert score_configs(model_of(annotation)) == ()


def test_a_union_has_the_loosest_bounds_of_its_members():
    model = model_of(Annotated[int, Field(ge=1, le=5)] | Annotated[float, Field(ge=0, le=1)])
    [field] = verdict_fields(model)
    assert (field.kind, field.lower, field.upper) == ("numeric", 0, 5)


def test_a_type_without_scores_is_warned_of_once(caplog):
    class Tags(BaseModel):
        tags: tuple[str, ...] = ()
        rubric: Rubric | None = None

    with caplog.at_level(logging.WARNING):
        assert judged(Tags()) == judged(Tags()) == judged(Review()) == []
        score_configs(Tags, type_name="other")
    [message] = caplog.messages
    assert "Tags gives no score" in message
    assert "(tags, rubric)" in message
    assert "Scored()" in message


@pytest.mark.filterwarnings("ignore:The 'exclude' attribute")
def test_an_exclusion_that_pydantic_overlooks_still_holds():
    class Contact(BaseModel):
        rating: int = 1
        email: Annotated[str, Field(exclude=True)] | None = "bob@example.com"

    assert given(Contact()) == {"rating": (1, None)}
    assert stored_value(Contact()) == {"rating": 1}


def test_possible_fields_include_explanations_that_may_stand_alone():
    configured = {config.field for config in score_configs(Review)}
    assert set(possible_fields(Review)) == configured | {"reason", "rubric.why", "overall"}


def test_a_marker_works_without_its_brackets():
    class Bare(BaseModel):
        tones: Annotated[tuple[Tone, ...], Scored] = (Tone.WARM,)
        why: Annotated[str, Explains] = "so"

    assert given(Bare()) == {"tones.warm": (True, "so"), "tones.cold": (False, "so")}
