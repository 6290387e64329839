"""Langfuse ends with the latest value, however writes tie or cross."""

from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, create_model, field_validator

from tests.support.samples import TRACE, Review, ScriptedSink, give_reviews, quick_mirror

ALICE = {"actor": "alice", "trace_id": TRACE}


@pytest.mark.parametrize("ties", ["event id", "upload time"])
@pytest.mark.parametrize(
    "first_given", [None, datetime(2026, 3, 1, 23, 59, 59, 990_000, UTC)], ids=["now", "midnight"]
)
async def test_the_last_of_many_quick_edits_wins(
    workspace, langfuse, langfuse_sink, ties, first_given
):
    langfuse.ties = ties
    mirror = quick_mirror(workspace, langfuse_sink)
    for rating in [2, 5] * 3:
        await workspace.give(Review(rating=rating), **ALICE, timestamp=first_given)
        await mirror.drain()
        assert list(langfuse.values.values()) == [rating]


async def test_an_older_revision_that_lands_late_loses(workspace, langfuse, langfuse_sink):
    mirror = quick_mirror(workspace, langfuse_sink)
    old, new = [await workspace.give(Review(rating=rating), **ALICE) for rating in (2, 5)]
    await mirror.mirror(new)
    await mirror.mirror(old)
    assert list(langfuse.values.values()) == [5]


@pytest.mark.parametrize(
    ("reason", "arrives"),
    [
        ("😀" * 500, "😀" * 250),
        ("a" * 499 + "😀", "a" * 499),
        ("a\ud83d", "a\ufffd"),
        ("a\0b", "a\0b"),
        ("語" * 200_000, "語" * 500),
    ],
    ids=["emoji", "half an emoji", "surrogate", "NUL", "long"],
)
async def test_odd_text_is_delivered_and_poisons_no_batch(
    workspace, langfuse, langfuse_sink, reason, arrives
):
    await give_reviews(workspace, 1)
    await workspace.give(Review(rating=1, reason=reason), actor="\ud800", session_id="\0")
    await quick_mirror(workspace, langfuse_sink).drain()
    assert set(langfuse.values.values()) == {3, 1, arrives}


async def test_scores_are_sent_as_they_were_mapped_whatever_becomes_of_their_type(workspace):
    class Percent(BaseModel):
        share: float

        @field_validator("share")
        @classmethod
        def rescale(cls, share):
            return share / 100

    await workspace.give(Percent(share=50), **ALICE)
    await (mirror := quick_mirror(workspace, sink := ScriptedSink())).drain()
    assert [(score.name, score.value) for score in sink.sent] == [("percent.share", 0.5)]
    await workspace.withdraw(create_model("Percent", renamed=(float, ...)), **ALICE)
    await mirror.drain()
    assert sink.held == {}
