from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from scorewire import Counts, Explains, InvalidValue, ScoresRejected, Verdict, scores
from tests.support.databases import found_in
from tests.support.samples import SPAN, TRACE, Review, ScriptedSink, quick_mirror

OTHER_SPAN = "1" * 16


class Graded(BaseModel):
    grade: int | None = None
    why: Annotated[str | None, Explains("grade")] = None
    email: str = Field("", exclude=True)


def verdict(value, **fields):
    return Verdict(
        value=value, **{"evaluator": "judge", "version": "1", "trace_id": TRACE} | fields
    )


async def test_a_verdict_is_kept_whole_under_the_ids_of_scores(workspace, database):
    judged = verdict(
        Graded(grade=2, why="é" * 20_000, email="a@example.com"), confidence={"grade": 0.5}
    )
    place = {"span_id": SPAN, "session_id": "s", "key": "turn-1"}
    envelope = await workspace.judge(judged, **place)
    assert envelope.event.value == {"grade": 2, "why": "é" * 20_000}
    assert list(workspace.find_sync()) == scores(judged, **place, timestamp=envelope.ts)
    assert workspace.judge_sync(judged, **place) == envelope
    assert found_in(database, "a@example.com") == []


async def test_judging_again_edits_and_never_uses_a_removed_id(workspace):
    sink, ids = ScriptedSink(), []
    for review in (Review(rating=1, reason="a"), Review(rating=2), Review(rating=3, reason="b")):
        await workspace.judge(verdict(review))
        await quick_mirror(workspace, sink).drain()
        assert sink.values == [part for part in (review.rating, review.reason) if part]
        ids.append(list(sink.held))
    assert (ids[0][0], ids[0][1] == ids[2][1]) == (ids[2][0], False)


async def test_an_edit_that_drops_the_explanation_clears_it(workspace):
    for why in ("because", None):
        await workspace.judge(verdict(Graded(grade=1, why=why)))
        assert [score.explanation for score in workspace.find_sync()] == [why]


async def test_judge_takes_over_what_record_stored(workspace):
    sink = ScriptedSink()
    await workspace.record(scores(verdict(Review(rating=1, reason="old"))))
    await quick_mirror(workspace, sink).drain()
    first = sink.sent[0]
    await workspace.judge(verdict(Review(rating=2)))
    assert await quick_mirror(workspace, sink).drain() == Counts(delivered=1, deleted=1)
    assert list(sink.held.values()) == list(workspace.find_sync())
    assert list(sink.held.values()) == [first.model_copy(update={"value": 2.0, "revision": 1})]
    with pytest.raises(ScoresRejected, match=r"judge\(\) stored") as raised:
        await workspace.record(scores(verdict(Review(rating=3, reason="r"))))
    assert len(raised.value.reasons) == 2
    again = await workspace.judge(verdict(Review(rating=2, reason="new")))
    assert again.event.scores[1].id != sink.deletes[0].id


@pytest.mark.parametrize("first", ["judge", "record"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"span_id": SPAN}, {"span_id": OTHER_SPAN}),
        ({"subject": "x"}, {"subject": "x", "trace_id": "another"}),
    ],
    ids=["two spans", "one subject"],
)
async def test_one_id_on_two_targets_is_refused(workspace, first, one, other):
    old, new = verdict(Review(rating=1)), verdict(Review(rating=2))
    await (
        workspace.judge(old, **one) if first == "judge" else workspace.record(scores(old, **one))
    )
    with pytest.raises(InvalidValue, match="cannot move; pass key="):
        await workspace.judge(new, **other)
    assert [score.value for score in workspace.find_sync()] == [1]
    if first == "record":
        with pytest.raises(ScoresRejected, match=r"cannot move; .* key="):
            await workspace.record(scores(new, **other))


async def test_keys_tell_spans_apart(workspace):
    for rating, span in ((1, SPAN), (2, OTHER_SPAN)):
        await workspace.judge(verdict(Review(rating=rating)), span_id=span, key="answer")
    assert [(s.value, s.span_id) for s in workspace.find_sync()] == [(1, SPAN), (2, OTHER_SPAN)]


def test_judge_takes_only_a_verdict(workspace):
    with pytest.raises(TypeError, match=r"takes a Verdict\("):
        workspace.judge_sync(Review(rating=1))
