"""evalr, run as a black box."""

from dataclasses import asdict

import evalr
import pytest
from evalr.online import OnlineEvaluation
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.trace import SpanContext
from pydantic import BaseModel

import scorewire
from tests.support.models import models_with_values
from tests.support.samples import SPAN, TRACE

pytestmark = pytest.mark.neighbours

COMPARED = ("id", "name", "value", "data_type", "trace_id", "span_id", "metadata")


class Quality(BaseModel):
    rating: int
    good: bool


@given(
    value=models_with_values(),
    arguments=st.sampled_from(
        [{}, {"subject": "item é"}, {"trace_id": TRACE, "span_id": SPAN}, {"type_name": "custom"}]
    ),
    trace_id=st.sampled_from([None, "a" * 32]),
    confidence=st.sampled_from([{}, {"f0": 0.25}]),
)
def test_scores_and_configs_equal_evalrs(value, arguments, trace_id, confidence):
    fields = {"value": value, "evaluator": "judge", "version": "1"}
    fields |= {"trace_id": trace_id, "confidence": confidence}
    ours, theirs = (
        [
            [getattr(score, part) for part in COMPARED]
            for score in library.scores(library.Verdict(**fields), **arguments)
        ]
        for library in (scorewire, evalr)
    )
    assert ours == theirs
    ours, theirs = (list(map(asdict, lib.score_configs(type(value)))) for lib in (scorewire, evalr))
    assert ours == theirs


@pytest.mark.parametrize("name", ["memory", "langfuse"])
async def test_evalr_syncs_configs_into_our_stores(langfuse, name):
    store = scorewire.get_config_store(name, **langfuse.options if name == "langfuse" else {})
    configs = evalr.score_configs(Quality)
    await evalr.sync_score_configs(store, configs)
    assert not await evalr.sync_score_configs(store, configs)
    assert sorted(await store.names()) == ["quality.good", "quality.rating"]


async def test_online_evaluation_records_into_our_sinks(langfuse, langfuse_sink, otlp):
    async def judge(text: str) -> Quality:
        return Quality(rating=len(text), good=True)

    memory, workspace = scorewire.get_sink("memory"), scorewire.open_workspace(":memory:")
    sinks = [memory, langfuse_sink, scorewire.get_sink("otel", endpoint=otlp.endpoint), workspace]
    evaluator = evalr.FunctionEvaluator(judge, verdict_type=Quality, name="length", version="1")
    span = SpanContext(int(TRACE, 16), int(SPAN, 16), is_remote=False)
    await OnlineEvaluation([evaluator], sinks=sinks).judge("four", key="item", span=span)
    [envelope] = await workspace.read()
    held = [
        memory.scores.values(),
        await langfuse.recorded(),
        await otlp.recorded(),
        envelope.event.scores,
    ]
    expected = {("quality.rating", 4, TRACE, "length"), ("quality.good", True, TRACE, "length")}
    for scores in held:
        assert {(s.name, s.value, s.trace_id, s.evaluator) for s in scores} == expected
        assert {score.id for score in scores} == set(memory.scores)
