"""Importing an old file never brings back what was erased, withdrawn or overruled."""

from functools import partial

import pytest

from scorewire import Verdict, open_workspace, scores
from tests.support.samples import Review

ZOE = {"actor": "zoe", "session_id": "s"}


@pytest.fixture
def stored(import_file):
    with open_workspace("scorewire.db") as workspace:
        yield workspace


@pytest.fixture
def import_row(import_file):
    def import_row(row, *options, header="actor,session_id,rating,reason,batch"):
        kind = ("tests.support.samples", "review")
        return import_file(f"{header}\n{row}\n", *options, kind=kind).values

    return import_row


async def test_a_field_erased_from_recorded_scores(stored, import_row):
    verdict = Verdict(value=Review(rating=1, reason="secret"), evaluator="e", version="1")
    await stored.record(scores(verdict, session_id="s"))
    await stored.erase(name="review.reason")
    judge = ("--evaluator", "e", "--version", "1")
    assert import_row("s,1,secret", *judge, header="session_id,rating,reason") == [1]


async def test_an_earlier_version_that_was_erased(stored, import_row):
    def import_batch(row):
        return import_row(row, "--source", "batch=batch")

    import_batch("zoe,s,1,secret,one")
    import_batch("zoe,s,2,,two")
    await stored.erase(source={"batch": "one"})
    assert [import_batch("zoe,s,1,secret,one"), import_batch("zoe,s,3,,three")] == [[2], [3]]


async def test_a_row_that_an_edit_overruled_before_a_later_import(stored, import_row):
    import_row("zoe,s,1,secret,")
    await stored.give(Review(rating=2), **ZOE)
    rows = ["zoe,s,3,,", "zoe,s,1,secret,", "zoe,s,4,,", "zoe,s,3,,"]
    assert list(map(import_row, rows)) == [[3], [3], [4], [3]]


async def test_what_was_withdrawn_and_given_anew(stored, import_row):
    give = partial(stored.give, **ZOE)
    await give(Review(rating=1, reason="secret"))
    await stored.withdraw(Review, **ZOE)
    await give(Review(rating=5))
    assert import_row("zoe,s,1,secret,") == [5]
