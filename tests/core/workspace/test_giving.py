import asyncio
import math
from datetime import UTC, datetime, timedelta, timezone
from uuid import UUID, uuid5

import pytest

from scorewire import Feedback, StorageError, Verdict, open_workspace
from tests.support.samples import SPAN, TRACE, Review, a_score

ALICE = {"actor": "alice", "trace_id": TRACE}


class Measured(Feedback):
    amount: float = 1
    details: list[float | str] = ()


def ids(envelope):
    return {score.name: score.id for score in envelope.event.scores}


async def test_give_stores_the_value_and_its_scores(workspace, database):
    given = await workspace.give(Review(rating=4, resolved=False), **ALICE, span_id=SPAN)
    with open_workspace(database) as reopened:
        assert await reopened.read() == [given]
    event = given.event
    assert (given.seq, given.actor, event.type) == (1, "alice", "feedback_given")
    assert (event.feedback_type, event.trace_id, event.span_id) == ("review", TRACE, SPAN)
    assert event.value == {"rating": 4, "resolved": False, "reason": None}
    scored = [(score.name, score.value, score.revision) for score in event.scores]
    assert scored == [("review.rating", 4.0, 0), ("review.resolved", False, 0)]


async def test_ids_derive_as_the_manual_says(workspace):
    given = await workspace.give(Review(rating=4), actor="zoë", session_id="s", key="m\n1")
    name = '["default","review","zoë",null,null,"s","m\\n1"]|rating|0'
    expected = uuid5(UUID("5c0e31e5-a7d2-4b0f-9d6f-3b8c41f7e2a9"), name)
    assert ids(given) == {"review.rating": str(expected)}


async def test_giving_again_edits(workspace):
    first = await workspace.give(Review(rating=2, reason="bad"), **ALICE)
    later = datetime.now(UTC) + timedelta(days=2)
    edit = await workspace.give(Review(rating=4, reason=""), **ALICE, timestamp=later)
    [rating] = edit.event.scores
    assert (rating.id, rating.value, rating.revision) == (ids(first)["review.rating"], 4, 1)
    assert edit.event.timestamp == first.event.timestamp
    assert edit.event.removed == (ids(first)["review.reason"],)


async def test_giving_the_same_again_appends_nothing(workspace):
    first = await workspace.give(Review(rating=2), **ALICE, source={"a": "1", "b": "2"})
    assert await workspace.give(Review(rating=2), **ALICE, source={"b": "2", "a": "1"}) == first
    assert await workspace.head_seq() == 1


async def test_a_deleted_id_is_never_used_again(workspace):
    reviews = [Review(rating=1, reason="a"), Review(rating=1), Review(rating=1, reason="a")]
    first, _, third = [await workspace.give(review, **ALICE) for review in reviews]
    withdrawal = await workspace.withdraw(Review, **ALICE)
    again = await workspace.give(reviews[0], **ALICE)
    assert withdrawal.event.type == "feedback_withdrawn"
    assert set(withdrawal.event.removed) == set(ids(third).values())
    assert len({ids(given)["review.reason"] for given in (first, third, again)}) == 3
    assert ids(first)["review.rating"] == ids(third)["review.rating"] != ids(again)["review.rating"]


async def test_withdrawing_nothing_returns_none(workspace):
    assert await workspace.withdraw(Review, **ALICE) is None
    await workspace.give(Review(rating=1), **ALICE)
    assert await workspace.withdraw("review", **ALICE) is not None
    assert await workspace.withdraw(Review, **ALICE) is None
    assert await workspace.head_seq() == 2


async def test_each_part_of_the_identity_tells_pieces_apart(workspace):
    pieces = [
        ALICE,
        ALICE | {"actor": "bob"},
        ALICE | {"span_id": SPAN},
        ALICE | {"key": ""},
        ALICE | {"key": "null"},
        {"actor": "alice", "session_id": TRACE},
        {"actor": "a|b", "session_id": "c"},
        {"actor": "a", "session_id": "b|c"},
        {"actor": "'; DROP TABLE events; --\0", "session_id": "%s ?" * 2000},
    ]
    given = [await workspace.give(Review(rating=1), **piece) for piece in pieces]
    assert len({ids(envelope)["review.rating"] for envelope in given}) == len(pieces)


async def test_the_session_is_no_part_of_the_identity_beside_a_trace(workspace):
    first = await workspace.give(Review(rating=1), **ALICE, session_id="one")
    second = await workspace.give(Review(rating=2), actor="alice", trace_id=TRACE.upper())
    assert ids(first) == ids(second)


@pytest.mark.parametrize(
    ("feedback", "arguments", "cause"),
    [
        (Review(rating=1), {"trace_id": None}, "needs a target"),
        (Review(rating=1), {"trace_id": "", "session_id": ""}, "needs a target"),
        (Review(rating=1), {"timestamp": datetime(2026, 1, 1)}, "naive"),
        (Review(rating=1), {"span_id": "x z"}, "without spaces"),
        (Review(rating=1), {"actor": ""}, "actor must not be empty"),
        (Review(rating=1), {"actor": 7}, "actor must be a string"),
        (Review(rating=1), {"source": {"version": "1"}}, "reserved"),
        (Review(rating=1), {"source": {"actor": "bob"}}, "reserved"),
        (Review(rating=1, reason="x" * 1_000_001), {}, "1 MB"),
        (Measured(amount=math.nan), {}, "NaN"),
    ],
)
async def test_bad_feedback_is_refused_and_nothing_stored(workspace, feedback, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        await workspace.give(feedback, **ALICE | arguments)
    assert await workspace.head_seq() == 0


async def test_a_verdict_in_the_wrong_place_is_told_where_it_goes(workspace):
    verdict = Verdict(value=Review(rating=1), evaluator="judge", version="1", trace_id=TRACE)
    for mistaken in (
        workspace.give(verdict, **ALICE),
        workspace.give(a_score(), **ALICE),
        workspace.record(verdict),
        workspace.record([verdict]),
        workspace.record(a_score()),
    ):
        with pytest.raises(TypeError, match=r"scores\(verdict\)"):
            await mistaken
    assert await workspace.head_seq() == 0


async def test_odd_values_are_stored_as_plain_json(workspace):
    await workspace.give(Measured(details=[math.inf, "a\0\ud800"]), **ALICE)
    assert (await workspace.read())[0].event.value["details"] == [None, "a\0\ufffd"]


async def test_a_given_time_is_kept(workspace):
    moment = datetime(2020, 5, 17, 23, 30, 1, 5, timezone(timedelta(hours=-7)))
    given = await workspace.give(Review(rating=1), **ALICE, timestamp=moment)
    assert given.event.timestamp == moment


def test_sync_calls_need_no_event_loop(workspace):
    given = workspace.give_sync(Review(rating=1), **ALICE)
    assert workspace.withdraw_sync(Review, **ALICE).event.removed == tuple(ids(given).values())


async def test_racing_edits_get_one_revision_each(workspace, database):
    with open_workspace(database) as other:
        await asyncio.gather(
            *(
                (workspace, other)[number % 2].give(Review(rating=1, reason=str(number)), **ALICE)
                for number in range(40)
            )
        )
    assert [e.event.scores[0].revision for e in await workspace.read()] == list(range(40))


async def test_workspaces_in_one_database_are_kept_apart(workspace, database):
    async with open_workspace(database, workspace_id="other") as other:
        ours = await workspace.give(Review(rating=1), **ALICE)
        await workspace.save_cursor("c", 1)
        assert await other.withdraw(Review, **ALICE) is None
        theirs = await other.give(Review(rating=1), **ALICE)
        assert (await other.read(), await other.cursor("c")) == ([theirs], 0)
        assert ids(ours) != ids(theirs)
    with pytest.raises(StorageError, match="closed"):
        await other.head_seq()
