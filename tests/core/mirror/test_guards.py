"""Races that are too narrow to meet by chance, each held open at the point where it matters."""

import asyncio
import re
import subprocess
import sys
import threading
import time
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from scorewire import (
    Counts,
    Differences,
    FeedbackMirror,
    InvalidValue,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    Timings,
)
from tests.support.backups import admin_of
from tests.support.rigged import Clock, rigged_workspace
from tests.support.samples import ScriptedSink, a_score, many_scores
from tests.support.waiting import caught_up, eventually, following

# No heartbeat falls within a test, so a lease ends exactly when the clock is put forward.
TIMINGS = Timings(poll=0.01, lease=500, first_retry=0.001, longest_retry=0.002)
PATIENCE = 20


class Gate:
    """A sink's hook that holds up calls until it is opened."""

    def __init__(self):
        self._reached, self._opened = asyncio.Event(), asyncio.Event()
        self.open = self._opened.set

    async def __call__(self, _):
        self._reached.set()
        await self._opened.wait()

    async def reached(self):
        await asyncio.wait_for(self._reached.wait(), PATIENCE)


class Interlude:
    """Plays `act` once, just after the first transaction that uses this method of the storage."""

    def __init__(self, method, act):
        self._method, self._act, self._loop = method, act, asyncio.get_running_loop()
        self._first = threading.Lock()
        self.is_over = False

    def __call__(self, used):
        if self._method in used and self._first.acquire(blocking=False):
            self.play()

    def play(self, *_):
        asyncio.run_coroutine_threadsafe(self._act(), self._loop).result()
        self.is_over = True


def on_finding_the_lease_free(act, transactions):
    """That is a sender's first look after it has made its cursor."""
    interlude = Interlude("senders", act)

    def after(used):
        if any("put" in earlier for earlier in transactions):
            interlude(used)
        transactions.append(used)

    return after


class Listable(ScriptedSink):
    async def read_scores(self, *, since=None):
        for score in list(self.held.values()):
            yield score


def sharing(sink, **hooks):
    """Another sender's way to the same backend."""
    other = ScriptedSink(**hooks)
    other.held = sink.held
    return other


def in_turn(*hooks):
    """A hook that uses one of these for each call, and then lets calls through."""
    left = list(hooks)
    return lambda argument: left.pop(0)(argument) if left else None


def no_trace_yet(scores):
    raise TargetsMissing({score.id: "no such trace" for score in scores})


def refuse(scores):
    raise ScoresRejected({score.id: f"not {score.value}" for score in scores})


async def settle(mirror):
    async def nothing_is_pending():
        return not (await mirror.drain(timeout=PATIENCE)).pending

    await eventually(nothing_is_pending, PATIENCE)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def workspace(database, clock):
    with rigged_workspace(database, clock) as opened:
        yield opened


@pytest.fixture
def sender(database, clock):
    """Makes a mirror of the one cursor, with connections of its own."""
    with ExitStack() as stack:

        def make(sink, after=lambda used: None, timings=TIMINGS, **options):
            workspace = stack.enter_context(rigged_workspace(database, clock, after))
            return FeedbackMirror(workspace, sink, cursor="test", timings=timings, **options)

        yield make


@pytest.fixture
def stood_down(caplog):
    """Waits until a sender has noticed a takeover, and has done what it does about that."""
    return lambda: eventually(lambda: "was taken over" in caplog.text, PATIENCE)


async def test_a_call_that_lands_after_a_takeover_is_put_right(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score(value=1)])
    late = ScriptedSink(gate := Gate())
    async with following(sender(late)):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await workspace.record([a_score(value=2)])
        await sender(sharing(late)).drain()
        gate.open()
        await stood_down()
    await settle(sender(sharing(late)))
    assert late.sent[0].value == 1
    assert late.values == [2]


async def test_a_sender_stopped_as_it_stands_down_still_puts_its_late_call_right(
    workspace, sender, database, clock
):
    await workspace.record([a_score()])
    late, seen, standing_down = ScriptedSink(gate := Gate()), set(), threading.Event()

    def after(used):
        seen.update(used)
        # It has found the lease gone, and now tries to give it up.
        if "rollback" in seen and used == {"get", "senders", "progress"}:
            standing_down.set()
            time.sleep(0.1)

    with rigged_workspace(database, clock, after) as own:
        async with following(FeedbackMirror(own, late, cursor="test", timings=TIMINGS)):
            await gate.reached()
            clock.ahead += TIMINGS.lease
            await workspace.remove(type_name="review")
            await sender(sharing(late)).drain()
            gate.open()
            await eventually(standing_down.is_set, PATIENCE)
    await settle(sender(sharing(late)))
    assert (len(late.sent), late.values) == (1, [])


async def test_a_sender_overtaken_while_it_reads_the_log_sends_nothing(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score()])
    slow, quick = ScriptedSink(), ScriptedSink()

    async def take_over():
        clock.ahead += TIMINGS.lease
        await sender(quick).drain()

    async with following(sender(slow, Interlude("events", take_over))):
        await stood_down()
    assert (slow.values, quick.values) == ([], [4])


async def test_a_lease_from_before_the_clock_was_set_back_holds_nobody_up(workspace, sender, clock):
    await workspace.record([a_score()])
    clock.ahead = 3600
    async with following(sender(ScriptedSink(hung := Gate()))):
        await hung.reached()
        clock.ahead = 0
        assert (await sender(ScriptedSink()).drain(timeout=PATIENCE)).delivered == 1


async def test_a_rewind_stands_although_a_batch_was_in_flight(workspace, sender):
    await workspace.record([a_score("old")])
    await sender(ScriptedSink()).drain()
    await workspace.record([a_score("new")])
    sink = ScriptedSink(gate := Gate())
    rewinding = sender(sink)

    async def is_rewound():
        return (await rewinding.status()).lag == 2

    async with following(sender(sink)):
        await gate.reached()
        replay = asyncio.create_task(rewinding.drain(after_seq=0))
        await eventually(is_rewound)
        gate.open()
        await replay
    assert set(sink.held) == {"old", "new"}


async def test_a_repair_does_not_displace_a_newer_value_that_is_pending(workspace, sender):
    await workspace.record([a_score(value=1)])
    await sender(ScriptedSink()).drain()

    async def edit():
        await workspace.record([a_score(value=2)])
        patient = replace(TIMINGS, first_retry=0.2, longest_retry=0.2)
        assert (await sender(ScriptedSink(no_trace_yet), timings=patient).drain()).pending == 1

    mirror = sender(forgetful := Listable())
    found = await mirror.verify(repair=True, on_difference=Interlude(None, edit).play)
    await settle(mirror)
    assert (found.missing, forgetful.values) == (1, [2])


@pytest.mark.parametrize("is_pending", [True, False], ids=["from a list", "from the log"])
async def test_a_value_overwritten_before_its_reply_came_is_sent_again(
    workspace, sender, clock, stood_down, is_pending
):
    await workspace.record([a_score(value=1)])
    late, reply = ScriptedSink(request := Gate()), Gate()
    successor = sharing(late, before_record=in_turn(no_trace_yet) if is_pending else None)
    successor.flush = lambda: reply(None)
    async with following(sender(late)):
        await request.reached()
        clock.ahead += TIMINGS.lease
        await workspace.record([a_score(value=2)])
        async with following(mirror := sender(successor)):
            await reply.reached()
            request.open()
            await stood_down()
            assert late.values == [1]
            reply.open()
            await settle(mirror)
    assert late.values == [2]


async def test_a_retry_keeps_a_newer_value_that_was_set_aside_meanwhile(workspace, sender):
    await workspace.record([a_score(value=1)])
    await sender(ScriptedSink(refuse)).drain()

    async def edit():
        await workspace.record([a_score(value=2)])
        await sender(ScriptedSink(refuse)).drain()

    mirror = sender(ScriptedSink(refuse), Interlude("scan", edit))
    await mirror.retry()
    assert [(each.seq, each.reason) for each in await mirror.set_aside()] == [(2, "not 2.0")]


async def test_of_two_senders_that_find_the_lease_free_one_gets_it(workspace, sender):
    await workspace.record([a_score()])
    loser, winner, transactions = ScriptedSink(), ScriptedSink(gate := Gate()), []
    async with AsyncExitStack() as stack:

        async def win():
            await stack.enter_async_context(following(sender(winner)))
            await gate.reached()

        after = on_finding_the_lease_free(win, transactions)
        await stack.enter_async_context(following(sender(loser, after)))
        await eventually(lambda: len(transactions) > 8)
        gate.open()
        await caught_up(workspace)
    assert (loser.values, winner.values) == ([], [4])
    assert sum("put" in used for used in transactions[:8]) == 2  # standing by writes nothing


async def test_a_sender_that_stands_down_leaves_its_successors_lease_alone(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score()])
    late, successor = ScriptedSink(first := Gate()), ScriptedSink(second := Gate())
    async with AsyncExitStack() as stack:
        async with following(sender(late)):
            await first.reached()
            clock.ahead += TIMINGS.lease
            await stack.enter_async_context(following(sender(successor)))
            await second.reached()
            first.open()
            await stood_down()
        with pytest.raises(InvalidValue, match="live sender"):
            await workspace.drop_cursor("test")
        assert len(late.batches) == 1


@pytest.mark.parametrize("call", ["before_record", "before_delete"])
async def test_a_sender_that_knows_of_a_takeover_does_not_finish_its_round(
    workspace, sender, clock, stood_down, call
):
    await workspace.record(many_scores(40))
    if call == "before_delete":
        await workspace.remove(type_name="review")
    gate, seen = Gate(), set()
    late = ScriptedSink(**{call: in_turn(gate, *[lambda _: asyncio.sleep(0.005)] * 40)})
    late.max_batch = 1
    async with following(sender(late, seen.update, replace(TIMINGS, poll=0.001))):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await sender(sharing(late)).drain()
        await eventually(lambda: "rollback" in seen)
        gate.open()
        await stood_down()
        assert len(late.sent + late.deletes) < 40


async def test_a_sender_stopped_as_it_reaches_for_the_lease_does_not_keep_it(workspace, sender):
    gate, transactions = Gate(), []
    after = on_finding_the_lease_free(lambda: gate(None), transactions)
    async with following(sender(ScriptedSink(), after)):
        await gate.reached()
    gate.open()
    await eventually(lambda: sum("put" in used for used in transactions) == 2)
    await workspace.drop_cursor("test")  # which a live sender would forbid


async def test_a_sender_keeps_its_lease_through_a_long_call(workspace, sender, clock):
    await workspace.record([a_score()])
    writes, brief = [], replace(TIMINGS, lease=0.05)
    sink = ScriptedSink(gate := Gate())
    async with following(sender(sink, lambda used: writes.append("put" in used), brief)):
        await gate.reached()
        clock.ahead += 30
        writes.clear()
        await eventually(lambda: sum(writes) > 1, PATIENCE)
        clock.ahead -= 10  # into the time before those heartbeats, but after the first lease
        with pytest.raises(InvalidValue, match="live sender"):
            await workspace.drop_cursor("test")


async def test_a_delete_that_lands_after_a_takeover_is_put_right(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score(value=1)])
    await workspace.remove(type_name="review")
    late, gate = ScriptedSink(), Gate()

    async def land_whatever_happens(score):
        with suppress(asyncio.CancelledError):
            await gate(score)
        await gate(score)

    late.before_delete = land_whatever_happens
    async with following(sender(late)):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await sender(sharing(late)).drain()
        await workspace.record([a_score(value=2)])
        await sender(sharing(late)).drain()
        gate.open()
        await stood_down()
    await settle(sender(sharing(late)))
    assert (len(late.deletes), late.values) == (1, [2])


async def test_a_slow_delete_is_put_right_only_once_it_has_landed(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score(value=1)])
    await workspace.remove(type_name="review")
    late = ScriptedSink(before_delete=in_turn(gate := Gate()))
    request = late.delete
    late.delete = lambda score: asyncio.shield(request(score))  # hanging up does not recall it
    async with following(sender(late)):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await sender(sharing(late)).drain()
        await workspace.record([a_score(value=2)])
        with suppress(TimeoutError):
            await asyncio.wait_for(stood_down(), 0.5)
        await settle(sender(sharing(late)))
        gate.open()
        await stood_down()
        await eventually(lambda: late.deletes)
    await settle(sender(sharing(late)))
    assert late.values == [2]


async def test_a_repairs_late_delete_is_put_right(workspace, sender, clock, stood_down):
    await workspace.record([a_score(value=1)])
    await sender(backend := Listable()).drain()
    await workspace.remove(type_name="review")
    await sender(ScriptedSink()).drain()
    late = sharing(backend, before_delete=(gate := Gate()))
    await workspace.record([a_score("other", value=0, name="other.name")])
    async with following(sender(late)):
        await eventually(lambda: late.sent, PATIENCE)  # so it holds the lease
        repairing = asyncio.create_task(sender(backend).verify(repair=True))
        await gate.reached()
        await caught_up(workspace)
        clock.ahead += TIMINGS.lease
        await repairing
        await workspace.record([a_score(value=2)])
        await settle(sender(backend))
        gate.open()
        await stood_down()
    await settle(sender(backend))
    assert (len(late.deletes), backend.values) == (1, [0, 2])


@pytest.mark.parametrize("is_lifted", [True, False], ids=["since sent", "still withheld"])
async def test_a_late_delete_of_a_withheld_edit_is_put_right(
    workspace, sender, clock, stood_down, is_lifted
):
    def withhold(score):
        return score if score.value == 1 else None

    await workspace.record([a_score(value=1)])
    await sender(late := ScriptedSink(before_delete=(gate := Gate()))).drain()
    await workspace.record([a_score(value=2)])
    successor = sender(sharing(late), transform=None if is_lifted else withhold)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(following(sender(late, transform=withhold)))
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await stack.enter_async_context(following(successor))
        await eventually(lambda: not late.held, PATIENCE)  # so it has taken over
        await successor.drain(after_seq=0)
        gate.open()
        await stood_down()
        await settle(successor)
    assert late.values == ([2] if is_lifted else [])


async def test_a_late_call_does_not_revive_an_erased_value_whose_successor_is_refused(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score(value=1)])
    late = ScriptedSink(in_turn(gate := Gate(), refuse))
    picky = sender(sharing(late, before_record=refuse))
    async with following(sender(late)):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await workspace.erase(type_name="review")
        await workspace.record([a_score(value=2)])
        await settle(picky)
        gate.open()
        await stood_down()
    await settle(picky)
    assert (len(late.sent), late.values) == (1, [])
    assert [(each.action, each.seq) for each in await picky.set_aside()] == [("send", 3)]


async def test_a_call_that_lands_after_a_restore_and_a_takeover_is_put_right(
    workspace, sender, database, clock, caplog
):
    await workspace.record([a_score(value=1)])
    (admin := admin_of(database)).back_up()
    await workspace.record([a_score("lost")])
    late = ScriptedSink(gate := Gate())
    async with following(sender(late)):
        await gate.reached()
        admin.restore()
        await workspace.mark_restored()
        await workspace.record([a_score(value=2)])
        await sender(sharing(late)).drain()
        gate.open()
        await eventually(lambda: "go backwards" in caplog.text)
    await settle(mirror := sender(sharing(late)))
    assert (late.held["s1"].value, await mirror.set_aside()) == (2, [])


async def test_a_late_call_does_not_revive_what_was_erased_and_pruned(
    workspace, sender, clock, stood_down
):
    await workspace.record([a_score()])
    late = ScriptedSink(gate := Gate())
    async with following(sender(late)):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await workspace.erase(type_name="review")
        await sender(sharing(late)).drain()
        assert await workspace.prune(before=datetime.now(UTC) + timedelta(days=1))
        gate.open()
        await stood_down()
    await settle(sender(sharing(late)))
    assert (len(late.sent), late.values) == (1, [])


async def test_a_delete_in_flight_is_not_overtaken_by_a_new_value(workspace, sender):
    await workspace.record([a_score(value=1)])
    await workspace.remove(type_name="review")
    mirror = sender(sink := ScriptedSink(before_delete=(gate := Gate())))
    async with following(mirror):
        await gate.reached()
        await workspace.record([a_score(value=2)])
        await caught_up(workspace)
        gate.open()
        await settle(mirror)
    assert (len(sink.deletes), sink.values) == (1, [2])


async def test_a_value_in_flight_is_not_overtaken_by_its_delete(workspace, sender, clock):
    await workspace.record([a_score(value=1)])
    await workspace.remove(type_name="review")
    sink, looks = ScriptedSink(gate := Gate()), []
    sink.delete_delay = 60
    mirror = sender(sink, looks.append)
    await mirror.drain()
    await workspace.record([a_score(value=2)])
    async with following(mirror):
        await gate.reached()
        await workspace.remove(type_name="review")
        clock.ahead += sink.delete_delay
        looks.clear()
        await eventually(lambda: len(looks) > 12)
        assert sink.deletes == []


async def test_a_delete_goes_ahead_if_the_new_value_is_refused(workspace, sender, clock):
    await workspace.record([a_score(value=1)])
    await workspace.remove(type_name="review")
    mirror = sender(sink := ScriptedSink(refuse))
    sink.delete_delay = 60
    await mirror.drain()
    await workspace.record([a_score(value=2)])
    clock.ahead += sink.delete_delay
    await settle(mirror)
    assert [score.value for score in sink.deletes] == [1]


@pytest.mark.parametrize("others", [0, 1], ids=["alone", "beside a slow delete"])
async def test_a_value_and_a_delete_that_are_both_due_do_not_give_way_to_each_other(
    workspace, sender, clock, others
):
    await workspace.record([a_score(value=1), *many_scores(others)])
    await workspace.remove(type_name="review")
    sink = ScriptedSink(in_turn(no_trace_yet), gate := Gate())
    sink.delete_delay = 60
    patient = replace(TIMINGS, first_retry=60, longest_retry=60)
    await sender(sink, timings=patient).drain()
    await workspace.record([a_score(value=2)])
    assert (await sender(sink, timings=patient).drain()).pending == 2 + others
    clock.ahead += 60
    checking = threading.Event()

    def after(used):
        if {"delete/test", "set_aside/test"} <= used and "put" not in used:  # the deleter's check
            checking.set()
            time.sleep(0.3)
        elif {"earliest", "send/test", "events_at"} <= used:  # the sender has read its job
            checking.wait(PATIENCE)

    mirror = sender(sink, after, patient)

    async def is_delivered():
        return (await mirror.status()).pending == others

    draining = asyncio.create_task(mirror.drain())
    await eventually(is_delivered, PATIENCE)
    gate.open()
    assert await draining == Counts(delivered=1, deleted=others)
    assert (checking.is_set(), sink.values) == (True, [2])


async def test_a_delete_that_was_cancelled_is_no_longer_pending(workspace, sender):
    await workspace.record([a_score(value=1)])
    await workspace.remove(type_name="review")
    mirror = sender(sink := ScriptedSink())
    sink.delete_delay = 60
    assert (await mirror.drain()).pending == 1
    await workspace.record([a_score(value=2)])
    assert (await mirror.drain()).pending == 0
    assert (await mirror.drain(after_seq=0)).pending == 0


async def test_a_refused_delete_does_not_wait_out_the_delay_again(workspace, sender, clock):
    await workspace.record([a_score()])
    await workspace.remove(type_name="review")
    mirror = sender(sink := ScriptedSink(before_delete=in_turn(lambda score: refuse([score]))))
    sink.delete_delay = 60
    await mirror.drain()
    clock.ahead += sink.delete_delay
    assert (await mirror.drain()).set_aside == 1
    assert (await mirror.retry()).deleted == 1


async def test_a_delete_read_before_an_erasure_shows_nothing_of_it(workspace, sender):
    await workspace.record([a_score(explanation="private")])
    await workspace.remove(type_name="review")
    erasure = Interlude("history", lambda: workspace.erase(type_name="review"))

    def after(used):
        if {"earliest", "history"} <= used and "head" not in used:  # it has read the delete
            erasure(used)

    await settle(sender(sink := ScriptedSink(), after))
    assert erasure.is_over
    assert [score.explanation for score in sink.deletes] == [None]


@pytest.mark.parametrize("call", ["before_record", "before_delete"])
async def test_a_refusal_that_comes_after_an_erasure_cannot_quote_it(workspace, sender, call):
    await workspace.record([a_score(explanation="private")])
    if call == "before_delete":
        await workspace.remove(type_name="review")

    async def quote(_):
        await workspace.erase(type_name="review")
        raise ScoresRejected({"s1": "what is 'private'?"})

    mirror = sender(ScriptedSink(**{call: quote}))
    await mirror.drain()
    [refusal] = await mirror.set_aside()
    assert "private" not in refusal.reason


async def test_a_refused_delete_of_what_was_erased_has_its_reason_only_logged(
    workspace, sender, database, caplog
):
    await workspace.record([a_score(explanation="private"), a_score("other", name="other.name")])
    mirror = sender(sink := ScriptedSink())
    await mirror.drain()
    await workspace.erase(type_name="review")

    def quote(score):
        raise ScoresRejected({score.id: f"locked: {sink.held[score.id].explanation}"})

    sink.before_delete = quote
    await mirror.drain()
    assert "locked: private" in caplog.text
    await workspace.remove(type_name="other")
    assert (await mirror.drain()).set_aside == 2
    assert "locked: None" in [each.reason for each in await mirror.set_aside()]
    assert b"private" not in admin_of(database).contents()


async def test_a_backend_that_asks_for_a_pause_gets_one_delete_and_no_more(workspace, sender):
    await workspace.record(many_scores(5))
    await workspace.remove(type_name="review")
    tried = []

    async def too_many(score):
        tried.append(score)
        await asyncio.sleep(0)
        raise SinkUnavailable("too many requests", retry_after=60)

    sink = ScriptedSink(before_delete=too_many)
    sink.concurrency = 4
    for _ in range(2):
        assert (await sender(sink).drain(timeout=PATIENCE)).pending == 5
    assert len(tried) == 1


async def test_a_replay_sends_what_an_unfinished_event_had_delivered(workspace, sender):
    await workspace.record(many_scores(2))
    sink = ScriptedSink(in_turn(lambda _: None, gate := Gate()))
    sink.max_batch = 1
    async with following(sender(sink)):
        await gate.reached()
    await sender(emptied := ScriptedSink()).drain(after_seq=0)
    assert emptied.values == [0, 1]


async def test_a_drain_ends_although_a_restore_took_the_head_that_it_was_to_reach(
    workspace, sender, database
):
    await workspace.record([a_score("kept")])
    (admin := admin_of(database)).back_up()
    await workspace.record([a_score("lost")])
    sink = ScriptedSink(in_turn(lambda _: admin.restore()))
    await sender(sink).drain(timeout=PATIENCE)
    assert await workspace.cursor("test") == 1


@pytest.mark.parametrize(
    "is_last",
    [False, True],
)
async def test_a_late_call_for_a_pruned_score_leaves_nothing_on_the_lists(
    workspace, sender, clock, stood_down, is_last
):
    await workspace.record([a_score()])
    late = ScriptedSink(gate := Gate())
    async with following(sender(late)):
        await gate.reached()
        clock.ahead += TIMINGS.lease
        await workspace.record([] if is_last else [a_score("later")])
        await sender(sharing(late)).drain()
        assert await workspace.prune(before=datetime.now(UTC) + timedelta(days=1))
        gate.open()
        await stood_down()
    assert await sender(sharing(late)).drain(timeout=PATIENCE) == Counts()


async def test_a_delete_that_is_not_due_does_not_go_with_one_that_is(workspace, sender, clock):
    await workspace.record([a_score("early", evaluator="a"), a_score("late", evaluator="b")])
    mirror = sender(sink := ScriptedSink())
    sink.delete_delay = 60
    for evaluator in "ab":
        await workspace.remove(evaluator=evaluator)
        await mirror.drain()
        clock.ahead += 40
    await mirror.drain()
    assert [score.id for score in sink.deletes] == ["early"]


async def test_what_a_cursor_was_told_to_skip_is_not_missing(workspace, sender):
    await workspace.record([a_score("skipped")])
    await workspace.record([a_score("sent")])
    mirror = sender(Listable())
    await mirror.drain(after_seq=1)
    assert await mirror.verify() == Differences(checked=1)


GIVE_FIVE = """
import os, sys
from scorewire import Feedback, open_workspace

class Rating(Feedback):
    stars: int

with open_workspace(sys.argv[1]) as workspace:
    for stars in range(5):
        workspace.give_sync(Rating(stars=stars), actor="alice", session_id="s")
        os.write(1, b"returned")
"""


@pytest.mark.service
def test_the_disk_has_each_give_before_it_returns(tmp_path):
    trace = tmp_path / "calls"
    strace = ["strace", "-fy", "-e", "trace=write,pwrite64,fsync,fdatasync", "-o", trace]
    program = [sys.executable, "-c", GIVE_FIVE, tmp_path / "feedback.db"]
    subprocess.run([*strace, *program], check=True, stdout=subprocess.DEVNULL)
    gives = trace.read_text().split('"returned"')[:-1]
    last_calls = [re.findall(r"(\w+)\(\d+<[^>]*-wal>", calls)[-1] for calls in gives]
    assert [call.endswith("sync") for call in last_calls] == [True] * 5
