"""What can happen in a history. Each step acts on the world, and tells the oracle."""

import asyncio
import copy
import math
from contextlib import suppress
from datetime import UTC, datetime

from scorewire import Feedback, Score, SinkUnavailable, Verdict
from tests.core.mirror.model import checks
from tests.core.mirror.model.backend import TROUBLES, Call
from tests.core.mirror.model.oracle import PLAIN, POISON, REFUSED, WITHHELD
from tests.core.mirror.model.senders import TIMINGS
from tests.support.databases import back_up

ACTORS, SESSIONS, JUDGE = ["ann", "zoe"], ["first", "second"], "judge"
FATES = [PLAIN] * 12 + [REFUSED, POISON, WITHHELD]
SHORT_WAIT = 2 * TIMINGS.lease
"""For work that may be unable to end. Nothing that is checked depends on its length."""

WEIGHTS = {}


def step(weight):
    def register(function):
        WEIGHTS[function] = weight
        return function

    return register


class ModelNote(Feedback, name="model_note"):
    a: str | None = None
    b: str | None = None


async def first_run(world, chance):
    """Every history begins with this. The workspace may have been in use for a while."""
    written = [await step(world, chance) for step in chance.choice([[], _EARLY_USE, _EARLY_USE])]
    world.removed_before_first_run = {i for i, f in world.oracle.facts.items() if f.is_removed}
    await drain(world, chance)
    return written


# What applications do.


@step(5)
async def give(world, chance):
    actor, session, note = chance.choice(ACTORS), chance.choice(SESSIONS), _new_note(world, chance)
    envelope = await world.workspace.give(note, actor=actor, session_id=session)
    return _note_stored(world, actor, session, note, envelope)


@step(2)
async def judge(world, chance):
    session, note = chance.choice(SESSIONS), _new_note(world, chance)
    verdict = Verdict(value=note, evaluator=JUDGE, version="1")
    envelope = await world.workspace.judge(verdict, session_id=session)
    return _note_stored(world, JUDGE, session, note, envelope)


@step(5)
async def record(world, chance):
    slots = [(ACTORS[n % 2], SESSIONS[n // 2], f"metric{n}") for n in range(3)]
    some = chance.sample(slots, chance.randint(1, 3))
    values = {slot: world.new_value(chance.choice(FATES)) for slot in some}
    await record_values(world, values)
    return values


@step(2)
async def withdraw(world, chance):
    actor, session = chance.choice(ACTORS), chance.choice(SESSIONS)
    await world.workspace.withdraw(ModelNote, actor=actor, session_id=session)
    for field in ModelNote.model_fields:
        score_id = world.oracle.id_of((actor, session, field))
        world.oracle.remove(score_id, await world.workspace.head_seq())
    return actor, session


@step(2)
async def remove(world, chance):
    return await _take_back(world, chance, world.workspace.remove)


@step(1.5)
async def erase(world, chance):
    return await _take_back(world, chance, world.workspace.erase)


@step(1.5)
async def prune(world, chance):
    await world.workspace.prune(before=datetime.now(UTC))
    pruned = world.oracle.findable().keys() - {score.id async for score in world.workspace.find()}
    for score_id in pruned:
        world.oracle.facts[score_id].is_pruned = True
    # Pruning waits `call_timeout` for a late call, and a paused sender's may come later still.
    if world.has_paused_a_sender:
        world.oracle.in_doubt |= {i for i in pruned if len(world.oracle.facts[i].values) > 1}
    return pruned


# What operators do.


@step(5)
async def drain(world, chance):
    with suppress(SinkUnavailable):
        return await world.mirror().drain(timeout=SHORT_WAIT)


@step(1)
async def drain_slowly(world, chance):
    """The round postpones the rest of its plan, and leaves out what is erased meanwhile."""
    written = [await write(world, chance) for write in (give, record, judge, give, record)]
    world.withhold.is_slow = True
    draining = asyncio.create_task(drain(world, chance))
    if chance.random() < 0.5:
        await asyncio.sleep(0.03)
        written.append(await erase(world, chance))
    return written, await draining


@step(0.7)
async def rewind(world, chance):
    with suppress(SinkUnavailable):
        return await world.mirror().drain(after_seq=0, timeout=SHORT_WAIT)


@step(1)
async def retry(world, chance):
    with suppress(SinkUnavailable):
        return await world.mirror().retry(timeout=SHORT_WAIT)


@step(1)
async def repair(world, chance):
    with suppress(SinkUnavailable):
        return (await world.mirror().verify(repair=True, timeout=SHORT_WAIT)).total


@step(1)
async def pull(world, chance):
    """Somebody rates in the backend's own interface, and that rating is pulled."""
    if world.was_restored:
        return "skipped, since it would also bring back what the restore lost"
    value = world.new_value(PLAIN)
    slot = (chance.choice(ACTORS), chance.choice(SESSIONS), f"theirs-{value[6:10]}")
    world.backend.apply_now(Call([_score(slot, value)]))
    assert await world.mirror().pull() == 1
    world.oracle.put(slot[2], slot, value, await world.workspace.head_seq())
    world.oracle.facts[slot[2]].is_pulled = True
    return slot


@step(2)
async def follow(world, chance):
    if len(world.lively_followers()) < 2:
        world.start_follower()


@step(1)
async def stop(world, chance):
    world.stop(chance.sample(world.followers, min(1, len(world.followers))))


@step(0.7)
async def take_backup(world, chance):
    world.backup = back_up(world.url), copy.deepcopy(world.oracle)


@step(0.7)
async def restore(world, chance):
    """The database goes back under the running senders. Only what follows is then promised."""
    if not world.backup:
        return "skipped, since there is no backup"
    put_back, oracle = world.backup
    for follower in world.followers:
        follower.sink.outdated, follower.sink.lateness = set(), 0
    put_back()
    world.backend.rows(now=math.inf)
    lost, world.oracle = world.oracle, copy.deepcopy(oracle)
    world.oracle.in_doubt |= lost.in_doubt | lost.facts.keys() | oracle.facts.keys()
    world.was_restored, world.head_at_outage = True, None
    if world.traits.keeps_highest_revision and not world.traits.only_queues:
        await world.workspace.mark_restored()
    return None


# What goes wrong.


@step(2)
async def trouble(world, chance):
    await checks.an_outage_held_the_cursor(world)
    world.backend.trouble = chance.choice(["down", chance.choice(TROUBLES), None])
    world.head_at_outage = None
    if world.backend.trouble != "down":
        return world.backend.trouble
    world.head_at_outage = await world.workspace.head_seq()
    written = await record(world, chance)
    await drain(world, chance)
    await checks.an_outage_held_the_cursor(world)
    return "down", written


@step(0.7)
async def tamper(world, chance):
    """The backend loses a score, or brings back a deleted one, long after the mirror's calls."""
    loses = chance.random() < 0.5
    pool = world.backend.rows() if loses else dict(world.backend.deleted)
    ours = [i for i, fact in world.oracle.facts.items() if i in pool and not fact.is_pulled]
    for score_id in chance.sample(ours, min(1, len(ours))):
        world.backend.apply_now(Call([pool[score_id]], is_delete=loses))
        world.oracle.in_doubt.add(score_id)
        return score_id, "lost" if loses else "revived"
    return None


@step(1.5)
async def hang(world, chance):
    return await catch_a_call(world, "hang", _write(world, chance))


@step(1.5)
async def pause(world, chance):
    world.has_paused_a_sender = True
    return await catch_a_call(world, "pause", _write(world, chance))


@step(1)
async def crash(world, chance):
    world.stop(world.lively_followers())
    written = await _write(world, chance)
    follower = world.start_follower("crash")
    if await asyncio.to_thread(follower.sink.caught.wait, SHORT_WAIT):
        world.followers.remove(follower)
        world.crashed.append(follower)
    else:
        world.stop([follower])
    return written


@step(2)
async def resume(world, chance):
    for follower in world.followers:
        if follower.sink.caught.is_set():
            follower.resume()


@step(0.7)
async def settle(world, chance):
    await checks.all_is_delivered_or_listed(world)


_EARLY_USE = [give, record, remove, record, withdraw, erase]


async def record_values(world, by_slot):
    await world.workspace.record([_score(slot, value) for slot, value in by_slot.items()])
    ids = {score.value: score.id async for score in world.workspace.find()}
    for slot, value in by_slot.items():
        world.oracle.put(ids[value], slot, value, await world.workspace.head_seq())


async def catch_a_call(world, mishap, writing):
    followers = world.lively_followers() or [world.start_follower()]
    for follower in followers:
        follower.sink.resumed.clear()
        follower.sink.mishap = mishap
    written = await writing
    for _ in range(round(SHORT_WAIT / 0.005)):
        if any(follower.sink.caught.is_set() for follower in followers):
            break
        await asyncio.sleep(0.005)
    for follower in followers:
        follower.sink.mishap = None
    return written


async def _write(world, chance):
    return await chance.choice([give, record, record, remove])(world, chance)


async def _take_back(world, chance, method):
    name, value = chance.choice(
        [("actor", each) for each in ACTORS]
        + [("session_id", each) for each in SESSIONS]
        + [("evaluator", JUDGE)]
    )
    await method(**{name: value})
    for score_id, fact in world.oracle.matching(value).items():
        world.oracle.remove(score_id, await world.workspace.head_seq())
        if method == world.workspace.erase:
            world.oracle.erased.update(fact.values)
    return value


def _new_note(world, chance):
    fields = chance.choice(["a", "a", "b", "ab"])
    return ModelNote(**{field: world.new_value(chance.choice(FATES)) for field in fields})


def _note_stored(world, who, session, note, envelope):
    ids = {score.value: score.id for score in envelope.event.scores}
    for field, value in note:
        if value:
            world.oracle.put(ids[value], (who, session, field), value, envelope.seq)
        else:
            world.oracle.remove(world.oracle.id_of((who, session, field)), envelope.seq)
    return who, session, note


def _score(slot, value):
    actor, session, name = slot
    return Score(
        id=name,
        name=name,
        value=value,
        data_type="TEXT",
        session_id=session,
        source={"actor": actor},
    )
