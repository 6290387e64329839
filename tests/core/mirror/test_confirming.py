"""Where a sink has `fetch`, the mirror looks whether what was accepted was stored."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from scorewire import Counts, SinkUnavailable, without_text
from tests.core.mirror.sinks import FetchingSink, confirmed, mirror_of, refusing
from tests.support.backends import ByRevision
from tests.support.databases import back_up
from tests.support.samples import QUICK, Review, ScriptedSink, a_score, many_scores
from tests.support.waiting import caught_up, eventually, following

ALICE = {"actor": "alice", "session_id": "s"}
IMPATIENT = replace(QUICK, target_patience=0.3)


class FetchingByRevision(FetchingSink, ByRevision):
    pass


async def follow_until_confirmed(mirror, workspace, **arguments):
    async with following(mirror, **arguments):
        await caught_up(workspace)
        await confirmed(mirror)


async def test_scores_that_were_accepted_and_dropped_are_sent_again(workspace):
    await workspace.record(many_scores(250))
    sink = FetchingSink()
    sink.drops = lambda score: score.value % 10 == 0 and sink.sent.count(score) == 1
    await follow_until_confirmed(mirror_of(workspace, sink), workspace)
    assert (len(sink.held), len(sink.sent)) == (250, 275)
    assert max(len(ids) for _, ids in sink.fetches) <= 100


async def test_a_dropped_edit_is_sent_again(workspace):
    sink = FetchingSink()
    sink.drops = lambda score: len(sink.sent) == 2
    for rating in (1, 5):
        await workspace.give(Review(rating=rating), **ALICE)
        await follow_until_confirmed(mirror_of(workspace, sink), workspace)
    assert sink.values == [5]


async def test_a_write_that_lands_after_its_delete_is_deleted_again(workspace):
    async def land_the_write(_):
        if len(sink.deletes) == 1:
            sink.held["s1"] = sink.sent[0]

    await workspace.record([a_score(source={"actor": "zoe"})])
    mirror = mirror_of(workspace, sink := FetchingSink())
    await mirror.drain()
    await workspace.erase(actor="zoe")
    sink.before_fetch = land_the_write
    await follow_until_confirmed(mirror, workspace)
    assert (len(sink.deletes), sink.held) == (2, {})


async def test_what_never_arrives_is_set_aside_after_few_attempts(workspace):
    await workspace.record([a_score()])
    sink = FetchingSink()
    sink.drops = lambda score: True
    timings = replace(IMPATIENT, longest_retry=10)
    async with following(mirror := mirror_of(workspace, sink, timings=timings)):
        await caught_up(workspace)
        [entry] = await eventually(mirror.set_aside)
    assert (entry.score_id, entry.action) == ("s1", "send")
    assert len(sink.sent) <= 10
    sink.drops = lambda score: False
    assert await mirror.retry() == Counts(delivered=1)


async def test_a_score_that_outlives_every_delete_is_set_aside(workspace):
    await workspace.record([a_score(source={"actor": "zoe"})])
    mirror = mirror_of(workspace, sink := FetchingSink(), timings=IMPATIENT)
    await mirror.drain()
    sink.ignores_deletes = True
    await workspace.erase(actor="zoe")
    async with following(mirror):
        [entry] = await eventually(mirror.set_aside)
    assert (entry.score_id, entry.action) == ("s1", "delete")


async def test_the_look_waits_for_the_delay_and_drain_does_not(workspace):
    await workspace.record(many_scores(3))
    mirror = mirror_of(workspace, sink := FetchingSink())
    sink.delete_delay = 3600
    assert await mirror.drain() == Counts(delivered=3)
    assert await mirror.drain() == Counts()
    assert ((await mirror.status()).unconfirmed, sink.fetches) == (3, [])


async def test_a_later_drain_confirms_and_repairs(workspace):
    await workspace.record([a_score()])
    mirror = mirror_of(workspace, sink := FetchingSink())
    sink.delete_delay, sink.drops = 0.2, lambda score: len(sink.sent) == 1
    began = time.monotonic()

    async def is_held_after_a_drain():
        await mirror.drain()
        return sink.held

    await eventually(is_held_after_a_drain)
    assert sink.fetches[0][0] - began >= sink.delete_delay


async def test_a_backlog_of_old_scores_is_given_the_delay_too(workspace):
    await workspace.record([a_score()])
    sink = FetchingSink()
    sink.delete_delay = 0.2
    await asyncio.sleep(sink.delete_delay)
    began = time.monotonic()
    await follow_until_confirmed(mirror_of(workspace, sink), workspace)
    assert sink.fetches[0][0] - began >= sink.delete_delay


async def test_it_compares_with_what_the_transform_and_the_backend_make_of_a_score(workspace):
    class Rounding(FetchingSink):
        def as_stored(self, score):
            return score.model_copy(update={"value": round(score.value)})

        async def record(self, scores):
            await super().record([self.as_stored(score) for score in scores])

    await workspace.record([a_score(value=0.4, explanation="private")])
    mirror = mirror_of(workspace, sink := Rounding(), transform=without_text)
    await follow_until_confirmed(mirror, workspace)
    assert (sink.fetched, len(sink.sent)) == (["s1"], 1)


async def test_what_was_pulled_withheld_or_set_aside_is_not_looked_for(workspace):
    sink = FetchingSink(refusing(lambda score: score.id == "refused"))
    mirror = mirror_of(workspace, sink, transform=without_text)
    sink.held["pulled"] = a_score("pulled")
    await mirror.pull()
    text = a_score("withheld", value="text", data_type="TEXT")
    await workspace.record([a_score("sent"), a_score("refused"), text])
    await follow_until_confirmed(mirror, workspace)
    assert sink.fetched == ["sent"]


async def test_what_is_older_than_the_sink_can_see_is_not_sent_again(workspace):
    old = datetime.now(UTC) - timedelta(days=31)
    await workspace.record([a_score("old", timestamp=old), a_score("new")])
    sink = FetchingSink()
    sink.lookback_days, sink.drops = 30, lambda score: score.id == "old"
    await follow_until_confirmed(mirror := mirror_of(workspace, sink), workspace)
    assert (len(sink.sent), await mirror.set_aside()) == (2, [])


async def test_a_delete_is_not_overdue_while_the_backend_works_off_those_ahead_of_it(workspace):
    await workspace.record(many_scores(4, evaluator="judge"))
    mirror = mirror_of(workspace, sink := FetchingSink())
    await follow_until_confirmed(mirror, workspace)
    sink.ignores_deletes, sink.seconds_per_delete = True, 3600
    await workspace.remove(evaluator="judge")
    async with following(mirror):
        await eventually(lambda: len(sink.deletes) >= 4)
        await workspace.record([a_score("later")])
        await eventually(lambda: "later" in sink.fetched)
        await asyncio.sleep(0.2)
    ids = [score.id for score in sink.deletes]
    assert [ids.count(score_id) for score_id in ids[1:4]] == [1, 1, 1]


async def test_after_an_unmarked_restore_an_edit_outranks_the_backend(workspace, database):
    mirror = mirror_of(workspace, sink := FetchingByRevision())
    await workspace.give(Review(rating=1), **ALICE)
    restore = back_up(database)
    for rating in (2, 3):
        await workspace.give(Review(rating=rating), **ALICE)
        await mirror.drain()
    restore()
    await workspace.give(Review(rating=5), **ALICE)
    await follow_until_confirmed(mirror_of(workspace, sink), workspace)
    assert sink.values == [5]

    # The raised revision is the score's own, so later edits and other cursors have it too.
    await mirror_of(workspace, other := ScriptedSink(), cursor="other").drain()
    assert other.sent[0].revision == sink.sent[-1].revision
    await workspace.give(Review(rating=4), **ALICE)
    await mirror_of(workspace, sink, confirm=False).drain()
    assert sink.values == [4]


async def test_prune_waits_until_a_score_is_confirmed(workspace):
    await workspace.record([a_score()])
    sink = FetchingSink()
    sink.delete_delay = 0.3
    sink.before_fetch = unavailable
    await (mirror := mirror_of(workspace, sink)).drain()
    await workspace.prune(before=datetime.now(UTC))
    assert len(list(workspace.find_sync())) == 1
    sink.before_fetch = None
    await follow_until_confirmed(mirror, workspace)
    await workspace.prune(before=datetime.now(UTC))
    assert list(workspace.find_sync()) == []


async def unavailable(_):
    raise SinkUnavailable("503")


async def test_what_a_cursor_skips_is_not_looked_for(workspace):
    for score_id in ("saved past", "started past", "sent"):
        await workspace.record([a_score(score_id)])
    await workspace.save_cursor("test", 1)
    await follow_until_confirmed(
        mirror_of(workspace, sink := FetchingSink()), workspace, after_seq=2
    )
    assert (list(sink.held), sink.fetched) == (["sent"], ["sent"])


async def test_nothing_is_confirmed_without_a_cursor_or_when_turned_off(workspace, command):
    await workspace.record([a_score()])
    sink = FetchingSink()
    await mirror_of(workspace, sink, cursor=None).drain()
    for _ in range(2):
        await (mirror := mirror_of(workspace, sink, confirm=False)).drain()
        command("mirror", "test", "--once", "--no-confirm", sink=sink)
    assert (sink.fetches, (await mirror.status()).unconfirmed) == ([], 0)
    assert await workspace.prune(before=datetime.now(UTC)) == 1


async def test_a_fetch_that_hangs_holds_up_no_score_and_no_delete(workspace):
    await workspace.record([a_score("first", evaluator="judge")])
    sink = FetchingSink()
    sink.before_fetch = lambda _: asyncio.Event().wait()
    async with following(mirror_of(workspace, sink)):
        await eventually(lambda: sink.fetches)
        await workspace.remove(evaluator="judge")
        await workspace.record([a_score("second")])
        await eventually(lambda: list(sink.held) == ["second"])


async def test_a_read_quota_pauses_the_looks_and_nothing_else(workspace):
    async def too_many(_):
        raise SinkUnavailable("429", retry_after=3600)

    await workspace.record([a_score("first")])
    mirror = mirror_of(workspace, sink := FetchingSink())
    sink.before_fetch = too_many
    async with following(mirror):
        await eventually(lambda: sink.fetches)
        await workspace.record([a_score("second")])
        await caught_up(workspace)
        await asyncio.sleep(0.1)
    assert await mirror.drain() == Counts()
    assert (len(sink.fetches), (await mirror.status()).unconfirmed) == (1, 2)


async def test_looks_keep_to_the_pace_that_the_sink_asks_for_across_runs(workspace):
    await workspace.record(many_scores(250))
    sink = FetchingSink()
    sink.seconds_per_fetch = 3600
    for _ in range(3):
        await (mirror := mirror_of(workspace, sink)).drain()
    assert (len(sink.fetches), (await mirror.status()).unconfirmed) == (1, 150)


async def test_a_backend_too_old_to_be_fetched_from_is_not_confirmed(workspace, caplog):
    async def too_old(_):
        raise NotImplementedError

    await workspace.record([a_score("kept"), a_score("removed", evaluator="judge")])
    await workspace.remove(evaluator="judge")
    sink = FetchingSink()
    sink.before_fetch = too_old
    await follow_until_confirmed(mirror := mirror_of(workspace, sink), workspace)
    assert ((await mirror.status()).last_error, caplog.text.count("without confirming")) == (
        None,
        1,
    )
    assert [[score.id for score in calls] for calls in (sink.sent, sink.deletes)] == [
        ["kept"],
        ["removed"],
    ]
