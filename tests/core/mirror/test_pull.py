"""`pull` records the scores that were made in the backend."""

from datetime import UTC, datetime

import pytest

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


async def test_a_pulled_score_that_was_pruned_is_taken_again_only_once_edited(workspace):
    sink = ReadableSink()
    sink.held["theirs"] = a_score("theirs")
    mirror = quick_mirror(workspace, sink)
    await mirror.pull()
    await mirror.drain()
    assert await workspace.prune(before=datetime(2100, 1, 1, tzinfo=UTC)) == 1
    assert await mirror.pull() == 0
    alter(sink, "theirs", value=1.0)
    assert (await mirror.pull(), [score.value for score in workspace.find_sync()]) == (1, [1])


@pytest.mark.parametrize(("destination", "sent"), [("old", 0), ("new", 1)])
async def test_a_dropped_cursors_name_can_serve_another_backend(workspace, destination, sent):
    old, again = ReadableSink(), ReadableSink()
    old.destination, again.destination = "old", destination
    old.held["theirs"] = a_score("theirs")
    await quick_mirror(workspace, old).pull()
    await workspace.drop_cursor("test")
    assert (await quick_mirror(workspace, again).drain()).delivered == sent


async def test_a_pulled_score_whose_span_shows_later_stays_put_and_is_still_edited(workspace):
    sink = ReadableSink()
    sink.held["theirs"] = a_score("theirs", source={"observation_id": "step-1"})
    mirror = quick_mirror(workspace, sink)
    await mirror.pull()
    alter(sink, "theirs", span_id="step-1", source={})
    assert await mirror.pull() == 0
    alter(sink, "theirs", value=5.0)
    assert await mirror.pull() == 1
    [score] = workspace.find_sync()
    assert (score.value, score.span_id, score.source) == (5, None, {"observation_id": "step-1"})
    assert (await workspace.read())[-1].event.scores == (score,)
