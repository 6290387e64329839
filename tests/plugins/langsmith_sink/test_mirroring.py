"""A workspace and a mirror, against a LangSmith that queues and drops."""

import math
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from scorewire import ScorewireError, get_sink
from tests.support.langsmith import RUN
from tests.support.samples import Review, a_score, quick_mirror
from tests.support.waiting import eventually, following

ANN = {"actor": "ann", "trace_id": RUN}


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "scores.db")


@pytest.fixture
def mirror(workspace, sink):
    return quick_mirror(workspace, sink)


async def test_scores_on_absent_runs_hold_up_no_other_and_are_sent_again(
    workspace, mirror, langsmith
):
    runs = [str(uuid4()) for _ in range(12)]
    langsmith.missing_runs, langsmith.absent_runs = "dropped", set(runs[:10])
    await workspace.record([a_score(run, trace_id=run) for run in runs])
    await mirror.drain()
    assert len(langsmith.rows) == 2
    langsmith.absent_runs.clear()
    async with following(mirror):
        await eventually(lambda: len(langsmith.rows) == 12)


async def test_an_edit_that_is_ignored_behind_its_first_version_is_sent_again(
    workspace, mirror, langsmith
):
    langsmith.repeats, langsmith.lag = "is_ignored", math.inf
    for rating in (2, 5):
        await workspace.give(Review(rating=rating), **ANN)
        await mirror.drain()
    langsmith.lag = 0
    langsmith.catch_up()
    assert [row["score"] for row in langsmith.rows] == [2]
    async with following(mirror):
        await eventually(lambda: [row["score"] for row in langsmith.rows] == [5])


async def test_erased_text_that_lands_after_its_delete_is_deleted_again(
    workspace, mirror, langsmith
):
    langsmith.lag = math.inf
    await workspace.give(Review(rating=1, reason="private"), **ANN)
    await mirror.drain()
    await workspace.erase(actor="ann")
    await mirror.drain()
    langsmith.lag = 0
    langsmith.catch_up()
    assert "private" in str(langsmith.rows)
    async with following(mirror):
        await eventually(lambda: not langsmith.rows)


async def test_a_second_project_needs_its_own_cursor_and_gets_every_score(
    workspace, mirror, langsmith
):
    await workspace.give(Review(rating=3), actor="ann", session_id="chat-7")
    await mirror.drain()
    second = get_sink("langsmith", **langsmith.options | {"project": "other"})
    with pytest.raises(ScorewireError, match="rebind"):
        await quick_mirror(workspace, second).drain()
    await (its_own := quick_mirror(workspace, second, "other")).drain()
    assert {row["session_id"] for row in langsmith.rows} == set(langsmith.projects.values())
    assert [(await each.verify()).is_proved for each in (mirror, its_own)] == [True, True]


async def test_a_source_key_that_an_edit_drops_goes(workspace, mirror, langsmith):
    for source in ({"email": "ann@example.com"}, {}):
        await workspace.give(Review(rating=3), **ANN, source=source)
        await mirror.drain()
        assert ("ann@example.com" in str(langsmith.rows)) == bool(source)
    langsmith.requests.clear()
    await workspace.give(Review(rating=4), **ANN)
    await mirror.drain()
    assert {request.method for request in langsmith.requests} == {"GET", "PATCH"}


async def test_scores_that_expired_with_their_traces_are_not_sent_again(
    workspace, mirror, langsmith
):
    langsmith.retention = {"trace_tier": "shortlived"}
    old = datetime.now(UTC) - timedelta(days=15)
    await workspace.record([a_score(trace_id=RUN, timestamp=old)])
    await mirror.drain()
    langsmith.rows.clear()
    found = await mirror.verify(repair=True)
    assert (found.missing, found.not_checkable, langsmith.rows) == (0, 1, [])
