"""`scorewire verify` exits 0 only when it has proved the match."""

import json
import time
from datetime import UTC, datetime

import pytest

from scorewire import SinkUnavailable, TargetsMissing
from tests.core.mirror.sinks import refusing
from tests.support.backends import ReadableSink
from tests.support.databases import back_up
from tests.support.samples import TRACE, a_score, give_reviews, many_scores, quick_mirror, raising

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


async def test_it_names_each_difference(workspace, command):
    await workspace.record(many_scores(102))
    await quick_mirror(workspace, sink := ReadableSink()).drain()
    sink.held = {"s0": a_score("s0", value=9), "stranger": a_score("stranger")}
    said = command("verify", "test", sink=sink, status=1)
    assert f"review.rating on trace {TRACE}: its value is 9.0 there, and 0.0 here" in said
    assert "And 2 more, which --json lists.\nChecked 102 scores: 101 missing, 1 different" in said
    listed = command("verify", "test", "--repair", "--json", sink=sink, status=1)
    assert len(json.loads(listed)["differences"]) == 102
    assert json.loads(command("verify", "test", "--json", sink=sink))["differences"] == []
    assert command("pull", "test", sink=sink) == "Pulled 1 new or changed score from test.\n"


async def test_erased_text_whose_delete_keeps_failing_is_no_match(workspace, command):
    await give_reviews(workspace, 1)
    sink = ReadableSink(before_delete=raising(SinkUnavailable("503")))
    await (mirror := quick_mirror(workspace, sink)).drain()
    await workspace.erase(actor="alice")
    await mirror.drain()
    command("verify", "test", sink=sink, status=1)


@pytest.mark.parametrize("hook", [refusing(), refusing(error=TargetsMissing), None])
async def test_a_score_that_is_set_aside_pending_or_unsent_is_no_match(workspace, command, hook):
    mirror = quick_mirror(workspace, sink := ReadableSink(hook))
    await mirror.drain()
    await give_reviews(workspace, 1)
    if hook:
        await mirror.drain()
    command("verify", "test", sink=sink, status=1)
    found = await mirror.verify()
    assert (found.undelivered, found.total, found.is_proved) == (1, 0, False)


@pytest.mark.parametrize("arrives", [False, True])
async def test_just_after_delivery_it_waits_out_the_delay_and_looks_again(
    workspace, command, arrives
):
    class Late(ReadableSink):
        delete_delay = 0.7

        async def read_scores(self, *, since=None):
            if arrives and time.monotonic() >= began + self.delete_delay:
                yield self.sent[0]

    await give_reviews(workspace, 1)
    began = time.monotonic()
    await quick_mirror(workspace, sink := Late()).drain()
    command("verify", "test", sink=sink, status=0 if arrives else 1)
    assert time.monotonic() >= began + sink.delete_delay


async def test_scores_that_a_restore_lost_are_no_match_until_they_are_pulled(
    workspace, database, command
):
    await quick_mirror(workspace, sink := ReadableSink()).drain()
    restore = back_up(database)
    await give_reviews(workspace, 1)
    await quick_mirror(workspace, sink).drain()
    restore()
    await workspace.mark_restored()
    await (mirror := quick_mirror(workspace, sink)).drain()
    assert "pull" in command("verify", "test", sink=sink, status=1)
    assert ((await mirror.verify(repair=True)).lost, len(sink.held)) == (1, 1)
    await mirror.pull()
    await mirror.drain()
    command("verify", "test", sink=sink)
