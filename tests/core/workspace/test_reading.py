import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel, computed_field, create_model

from scorewire import Feedback, InvalidValue, ScoresRejected, Verdict, open_workspace
from tests.support.commands import exported
from tests.support.samples import SPAN, TRACE, Review, a_score, give_reviews, many_scores

ALICE = {"actor": "alice", "trace_id": TRACE}
DAY = datetime(2026, 3, 1, tzinfo=UTC)


async def test_get_returns_the_current_feedback(workspace):
    assert await workspace.get(Review, **ALICE) is None
    for review in (Review(rating=2), Review(rating=4, reason="é" * 900)):
        await workspace.give(review, **ALICE)
        assert await workspace.get(Review, **ALICE) == workspace.get_sync(Review, **ALICE) == review
    assert await workspace.get(Review, **ALICE, key="other") is None
    await workspace.withdraw(Review, **ALICE)
    assert await workspace.get(Review, **ALICE) is None


async def test_get_revives_dates_sets_and_computed_fields(workspace):
    class Part(BaseModel):
        size: int

        @computed_field
        def double(self) -> int:
            return 2 * self.size

        model_config = {"extra": "forbid"}

    class Rich(Feedback):
        up: bool
        at: datetime
        tags: set[str]
        parts: list[Part]

    rich = Rich(up=True, at=DAY, tags={"a", "b"}, parts=[Part(size=1)])
    await workspace.give(rich, **ALICE)
    assert await workspace.get(Rich, **ALICE) == rich


async def test_stored_feedback_that_does_not_fit_names_the_field_and_no_text(workspace):
    await workspace.give(Review(rating=2, reason="private"), **ALICE)
    changed = create_model("Review", rating=int, resolved=bool | None, reason=int)
    with pytest.raises(InvalidValue, match="does not fit Review: reason: ") as raised:
        await workspace.get(changed, **ALICE)
    assert "private" not in str(raised.value)


@pytest.fixture
async def mixed(workspace):
    hour = timedelta(hours=1)
    await workspace.give(Review(rating=1), **ALICE, session_id="beside", key="k", timestamp=DAY)
    await workspace.give(Review(rating=2), actor="bob", session_id="beside", timestamp=DAY + hour)
    await workspace.give(Review(rating=5), actor="gone", session_id="beside")
    verdict = Verdict(value=Review(rating=3), evaluator="judge", version="1")
    await workspace.judge(verdict, trace_id=TRACE, span_id=SPAN, key="turn", type_name="other")
    pulled = a_score("p", value=4, name="stars", source={"actor": "alice"}, trace_id="t")
    await workspace.record(
        [
            *many_scores(60, name="noise", trace_id="n"),
            pulled,
            a_score("n", name="noise", trace_id="n"),
        ]
    )
    await workspace.withdraw(Review, actor="gone", session_id="beside")
    return workspace


async def test_each_filter_finds_its_scores_in_the_logs_order(mixed):
    for where, values in [
        ({"actor": "alice"}, [1, 4]),
        ({"actor": "gone"}, []),
        ({"trace_id": TRACE.upper()}, [1, 3]),
        ({"trace_id": int(TRACE, 16), "actor": "alice"}, [1]),
        ({"session_id": "beside"}, [1, 2]),
        ({"evaluator": "judge", "version": "1"}, [3]),
        ({"evaluator": "judge", "version": "2"}, []),
        ({"type_name": Review}, [1, 2]),
        ({"type_name": "stars"}, [4]),
        ({"type_name": "rev"}, []),
        ({"since": DAY, "until": DAY + timedelta(hours=1)}, [1]),
    ]:
        assert [score.value async for score in mixed.find(**where)] == values, where
        assert [score.value for score in mixed.find_sync(**where)] == values, where
    assert [score.subject for score in mixed.find_sync(trace_id=TRACE)] == ["k", "turn"]


async def test_export_takes_the_filters(mixed, database):
    [row] = exported(database, "--actor", "alice", "--until", "2026-03-02")
    assert (row["value"], row["subject"], row["explanation"]) == (1, "k", None)


def test_a_mistyped_filter_is_refused(workspace):
    with pytest.raises(TypeError, match="no filter 'user'; use actor, "):
        workspace.find_sync(user="alice")
    with pytest.raises(InvalidValue, match="naive"):
        workspace.find_sync(since=datetime(2026, 1, 1))


async def test_more_than_a_page_of_one_actor_is_found_once_each(workspace):
    await asyncio.gather(*(give_reviews(workspace, 20, 20 * n) for n in range(100)))
    found = [score.session_id for score in workspace.find_sync(actor="alice")]
    assert len(found) == len(set(found)) == 2000


async def test_a_traces_scores_are_all_found_however_large(workspace):
    await workspace.record(scores := many_scores(11, explanation="x" * 900_000))
    assert [score.id for score in workspace.find_sync(trace_id=TRACE)] == [s.id for s in scores]


def test_a_score_that_is_edited_during_a_find_comes_once(workspace):
    workspace.record_sync(many_scores(2000))
    found = workspace.find_sync()
    first = next(found)
    workspace.record_sync([a_score("s0", value=-1), a_score("s1999", value=-1)])
    assert [score.id for score in (first, *found)] == [f"s{number}" for number in range(2000)]


async def test_reading_does_not_wait_for_a_writer(tmp_path):
    with (
        open_workspace(f"sqlite:///{tmp_path}/a.db?timeout=0.01") as workspace,
        closing(sqlite3.connect(tmp_path / "a.db")) as other,
    ):
        await workspace.give(Review(rating=1), **ALICE)
        other.execute("BEGIN IMMEDIATE")
        assert await workspace.get(Review, **ALICE) == Review(rating=1)
        assert len(list(workspace.find_sync(actor="alice"))) == 1


async def test_record_refuses_the_id_of_a_persons_score(workspace):
    [own] = await give_reviews(workspace, 1)
    with pytest.raises(ScoresRejected, match="belongs to a score that give") as raised:
        workspace.record_sync([a_score("fine"), a_score(own)])
    assert (list(raised.value.reasons), await workspace.head_seq()) == ([own], 1)
