from datetime import UTC, datetime, timedelta

import pytest

from scorewire import get_sink
from tests.support.samples import TRACE, Review, a_score, quick_mirror

ALICE = {"actor": "alice", "trace_id": TRACE}


async def differences(mirror, **options):
    found = await mirror.verify(**options)
    return found.missing, found.different, found.leftover


async def test_a_delete_that_overtakes_its_write_is_found_and_repaired(
    workspace, langfuse, langfuse_sink
):
    langfuse.write_lag = 60
    mirror = quick_mirror(workspace, langfuse_sink)
    await workspace.give(Review(rating=2), **ALICE)
    await mirror.drain()
    await workspace.withdraw(Review, **ALICE)
    assert (await mirror.drain()).deleted == 1
    langfuse.finish_queued_work()
    assert await differences(mirror) == await differences(mirror, repair=True) == (0, 0, 1)
    assert (langfuse.rows, await differences(mirror)) == ([], (0, 0, 0))


@pytest.mark.parametrize("age", [timedelta(seconds=5), timedelta(days=3)], ids=["new", "old"])
async def test_a_repair_wins_over_a_change_and_the_next_edit_over_the_repair(
    workspace, langfuse, langfuse_sink, age
):
    langfuse.keeps_event_files = True
    given = (datetime.now(UTC) - age).replace(microsecond=0)
    mirror = quick_mirror(workspace, langfuse_sink)
    await workspace.give(Review(rating=2, reason="😀" * 400), **ALICE, timestamp=given)
    await mirror.drain()
    rating = next(row["id"] for row in langfuse.rows if row["value"] == 2)
    async with get_sink("langfuse", **langfuse.options) as someone_else:
        await someone_else.record([a_score(rating, value=1, timestamp=datetime.now(UTC))])
    assert await differences(mirror, repair=True) == (0, 1, 0)
    assert (langfuse.values[rating], await differences(mirror)) == (2, (0, 0, 0))
    await workspace.give(Review(rating=5), **ALICE)
    await mirror.drain()
    assert [(row["value"], row["timestamp"]) for row in langfuse.rows] == [(5, given)]


async def test_a_rating_made_in_langfuse_is_pulled_edited_and_removed(
    workspace, langfuse, langfuse_sink
):
    mirror = quick_mirror(workspace, langfuse_sink)
    await workspace.give(Review(rating=2), **ALICE)
    await mirror.drain()
    rating = {"id": "theirs", "name": "tone", "traceId": TRACE, "authorUserId": "user-1"}
    for value in (1, 3):
        langfuse.add_score(**rating, value=value, comment="Curt")
        assert [await mirror.pull(), await mirror.pull()] == [1, 0]
    [pulled] = [score async for score in workspace.find(actor="user-1")]
    assert (pulled.value, pulled.explanation) == (3, "Curt")
    await mirror.drain()
    assert len(langfuse.accepted) == 1
    await workspace.remove(actor="user-1")
    await mirror.drain()
    assert list(langfuse.values.values()) == [2]
