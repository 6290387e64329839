"""The sink is right whichever way LangSmith behaves where nobody has said how it does."""

import math
from contextlib import nullcontext

import pytest

from scorewire import ScoresRejected, SinkUnavailable, TargetsMissing, get_sink
from scorewire.testing import check_score_sink
from tests.support.backends import failing
from tests.support.langsmith import API_KEY, RUN, LangSmithStandIn
from tests.support.samples import Review, a_score, many_scores, quick_mirror
from tests.support.server import Reply

REPEATS = ["conflicts", "is_ignored", "replaces", "doubles"]


def on_run(id="s1", **fields):  # noqa: A002
    return a_score(id, **{"trace_id": RUN} | fields)


def values(langsmith):
    langsmith.catch_up()
    return [(row["score"], row["comment"]) for row in langsmith.rows]


@pytest.mark.service  # slow: each run makes thousands of requests
@pytest.mark.parametrize(
    "switches",
    [
        {"repeats": "is_ignored", "lag": 2, "deleted": "conflicts"},
        {"repeats": "doubles", "deleted": "comes_back"},
    ],
    ids=str,
)
async def test_the_contract(switches):
    with LangSmithStandIn(**switches) as langsmith:
        options = langsmith.options | {"patience": 1}

        async def recorded():
            langsmith.catch_up()
            return await langsmith.recorded()

        async with get_sink("langsmith", **options) as sink:
            await check_score_sink(
                sink,
                recorded,
                trace_id=RUN,
                open_sink=lambda: get_sink("langsmith", **options),
                open_elsewhere=lambda: get_sink("langsmith", **options | {"project": "other"}),
                failing=failing(langsmith),
                secrets=[API_KEY],
            )
    assert {body["extend_trace_retention"] for body in langsmith.bodies("POST")} == {False}


@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize("repeats", REPEATS)
async def test_a_repeat_and_an_edit_leave_one_row_and_a_delete_none(langsmith, sink, repeats, lag):
    langsmith.repeats, langsmith.lag = repeats, lag
    for value, explanation in [(4, "Why."), (4, "Why."), (0, None)]:
        await sink.record([on_run(value=value, explanation=explanation)])
        assert values(langsmith) == [(value, explanation)]
    await sink.delete(on_run())
    assert langsmith.rows == []


@pytest.mark.parametrize("repeats", REPEATS)
async def test_the_edit_wins_over_a_first_version_that_shows_very_late(langsmith, sink, repeats):
    langsmith.repeats, langsmith.lag = repeats, math.inf
    await sink.record([on_run(value=1)])
    with pytest.raises(TargetsMissing) if repeats == "conflicts" else nullcontext():
        await sink.record([on_run(value=2, revision=1)])
    langsmith.lag = 0
    langsmith.catch_up()
    [stored] = await sink.fetch([edit := on_run(value=2, revision=1)])
    if stored.value != edit.value:  # as the mirror does
        await sink.record([edit])
    assert [score.value async for score in sink.read_scores()] == [2]
    await sink.delete(on_run())
    assert values(langsmith) == []


async def test_an_edit_that_shows_very_late_does_not_outlast_the_next(langsmith, sink):
    await sink.record([on_run(value=1)])
    langsmith.lag = math.inf
    await sink.record([on_run(value=2, revision=1)])
    await sink.record([on_run(value=1, revision=2)])
    assert values(langsmith) == [(1, None)]


async def test_a_delete_that_does_not_show_is_no_success(langsmith, sink):
    await sink.record([on_run()])
    langsmith.lag = math.inf
    with pytest.raises(SinkUnavailable, match="still shows"):
        await sink.delete(on_run())


@pytest.mark.parametrize("on", [{"trace_id": RUN}, {"session_id": "chat-7"}], ids=["run", "thread"])
async def test_a_withdrawn_rating_does_not_come_back_with_the_next(langsmith, sink, workspace, on):
    langsmith.deleted = "comes_back"
    mirror = quick_mirror(workspace, sink)
    await workspace.give(Review(rating=1), actor="ann", **on)
    await mirror.drain()
    await workspace.withdraw(Review, actor="ann", **on)
    await mirror.drain()
    await workspace.give(Review(rating=5), actor="bob", **on)
    await mirror.drain()
    assert values(langsmith) == [(5, None)]


async def test_what_someone_elses_write_brings_back_is_blank_and_no_score(langsmith, sink, caplog):
    langsmith.deleted = "comes_back"
    await sink.record([on_run(explanation="Private.")])
    await sink.delete(on_run())
    theirs = langsmith.bodies("POST")[0] | {"id": RUN, "feedback_source": None, "comment": None}
    assert langsmith._create(theirs).status == 200
    assert values(langsmith) == [(4, None), (None, None)]
    assert [score.id async for score in sink.read_scores()] == [f"langsmith:{RUN}"]
    assert not caplog.records


@pytest.mark.parametrize("deleted", ["is_gone", "comes_back", "conflicts", "is_ignored"])
async def test_a_deleted_id_is_stored_again_or_reported(langsmith, sink, deleted):
    langsmith.deleted = deleted
    await sink.record([on_run()])
    await sink.delete(on_run())
    if deleted in ("is_gone", "comes_back"):
        await sink.record([on_run(value=2), on_run("s2", value=2)])
        assert values(langsmith) == [(2, None)] * 2
    elif deleted == "conflicts":
        with pytest.raises(TargetsMissing, match=r"s1: .* once deleted"):
            await sink.record([on_run(value=2)])
    else:
        await sink.record([on_run(value=2)])
        assert await sink.fetch([on_run()]) == []


async def test_a_replacement_that_langsmith_ignores_is_reported(langsmith, sink):
    langsmith.deleted = "is_ignored"
    await sink.record([on_run(source={"email": "ann@example.com"})])
    with pytest.raises(TargetsMissing, match="does not show it"):
        await sink.record([on_run(source={"email": ""})])


async def test_what_a_queued_write_brings_back_goes_when_it_is_confirmed(langsmith, sink):
    langsmith.deleted = "comes_back"
    await sink.record([on_run()])
    await sink.delete(on_run())
    langsmith.lag = math.inf
    await sink.record([later := on_run("s2")])
    assert values(langsmith) == [(4, None), (None, None)]
    assert [score.id for score in await sink.fetch([on_run(), later])] == ["s2"]
    assert values(langsmith) == [(4, None)]


async def test_a_new_confidence_does_not_risk_the_id(langsmith, sink):
    langsmith.deleted = "is_ignored"
    await sink.record([on_run(evaluator="judge", confidence=0.5)])
    await sink.record([on_run(evaluator="judge", confidence=0.9, value=1)])
    assert values(langsmith) == [(1, None)]


@pytest.mark.parametrize("missing_runs", ["refused", "dropped", "kept"])
async def test_a_score_on_a_missing_run_is_stored_or_waits(langsmith, sink, missing_runs):
    langsmith.missing_runs, langsmith.absent_runs = missing_runs, {RUN}
    scores = [on_run(), on_run("s2", trace_id=None, session_id="chat-7")]
    with pytest.raises(TargetsMissing, match="s1") if missing_runs == "refused" else nullcontext():
        await sink.record(scores)
    stored = [score.id for score in await sink.fetch(scores)]
    assert stored == (["s1", "s2"] if missing_runs == "kept" else ["s2"])
    langsmith.absent_runs.clear()
    await sink.record(scores)
    assert values(langsmith) == [(4, None)] * 2


async def test_a_score_on_a_missing_run_holds_no_lane(langsmith, sink):
    langsmith.missing_runs, langsmith.absent_runs = "dropped", {RUN}
    await sink.record([on_run()])
    assert [request.method for request in langsmith.requests][-2:] == ["POST", "GET"]
    assert (
        langsmith.requests[-1].path == "/feedback"
    )  # a look for ghosts, and no wait for the score


async def test_a_rate_limit_stops_a_write_and_delays_a_listing(langsmith, sink):
    await sink.record(many_scores(3, trace_id=RUN))
    langsmith.fault = Reply(429, {"detail": "Rate limit exceeded"}, {"Retry-After": "7"})
    before = len(langsmith.requests)
    with pytest.raises(SinkUnavailable) as caught:
        await sink.record(many_scores(100, trace_id=RUN))
    assert caught.value.retry_after == 7
    assert len(langsmith.requests) - before <= sink.concurrency

    limited = Reply(429, {"detail": "Rate limit exceeded"}, {"Retry-After": "0"})
    answers = iter([limited, None, limited])
    langsmith.fault = lambda _: next(answers, None)
    assert len([score async for score in sink.read_scores()]) == 3


async def test_a_value_past_a_limit_is_refused_by_name_without_quoting_it(langsmith, sink):
    with pytest.raises(ScoresRejected) as caught:
        await sink.record([on_run("long", name="n" * 200, explanation="Private."), on_run()])
    assert caught.value.reasons == {"long": "LangSmith refused it: ['body', 'key']: is not valid"}
    assert values(langsmith) == [(4, None)]


async def test_text_that_langsmith_cuts_or_drops_is_not_confirmed(langsmith, sink):
    langsmith.longest_text = 300
    scores = [on_run(explanation="a" * 301), on_run("s2", value="a" * 301, data_type="TEXT")]
    await sink.record(scores)
    [stored] = await sink.fetch(scores)
    assert stored.explanation != sink.as_stored(scores[0]).explanation


async def test_verify_finds_only_real_differences_and_repairs_them(langsmith, sink, workspace):
    langsmith.deleted = "comes_back"
    numbers = [1 / 3, 1e-6, 123_456.789012, 4]
    await workspace.record([on_run(str(n), value=n, explanation="a\0" * 400) for n in numbers])
    await (mirror := quick_mirror(workspace, sink)).drain()
    assert (await mirror.verify()).first == ()
    langsmith.rows.pop()
    langsmith.rows[0]["comment"] = None
    found = await mirror.verify(repair=True)
    assert (found.checked, found.missing, found.different) == (4, 1, 1)
    assert (await mirror.verify()).first == ()


async def test_feedback_that_turns_up_just_before_our_write_is_updated(langsmith, sink):
    langsmith.lag = math.inf
    await sink.record([on_run(value=1)])
    langsmith.fault = lambda request: langsmith.catch_up() if request.method == "POST" else None
    await sink.record([on_run(value=2, revision=1)])
    assert values(langsmith) == [(2, None)]
