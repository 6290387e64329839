"""What `status` and the gauges say of a cursor."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from scorewire import InvalidValue, ScoresRejected, TargetsMissing, Timings
from tests.support.processes import run_python
from tests.support.samples import Review, ScriptedSink, a_score, give_reviews, quick_mirror, raising
from tests.support.waiting import caught_up, following


async def test_old_pending_work_is_late_but_a_delete_in_its_delay_is_not(workspace, command):
    sink = ScriptedSink()
    sink.delete_delay, mirror = 3600, quick_mirror(workspace, sink)
    await give_reviews(workspace, 1)
    await workspace.withdraw(Review, actor="alice", session_id="session-0")
    assert "mirroring has work" in command("status", "--max-age", 0, status=1)
    await mirror.drain()
    command("status", "--max-age", 0, "--max-set-aside", 0)
    sink.before_record = raising(TargetsMissing({"s1": "not yet"}))
    await workspace.record([a_score()])
    await mirror.drain()
    await asyncio.sleep(0.2)
    await mirror.drain()
    assert (await mirror.status()).age_seconds >= 0.2
    late = command("status", "--max-lag", 0, "--max-age", 0.1, status=1)
    assert ("above --max-age 0.1" in late, "--max-lag" in late) == (True, False)


async def test_pruned_events_are_not_late_and_do_not_hide_later_ones(workspace, command):
    await give_reviews(workspace, 3)
    await workspace.prune(before=datetime.now(UTC), undelivered=True)
    command("status", "--max-age", 0, "--max-lag", 0)
    await workspace.record([a_score()])
    assert "mirroring has work" in command("status", "--max-age", 0, status=1)
    assert "is 1 event behind" in command("status", "--max-lag", 0, status=1)
    await workspace.save_cursor("new", 0)
    assert "'new' has work" in command("status", "--max-age", 0, status=1)


async def test_too_many_set_aside_or_a_mistyped_cursor_is_not_healthy(workspace, command):
    await workspace.record([a_score()])
    await quick_mirror(workspace, ScriptedSink(raising(ScoresRejected({"s1": "no"})))).drain()
    assert "has 1 set aside" in command("status", "--max-set-aside", 0, status=1)
    assert "no cursor 'tset'" in command("status", "--cursor", "tset", status=1)
    with pytest.raises(InvalidValue, match="no cursor 'tset'"):
        await quick_mirror(workspace, ScriptedSink(), "tset").status()


GAUGES = """
import asyncio, json, logging
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from scorewire import ScoresRejected, TargetsMissing, open_workspace
from tests.support.samples import *
from tests.support.waiting import *

logging.disable()
metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))

def refuse(scores):
    raise (TargetsMissing if scores[0].value else ScoresRejected)({scores[0].id: "no"})

async def main():
    workspace = open_workspace(":memory:")
    await workspace.record(many_scores(2))
    async with following(quick_mirror(workspace, ScriptedSink(refuse))):
        await caught_up(workspace)
        await asyncio.sleep(0.2)
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    print(json.dumps({metric.name: metric.data.data_points[0].value for metric in scope.metrics}))

asyncio.run(main())
"""


def test_a_following_mirror_has_the_same_figures_as_metrics():
    gauges = json.loads(run_python(GAUGES))
    assert (gauges["scorewire.cursor.set_aside"], gauges["scorewire.cursor.age"] >= 0.2) == (
        1,
        True,
    )


async def test_max_age_counts_what_is_set_aside_until_it_is_retried(workspace, command):
    await workspace.record([a_score()])
    await quick_mirror(workspace, ScriptedSink(raising(ScoresRejected({"s1": "no"})))).drain()
    command("status", "--max-age", 3600)
    command("status", "--max-age", 0, status=1)
    assert (await quick_mirror(workspace, ScriptedSink()).retry()).delivered == 1
    command("status", "--max-age", 0)


async def test_status_says_whether_a_sender_is_alive(workspace):
    await give_reviews(workspace, 1)
    async with following(
        mirror := quick_mirror(workspace, ScriptedSink(), timings=Timings(lease=60))
    ):
        await caught_up(workspace)
        assert (await mirror.status()).sender_alive
    assert not (await mirror.status()).sender_alive
