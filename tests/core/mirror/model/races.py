"""Orders of events that chance seldom finds. Every history has one of them.

Each ends in a check, since a later edit or rewind would hide what went wrong.
"""

import asyncio

from tests.core.mirror.model import checks, steps
from tests.core.mirror.model.backend import Call
from tests.core.mirror.model.oracle import PLAIN
from tests.core.mirror.model.senders import TIMINGS
from tests.core.mirror.model.world import CURSOR
from tests.support.waiting import caught_up


async def overtaken_call(world, chance):
    """A paused sender's call lands on an edit, when nobody waits for late calls any more."""
    paused = await _lone_sender(world)
    await steps.catch_a_call(world, "pause", _rate(world, "edited"))
    world.followers.remove(paused)
    world.crashed.append(paused)
    await _rate(world, "edited")
    await checks.all_is_delivered_or_listed(world)
    await asyncio.sleep(1.5 * TIMINGS.call_timeout)
    paused.stop()
    await checks.all_is_delivered_or_listed(world)


async def late_call(world, chance):
    """A sender stops in a call, which lands after its successor has sent an edit."""
    sender = await _lone_sender(world)
    await steps.catch_a_call(world, "hang", _rate(world, "edited"))
    sender.cancel()
    await _rate(world, "edited")
    world.stop([sender])
    await checks.all_is_delivered_or_listed(world)


async def rewind_under_a_call(world, chance):
    """The backend has lost a score, and a rewind asks for it while a call is on its way."""
    await _lone_sender(world)
    await steps.catch_a_call(world, "hang", _rate(world, "edited"))
    lost = world.backend.rows()[world.oracle.id_of(_slot("first"))]
    world.backend.apply_now(Call([lost], is_delete=True))
    await steps.rewind(world, chance)
    await checks.all_is_delivered_or_listed(world)


async def restore_under_a_call(world, chance):
    """The log is restored, and grows to the same length again, while a call is on its way."""
    await _lone_sender(world)
    await steps.take_backup(world, chance)
    await steps.catch_a_call(world, "hang", _rate(world, "edited"))
    await steps.restore(world, chance)
    await _rate(world, "new")
    await checks.all_is_delivered_or_listed(world)


async def dropped_calls(world, chance):
    """A backend that only queues drops most of what it accepts."""
    await _lone_sender(world)
    world.backend.trouble = "dropping"
    for number in range(4):
        await _rate(world, f"dropped{number}")
    await steps.drain(world, chance)
    await checks.all_is_delivered_or_listed(world)


def race_for(seed, traits):
    races = [overtaken_call, rewind_under_a_call, late_call, restore_under_a_call]
    return dropped_calls if traits.only_queues and seed % 2 else races[seed % len(races)]


async def _lone_sender(world):
    """A new follower, once it holds the lease and has caught up."""
    await checks.all_is_delivered_or_listed(world)
    world.stop(world.followers)
    await _rate(world, "first")
    await checks.all_is_delivered_or_listed(world)
    await caught_up(world.workspace, CURSOR)
    [sender] = world.followers
    return sender


async def _rate(world, name):
    await steps.record_values(world, {_slot(name): world.new_value(PLAIN)})


def _slot(name):
    return steps.ACTORS[0], steps.SESSIONS[0], name
