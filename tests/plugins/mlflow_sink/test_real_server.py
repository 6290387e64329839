import os
import re
from datetime import UTC, datetime
from functools import partial

import pytest

from scorewire import (
    InvalidValue,
    ScoreConfig,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    get_config_store,
    get_sink,
)
from scorewire.testing import check_score_config_store, check_score_sink
from tests.support.backends import gateway
from tests.support.samples import SPAN, a_score

pytestmark = pytest.mark.service

TIME = datetime(2026, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)


def score(**fields):
    """MLflow's ids are unique across a whole server."""
    return a_score(os.urandom(8).hex(), **{"timestamp": TIME} | fields)


def edit(first, **changes):
    return first.model_copy(update=changes)


async def listed(sink, **options):
    return {found.id: found async for found in sink.read_scores(**options)}


async def test_the_contract(mlflow, experiment):
    with gateway(mlflow.url) as (url, failing):
        open_sink = partial(get_sink, "mlflow", base_url=url, experiment=experiment.name)
        async with open_sink() as sink:
            await check_score_sink(
                sink,
                experiment.recorded,
                trace_id=experiment.export(session_id="chat-7"),
                span_id=SPAN,
                session_id="chat-7",
                failing=failing,
                open_sink=open_sink,
                open_elsewhere=partial(open_sink, experiment="Default"),
            )


async def test_mlflow_shows_who_judged_and_ours_come_back_whole(experiment, sink):
    trace = experiment.export(session_id="chat-7")
    scores = [
        score(trace_id=trace, source={"actor": "ann", "workspace_id": "w"}, subject="reply-2"),
        score(trace_id=f"tr-{trace.upper()}", evaluator="judge", version="1", confidence=0.1),
        score(trace_id=None, session_id="chat-7", value="Fine.", data_type="TEXT", explanation="A"),
    ]
    await sink.record(scores)
    assert {held["id"]: held["source"] for held in experiment.feedback()} == {
        scores[0].id: ["HUMAN", "ann"],
        scores[1].id: ["LLM_JUDGE", "judge"],
        scores[2].id: ["HUMAN", "scorewire"],
    }
    assert await listed(sink) == {sent.id: sent for sent in scores}


@pytest.mark.parametrize("revision", [0, 2**40])
async def test_an_edit_changes_what_mlflows_update_cannot(experiment, sink, revision):
    first = score(trace_id=experiment.export(), source={"actor": "ann", "email": "a@example.com"})
    await sink.record([edit(first, revision=revision)])
    for changes in [
        {"source": {"actor": "ann"}},
        {"source": {"actor": "pseudonym"}},
        {"span_id": SPAN},
        {"span_id": None, "name": "review.stars", "value": True, "data_type": "BOOLEAN"},
        {"timestamp": datetime(1969, 1, 1, tzinfo=UTC)},
    ]:
        first = edit(first, **changes)
        await sink.record([edit(first, revision=revision)])
        [held] = await experiment.recorded()
        assert held == edit(first, timestamp=held.timestamp)
        assert abs(held.timestamp - first.timestamp).total_seconds() < 0.001
    assert experiment.feedback()[0]["source"] == ["HUMAN", "pseudonym"]


async def test_a_score_waits_for_its_trace_or_session_and_holds_up_no_other(experiment, sink):
    late = os.urandom(16).hex()
    waiting = [score(trace_id=late), score(trace_id=None, session_id="late", revision=1)]
    with pytest.raises(TargetsMissing) as caught:
        await sink.record([*waiting, score(trace_id=experiment.export())])
    assert caught.value.reasons.keys() == {each.id for each in waiting}
    assert len(experiment.feedback()) == 1
    experiment.export(late, session_id="late")
    await sink.record(waiting)
    assert len(experiment.feedback()) == 3


async def test_an_id_that_another_trace_holds_is_refused(experiment, sink):
    await sink.record([first := score(trace_id=experiment.export())])
    with pytest.raises(ScoresRejected, match="on another trace") as caught:
        await sink.record([edit(first, trace_id=experiment.export(), value=1.0)])
    assert type(caught.value) is ScoresRejected
    assert await listed(sink) == {first.id: first}


@pytest.mark.parametrize("session", ["chat 100%", 'it\'s "so" \\ 😀\n'])
async def test_a_sessions_score_stays_put_when_an_earlier_trace_arrives(experiment, sink, session):
    experiment.export(session_id=session.replace("'", "x").replace("%", "0"), seconds=1000)
    experiment.export(session_id=session, seconds=4000)
    earliest = experiment.export(session_id=session, seconds=3000)
    await sink.record([first := score(trace_id=None, session_id=session)])
    experiment.export(session_id=session, seconds=2000)
    await sink.record([edit(first, value=1.0)])
    assert [(held["trace_id"], held["value"]) for held in experiment.feedback()] == [
        (f"tr-{earliest}", 1)
    ]
    await sink.delete(first)
    assert experiment.feedback() == []


async def test_others_feedback_is_read_and_can_be_deleted(mlflow, experiment, sink, caplog):
    trace = experiment.export(session_id="chat-7")

    def log(function="log_feedback", **arguments):
        return mlflow.client("call", function=function, trace_id=f"tr-{trace}", **arguments)

    ann, judge, session = ["HUMAN", "ann"], ["LLM_JUDGE", "gpt"], {"mlflow.trace.session": "chat-7"}
    rating = log(name="stars", value=2, source=ann, rationale="Slow.", span_id=SPAN)
    verdict = log(name="safe", value="yes", source=judge)
    overall = log(name="solved", value=True, source=ann, metadata=session)
    unfit = log(name="tags", value=["a", "b"])
    truth = log("log_expectation", name="answer", value="42")
    edited = log("override_feedback", assessment_id=rating, value=3, source=ann, rationale="OK.")
    log("override_feedback", assessment_id=edited, value=4, source=ann, rationale="Good.")
    overruled = log("override_feedback", assessment_id=verdict, value="no", source=ann)

    found, person = await listed(sink), {"source": {"actor": "ann"}}
    label = {"name": "safe", "data_type": "CATEGORICAL"}
    expected = {
        rating: {"name": "stars", "value": 4, "span_id": SPAN, "explanation": "Good.", **person},
        verdict: {"value": "yes", "evaluator": "gpt", **label},
        overruled: {"value": "no", **label, **person},
        overall: {"name": "solved", "value": True, "data_type": "BOOLEAN", **person}
        | {"trace_id": None, "session_id": "chat-7"},
    }
    assert {key: edit(held, timestamp=None) for key, held in found.items()} == {
        f"mlflow:{key}": a_score(f"mlflow:{key}", **{"trace_id": trace} | fields)
        for key, fields in expected.items()
    }
    assert all(
        (datetime.now(UTC) - held.timestamp).total_seconds() < 300 for held in found.values()
    )
    assert [unfit in record.message for record in caplog.records] == [True]
    for held in found.values():
        await sink.delete(a_score(held.id, trace_id=held.trace_id, session_id=held.session_id))
    assert {held["id"] for held in experiment.feedback()} == {unfit, truth}


async def test_an_override_that_copies_our_metadata_is_not_ours(mlflow, experiment, sink):
    await sink.record([ours := score(trace_id=experiment.export(), source={"actor": "ann"})])
    theirs = mlflow.client(
        "call",
        function="override_feedback",
        trace_id=f"tr-{ours.trace_id}",
        assessment_id=ours.id,
        value=1,
        source=["HUMAN", "ann"],
        metadata=experiment.feedback()[0]["metadata"],
    )
    found = await listed(sink)
    assert {key: held.value for key, held in found.items()} == {ours.id: 4, f"mlflow:{theirs}": 1}


async def test_a_listing_has_each_score_once_though_traces_come_and_go(mlflow, experiment, sink):
    traces = [os.urandom(16).hex() for _ in range(320)]
    experiment.export(*traces[:60], seconds=3000)
    experiment.export(*traces[60:], seconds=2000)  # more than two pages in one millisecond
    await sink.record(scores := [score(trace_id=trace) for trace in traces[::4]])
    found = []
    async for held in sink.read_scores():
        found.append(held.id)
        if len(found) == 16:
            doomed = {
                "experiment_id": experiment.id,
                "request_ids": [f"tr-{t}" for t in traces[:60]],
            }
            mlflow.post("/api/2.0/mlflow/traces/delete-traces", doomed)
            experiment.export(seconds=4000)
    assert sorted(found) == sorted(sent.id for sent in scores)


async def test_the_experiment_is_the_named_one_or_else_any(mlflow, experiment, monkeypatch):
    experiment.export(session_id=(session := os.urandom(4).hex()))
    sent = score(trace_id=None, session_id=session)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url)
    async with get_sink("mlflow") as anywhere:
        await anywhere.record([sent])
        assert sent.id in await listed(anywhere)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "0")
    async with (
        get_sink("mlflow") as default,
        get_sink("mlflow", experiment_id=experiment.id) as own,
    ):
        assert (await listed(default), await listed(own)) == ({}, {sent.id: sent})
    for name, cause in [("absent", "no experiment 'absent'"), (experiment.name, "only the name")]:
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
        async with get_sink("mlflow") as lost:
            with pytest.raises(SinkUnavailable, match=cause):
                await listed(lost)


async def test_the_config_store(experiment):
    configs = [
        ScoreConfig("r.stars", "r", "stars", "NUMERIC", "How good", 0, 5),
        ScoreConfig("r.cost", "r", "cost", "NUMERIC", minimum=0),
        ScoreConfig("r.solved", "r", "solved", "BOOLEAN"),
        ScoreConfig("r.tone", "r", "tone", "CATEGORICAL", categories=("warm", "kühl")),
        *(ScoreConfig(f"r.note{n}", "r", f"note{n}", "TEXT") for n in range(100)),
    ]
    async with get_config_store("mlflow", **experiment.options) as store:
        await check_score_config_store(store)
        for config in [*configs, configs[0]]:
            await store.create(config)
        await store.create(ScoreConfig("r.long", "r", "long", "TEXT", "word " * 300))
        categories = tuple("abcdefghijk")
        with pytest.raises(InvalidValue, match=r"r\.many.*10"):
            await store.create(
                ScoreConfig("r.many", "r", "many", "CATEGORICAL", categories=categories)
            )
        assert set(configs) <= set(await store.configs())


async def test_as_stored_is_what_comes_back(experiment, sink):
    odd = [
        {"value": 1 / 3, "explanation": "\0", "session_id": "beside the trace"},
        {"value": " a\0b ", "data_type": "TEXT", "explanation": " c\0d ", "name": " e\0f "},
        {"value": "", "data_type": "CATEGORICAL", "source": {"actor": "g\0h", "email": ""}},
    ]
    trace = experiment.export()
    await sink.record(sent := [score(trace_id=trace, **fields) for fields in odd])
    assert await listed(sink) == {each.id: sink.as_stored(each) for each in sent}


async def test_each_experiment_is_a_destination(mlflow, experiment, sink):
    first = await sink.destination()
    assert re.fullmatch(rf"{mlflow.url}, experiment {experiment.id} made at \d{{13}}", first)
