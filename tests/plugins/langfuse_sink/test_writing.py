import asyncio
import threading
from datetime import UTC, datetime, timedelta

import langfuse as sdk
import pytest

from scorewire import InvalidOption, ScoresRejected, SinkUnavailable, get_config_store, get_sink
from scorewire_langfuse import LangfuseScoreSink
from tests.support.samples import a_score, many_scores
from tests.support.server import RESET, proxy_limit

MOMENT = datetime(2026, 9, 29, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("how", ["ingestion", "array", "queued"])
async def test_an_explanation_is_the_comment_until_an_edit_drops_it(langfuse, client, how):
    langfuse.has_ingestion = how != "array"
    async with LangfuseScoreSink(client, queued=how == "queued") as sink:
        for revision, explanation in enumerate(["Too long", None]):
            score = a_score(explanation=explanation, revision=revision, timestamp=MOMENT)
            await sink.record([score])
            await sink.flush()
            assert [row.get("comment") for row in langfuse.rows] == [explanation]


@pytest.mark.parametrize("lost", [False, True], ids=["overwritten", "deleted"])
async def test_a_revision_of_days_wins_and_keeps_the_scores_date(langfuse, langfuse_sink, lost):
    if not lost:
        langfuse.keeps_event_files = True
        await langfuse_sink.record([a_score(value=1, timestamp=MOMENT)])
        await langfuse_sink.record([a_score(value=2, timestamp=MOMENT + timedelta(days=2))])
    three_days = 3 * 86_400_000
    for value in (3, 4):
        await langfuse_sink.record(
            [a_score(value=value, timestamp=MOMENT, revision=three_days + value)]
        )
        assert [(row["value"], row["timestamp"]) for row in langfuse.rows] == [(value, MOMENT)]


async def test_a_revision_beyond_the_calendar_is_sent(langfuse, langfuse_sink):
    await langfuse_sink.record([a_score(timestamp=MOMENT, revision=10**20)])
    assert langfuse.values == {"s1": 4}


@pytest.mark.parametrize("has_ingestion", [True, False], ids=["ingestion", "array"])
async def test_calls_in_flight_learn_the_route_and_the_size_together(
    langfuse, langfuse_sink, has_ingestion
):
    langfuse.has_ingestion = has_ingestion
    together, limit = threading.Barrier(4, timeout=30), proxy_limit(8_000)

    def hold_the_first_four(request):
        if any(request is early for early in langfuse.requests[:4]):
            together.wait()
        return limit(request)

    langfuse.fault = hold_the_first_four
    scores = many_scores(400)
    await asyncio.gather(*(langfuse_sink.record(scores[start::4]) for start in range(4)))
    assert langfuse.values == {score.id: score.value for score in scores}
    assert len(langfuse.accepted) == 400


async def test_scores_of_uneven_size_all_fit_their_requests(langfuse, langfuse_sink):
    long = {"explanation": "😀" * 10_000}
    await langfuse_sink.record([a_score(f"s{n}", **(long if n % 2 else {})) for n in range(60)])
    assert len(langfuse.values) == 60
    assert max(len(request.body) for request in langfuse.requests) < 1_000_000


def test_the_mirror_is_told_the_concurrency_and_the_pace_of_deletes(langfuse, client):
    def told(**options):
        sink = get_sink("langfuse", **options)
        return sink.concurrency, sink.seconds_per_delete

    assert told(**langfuse.options) == (4, 120)
    assert told(client=client, queued=True) == (1, 120)
    assert told(**langfuse.options, concurrency="8", seconds_per_delete="0.5") == (8, 0.5)
    for name, value in [("concurrency", "0"), ("seconds_per_delete", "-1")]:
        with pytest.raises(InvalidOption, match=name):
            told(**langfuse.options, **{name: value})


async def test_queued_scores_reach_a_server_that_takes_no_arrays(langfuse, client, caplog):
    langfuse.takes_arrays = False
    async with LangfuseScoreSink(client, queued=True) as sink:
        for score in many_scores(3):
            await sink.record([score])
    assert len(langfuse.values) == 3
    assert caplog.text.count("queued=True is ignored") == (not sdk.__version__.startswith("4."))


async def test_a_score_is_queued_though_the_server_cannot_be_asked(langfuse, client):
    langfuse.fault = lambda request: request.body == b"[]" and RESET
    async with LangfuseScoreSink(client, queued=True) as sink:
        for score in many_scores(3):
            await sink.record([score])
    assert len(langfuse.values) == 3
    assert sum(request.body == b"[]" for request in langfuse.requests) <= 1


async def test_an_id_with_nul_is_refused_by_name(langfuse, langfuse_sink):
    score = a_score("a\0b")
    for call in (langfuse_sink.record([score]), langfuse_sink.delete(score)):
        with pytest.raises(ScoresRejected, match="NUL") as raised:
            await call
        assert list(raised.value.reasons) == [score.id]


@pytest.mark.parametrize("build", [get_sink, get_config_store])
def test_the_variable_that_disables_a_client_disables_keys_too(langfuse, monkeypatch, build):
    monkeypatch.setenv("LANGFUSE_TRACING_ENABLED", "False")
    with pytest.raises(InvalidOption, match="LANGFUSE_TRACING_ENABLED"):
        build("langfuse", **langfuse.options)


async def test_deletes_in_flight_run_into_the_limit_only_once(langfuse, langfuse_sink):
    langfuse.deletes_left = 2
    deletes = map(langfuse_sink.delete, many_scores(6))
    outcomes = await asyncio.gather(*deletes, return_exceptions=True)
    assert [isinstance(outcome, SinkUnavailable) for outcome in outcomes].count(True) == 4
    assert len(langfuse.requests) == 3
    langfuse.deletes_left = 1
    await langfuse_sink.delete(a_score())


async def test_a_key_that_is_sent_empty_loses_its_exact_copy_too(langfuse, langfuse_sink):
    for revision, text in enumerate(['{"email": "ann@example.com"}', ""]):
        score = a_score(source={"user": text}, revision=revision, timestamp=MOMENT)
        await langfuse_sink.record([score])
        assert ("ann@example.com" in str(langfuse.rows)) == bool(text)
