"""What large work costs in round trips and memory. Its speed is in the benchmarks."""

import pytest

from scorewire import (
    Counts,
    FeedbackMirror,
    ScoresRejected,
    SinkUnavailable,
    Timings,
    open_workspace,
)
from tests.support.processes import run_python
from tests.support.proxy import Proxy
from tests.support.samples import Review, ScriptedSink, quick_mirror


def refuse_all(scores):
    raise ScoresRejected({score.id: "no" for score in scores})


@pytest.mark.service
async def test_a_retry_of_scattered_scores_takes_few_round_trips(postgres):
    url, sink = postgres.new_database(), ScriptedSink(refuse_all)
    with open_workspace(url) as workspace:
        for number in range(1000):
            workspace.give_sync(Review(rating=1), actor="a", session_id=str(number))
        await quick_mirror(workspace, sink).drain()
    sink.before_record = None
    with Proxy(url, round_trip=0.01) as proxy, open_workspace(proxy.url) as workspace:
        assert await quick_mirror(workspace, sink).retry() == Counts(delivered=1000)
        assert proxy.round_trips < 1000


@pytest.mark.service
async def test_a_mirror_that_is_asked_to_wait_leaves_the_database_alone(postgres):
    def busy_at_first(_):
        sink.before_record = None
        raise SinkUnavailable("429", retry_after=2)

    sink = ScriptedSink(busy_at_first)
    with Proxy(postgres.new_database()) as proxy, open_workspace(proxy.url) as workspace:
        await workspace.give(Review(rating=1), actor="a", session_id="s")
        mirror = FeedbackMirror(workspace, sink, cursor="test", timings=Timings(poll=1))
        assert await mirror.drain() == Counts(delivered=1)
        assert proxy.round_trips < 200


PEAK = """
import asyncio, logging, sys, tracemalloc
from scorewire import open_workspace
from scorewire.cli import main
from tests.core.mirror.test_costs import refuse_all
from tests.support.samples import *

logging.disable()
workspace, sink = open_workspace(sys.argv[1]), ScriptedSink(refuse_all)

def peak(work):
    tracemalloc.start()
    work()
    print(tracemalloc.get_traced_memory()[1] // 10**6)
    tracemalloc.stop()
"""


@pytest.mark.service
def test_large_events_that_are_set_aside_are_never_all_in_memory(tmp_path):
    code = """
for number in range(100):
    workspace.record_sync([a_score(str(number), source={"note": "x" * 900_000})])
mirror = quick_mirror(workspace, sink)
asyncio.run(mirror.drain())
peak(lambda: asyncio.run(mirror.retry()))
status = ["status", "--cursor", "test", "--workspace", sys.argv[1]]
peak(lambda: main(status, standalone_mode=False))
"""
    lines = run_python(PEAK + code, tmp_path / "a.db").splitlines()
    assert max(int(lines[0]), int(lines[-1])) < 45


@pytest.mark.service
def test_a_large_record_needs_little_beyond_the_callers_list(tmp_path):
    code = "scores = many_scores(10_000, source={'note': 'x' * 3000})\n"
    assert (
        int(
            run_python(
                PEAK + code + "peak(lambda: workspace.record_sync(scores))", tmp_path / "a.db"
            )
        )
        < 30
    )
