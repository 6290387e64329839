"""The promises of docs/delivery.md, compared with the oracle."""

import asyncio
import time

from tests.core.mirror.model.oracle import PLAIN, POISON, WITHHELD, fate_of
from tests.core.mirror.model.world import CURSOR


async def after_each_step(world):
    found = {score.id: score.value async for score in world.workspace.find()}
    assert found == world.oracle.findable(), f"find gives {found}, not {world.oracle.findable()}"
    assert not world.faults, world.faults[0]


async def an_outage_held_the_cursor(world):
    """The cursor has passed no score that was first given during the present outage."""
    if world.head_at_outage is None:
        return
    position = await world.workspace.cursor(CURSOR)
    for fact in world.oracle.facts.values():
        if len(fact.values) == 1 and fate_of(fact.value) == PLAIN and not fact.is_pulled:
            was_passed = world.head_at_outage < fact.first_seq <= position
            assert not was_passed, f"the cursor passed {fact.value} during an outage"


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
        return _differences(world, listed | poison | world.oracle.in_doubt | world.backend.late_ids)

    await _until_none(world, "neither delivered nor listed", unexplained)


async def a_retry_delivers_the_rest(world):
    world.backend.takes_any_value = True

    async def left():
        counts = await world.mirror().retry(timeout=world.patience)
        status = await world.mirror().status()
        if counts.set_aside or status.pending or status.lag:
            return [status]
        return _differences(world, world.oracle.in_doubt | world.backend.late_ids)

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
        doubted = world.oracle.in_doubt | world.backend.late_ids
        return list(found.first) or _differences(world, unseen & doubted)

    await _until_none(world, "wrong after a repair", left)


def _differences(world, excused):
    rows, differences = world.backend.rows(), []
    for score_id, fact in world.oracle.facts.items():
        held = rows[score_id].value if score_id in rows else None
        # Nothing can send a pruned value again, after a sender that woke has overwritten it.
        is_lost = fact.value and fact.is_pruned and score_id in world.backend.overtaken
        if held != fact.for_backend and score_id not in excused and not is_lost:
            differences.append(f"{score_id} is {held} in the backend, and should be {fact}")
    return differences


async def _until_none(world, complaint, look):
    deadline = time.monotonic() + world.patience
    while (was_early := world.backend.has_late_calls()) | bool(found := await look()):
        assert was_early or time.monotonic() < deadline, f"{complaint}: {found[0]}"
        await asyncio.sleep(0.02)
