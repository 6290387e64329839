"""On plugins written against Scorewire 0.1, newer features work or say what the plugin lacks."""

from datetime import UTC, datetime, timedelta

import pytest

from scorewire import FeedbackMirror, PluginError, StorageError, Verdict
from scorewire.testing import check_score_sink
from tests.released.released_sink import DrawerSink
from tests.support.samples import Review


@pytest.fixture
async def mirror(workspace, sink):
    """It has delivered a rating each of Ann's, Bob's and a judge's."""
    for actor, rating in (("ann", 1), ("bob", 2)):
        await workspace.give(Review(rating=rating), actor=actor, session_id="chat")
    verdict = Verdict(value=Review(rating=3), evaluator="judge", version="1")
    await workspace.judge(verdict, session_id="chat")
    mirror = FeedbackMirror(workspace, sink, cursor="drawer")
    await mirror.drain()
    return mirror


async def values(sink):
    return sorted(score.value for score in await sink.recorded())


async def test_a_second_sink_keeps_the_contract(sink):
    await check_score_sink(sink, sink.recorded, open_sink=lambda: DrawerSink(sink.folder))


async def test_getting_finding_judging_and_removing_work(workspace, sink, mirror):
    assert await workspace.get(Review, actor="bob", session_id="chat") == Review(rating=2)
    assert [score.value async for score in workspace.find(session_id="chat")] == [1, 2, 3]
    verdict = Verdict(value=Review(rating=4), evaluator="judge", version="1")
    await workspace.judge(verdict, session_id="chat")
    assert await workspace.remove(actor="bob") == 1
    await mirror.drain()
    assert await workspace.get(Review, actor="bob", session_id="chat") is None
    assert [score.value for score in workspace.find_sync()] == await values(sink) == [1, 4]


async def test_a_dropped_cursor_starts_again(workspace, mirror):
    await workspace.drop_cursor("drawer")
    assert await workspace.cursor("drawer") == 0
    assert (await mirror.drain()).delivered == 3


async def test_an_edit_after_a_restore_outranks_what_was_lost(workspace, sink, mirror):
    await workspace.mark_restored()
    await workspace.give(Review(rating=5), actor="ann", session_id="chat")
    await mirror.drain()
    [edited] = [score for score in await sink.recorded() if score.value == 5]
    assert edited.revision > 1


async def test_erasing_and_pruning_say_what_it_lacks(workspace, mirror, command, tmp_path):
    before = (tmp_path / "shelf.db").read_bytes()
    with pytest.raises(StorageError, match=r"ShelfStorage .* lacks replace_events"):
        await workspace.erase(actor="ann")
    with pytest.raises(StorageError, match=r"ShelfStorage .* lacks .*drop_events"):
        await workspace.prune(before=datetime.now(UTC) + timedelta(seconds=1))
    assert "lacks replace_events" in command("erase", "--actor", "ann", "--yes", status=1).stderr
    assert (tmp_path / "shelf.db").read_bytes() == before


@pytest.mark.parametrize("name", ["verify", "pull"])
async def test_reading_back_says_that_the_sink_cannot(sink, mirror, command, name):
    with pytest.raises(PluginError, match="DrawerSink has no read_scores"):
        await getattr(mirror, name)()
    failed = command(name, "drawer", "-o", f"folder={sink.folder}", status=1)
    assert "has no read_scores" in failed.stderr
