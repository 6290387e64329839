import subprocess
import sys
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel, create_model, field_validator

from scorewire import Verdict, get_sink, scores
from tests.support.processes import environment
from tests.support.samples import SPAN, TRACE, Review, give_reviews, many_scores, quick_mirror
from tests.support.server import SILENCE
from tests.support.waiting import eventually, following, wait_until

ALICE = {"actor": "alice", "trace_id": TRACE}


@pytest.mark.parametrize("ties", ["event id", "upload time"])
@pytest.mark.parametrize(
    "first_given", [None, datetime(2026, 3, 1, 23, 59, 59, 990_000, UTC)], ids=["now", "midnight"]
)
async def test_two_then_five_twenty_times_leaves_five(
    workspace, langfuse, langfuse_sink, ties, first_given
):
    langfuse.ties = ties
    mirror = quick_mirror(workspace, langfuse_sink)
    for rating in [2, 5] * 20:
        await workspace.give(Review(rating=rating), **ALICE, timestamp=first_given)
        await mirror.drain()
        assert list(langfuse.values.values()) == [rating]


async def test_an_older_revision_that_lands_late_loses(workspace, langfuse, langfuse_sink):
    mirror = quick_mirror(workspace, langfuse_sink)
    old, new = [await workspace.give(Review(rating=rating), **ALICE) for rating in (2, 5)]
    await mirror.mirror(new)
    await mirror.mirror(old)
    assert list(langfuse.values.values()) == [5]


async def test_edit_withdraw_and_give_again_against_a_late_backend(
    workspace, database, langfuse, processes
):
    langfuse.write_lag, langfuse.delete_lag = 0.2, 0.05
    mirror = quick_mirror(workspace, get_sink("langfuse", **langfuse.options, delete_delay=0.3))

    async def ratings_once_settled():
        async def nothing_pending():
            return not (await mirror.drain()).pending

        await eventually(nothing_pending)
        langfuse.finish_queued_work()
        return [row["value"] for row in langfuse.rows if row["metadata"]]

    await workspace.record(many_scores(150))
    langfuse.verdict = lambda body: body["value"] == "bad" and (400, "rude")
    await workspace.give(Review(rating=2, reason="bad"), **ALICE)
    assert (await mirror.drain()).set_aside == 1
    langfuse.verdict = lambda body: None
    await workspace.give(Review(rating=4, reason=""), **ALICE)
    await mirror.retry()
    await mirror.drain()
    await workspace.withdraw(Review, **ALICE)
    await workspace.give(Review(rating=3), **ALICE)
    assert await ratings_once_settled() == [3]

    before = len(langfuse.requests)
    langfuse.fault = lambda _: len(langfuse.requests) > before + 1 and SILENCE
    replay = processes.worker(
        "mirror", url=database, langfuse=langfuse.options, after_seq=0, lease=0.5
    )
    wait_until(lambda: len(langfuse.requests) > before + 1)
    replay.kill()
    langfuse.fault = None
    assert await ratings_once_settled() == [3]
    assert [body["value"] for body in langfuse.accepted if "metadata" in body][-2:] == [3, 3]
    assert "bad" not in [body["value"] for body in langfuse.accepted]


async def test_two_people_and_a_judge_leave_three_scores(workspace, langfuse, langfuse_sink):
    span = {"trace_id": TRACE, "span_id": SPAN}
    async with following(quick_mirror(workspace, langfuse_sink)):
        await workspace.give(Review(rating=1), actor="alice", **span)
        await workspace.give(Review(rating=2), actor="bob", **span)
        verdict = Verdict(value=Review(rating=3), evaluator="judge", version="1")
        await workspace.record(scores(verdict, **span))
        await eventually(lambda: len(langfuse.values) == 3)
        await workspace.give(Review(rating=5), actor="alice", **span)
        await eventually(lambda: sorted(langfuse.values.values()) == [2, 3, 5])
    assert {(row["name"], row["observationId"]) for row in langfuse.rows} == {
        ("review.rating", SPAN)
    }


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


async def test_feedback_outlives_its_type(workspace, database, langfuse):
    class Percent(BaseModel):
        share: float

        @field_validator("share")
        @classmethod
        def rescale(cls, share):
            return share / 100

    def drain_in_a_process_without_the_type():
        command = [sys.executable, "-m", "scorewire", "mirror", "langfuse", "--once"]
        options = ["--workspace", database, *langfuse.arguments, "-o", "delete_delay=0"]
        subprocess.run([*command, *options], env=environment(), check=True)

    await workspace.give(Percent(share=50), **ALICE)
    drain_in_a_process_without_the_type()
    assert [(row["name"], row["value"]) for row in langfuse.rows] == [("percent.share", 0.5)]
    await workspace.withdraw(create_model("Percent", renamed=(float, ...)), **ALICE)
    drain_in_a_process_without_the_type()
    assert langfuse.rows == []
