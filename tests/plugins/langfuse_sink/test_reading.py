from datetime import UTC, datetime, timedelta

import pytest

from scorewire import Score, SinkUnavailable
from tests.support.samples import SPAN, TRACE, a_score, many_scores
from tests.support.server import LOGIN_PAGE, RESET, Reply

MOMENT = datetime(2026, 9, 29, 9, 30, tzinfo=UTC)


async def read(sink, **since):
    return [score async for score in sink.read_scores(**since)]


async def test_our_scores_come_back_as_they_were_sent(langfuse_sink):
    person = {"source": {"actor": "42", "workspace_id": "w"}, "explanation": "Clear"}
    judge = {"evaluator": "judge", "version": "1", "confidence": 1.0}
    sent = [
        a_score("d", value=True, data_type="BOOLEAN", span_id=SPAN, timestamp=MOMENT, **person),
        a_score("c", value="1", data_type="CATEGORICAL", timestamp=MOMENT, **judge),
        a_score("b", value="Fine", data_type="TEXT", timestamp=MOMENT, explanation="Why"),
        a_score("a", value=0, trace_id=None, session_id="chat", timestamp=MOMENT),
    ]
    await langfuse_sink.record(sent)
    assert await read(langfuse_sink) == sent


@pytest.mark.parametrize(
    "text",
    ["1.10", "1.0", "1e5", "007", "-0", " 1", "null", "true", "9" * 20, '"a"', '{"a":1}', "[", ""],
)
async def test_metadata_stays_the_text_that_it_was(langfuse_sink, text):
    await langfuse_sink.record([a_score(evaluator="judge", version=text, source={"actor": text})])
    [score] = await read(langfuse_sink)
    assert (score.version, score.source) == (text, {"actor": text})


async def test_an_edit_outdates_the_exact_copy_of_a_text(langfuse_sink):
    for version in ("1.10", "2"):
        await langfuse_sink.record([a_score(evaluator="judge", version=version)])
    assert [score.version for score in await read(langfuse_sink)] == ["2"]


async def test_every_page_is_read_even_past_an_empty_one_and_each_id_once(langfuse, langfuse_sink):
    await langfuse_sink.record(many_scores(150, timestamp=MOMENT))
    await langfuse_sink.record([a_score("s0", value=-1, timestamp=MOMENT + timedelta(days=1))])
    for _ in range(200):
        later = MOMENT + timedelta(hours=1)
        langfuse.add_score(later, name="n", value=1, traceId=TRACE, failsConversion=True)
    assert sorted(score.value for score in await read(langfuse_sink)) == [-1, *range(1, 150)]


async def test_since_includes_its_own_moment_to_the_microsecond(langfuse_sink):
    since = MOMENT.replace(microsecond=123_456)
    earlier = since - timedelta(milliseconds=1)
    await langfuse_sink.record([a_score("at", timestamp=since), a_score("old", timestamp=earlier)])
    assert [score.id for score in await read(langfuse_sink, since=since)] == ["at"]


async def test_a_rate_limit_is_waited_out(langfuse, langfuse_sink):
    await langfuse_sink.record(many_scores(250))
    limit = Reply(429, {"message": "Rate limit exceeded"}, {"Retry-After": 0})
    langfuse.fault = lambda _: len(langfuse.requests) % 2 == 0 and limit
    assert len(await read(langfuse_sink)) == 250


@pytest.mark.parametrize("fault", [Reply(500), RESET, LOGIN_PAGE, Reply(200, {"data": []})])
async def test_a_listing_that_fails_halfway_raises(langfuse, langfuse_sink, fault):
    await langfuse_sink.record(many_scores(150))
    langfuse.fault = lambda request: "cursor" in request.query and fault
    with pytest.raises(SinkUnavailable):
        await read(langfuse_sink)


async def test_an_old_server_is_named_as_the_cause(langfuse, langfuse_sink):
    langfuse.fault = Reply(404, b"<html>Not found</html>")
    with pytest.raises(SinkUnavailable, match=r"3\.180 or later"):
        await read(langfuse_sink)


async def test_scores_made_in_langfuse_keep_their_authors_and_can_be_deleted(
    langfuse, langfuse_sink
):
    common = {"name": "tone", "traceId": TRACE, "timestamp": MOMENT}
    langfuse.add_score(id="c", value=2, authorUserId="user-1", comment="Curt", **common)
    run = {"evaluator_id": "ev-1", "evaluator_version_id": "3", "confidence": "high"}
    langfuse.add_score(id="b", value=1, source="EVAL", metadata=run, **common)
    correction = {"dataType": "CORRECTION", "observationId": "old-style", "authorUserId": "user-2"}
    langfuse.add_score(id="a", value="Better", **correction, **common)
    rating, verdict, corrected = scores = await read(langfuse_sink)
    assert rating == a_score(
        "c", name="tone", value=2, timestamp=MOMENT, explanation="Curt", source={"actor": "user-1"}
    )
    assert (verdict.evaluator, verdict.version, verdict.confidence) == ("ev-1", "3", None)
    assert (corrected.data_type, corrected.span_id) == ("TEXT", "old-style")
    assert corrected.source == {"actor": "user-2"}
    for score in scores:
        stub = Score(id=score.id, name="tone", value=0, data_type="NUMERIC", trace_id=TRACE)
        await langfuse_sink.delete(stub)
    assert langfuse.rows == []


async def test_a_row_that_cannot_be_a_score_is_skipped_with_a_warning(
    langfuse, langfuse_sink, caplog
):
    langfuse.add_score(id="run", name="n", value=1, datasetRunId="experiment-1")
    langfuse.add_score(id="new", name="n", value="private", traceId=TRACE, dataType="RANKING")
    await langfuse_sink.record([a_score()])
    assert [score.id for score in await read(langfuse_sink)] == ["s1"]
    assert "'run' is skipped: it is on no trace or session" in caplog.text
    assert "'new' is skipped" in caplog.text
    assert "private" not in caplog.text
