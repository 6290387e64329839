"""`pull` records the scores that were made in the backend."""

from datetime import UTC, datetime

from tests.core.mirror.sinks import alter
from tests.support.backends import ReadableSink
from tests.support.databases import back_up
from tests.support.samples import Review, a_score, give_reviews, quick_mirror

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


async def test_two_backends_that_are_pulled_and_mirrored_settle(workspace):
    sinks = {name: ReadableSink() for name in "ab"}
    mirrors = [quick_mirror(workspace, sink, name) for name, sink in sinks.items()]
    theirs = a_score("made in a", source={"actor": "zoe"}, explanation="why", timestamp=LONG_AGO)
    sinks["a"].held[theirs.id], sinks["b"].held["made in b"] = theirs, a_score("made in b")
    await give_reviews(workspace, 1)
    await workspace.record([a_score("ours")])

    async def one_round():
        return [n for m in mirrors for n in (await m.pull(), (await m.drain()).delivered)]

    assert [await one_round() for _ in range(3)] == [[1, 2, 1, 3], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert list(workspace.find_sync(actor="zoe")) == [theirs]
    alter(sinks["a"], theirs.id, value=1.0)
    alter(sinks["a"], "ours", value=1.0)
    assert await one_round() == [1, 0, 0, 1]
    assert (sinks["b"].held[theirs.id].value, sinks["b"].held["ours"].value) == (1, 4)
    await workspace.erase(actor="zoe")
    assert await one_round() == [0, 0, 0, 0]
    assert [theirs.id in sink.held for sink in sinks.values()] == [False, False]


async def test_giving_again_takes_over_what_a_pull_brought_back(workspace, database):
    restore, sink = back_up(database), ReadableSink()
    [own] = await give_reviews(workspace, 1)
    await quick_mirror(workspace, sink).drain()
    restore()
    assert await quick_mirror(workspace, sink).pull() == 1
    await workspace.give(Review(rating=5), actor="alice", session_id="session-0")
    await quick_mirror(workspace, sink).drain()
    assert ([(s.id, s.value) for s in workspace.find_sync()], sink.values) == ([(own, 5)], [5])
