"""What the mirror asks in order to confirm: where the sink sends, and what is stored there."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import pytest
from langfuse import Langfuse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from scorewire import InvalidOption, SinkUnavailable, get_sink
from tests.support.samples import SPAN, a_score, many_scores
from tests.support.server import LOGIN_PAGE, Reply

NOW = datetime.now(UTC).replace(microsecond=0)


@pytest.fixture
def cloud_client(langfuse):
    """A client with Cloud's address, whose transport hands every request to the stand-in."""

    class ToStandIn(httpx.HTTPTransport):
        def handle_request(self, request):
            request.url = httpx.URL(langfuse.url).copy_with(raw_path=request.url.raw_path)
            return super().handle_request(request)

    client = Langfuse(
        **langfuse.options | {"base_url": "https://us.cloud.langfuse.com"},
        httpx_client=httpx.Client(transport=ToStandIn()),
        tracer_provider=TracerProvider(),
        span_exporter=InMemorySpanExporter(),
        flush_interval=0.05,
    )
    yield client
    client.shutdown()


async def test_the_destination_is_the_project_whatever_the_key_or_environment(langfuse):
    async def destination(project, **options):
        return await get_sink("langfuse", **project.options | options).destination()

    first = await destination(langfuse)
    assert first == f"{langfuse.url}/project/{langfuse.project_id}"
    langfuse.public_key = "pk-lf-rotated"
    assert await destination(langfuse, environment="prod", base_url=langfuse.url + "/") == first
    assert await destination(langfuse.add_project()) != first


@pytest.mark.parametrize("fault", [Reply(503), LOGIN_PAGE, Reply(200, {"data": []})])
async def test_no_destination_is_guessed(langfuse, langfuse_sink, fault):
    langfuse.fault = fault
    with pytest.raises(SinkUnavailable):
        await langfuse_sink.destination()


@pytest.mark.parametrize(
    ("on_cloud", "option", "retention", "days"),
    [
        (False, None, None, None),
        (False, None, 400, 400),
        (True, None, None, 30),
        (True, None, 7, 7),
        (True, "90", 400, 90),
        (True, "inf", None, None),
    ],
)
async def test_it_says_how_far_back_it_sees(request, langfuse, on_cloud, option, retention, days):
    langfuse.retention_days = retention
    options = {"client": request.getfixturevalue("cloud_client")} if on_cloud else langfuse.options
    sink = get_sink("langfuse", **options, lookback_days=option)
    assert (await sink.lookback_days(), sink.seconds_per_fetch) == (days, 10 if on_cloud else 0)


@pytest.mark.parametrize("option", [{"lookback_days": "0"}, {"seconds_per_fetch": "-1"}])
def test_unusable_options_are_named(langfuse, option):
    with pytest.raises(InvalidOption, match=f"{next(iter(option))} must be"):
        get_sink("langfuse", **langfuse.options, **option)


async def test_one_request_fetches_a_hundred_scores_and_only_what_is_stored(
    langfuse, langfuse_sink
):
    scores = [a_score(str(uuid4()), value=number, timestamp=NOW) for number in range(100)]
    langfuse.drops = lambda body: body["value"] >= 90
    await langfuse_sink.record([*scores, a_score("another")])
    langfuse.requests.clear()
    assert set(await langfuse_sink.fetch(scores)) == set(scores[:90])
    assert (await langfuse_sink.fetch([]), len(langfuse.requests)) == ([], 1)


@pytest.mark.parametrize("timestamp", [NOW - timedelta(days=2), None])
async def test_an_id_that_no_filter_can_name_is_fetched_too(langfuse, langfuse_sink, timestamp):
    scores = [
        a_score("a,b", timestamp=timestamp),
        a_score(" a", trace_id=None, session_id="chat", timestamp=timestamp),
        a_score("c,d", trace_id=None, session_id="e,f", timestamp=timestamp),
        *(a_score("品" * (795 - number)) for number in range(2)),
        *(a_score("x" * (800 - number)) for number in range(20)),
    ]
    await langfuse_sink.record([*scores, a_score("a"), a_score("b")])
    langfuse.fault = lambda request: (
        len(str(httpx.QueryParams(request.query))) > 8000 and Reply(414)
    )
    fetched = await langfuse_sink.fetch(scores)
    assert sorted(score.id for score in fetched) == sorted(score.id for score in scores)


async def test_a_rate_limit_is_raised_and_not_waited_out(langfuse, langfuse_sink):
    langfuse.reads_left, langfuse.retry_after = 0, 42
    with pytest.raises(SinkUnavailable) as raised:
        await langfuse_sink.fetch(many_scores(2))
    assert (raised.value.retry_after, len(langfuse.requests)) == (42, 1)


@pytest.mark.parametrize(
    "fields",
    [
        *({"value": v} for v in (1.14, -1.36, 1 + 1 / 3, 0.004, 2.0**53, 5e-324, 1.797e308)),
        {"value": "😀" * 400, "data_type": "TEXT", "explanation": " a\0b "},
        {"session_id": "chat", "span_id": SPAN, "source": {"actor": "1.10"}},
        {"span_id": "0196f3a2-7c1e-7d30-9b1a-3f5c2e8d4a61"},
    ],
)
async def test_as_stored_is_what_comes_back(langfuse_sink, fields):
    score = a_score(timestamp=NOW, **fields)
    await langfuse_sink.record([score])
    assert await langfuse_sink.fetch([score]) == [langfuse_sink.as_stored(score)]
    if score.data_type == "NUMERIC":
        assert langfuse_sink.as_stored(score).value == pytest.approx(score.value, 1e-14, 1e-300)


async def test_the_current_version_is_read_where_old_ones_are_listed_too(langfuse, langfuse_sink):
    langfuse.lists_old_versions = True
    for value in range(3):
        await langfuse_sink.record([a_score(value=value, revision=value, timestamp=NOW)])
    listed = [score async for score in langfuse_sink.read_scores()]
    assert [score.value for score in listed + await langfuse_sink.fetch(listed)] == [2, 2]


async def test_only_langfuse_itself_can_say_that_it_has_no_list(langfuse, langfuse_sink):
    langfuse.fault = lambda request: "v3" in request.path and Reply(404, b"Not found")
    with pytest.raises(NotImplementedError, match=r"3\.180"):
        await langfuse_sink.fetch([a_score()])
    langfuse.fault = Reply(404, b"no such service")
    with pytest.raises(SinkUnavailable) as raised:
        await langfuse_sink.fetch([a_score()])
    assert not isinstance(raised.value, NotImplementedError)
