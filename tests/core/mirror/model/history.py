"""One seed, from the first step to the last check."""

import random
from contextlib import closing

from tests.core.mirror.model import checks, races, steps
from tests.core.mirror.model.world import Traits, World


async def run_history(url, seed, *, length=30, patience=60):
    """Raises if a promise is broken, with the steps so far as a note on the error."""
    chance = random.Random(seed)
    traits = Traits.drawn(chance)
    # Each history leaves out some kinds of step and favours others, so that rare pairs meet.
    weights = [weight * chance.choice([0, 1, 1, 3]) for weight in steps.WEIGHTS.values()]
    drawn = chance.choices(list(steps.WEIGHTS), weights, k=length)
    drawn.insert(chance.randrange(length), races.race_for(seed, traits))
    story = [f"Seed {seed}: {traits}"]
    try:
        with closing(World(url, seed, traits, patience)) as world:
            for number, step in enumerate([steps.first_run, *drawn]):
                story.append(f"{number:3} {step.__name__}")
                if (outcome := await step(world, random.Random(f"{seed} {number}"))) is not None:
                    story[-1] += f": {outcome}"
                await checks.after_each_step(world)
            await checks.all_is_delivered_or_listed(world)
            checks.nothing_erased_is_stored(world)
            await checks.a_retry_delivers_the_rest(world)
            await checks.a_repair_ends_all_doubt(world)
            await checks.after_each_step(world)
    except Exception as error:
        error.add_note("\n".join(story))
        raise
