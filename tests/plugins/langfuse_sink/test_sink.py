import json
import traceback
from datetime import UTC, datetime
from functools import partial

import pytest
from langfuse import Langfuse

from scorewire import InvalidOption, ScoresRejected, SinkUnavailable, get_sink
from scorewire.testing import check_score_sink
from scorewire_langfuse import LangfuseScoreSink
from tests.support.backends import failing
from tests.support.langfuse import SECRET_KEY
from tests.support.processes import run_python
from tests.support.samples import SPAN, TRACE, a_score, many_scores
from tests.support.server import LOGIN_PAGE, TO_LOGIN, Reply, proxy_limit

MOMENT = datetime(2026, 9, 29, 9, 30, tzinfo=UTC)
both_routes = pytest.mark.parametrize("has_ingestion", [True, False], ids=["ingestion", "array"])


@pytest.mark.parametrize("has_ingestion", [True, pytest.param(False, marks=pytest.mark.service)])
async def test_it_keeps_the_contract(langfuse, langfuse_sink, has_ingestion):
    langfuse.has_ingestion = has_ingestion
    open_sink = partial(get_sink, "langfuse", **langfuse.options)
    result = await check_score_sink(
        langfuse_sink,
        langfuse.recorded,
        failing=failing(langfuse),
        open_sink=open_sink,
        open_elsewhere=partial(open_sink, **langfuse.add_project().options),
        secrets=[SECRET_KEY],
    )
    assert result.unchecked == ()
    assert (langfuse_sink.durable, get_sink("langfuse", **langfuse.options).delete_delay) == (
        True,
        60,
    )


@pytest.mark.service  # slow
@pytest.mark.parametrize("queued", [False, True])
async def test_it_keeps_the_contract_with_the_applications_client(langfuse, client, queued):
    async with LangfuseScoreSink(client, queued=queued) as sink:
        if queued:  # the SDK's queue hides outages, which is why this is not durable
            with pytest.warns(UserWarning, match="outages were not checked"):
                await check_score_sink(sink, langfuse.recorded)
        else:
            await check_score_sink(sink, langfuse.recorded, failing=failing(langfuse))
    assert sink.durable is not queued
    assert {row["environment"] for row in langfuse.rows} == {"staging"}
    assert {request.headers["x-gateway"] for request in langfuse.requests} == {"gateway-token"}


@pytest.mark.parametrize("how", ["ingestion", "array", "queued"])
async def test_every_way_of_sending_carries_the_same_fields(langfuse, client, how):
    langfuse.has_ingestion = how != "array"
    about = {"span_id": SPAN, "session_id": "dropped", "timestamp": MOMENT, "revision": 2}
    async with LangfuseScoreSink(client, queued=how == "queued") as sink:
        await sink.record([a_score(value=True, data_type="BOOLEAN", evaluator="judge", **about)])
    assert langfuse.rows == [
        {
            "id": "s1",
            "name": "review.rating",
            "value": 1,
            "dataType": "BOOLEAN",
            "traceId": TRACE,
            "observationId": SPAN,
            "timestamp": MOMENT.replace(microsecond=2000),
            "metadata": {"evaluator": "judge"},
            "environment": "staging",
        }
    ]


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (a_score("bad", trace_id=None), "needs a target"),
        (a_score("a\rb"), "carriage returns"),
        (a_score("😀" * 401), "800 characters"),
        (a_score("bad", value="", data_type="TEXT"), "no empty text"),
    ],
)
async def test_what_langfuse_would_refuse_fails_before_any_request(
    langfuse, client, queued, bad, cause
):
    async with LangfuseScoreSink(client, queued=queued) as sink:
        with pytest.raises(ScoresRejected, match=cause) as raised:
            await sink.record([a_score(), bad])
    assert (list(raised.value.reasons), langfuse.requests) == ([bad.id], [])


@both_routes
async def test_requests_stay_under_1_mb(langfuse, langfuse_sink, has_ingestion):
    langfuse.has_ingestion = has_ingestion
    await langfuse_sink.record(many_scores(3000, source={"note": "é" * 300}))
    assert len(langfuse.values) == 3000
    assert 900_000 < max(len(request.body) for request in langfuse.requests) < 1_000_000


@pytest.mark.parametrize("size", [200_000, 2_000_000])
async def test_one_score_that_is_too_large_is_rejected_alone(langfuse, langfuse_sink, size):
    langfuse.fault = proxy_limit(100_000)
    with pytest.raises(ScoresRejected, match="too large") as raised:
        await langfuse_sink.record([a_score("huge", source={"a": "x" * size}), *many_scores(3)])
    assert (list(raised.value.reasons), len(langfuse.values)) == (["huge"], 3)


@both_routes
@pytest.mark.parametrize(
    "fault",
    [
        LOGIN_PAGE,
        TO_LOGIN,
        Reply(200, {}),
        Reply(202, []),
        Reply(207, {"successes": [], "errors": []}),
        Reply(207, {"successes": "all", "errors": None}),
        Reply(400, b"<html>Bad Request</html>"),
        Reply(404, b"no such page"),
    ],
)
async def test_only_an_explicit_acceptance_counts(langfuse, langfuse_sink, has_ingestion, fault):
    langfuse.has_ingestion = has_ingestion
    await langfuse_sink.record([a_score()])
    langfuse.fault = fault
    with pytest.raises(SinkUnavailable):
        await langfuse_sink.record([a_score()])
    with pytest.raises(SinkUnavailable):
        await langfuse_sink.delete(a_score())
    langfuse.fault = None
    await langfuse_sink.record([a_score(value=1)])
    assert langfuse.values == {"s1": 1}


async def test_a_stray_404_on_a_server_without_the_array_route_is_an_outage(
    langfuse, langfuse_sink
):
    langfuse.takes_arrays = False
    langfuse.fault = lambda _: len(langfuse.requests) == 1 and Reply(404)
    with pytest.raises(SinkUnavailable):
        await langfuse_sink.record(many_scores(2))
    await langfuse_sink.record(many_scores(2))
    assert len(langfuse.values) == 2


async def test_a_direct_caller_who_rewrites_with_one_timestamp_gets_the_last_value(
    langfuse, langfuse_sink
):
    for value in range(5):
        await langfuse_sink.record([a_score(f"s{n}", value=value, timestamp=MOMENT) for n in "ab"])
        for langfuse.ties in ("event id", "upload time"):
            assert langfuse.values == {"sa": value, "sb": value}


@pytest.mark.parametrize("score_id", ["a/b?c#d %2F", "..", "品質"])
async def test_an_id_stays_text_in_the_url(langfuse, langfuse_sink, score_id):
    await langfuse_sink.record([a_score(score_id), a_score("a")])
    await langfuse_sink.delete(a_score(score_id))
    assert list(langfuse.values) == ["a"]


async def test_settings_default_to_langfuses_variables(langfuse, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", langfuse.public_key)
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET_KEY + "\n")
    monkeypatch.setenv("LANGFUSE_HOST", langfuse.url + "/")
    monkeypatch.setenv("LANGFUSE_TRACING_ENVIRONMENT", "prod")
    await get_sink("langfuse", timeout="2.5").record([a_score()])
    assert langfuse.rows[0]["environment"] == "prod"


def test_unusable_settings_fail_at_construction(langfuse, client):
    for arguments, message in [
        ({"base_url": langfuse.url}, "set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY"),
        ({"client": Langfuse(base_url=langfuse.url, public_key="pk-alone")}, "disabled"),
        (
            {
                "client": Langfuse(
                    **langfuse.options | {"public_key": "pk-off"}, tracing_enabled=False
                )
            },
            "disabled",
        ),
        ({"client": client, "secret_key": "sk"}, "not both"),
        (langfuse.options | {"queued": "true"}, "needs the application's Langfuse client"),
        (langfuse.options | {"timeout": "0"}, "positive"),
    ]:
        with pytest.raises(InvalidOption, match=message):
            get_sink("langfuse", **arguments)


async def test_the_secret_key_reaches_no_message(langfuse, langfuse_sink):
    langfuse.fault = lambda r: Reply(401, {"got": r.headers["authorization"], "key": SECRET_KEY})
    with pytest.raises(SinkUnavailable) as raised:
        await langfuse_sink.record([a_score()])
    shown = repr(langfuse_sink) + "".join(traceback.format_exception(raised.value))
    assert SECRET_KEY not in shown
    assert langfuse.requests[0].headers["authorization"].split()[1] not in shown


def test_without_a_client_the_applications_opentelemetry_is_left_alone(langfuse):
    provider = run_python(
        "import asyncio, json, sys, scorewire\n"
        "from opentelemetry import trace\n"
        "from tests.support.samples import a_score\n"
        "options = json.loads(sys.argv[1])\n"
        "asyncio.run(scorewire.get_sink('langfuse', **options).record([a_score()]))\n"
        "store = scorewire.get_config_store('langfuse', **options)\n"
        "asyncio.run(scorewire.sync_score_configs(store))\n"
        "print(type(trace.get_tracer_provider()).__name__)",
        json.dumps(langfuse.options),
    )
    assert (provider, len(langfuse.rows), len(langfuse.configs)) == ("ProxyTracerProvider", 1, 3)
