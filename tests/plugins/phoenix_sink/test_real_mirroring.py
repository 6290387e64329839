from typing import Annotated

import pytest

from scorewire import Explains, Feedback, Verdict, get_sink, open_workspace
from tests.support.samples import Review, a_score, quick_mirror

pytestmark = pytest.mark.service


class Reasoned(Feedback):
    rating: int
    reason: Annotated[str | None, Explains("rating")] = None


@pytest.fixture
def workspace():
    with open_workspace(":memory:") as opened:
        yield opened


@pytest.fixture
async def mirror(workspace, chat):
    async with get_sink("phoenix", **chat.options) as sink:
        yield quick_mirror(workspace, sink)


async def test_a_persons_and_a_judges_explanations_show(workspace, mirror, chat):
    span = {"trace_id": chat.trace_id, "span_id": chat.span_id}
    for persons, judges in [("Too curt", "It skips a step. " * 100), (None, None)]:
        await workspace.give(Reasoned(rating=2, reason=persons), actor="alice", **span)
        verdict = Verdict(value=Reasoned(rating=3, reason=judges), evaluator="judge", version="1")
        await workspace.judge(verdict, **span)
        await mirror.drain()
        shown = [(a["annotator_kind"], a["result"]["explanation"]) for a in chat.annotations()]
        assert sorted(shown) == [("HUMAN", persons), ("LLM", judges)]


async def test_what_changed_behind_the_mirrors_back_is_found_and_repaired(workspace, mirror, chat):
    targets = {
        "span": {"trace_id": chat.trace_id, "span_id": chat.span_id},
        "trace": {"trace_id": chat.trace_id},
        "session": {"session_id": chat.session_id},
    }
    ids = {}
    for kind, target in targets.items():
        given = await workspace.give(Review(rating=4, resolved=False), actor="alice", **target)
        ids[kind] = [score.id for score in given.event.scores]
    gone = await workspace.give(Review(rating=1), actor="bob", **targets["trace"])
    await mirror.drain()
    await workspace.withdraw(Review, actor="bob", **targets["trace"])
    await mirror.drain()
    chat.annotate("trace", "tone", identifier="carol", score=3)
    as_delivered = {score.id: score.value for score in await chat.recorded()}

    async with get_sink("phoenix", **chat.options) as someone_else:
        for kind, (rating, resolved) in ids.items():
            chat.annotate(kind, "review.rating", identifier=rating, score=1)
            await someone_else.delete(a_score(resolved, **{"trace_id": None} | targets[kind]))
    chat.annotate("trace", "review.rating", identifier=gone.event.scores[0].id, score=1)

    found = await mirror.verify(repair=True)
    assert (found.checked, found.missing, found.different, found.leftover) == (6, 3, 3, 1)
    assert (await mirror.verify()).first == ()
    assert {score.id: score.value for score in await chat.recorded()} == as_delivered


@pytest.mark.parametrize("way", ["remove", "erase"])
async def test_others_annotations_are_pulled_edited_and_removed(workspace, mirror, chat, way):
    await workspace.give(Review(rating=4), actor="alice", trace_id=chat.trace_id)
    await mirror.drain()
    chat.annotate("span", "tone", identifier="carol", score=1)
    chat.annotate("session", "tone", by="LLM", label="warm")
    assert [await mirror.pull(), await mirror.pull()] == [2, 0]
    chat.annotate("span", "tone", identifier="carol", score=2, explanation="Curt")
    assert await mirror.pull() == 1
    [pulled] = [score async for score in workspace.find(actor="carol")]
    assert (pulled.value, pulled.explanation, pulled.span_id) == (2, "Curt", chat.span_id)
    await mirror.drain()
    assert len(chat.annotations()) == 3
    await getattr(workspace, way)(type_name="tone")
    await mirror.drain()
    assert [annotation["name"] for annotation in chat.annotations()] == ["review.rating"]
