"""artifactr's and reflexr's own mirrors, with our workspace as their sink."""

import artifactr
import artifactr.core
import artifactr.scores
import pytest
import reflexr
import reflexr.core
import reflexr.scores
import reflexr.workspace

from scorewire import open_workspace
from tests.support.samples import quick_mirror
from tests.support.server import Reply
from tests.support.waiting import caught_up, eventually, following

pytestmark = pytest.mark.neighbours

PIECES = 30


class Thumbs(artifactr.Feedback, targets=["thread"]):
    rating: int
    reason: str


class Triage(reflexr.Feedback, targets=["chain"]):
    rating: int
    reason: str


class SupportEvent(reflexr.Event, abstract=True, event_namespace="support"):
    pass


class Ticket(SupportEvent):
    number: int


async def artifactr_with_feedback():
    workspaces = artifactr.Workspaces(artifactr.InMemoryStorage(), types=[])
    theirs = await workspaces.open("tenant", "main", actor=artifactr.UserActor(id="u1", name="U"))
    for number in range(PIECES):
        thread = await theirs.create_thread()
        await theirs.commit(
            artifactr.core.GiveFeedback(
                feedback_type="thumbs",
                target=artifactr.core.ThreadTarget(thread_id=thread.id),
                value={"rating": number, "reason": "fine"},
            )
        )
    return theirs, artifactr.scores.FeedbackMirror


async def reflexr_with_feedback():
    workspaces = reflexr.workspace.Workspaces(reflexr.workspace.InMemoryStorage(), events=[Ticket])
    theirs = await workspaces.open("tenant", "main", actor=reflexr.UserActor(id="u1", name="U"))
    for number in range(PIECES):
        published = await theirs.publish(Ticket(number=number))
        target = reflexr.core.ChainTarget(correlation_id=published.envelope.correlation_id)
        await theirs.give_feedback(Triage(rating=number, reason="fine"), on=target)
    return theirs, reflexr.scores.FeedbackMirror


@pytest.mark.parametrize("with_feedback", [artifactr_with_feedback, reflexr_with_feedback])
async def test_their_scores_reach_langfuse_through_an_outage_with_their_ids(
    with_feedback, tmp_path, langfuse, langfuse_sink
):
    theirs, their_mirror_type = await with_feedback()
    langfuse.fault = Reply(503)
    with open_workspace(tmp_path / "queue.db") as ours:
        their_mirror = their_mirror_type(theirs, ours, cursor="scorewire")
        expected = {
            score.id: score.value
            for envelope in await theirs.read()
            for score in await their_mirror.scores(envelope)
        }

        async def all_queued():
            return sum(len(e.event.scores) for e in await ours.read()) == len(expected)

        async with following(their_mirror), following(quick_mirror(ours, langfuse_sink)):
            await eventually(all_queued)
            await eventually(lambda: len(langfuse.requests) > 3)
            assert langfuse.values == {}
            langfuse.fault = None
            await caught_up(ours)
    assert langfuse.values == expected
    assert len(expected) == 2 * PIECES
