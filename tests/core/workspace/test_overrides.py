"""A subclass that overrides `give_sync`, which `give` then calls."""

import asyncio
import threading

import pytest

from scorewire import Workspace
from tests.support.samples import Review

ANN = {"actor": "ann", "session_id": "s"}


class Moderated(Workspace):
    """Holds a rating of 1 until it is let through, and takes back the last one for a 2."""

    def __init__(self, storage):
        super().__init__(storage)
        self.is_held, self.let_through = threading.Event(), threading.Event()

    def give_sync(self, feedback, **naming):
        if feedback.rating == 1:
            self.is_held.set()
            self.let_through.wait(20)
        if feedback.rating == 2:
            return asyncio.run(self.withdraw(Review, **ANN))
        return super().give_sync(feedback, **naming)


@pytest.fixture
async def moderated(workspace):
    """With a give that was cancelled, but is still to land."""
    moderated = Moderated(workspace.database.storage)
    held = asyncio.create_task(moderated.give(Review(rating=1), **ANN))
    await asyncio.to_thread(moderated.is_held.wait)
    held.cancel()
    yield moderated
    moderated.let_through.set()


@pytest.mark.parametrize(
    ("later", "standing"),
    [
        (lambda workspace: workspace.give(Review(rating=5), **ANN), Review(rating=5)),
        (lambda workspace: workspace.withdraw(Review, **ANN), None),
        (lambda workspace: workspace.erase(actor="ann"), None),
        (lambda workspace: asyncio.to_thread(workspace.remove_sync, actor="ann"), None),
        (lambda workspace: workspace.give(Review(rating=2), **ANN), None),
    ],
    ids=["give", "withdraw", "erase", "remove_sync", "nested"],
)
async def test_a_later_call_does_not_overtake_it(moderated, later, standing):
    call = asyncio.create_task(later(moderated))
    await asyncio.sleep(0.1)
    moderated.let_through.set()
    await asyncio.wait_for(call, 20)
    assert await moderated.head_seq() == 2
    assert await moderated.get(Review, **ANN) == standing


async def test_it_holds_up_nobody_else(moderated):
    assert (await moderated.give(Review(rating=5), actor="bob", session_id="s")).seq == 1
