"""With `logger_provider=`, through the real SDK's processor and exporter."""

import time
from functools import partial

import pytest
from opentelemetry.sdk.trace import TracerProvider

from scorewire import InvalidOption, get_sink, open_workspace
from scorewire.testing import check_score_sink
from tests.support.samples import SPAN, TRACE, a_score, give_reviews, many_scores, quick_mirror

try:
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
except ImportError:  # before 1.46
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import BatchLogRecordProcessor


@pytest.fixture
def sink(otlp):
    provider = LoggerProvider()
    provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(otlp.endpoint)))
    yield get_sink("otel", logger_provider=provider)
    provider.shutdown()


async def test_it_keeps_the_contract_but_is_not_durable(sink, otlp):
    with pytest.warns(UserWarning, match="outages were not checked"):  # the pipeline hides them
        await check_score_sink(sink, otlp.recorded)
    assert sink.durable is False


async def test_an_event_is_never_on_the_current_span(sink, otlp):
    scores = [a_score("a", span_id=SPAN), a_score("b"), a_score("c", trace_id=None, session_id="s")]
    with TracerProvider().get_tracer("app").start_as_current_span("unrelated"):
        await sink.record(scores)
    await sink.flush()
    ids = [(record.trace_id.hex(), record.span_id.hex()) for record in otlp.records]
    assert ids == [(TRACE, SPAN), (TRACE, ""), ("", "")]


@pytest.mark.parametrize("per_call", [100, 5000])
async def test_a_slow_receiver_does_not_overflow_the_default_queue(sink, otlp, per_call):
    otlp.fault = lambda _: time.sleep(0.1)
    scores = many_scores(5000)
    for start in range(0, len(scores), per_call):
        await sink.record(scores[start : start + per_call])
    await sink.flush()
    assert len(otlp.records) == 5000


async def test_an_untraced_mirror_still_emits(sink, otlp):
    with open_workspace(":memory:") as workspace:
        await give_reviews(workspace, 3)
        await quick_mirror(workspace, sink).drain()
    assert len(otlp.records) == 3


def test_only_otlp_takes_several_calls_at_once(sink, otlp):
    by_otlp = partial(get_sink, "otel", endpoint=otlp.endpoint)
    assert [each.concurrency for each in (sink, by_otlp(), by_otlp(concurrency="2"))] == [1, 4, 2]
    with pytest.raises(InvalidOption, match="concurrency"):
        by_otlp(concurrency=0)
