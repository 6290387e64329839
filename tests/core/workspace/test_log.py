from datetime import UTC, datetime

import pytest

from scorewire import FeedbackMirror, Score, ScoresRejected, get_sink
from scorewire.testing import check_score_sink
from tests.support.samples import TRACE, a_score, give_reviews, many_scores


async def recorded(workspace):
    return [score for envelope in await workspace.read() for score in envelope.event.scores]


async def test_read_pages_through_the_log_in_order(workspace):
    assert (await workspace.read(), await workspace.head_seq()) == ([], 0)
    await give_reviews(workspace, 5)
    assert [envelope.seq for envelope in await workspace.read(after_seq=1, limit=3)] == [2, 3, 4]
    assert await workspace.read(limit=0) == []
    with pytest.raises(ValueError, match="limit must be"):
        await workspace.read(limit=-1)


async def test_an_applications_own_event_is_kept(workspace):
    appended = await workspace.append("deployed", {"at": datetime(2026, 1, 2), "by": "\ud800\0"})
    assert await workspace.read() == [appended]
    assert appended.event.name == "deployed"
    assert appended.event.data == {"at": "2026-01-02T00:00:00", "by": "\ufffd\0"}


@pytest.mark.parametrize(
    ("data", "cause"), [(object(), "JSON"), ("é" * 500_001, "1 MB")], ids=["odd", "large"]
)
async def test_an_event_that_cannot_be_kept_is_refused(workspace, data, cause):
    with pytest.raises(ValueError, match=cause):
        await workspace.append("odd", data)
    assert await workspace.head_seq() == 0


async def test_a_cursor_only_moves_forward(workspace):
    assert await workspace.cursor("c") == 0
    await workspace.save_cursor("c", 5)
    await workspace.save_cursor("c", 3)
    assert (await workspace.cursor("c"), await workspace.cursor("d")) == (5, 0)


async def test_a_recorded_id_keeps_its_first_time_and_target(workspace):
    before = datetime.now(UTC)
    await workspace.record([a_score(value=1)])
    bare = {"trace_id": None, "timestamp": datetime(2020, 1, 1, tzinfo=UTC)}
    await workspace.record([a_score(value=7), a_score(value=2, **bare)])
    first, second = await recorded(workspace)
    assert first.timestamp >= before
    assert second == a_score(value=2, trace_id=TRACE, timestamp=first.timestamp, revision=1)


async def test_a_score_without_a_target_takes_the_first_that_it_gets(workspace):
    await workspace.record([a_score(trace_id=None)])
    await workspace.record([a_score()])
    assert (await recorded(workspace))[-1].trace_id == TRACE


async def test_recording_the_same_or_nothing_appends_nothing(workspace):
    for scores in (many_scores(3), many_scores(3), []):
        await workspace.record(scores)
    assert await workspace.head_seq() == 1


async def test_a_long_list_is_split_into_events_under_1_mb(workspace):
    scores = many_scores(1500, source={"note": "é" * 1000})
    await workspace.record(scores)
    sizes = [len(e.model_dump_json(exclude_none=True).encode()) for e in await workspace.read()]
    assert len(sizes) > 1
    assert max(sizes) <= 1_000_000
    assert [score.id for score in await recorded(workspace)] == [score.id for score in scores]


async def test_one_score_over_1_mb_is_rejected_and_nothing_stored(workspace):
    with pytest.raises(ScoresRejected) as raised:
        await workspace.record([a_score(), a_score("huge", source={"note": "x" * 10**6})])
    assert list(raised.value.reasons) == ["huge"]
    assert await workspace.head_seq() == 0


async def test_a_score_that_skipped_validation_is_rejected_and_nothing_stored(workspace):
    with pytest.raises(ScoresRejected, match=r"bad: source\.run Input should be a valid string"):
        await workspace.record(
            [a_score(), a_score("bad").model_copy(update={"source": {"run": 3}})]
        )
    assert await workspace.head_seq() == 0


async def test_a_subclass_of_score_is_recorded_as_a_score(workspace):
    class Noted(Score):
        note: str = "extra"

    await workspace.record([Noted(**dict(a_score()))])
    assert [type(score) for score in await recorded(workspace)] == [Score]


async def test_the_workspace_keeps_the_sink_contract(workspace):
    async def standing():
        sink = get_sink("memory")
        await FeedbackMirror(workspace, sink, cursor=None).drain()
        return sink.scores.values()

    await check_score_sink(workspace, standing)


async def test_read_takes_an_applications_events_by_name(workspace):
    for number, name in enumerate(["deployed", "drawn", "deployed", "drawn"]):
        await workspace.append(name, number)
    await give_reviews(workspace, 1)
    assert [envelope.event.data for envelope in await workspace.read(name="drawn")] == [1, 3]
    assert [envelope.seq for envelope in await workspace.read(name="drawn", after_seq=2)] == [4]
