import asyncio
import json
from datetime import UTC, datetime

import pytest

from scorewire import InvalidValue, ScoresRejected, TargetsMissing
from tests.support.commands import scorewire
from tests.support.processes import run_python
from tests.support.samples import Review, ScriptedSink, a_score, give_reviews, quick_mirror, raising


async def test_old_pending_work_is_late_but_a_delete_in_its_delay_is_not(workspace, database):
    sink, at = ScriptedSink(), ("--workspace", database)
    sink.delete_delay, mirror = 3600, quick_mirror(workspace, sink)
    await give_reviews(workspace, 1)
    await workspace.withdraw(Review, actor="alice", session_id="session-0")
    assert "mirroring has work" in scorewire("status", *at, "--max-age", 0, status=1).stderr
    await mirror.drain()
    scorewire("status", *at, "--max-age", 0, "--max-set-aside", 0)
    sink.before_record = raising(TargetsMissing({"s1": "not yet"}))
    await workspace.record([a_score()])
    await mirror.drain()
    await asyncio.sleep(0.2)
    await mirror.drain()
    assert (await mirror.status()).age_seconds >= 0.2
    late = scorewire("status", *at, "--max-lag", 0, "--max-age", 0.1, status=1).stderr
    assert ("above --max-age 0.1" in late, "--max-lag" in late) == (True, False)


async def test_pruned_events_are_not_late_and_do_not_hide_later_ones(workspace, database):
    command = ("status", "--workspace", database)
    await give_reviews(workspace, 3)
    await workspace.prune(before=datetime.now(UTC))
    scorewire(*command, "--max-age", 0, "--max-lag", 0)
    await workspace.record([a_score()])
    assert "mirroring has work" in scorewire(*command, "--max-age", 0, status=1).stderr
    assert "is 1 event behind" in scorewire(*command, "--max-lag", 0, status=1).stderr
    await workspace.save_cursor("new", 0)
    assert "'new' has work" in scorewire(*command, "--max-age", 0, status=1).stderr


async def test_too_many_set_aside_or_a_mistyped_cursor_is_not_healthy(workspace, database):
    await workspace.record([a_score()])
    await quick_mirror(workspace, ScriptedSink(raising(ScoresRejected({"s1": "no"})))).drain()
    command = ("status", "--workspace", database, "--max-set-aside")
    assert "has 1 set aside" in scorewire(*command, 0, status=1).stderr
    assert "no cursor 'tset'" in scorewire(*command, 1, "--cursor", "tset", status=1).stderr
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
