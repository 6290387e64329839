"""A row gives what the same values would give to the type in Python."""

import json

import pytest

from scorewire import open_workspace
from tests.support.survey import Survey

LETTERS = "lambda v: {'C': 1, 'P': 0.5, 'N/A': 0}.get(v, v)"


def cell(text, delimiter=","):
    return f'session_id{delimiter}x\ns1{delimiter}"{text}"\n'


def before(annotation, validator):
    return f"x: Annotated[{annotation}, BeforeValidator({validator})]"


@pytest.mark.parametrize(
    ("body", "file", "value"),
    [
        (before("float", LETTERS), cell("P"), 0.5),
        (before("float | None", LETTERS), cell("N/A"), 0),
        (before("float", LETTERS), cell("1.234,5", ";"), 1234.5),
        (before("bool", "lambda v: v == 'yes'"), cell("yes"), True),
        (before("bool", "lambda v: v[0] == '👍'"), cell("👍🏾"), True),
        (before("int", "lambda v: v.split('/')[0]"), cell("4"), 4),
        (before("float", "lambda v: v / 100"), cell("85"), 0.85),
        (before("Literal['warm']", "str.strip"), cell("WARM"), "warm"),
        (f"x: Annotated[float, BeforeValidator({LETTERS})] | None", cell("C"), 1),
        ("x: int\n_v = field_validator('x', mode='before')(lambda v: len(v))", cell("***"), 3),
        (
            "x: int\n_v = model_validator(mode='before')(lambda d: {'x': len(d['x'])})",
            cell("**"),
            2,
        ),
        ("x: int | Literal['N/A']", cell("3"), 3),
        ("x: int", cell('[{""rating"":4}]'), 4),
        ("x: Literal['[a]', 'a']", cell('{""choices"":[""a""]}'), "a"),
    ],
)
def test_a_cell_is_read(import_as, body, file, value):
    imported = import_as(body, file)
    assert (imported.err, imported.values) == ("", [value])


@pytest.mark.parametrize(
    ("body", "text", "message"),
    [
        (before("float", LETTERS), "1,234", "--decimal"),
        (before("float", LETTERS), "Q", "column x: 'Q' is refused"),
        (before("float", "lambda v: v / 100"), "many", "the type's own validator failed"),
        ("x: int", '{""error"":500}', "is a list or an object"),
        ("x: int", '[{""rating"":4},{""rating"":1}]', "is a list or an object"),
    ],
)
def test_a_cell_is_refused(import_as, body, text, message):
    imported = import_as(body, cell(text))
    assert (message in imported.err, imported.scores) == (True, [])


@pytest.mark.parametrize("text", ["N/A", "n/a"])
def test_a_word_beside_a_number_is_read_and_gives_no_score(import_as, text):
    imported = import_as("x: int | Literal['N/A']", cell(text))
    assert (imported.status, imported.values) == (0, [])


def test_a_field_that_can_give_no_score_is_named(import_as):
    assert "x is stored, but its type gives no score" in import_as("x: int | str", cell("3")).err


@pytest.mark.parametrize(
    "alias", ["AliasPath('data', 'n')", "AliasChoices('stars', AliasPath('data', 'n'))"]
)
def test_an_alias_path_is_followed(import_as, alias):
    body = f"x: int | None = Field(None, validation_alias={alias})"
    imported = import_as(body, [{"session_id": "s1", "data": {"n": 3}}])
    assert (imported.err, imported.values) == ("", [3])


def test_null_is_none_and_only_an_empty_cell_takes_the_default(import_as):
    body = "a: float | None = 0\nb: float | None = 0\nc: float | None = 0"
    assert import_as(body, [{"session_id": "s1", "a": None, "b": "NA", "c": ""}]).named == {"c": 0}
    assert "'null' is refused" in import_as("x: float = 0", [{"session_id": "s1", "x": None}]).err


def test_a_json_number_has_no_decimal_mark_to_settle(import_as):
    rows = [{"session_id": "s1", "a": 1.234, "b": "1,5"}]
    assert import_as("a: float\nb: float", rows, "--decimal=comma").values == [1.234, 1.5]


@pytest.mark.parametrize(
    "text",
    [
        "Slow;Right, but rude",
        "right, but rude, Slow",
        '{""choices"":[""Slow"",""Right, but rude""]}',
    ],
)
def test_ticked_choices(import_as, text):
    body = "x: Annotated[set[Literal['Slow', 'Right', 'Right, but rude']], Scored()]"
    ticked = {"x.Slow": True, "x.Right": False, "x.Right, but rude": True}
    assert import_as(body, cell(text)).named == ticked


def test_an_integer_id_in_json_is_the_one_that_give_makes_of_it(import_file):
    ids = {"trace_id": 2**127 + 1, "span_id": 77}
    with open_workspace("scorewire.db") as workspace:
        workspace.give_sync(Survey(rating=4), actor="ann", **ids)
    assert "1 unchanged" in import_file(json.dumps({"actor": "ann", "rating": 4, **ids})).out
    typed_in = import_file("actor,trace_id,rating\nann,77,4\n", workspace="csv.db")
    assert typed_in.scores[0]["trace_id"] == "77"


def test_a_row_that_the_type_refuses_is_not_read_another_way_until_it_passes(import_as):
    body = before("bool", "lambda v: v == 'yes'") + (
        "\n@model_validator(mode='after')\ndef _v(self):"
        "\n assert not self.x, 'say why'\n return self"
    )
    imported = import_as(body, cell("yes"))
    assert ("say why" in imported.err, imported.scores) == (True, [])
