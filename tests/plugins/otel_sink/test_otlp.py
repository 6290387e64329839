import subprocess
import sys
import sysconfig
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

from scorewire import InvalidOption, ScoresRejected, SinkUnavailable, get_sink
from scorewire.testing import check_score_sink
from tests.support.backends import failing
from tests.support.otlp import attributes_of, bad_data, partial_success
from tests.support.processes import environment
from tests.support.samples import SPAN, TRACE, a_score, many_scores
from tests.support.server import Reply, free_port, proxy_limit
from tests.support.waiting import eventually


@pytest.fixture
async def sink(otlp):
    async with get_sink("otel", endpoint=otlp.endpoint) as opened:
        yield opened


async def test_it_keeps_the_contract(sink, otlp):
    open_sink = partial(get_sink, "otel", endpoint=otlp.endpoint)
    await check_score_sink(
        sink,
        otlp.recorded,
        failing=failing(otlp),
        open_sink=open_sink,
        open_elsewhere=partial(open_sink, tenant="another"),
    )
    assert sink.durable


async def test_an_event_is_on_the_judged_span_at_the_scores_time(sink, otlp):
    judge = {"evaluator": "judge", "version": "1", "confidence": 0.5, "source": {"a": "b"}}
    moment = datetime(2026, 1, 1, 0, 0, 0, 123_457, UTC)
    await sink.record([a_score(span_id=SPAN, session_id="s", timestamp=moment, **judge)])
    [record] = otlp.records
    assert (record.event_name, record.time_unix_nano) == (
        "gen_ai.evaluation.result",
        1767225600123457000,
    )
    assert (record.trace_id.hex(), record.span_id.hex()) == (TRACE, SPAN)
    assert attributes_of(record) == {
        "gen_ai.evaluation.name": "review.rating",
        "gen_ai.evaluation.score.value": 4.0,
        "session.id": "s",
        "scorewire.score.id": "s1",
        "scorewire.score.revision": 0,
        "scorewire.score.timestamp": "2026-01-01T00:00:00.123457+00:00",
        "scorewire.evaluator.name": "judge",
        "scorewire.evaluator.version": "1",
        "scorewire.confidence": 0.5,
        "scorewire.source.a": "b",
    }


async def test_each_event_carries_its_own_value_and_no_others_text(sink, otlp):
    typed = [("NUMERIC", 2), ("BOOLEAN", False), ("CATEGORICAL", "warm"), ("TEXT", "private")]
    await sink.record([a_score(kind, data_type=kind, value=value) for kind, value in typed])
    parts = ("score.value", "score.label", "explanation")
    assert [
        tuple(attributes_of(record).get(f"gen_ai.evaluation.{part}") for part in parts)
        for record in otlp.records
    ] == [(2, None, None), (0, "false", None), (None, "warm", None), (None, None, "private")]


async def test_a_trace_id_that_is_not_hex_becomes_an_attribute(sink, otlp):
    await sink.record([a_score(trace_id="My Trace")])
    assert otlp.records[0].trace_id == b""
    assert attributes_of(otlp.records[0])["scorewire.trace_id"] == "My Trace"


@pytest.mark.parametrize("span_id", ["12345", "0196f3a2-7c1e-7d30-9b1a-3f5c2e8d4a61"])
async def test_another_vendors_span_id_becomes_an_attribute(sink, otlp, span_id):
    await sink.record([a_score(span_id=span_id)])
    [record] = otlp.records
    assert (record.trace_id.hex(), record.span_id) == (TRACE, b"")
    assert attributes_of(record)["scorewire.span_id"] == span_id


async def test_a_score_that_is_too_old_for_loki_is_rejected_alone(sink, otlp):
    otlp.oldest_seconds = 3600
    old = a_score("old", timestamp=datetime.now(UTC) - timedelta(days=8))
    with pytest.raises(ScoresRejected) as raised:
        await sink.record([*many_scores(99, timestamp=datetime.now(UTC)), old])
    assert raised.value.reasons == {
        "old": "the OTLP receiver refused its request: entry has timestamp too old"
    }
    assert len(otlp.records) == 99


@pytest.mark.parametrize(("revision", "options"), [(1, {}), (0, {"date_when_sent": "true"})])
async def test_an_edit_or_a_backfill_is_dated_when_it_is_sent(otlp, revision, options):
    otlp.oldest_seconds = 60
    old = a_score(timestamp=datetime.now(UTC) - timedelta(days=8), revision=revision)
    await get_sink("otel", endpoint=otlp.endpoint, **options).record([old])
    assert await otlp.recorded() == [old]


@pytest.mark.parametrize(
    "body", [b"", b"Client sent an HTTP request to an HTTPS server.\n", {"message": "Bad"}]
)
async def test_a_400_that_is_no_status_is_an_outage(sink, otlp, body):
    otlp.fault = Reply(400, body)
    with pytest.raises(SinkUnavailable):
        await sink.record([a_score()])


def test_the_destination_has_the_tenant_and_no_secret(otlp):
    def destination(**options):
        return get_sink("otel", **{"endpoint": otlp.endpoint} | options).destination

    with_secrets = otlp.endpoint.replace("//", "//user:hunter2@") + "?key=hunter2"
    assert destination(endpoint=with_secrets, headers="x-key=hunter2") == otlp.endpoint
    assert destination(tenant="prod") == f"{otlp.endpoint} (tenant prod)"
    assert destination(headers={"X-Scope-OrgID": "prod"}) == destination(tenant="prod")


def test_a_setting_for_grpc_is_not_ignored_in_silence(otlp, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    get_sink("otel", endpoint=otlp.endpoint)
    assert not caplog.records
    get_sink("otel")
    assert f"is grpc, but scores go by OTLP/HTTP to {otlp.endpoint}" in caplog.text


async def test_a_deletion_names_the_score_and_not_its_text(sink, otlp):
    await sink.delete(a_score(value="private", data_type="TEXT"))
    [record] = otlp.records
    assert record.event_name == "scorewire.score.deleted"
    assert attributes_of(record) == {
        "scorewire.score.id": "s1",
        "gen_ai.evaluation.name": "review.rating",
    }


@pytest.mark.parametrize(
    "reply",
    [
        partial_success(1, "no"),
        Reply(200, {"partialSuccess": {"rejectedLogRecords": "1"}}),
        bad_data("no"),
    ],
)
async def test_a_refusal_rejects_its_own_request_only(sink, otlp, reply):
    otlp.fault = lambda _: len(otlp.requests) == 2 and reply
    with pytest.raises(ScoresRejected) as raised:
        await sink.record(many_scores(520))
    assert list(raised.value.reasons) == [f"s{number}" for number in range(512, 520)]


@pytest.mark.parametrize(
    "reply",
    [partial_success(0, "a warning"), Reply(200, {}), Reply(200, {"partialSuccess": {}, "new": 1})],
)
async def test_any_otlp_success_is_acceptance(sink, otlp, reply):
    otlp.fault = reply
    await sink.record([a_score()])
    assert len(otlp.requests) == 1


@pytest.mark.parametrize(
    "reply", [Reply(200, {"login": "required"}), Reply(200, b"", {"Content-Type": "text/html"})]
)
async def test_a_success_that_is_not_otlp_is_an_outage(sink, otlp, reply):
    otlp.fault = reply
    with pytest.raises(SinkUnavailable, match="without confirming"):
        await sink.record([a_score()])


@pytest.mark.parametrize(
    "fields", [{"source": {"a": "x" * 2000}}, {"timestamp": datetime(1969, 1, 1, tzinfo=UTC)}]
)
async def test_a_score_that_cannot_be_sent_is_rejected_alone(sink, otlp, fields):
    otlp.fault = proxy_limit(1000)
    with pytest.raises(ScoresRejected) as raised:
        await sink.record([*many_scores(3), a_score("bad", **fields)])
    assert list(raised.value.reasons) == ["bad"]


async def test_the_standard_variables_apply(otlp, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", otlp.url + "/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-general=1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "Authorization=Bearer%20token")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "chat")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=search")
    await get_sink("otel").record([a_score()])
    headers = otlp.requests[0].headers
    assert (headers["authorization"], headers["content-encoding"]) == ("Bearer token", "gzip")
    assert "x-general" not in headers
    assert (otlp.resource["service.name"], otlp.resource["team"]) == ("chat", "search")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", otlp.url + "/custom")
    with pytest.raises(SinkUnavailable, match="/custom answered 404"):
        await get_sink("otel").record([a_score()])


@pytest.mark.parametrize("variable", ["TIMEOUT", "COMPRESSION", "HEADERS", "CERTIFICATE"])
def test_an_unusable_variable_fails_at_construction(otlp, monkeypatch, variable):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{variable}", "nonsense")
    with pytest.raises(InvalidOption, match=f"(?i){variable}"):
        get_sink("otel", endpoint=otlp.endpoint)


async def test_a_disabled_sdk_is_never_taken_for_delivery(sink, otlp, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    with pytest.raises(SinkUnavailable, match="OTEL_SDK_DISABLED"):
        await sink.record([a_score()])
    assert otlp.requests == []


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the collector has no wheel for it")
async def test_an_event_passes_through_a_real_collector(otlp, processes):
    address = f"127.0.0.1:{free_port()}"
    processes.start(
        Path(sysconfig.get_path("platlib"), "rotel/rotel-agent"),
        *("start", "--otlp-http-endpoint", address),
        *("--otlp-grpc-endpoint", f"127.0.0.1:{free_port()}"),
        *("--exporter", "otlp", "--otlp-exporter-protocol", "http"),
        *("--otlp-exporter-endpoint", otlp.url),
        env=environment(LD_LIBRARY_PATH=f"{sys.base_prefix}/lib"),
        stdout=subprocess.DEVNULL,
    )
    sink = get_sink("otel", endpoint=f"http://{address}/v1/logs")
    score = a_score(span_id=SPAN, timestamp=datetime.now(UTC))

    async def accepted():
        try:
            await sink.record([score])
        except SinkUnavailable:  # it is still starting
            return False
        return True

    await eventually(accepted)
    assert await eventually(otlp.recorded) == [score]
    assert otlp.records[0].event_name == "gen_ai.evaluation.result"


async def test_an_event_carries_the_explanation_and_the_target(otlp):
    scores = [
        a_score("a", explanation="Why"),
        a_score("b", value="Text", data_type="TEXT", explanation="Why"),
        a_score("c"),
    ]
    await get_sink("otel", endpoint=otlp.endpoint, target="support-agent").record(scores)
    keys = ("gen_ai.evaluation.explanation", "scorewire.explanation", "gen_ai.evaluation.target")
    assert [tuple(map(attributes_of(record).get, keys)) for record in otlp.records] == [
        ("Why", None, "support-agent"),
        ("Text", "Why", "support-agent"),
        (None, None, "support-agent"),
    ]
