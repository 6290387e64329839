import asyncio
from functools import partial
from uuid import uuid4

import httpx
import pytest

from scorewire import (
    ScoreConfig,
    ScoresRejected,
    TargetsMissing,
    Verdict,
    get_config_store,
    get_sink,
    open_workspace,
    scores,
    sync_score_configs,
)
from scorewire.testing import check_score_config_store, check_score_sink
from tests.support.backends import gateway
from tests.support.phoenix import Chat
from tests.support.samples import Review, a_score, quick_mirror
from tests.support.waiting import eventually, following

pytestmark = pytest.mark.service


async def test_the_sink_and_the_store_keep_the_contract(chat):
    ids = {"trace_id": chat.trace_id, "span_id": chat.span_id, "session_id": chat.session_id}
    with gateway(chat.url) as (url, failing):
        open_sink = partial(get_sink, "phoenix", base_url=url, project=chat.project)
        async with open_sink() as sink:
            await check_score_sink(
                sink,
                chat.recorded,
                **ids,
                failing=failing,
                open_sink=open_sink,
                open_elsewhere=partial(open_sink, base_url=f"{url}/another"),
            )
    async with get_config_store("phoenix", **chat.options) as store:
        await check_score_config_store(store)
    assert len(chat.get("annotation_configs").json()["data"]) == 5


async def test_feedback_before_and_after_its_trace_is_edited_and_withdrawn(phoenix):
    chat = Chat(phoenix)
    span = {"trace_id": chat.trace_id, "span_id": chat.span_id}

    def shown():
        return {(a["annotator_kind"], a["name"], a["result"]["score"]) for a in chat.annotations()}

    with open_workspace(":memory:") as workspace:
        mirror = quick_mirror(workspace, get_sink("phoenix", **chat.options))
        await workspace.give(Review(rating=2, reason="bad"), actor="alice", **span)
        await workspace.give(Review(rating=1), actor="bob", session_id=chat.session_id)
        assert (await mirror.drain()).pending == 3
        chat.export()
        verdict = Verdict(value=Review(rating=4), evaluator="judge", version="1")
        await workspace.record(scores(verdict, trace_id=chat.trace_id))
        async with following(mirror):
            await eventually(lambda: len(shown()) == 4)
            await workspace.give(Review(rating=5), actor="alice", **span)
            await workspace.withdraw(Review, actor="bob", session_id=chat.session_id)
            final = {("HUMAN", "review.rating", 5), ("LLM", "review.rating", 4)}
            await eventually(lambda: shown() == final)
        assert await mirror.set_aside() == []


async def test_only_scores_whose_target_is_missing_wait(phoenix):
    chat = Chat(phoenix, session_id="one, two").export()
    present = [
        a_score("a", trace_id=chat.trace_id),
        a_score("b", trace_id=None, session_id="one, two"),
    ]
    absent = [a_score("c", trace_id="f" * 32), a_score("d", trace_id=None, session_id="one")]
    with pytest.raises(TargetsMissing) as raised:
        await get_sink("phoenix", **chat.options).record(present + absent)
    assert set(raised.value.reasons) == {"c", "d"}
    assert {score.id for score in await chat.recorded()} == {"a", "b"}


async def test_a_refused_annotation_is_found_and_the_rest_stored(chat):
    span = {"trace_id": chat.trace_id, "span_id": chat.span_id}
    batch = [a_score(f"s{n}", name="note" if n == 3 else "fine", **span) for n in range(5)]
    with pytest.raises(ScoresRejected) as raised:
        await get_sink("phoenix", **chat.options).record(batch)
    assert (type(raised.value), list(raised.value.reasons)) == (ScoresRejected, ["s3"])
    assert len(chat.annotations()) == 4


@pytest.mark.parametrize("project", [None, "default", "typo", "the right one"])
async def test_a_delete_finds_its_project(chat, phoenix, project):
    score = a_score("a&identifier=b #1", trace_id=chat.trace_id)
    await get_sink("phoenix", **chat.options).record([score, a_score("b", trace_id=chat.trace_id)])
    project = chat.project if project == "the right one" else project
    await get_sink("phoenix", base_url=phoenix, project=project).delete(score)
    assert [held.id for held in await chat.recorded()] == ["b"]


async def test_a_second_project_shares_the_servers_configs(chat, phoenix):
    for project in (chat, Chat(phoenix).export()):
        store = get_config_store("phoenix", **project.options)
        assert len(await sync_score_configs(store, [Review])) == 3
        assert await sync_score_configs(store, [Review]) == []
    rating = next(c for c in chat.get("annotation_configs").json()["data"] if "rating" in c["name"])
    assert (rating["lower_bound"], rating["upper_bound"]) == (1, 5)
    with pytest.raises(ValueError, match="Phoenix refused"):
        await store.create(ScoreConfig("t.f", "t", "f", "NUMERIC", minimum=2, maximum=1))


def test_one_sink_serves_successive_event_loops(chat):
    sink = get_sink("phoenix", **chat.options)
    for number in range(3):
        asyncio.run(sink.record([a_score(f"s{number}", trace_id=chat.trace_id)]))
    assert len(chat.annotations()) == 3


async def test_a_score_under_a_new_name_leaves_no_row_under_the_old(chat, phoenix):
    others = [Chat(phoenix, chat.project) for _ in range(30)]
    chat.export(*others)
    targets = [
        *({"trace_id": other.trace_id} for other in others),
        {"trace_id": chat.trace_id, "span_id": chat.span_id},
        {"trace_id": None, "session_id": chat.session_id},
    ]
    chat.annotate("span", "stars", identifier="theirs", score=1)
    sink = get_sink("phoenix", base_url=phoenix)
    for name in ("stars", "rating"):
        await sink.record([a_score(f"s{n}", name=name, **each) for n, each in enumerate(targets)])
    held = [a for each in (chat, *others) for a in each.annotations()]
    assert sorted(a["name"] for a in held) == ["rating"] * 32 + ["stars"]


async def test_a_span_that_came_with_another_vendors_id_takes_scores(chat, phoenix):
    ids = {"trace_id": chat.trace_id, "span_id": str(uuid4())}
    times = dict.fromkeys(["start_time", "end_time"], "2026-01-02T03:04:05Z")
    span = {"name": "step", "context": ids, "span_kind": "LLM", "status_code": "OK", **times}
    url = f"{phoenix}/v1/projects/{chat.project}/spans"
    httpx.post(url, json={"data": [span]}, verify=False).raise_for_status()
    await eventually(lambda: len(chat.get("spans").json()["data"]) == 2)
    sink = get_sink("phoenix", **chat.options)
    await sink.record([score := a_score(**ids)])
    assert [held async for held in sink.read_scores()] == [score]
