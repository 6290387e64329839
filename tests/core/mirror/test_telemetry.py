"""In processes of their own, because instrumentation and providers are global."""

import json

from tests.support.processes import run_python

SPANS = """
import asyncio, json, sqlite3, sys
import httpx
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scorewire import get_sink, open_workspace
from tests.support.samples import *
from tests.support.waiting import *

spans, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)
HTTPXClientInstrumentor().instrument()
SQLite3Instrumentor().instrument()

async def main():
    workspace = open_workspace(sys.argv[1])
    sink = get_sink("langfuse", **json.loads(sys.argv[2]), delete_delay=0)
    await give_reviews(workspace, 20)
    await workspace.withdraw(Review, actor="alice", session_id="session-0")
    spans.clear()
    await quick_mirror(workspace, sink, cursor=None).drain()
    async with following(quick_mirror(workspace, sink)):
        await quick_mirror(workspace, sink).drain()
        await asyncio.sleep(0.1)
    print(len(spans.get_finished_spans()))
    await sink.record([a_score()])
    sqlite3.connect(":memory:").cursor().execute("SELECT 1")
    print(len(spans.get_finished_spans()))

asyncio.run(main())
"""

METRICS = """
import asyncio, json, logging
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from scorewire import ScoresRejected, open_workspace
from tests.support.samples import *
from tests.support.waiting import *

logging.disable()
metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))

def show():
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    print(json.dumps({
        f"{metric.name} {point.attributes['scorewire.cursor']}": point.value
        for metric in scope.metrics for point in metric.data.data_points
    }))

async def main():
    workspace = open_workspace(":memory:")
    ids = await give_reviews(workspace, 5)
    errors = [OSError()]

    def fail(scores):
        if errors:
            show()
            raise errors.pop()
        if any(score.id == ids[0] for score in scores):
            raise ScoresRejected({ids[0]: "no"})

    await quick_mirror(workspace, ScriptedSink(fail)).drain()
    show()

asyncio.run(main())
"""


def test_an_idle_and_a_busy_mirror_make_no_spans(database, langfuse):
    by_the_mirror, by_the_application = run_python(
        SPANS, database, json.dumps(langfuse.options)
    ).split()
    assert (by_the_mirror, by_the_application, len(langfuse.values)) == ("0", "2", 20)


def test_metrics_count_by_cursor():
    before, after = map(json.loads, run_python(METRICS).splitlines())
    assert before == {"scorewire.cursor.lag test": 5}
    assert after == {
        "scorewire.cursor.lag test": 0,
        "scorewire.attempts.failed test": 1,
        "scorewire.scores.set_aside test": 1,
        "scorewire.scores.delivered test": 4,
    }
