"""The promises of docs/delivery.md, compared with the oracle."""

import asyncio
import time

from tests.core.mirror.model.oracle import PLAIN, POISON, WITHHELD, fate_of
from tests.core.mirror.model.world import CURSOR
from tests.support.databases import found_in


async def after_each_step(world):
    found = {score.id: score.value async for score in world.workspace.find()}
    assert found == world.oracle.findable(), f"find gives {found}, not {world.oracle.findable()}"
    assert not world.faults, world.faults[0]
    if world.traits.only_queues:
        wasted = world.backend.asked_to_delete & world.removed_before_first_run
        assert not wasted, f"deletes were spent on {wasted}, which the backend never had"
    await _no_score_was_passed_over(world)


async def _no_score_was_passed_over(world):
    """Checked at once, since a later edit or rewind would hide the loss."""
    status = await world.mirror().status()
    passed = await world.workspace.head_seq() - status.lag
    unsent = [
        fact.value
        for score_id, fact in world.oracle.facts.items()
        if fact.seq <= passed and fate_of(fact.value) == PLAIN and not fact.is_pulled
        if fact.value not in world.backend.accepted_values and score_id not in world.oracle.in_doubt
    ]
    assert len(unsent) <= status.pending + status.set_aside, f"{unsent} are unsent, but {status}"


def nothing_erased_is_stored(world):
    assert not (left := found_in(world.url, *world.oracle.erased)), (
        f"{left} was erased, and is stored"
    )


async def an_outage_held_the_cursor(world):
    """The cursor has passed no score that was given during the present outage."""
    if world.head_at_outage is None:
        return
    position = await world.workspace.cursor(CURSOR)
    # It may pass a few to reach a delete that lies behind them.
    after = max(world.head_at_outage, world.oracle.last_delete)
    for fact in world.oracle.facts.values():
        if fate_of(fact.value) == PLAIN and not fact.is_pulled:
            assert not after < fact.seq <= position, f"{fact.value} was passed during an outage"


async def all_is_delivered_or_listed(world):
    """Once the trouble is over, a follower gets there with nobody's help."""
    await an_outage_held_the_cursor(world)
    world.backend.trouble = world.head_at_outage = None
    for follower in world.followers:
        follower.resume()
    if not world.lively_followers():
        world.start_follower()

    async def unexplained():
        listed = {entry.score_id for entry in await world.mirror().set_aside()}
        poison = {i for i, fact in world.oracle.facts.items() if fate_of(fact.value) == POISON}
        return _differences(world, listed | poison | world.oracle.in_doubt)

    await _until_none(world, "neither delivered nor listed", unexplained)


async def a_retry_delivers_the_rest(world):
    world.backend.takes_any_value = True

    async def left():
        counts = await world.mirror().retry(timeout=world.patience)
        status = await world.mirror().status()
        if counts.set_aside or status.pending or status.lag:
            return [status]
        return _differences(world, world.oracle.in_doubt)

    await _until_none(world, "wrong after a retry", left)


async def a_repair_ends_all_doubt(world):
    """Except about what `verify` does not compare."""
    unseen = {
        score_id
        for score_id, fact in world.oracle.facts.items()
        if fact.value and (fact.is_pruned or fact.is_pulled or fate_of(fact.value) == WITHHELD)
    }

    async def left():
        found = await world.mirror().verify(repair=True, timeout=world.patience)
        if found.total or not (found.is_proved or world.was_restored):
            return [found]
        return _differences(world, unseen & world.oracle.in_doubt)

    await _until_none(world, "wrong after a repair", left)


def _differences(world, excused):
    rows, differences = world.backend.rows(), []
    for score_id, fact in world.oracle.facts.items():
        held = rows[score_id].value if score_id in rows else None
        if held != fact.for_backend and score_id not in excused:
            differences.append(f"{score_id} is {held} in the backend, and should be {fact}")
    return differences


async def _until_none(world, complaint, look):
    deadline = time.monotonic() + world.patience
    while (was_early := world.backend.has_late_calls()) | bool(found := await look()):
        if not was_early and time.monotonic() > deadline:
            raise AssertionError(f"{complaint}: {found[0]}\n{await world.mirror().status()}")
        await asyncio.sleep(0.02)
