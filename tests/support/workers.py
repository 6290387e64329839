"""What the tests' other processes do."""

import asyncio
import json
import logging
import sys
import time
from dataclasses import replace

from scorewire import FeedbackMirror, StorageError, get_sink, open_workspace
from tests.support.samples import QUICK, Review, give_reviews


async def mirror(url, langfuse, name="", lease=2, after_seq=None, reviews=None, delete_delay=0):
    """Follows. `name` becomes the scores' environment, so a test can tell who sent them."""
    workspace = open_workspace(url)
    sink = get_sink("langfuse", **langfuse, environment=name, delete_delay=delete_delay)
    timings = replace(QUICK, lease=lease, poll=0.02)
    follower = FeedbackMirror(workspace, sink, cursor="test", timings=timings)
    task = asyncio.create_task(follower.follow(after_seq=after_seq))
    if reviews:
        await give_reviews(workspace, *reviews)
    print("ready", flush=True)
    await task


async def endless_writer(url, actor):
    """Prints the id of each score once its `give` has returned."""
    workspace = open_workspace(url)
    for number in range(10**9):
        envelope = workspace.give_sync(Review(rating=3), actor=actor, session_id=f"s{number}")
        print(envelope.event.scores[0].id, flush=True)


def final_review(number):
    """What `fickle_writer` leaves standing for its piece of this number."""
    if number % 10 == 0:
        return None
    return Review(rating=5) if number % 5 == 0 else Review(rating=2, reason=f"first {number}")


async def fickle_writer(url, actor, pieces):
    """Gives, edits and withdraws, and repeats whatever the database refuses."""
    workspace = _insist(open_workspace, url)
    for number in range(pieces):
        about = {"actor": actor, "session_id": f"s{number}"}
        _insist(workspace.give_sync, Review(rating=2, reason=f"first {number}"), **about)
        if number % 10 == 0:
            _insist(workspace.withdraw_sync, Review, **about)
        elif number % 5 == 0:
            _insist(workspace.give_sync, Review(rating=5), **about)


def _insist(action, *args, **kwargs):
    while True:
        try:
            return action(*args, **kwargs)
        except StorageError:
            time.sleep(0.1)


if __name__ == "__main__":
    logging.basicConfig()
    asyncio.run(globals()[sys.argv[1]](**json.loads(sys.argv[2])))
