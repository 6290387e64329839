"""The filters `name` and `source`, lists, and what an empty filter means."""

import sqlite3
import unicodedata
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated

import pytest

from scorewire import Counts, Explains, Feedback, InvalidValue
from tests.support.commands import exported, scorewire
from tests.support.databases import found_in
from tests.support.samples import Review, ScriptedSink, a_score, quick_mirror

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "Zoë") for form in ("NFC", "NFD"))


@pytest.fixture
def rated(workspace):
    for rating, actor, source in [
        (1, "ann", {"model": "a", "prompt": "v1"}),
        (2, "bob", {"model": "b", "prompt": "v1"}),
        (3, "cyd", {"model": "c", "prompt": "%"}),
    ]:
        review = Review(rating=rating, reason=f"{actor} wrote")
        workspace.give_sync(review, actor=actor, session_id="s", source=source)
    workspace.record_sync([a_score(name="stars", value=4, source={"model": "a", "actor": "dee"})])
    return workspace


@pytest.mark.parametrize(
    ("where", "values"),
    [
        ({"name": "review.rating"}, [1, 2, 3]),
        ({"name": ["stars", "review.reason"], "actor": ("bob", "dee")}, ["bob wrote", 4]),
        ({"name": "review"}, []),
        ({"name": "review.rat"}, []),
        ({"type_name": [Review, "stars"], "source": {"model": "a"}}, [1, "ann wrote", 4]),
        ({"source": {"model": ["a", "b"], "prompt": "v1"}, "name": "review.rating"}, [1, 2]),
        ({"source": {"prompt": "%"}}, [3, "cyd wrote"]),
        ({"source": {"model": "v1"}}, []),
        ({"source": {"actor": "ann"}}, [1, "ann wrote"]),
    ],
    ids=str,
)
def test_names_sources_and_lists(rated, where, values):
    assert [score.value for score in rated.find_sync(**where)] == values
    assert [row["text"] or row["number"] for row in rated.rows_sync(**where)] == values
    assert rated.remove_sync(**where) == len(values)
    assert len(list(rated.find_sync())) == 7 - len(values)


def test_a_list_may_be_longer_than_sqlite_can_bind(rated):
    with closing(sqlite3.connect(":memory:")) as connection:
        most = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
    assert rated.remove_sync(actor=[*map(str, range(most)), "bob"]) == 2


@pytest.mark.parametrize("method", ["find", "find_sync", "rows", "rows_sync", "erase_sync"])
@pytest.mark.parametrize(
    "where",
    [
        {"actor": None},
        {"actor": []},
        {"actor": ["ann", None]},
        {"source": {}},
        {"source": {"model": None}},
        {"since": None},
    ],
    ids=str,
)
def test_an_empty_filter_is_refused_everywhere(workspace, method, where):
    with pytest.raises(InvalidValue, match="is empty; give it a value, or leave it out"):
        getattr(workspace, method)(**where)


@pytest.mark.parametrize(("given", "asked"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_a_filter_matches_both_spellings_of_an_accent(workspace, database, given, asked):
    workspace.give_sync(Review(rating=1), actor=given, session_id=given, source={"by": given})
    for where in ({"session_id": asked}, {"source": {"by": asked}}):
        assert [score.source["actor"] for score in workspace.find_sync(**where)] == [given]
    assert workspace.erase_sync(actor=asked) == 1
    assert list(workspace.find_sync()) == []


async def test_erasing_one_name_leaves_the_other_fields(workspace, database):
    class Remark(Feedback):
        up: bool
        tone: int | None = None
        why: Annotated[str | None, Explains("tone")] = None

    sink, ann = ScriptedSink(), {"actor": "ann", "session_id": "s"}
    for why in ("first words", "later words"):
        await workspace.give(Remark(up=True, tone=1, why=why), **ann)
    await quick_mirror(workspace, sink).drain()
    assert await workspace.erase(name="remark.tone") == 1
    assert found_in(database, "first words", "later words") == []
    assert await workspace.get(Remark, **ann) == Remark(up=True)
    assert await quick_mirror(workspace, sink).drain() == Counts(deleted=1)
    assert sink.values == [True]


def test_erase_finds_an_earlier_version_by_what_an_edit_dropped(workspace, database):
    ann = {"actor": "ann", "session_id": "s"}
    workspace.give_sync(Review(rating=1), **ann, source={"email": "ann@example.com"})
    workspace.give_sync(Review(rating=2), **ann, source={})
    assert workspace.erase_sync(source={"email": "ann@example.com"}) == 0
    assert found_in(database, "ann@example.com") == []
    assert workspace.get_sync(Review, **ann) == Review(rating=2)


def test_a_repeated_filter_flag_means_any_of_them(rated, database):
    rows = exported(
        database, "--score", "review.rating", "--where", "model=a", "--where", "model=c"
    )
    assert [row["value"] for row in rows] == [1, 3]
    scorewire("erase", "--actor", "ann", "--actor", "bob", "--yes", "--workspace", database)
    assert {row["actor"] for row in rated.rows_sync()} == {"cyd", "dee"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["erase", "--since", "2020-01-01", "--since=2030-01-01", "-y"], "--since is given more"),
        (["mirror", "memory", "--cursor", "a", "--cursor", "b"], "--cursor is given more"),
        (["mirror", "memory", "-o", "a=1", "-o", "a=2"], "a is given more than once"),
        (["report", "--output", "a.html", "--output", "b.html"], "--output is given more"),
        (["export", "--type", "review.rating"], "is a score's name, not a type's; use --score"),
    ],
)
def test_a_flag_that_cannot_do_what_was_meant_is_refused(rated, database, arguments, message):
    assert message in scorewire(*arguments, "--workspace", database, status=2).stderr
    assert len(list(rated.find_sync(since=datetime(2020, 1, 1, tzinfo=UTC)))) == 7
