import math
from dataclasses import dataclass, replace

import pytest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, EvaluationReason, Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter

from scorewire_pydantic_evals import report_scores
from tests.support.samples import SPAN, TRACE


@dataclass
class Gives(Evaluator):
    output: object

    def evaluate(self, ctx):
        return self.output

    def get_evaluator_version(self):
        return "v2"


def shout(text):
    return text.upper()


async def run(*evaluators, cases=None, dataset="words", **options):
    cases = cases or [Case(name="hi", inputs="hi", expected_output="HI")]
    dataset = Dataset(name=dataset, cases=cases, evaluators=evaluators)
    return await dataset.evaluate(shout, progress=False, **options)


def ids_of(report, **options):
    return {score.id for score in report_scores(report, **options)}


async def test_each_kind_of_result_gives_its_kind_of_score():
    output = {"ok": False, "a b/c": EvaluationReason(0, "why " * 500), "tone": "x" * 600, "no": ""}
    report = await run(Gives(output))
    scores = report_scores(report, session_id="run-1")
    assert [(s.name, s.data_type, s.value, s.explanation) for s in scores] == [
        ("ok", "BOOLEAN", False, None),
        ("a b/c", "NUMERIC", 0, "why " * 500),
        ("tone", "CATEGORICAL", "x" * 500, None),
    ]
    assert {(s.evaluator, s.version, s.subject, s.session_id) for s in scores} == {
        ("Gives", "v2", "hi", "run-1")
    }
    assert scores[0].source == {"dataset": "words", "experiment": "shout"}
    saved = EvaluationReportAdapter.validate_json(EvaluationReportAdapter.dump_json(report))
    assert report_scores(saved, session_id="run-1") == scores


async def test_no_result_takes_anothers_id():
    cases = [Case(inputs="a", expected_output="A"), Case(inputs="b", expected_output="b")]
    report = await run(EqualsExpected(), EqualsExpected(), cases=cases, repeat=2)
    scores = report_scores(report, session_id="s")
    assert len({score.id for score in scores}) == 8
    assert {score.name for score in scores} == {"EqualsExpected", "EqualsExpected_2"}
    assert {s.subject for s in scores if not s.value} == {"Case 2 [1/2]", "Case 2 [2/2]"}


async def test_only_the_same_run_on_the_same_target_replaces():
    first = ids_of(await run(Gives(1)), session_id="s")
    assert first == ids_of(await run(Gives(2)), session_id="s")
    assert first == {"f6e61600-2d3d-5d57-b8f8-cd37b5462a06"}  # backends keep it
    others = [
        ids_of(await run(Gives(1)), session_id="t"),
        ids_of(await run(Gives(1))),
        ids_of(await run(Gives(1), name="whisper"), session_id="s"),
        ids_of(await run(Gives(1), dataset="phrases"), session_id="s"),
    ]
    assert len(first.union(*others)) == 5


async def test_a_case_with_a_trace_is_scored_on_its_span():
    report = await run(Gives(1))
    report.cases[0] = replace(report.cases[0], trace_id=TRACE, span_id=SPAN)
    [score] = report_scores(report, session_id="s")
    assert (score.trace_id, score.span_id, score.session_id) == (TRACE, SPAN, None)


@pytest.mark.parametrize("output", [math.nan, math.inf, None])
async def test_a_failure_is_a_warning_and_never_a_score(caplog, output):
    cases = [Case(name="fine", inputs="a"), Case(name="broken", inputs=1)]
    report = await run(Gives(output), Gives({"kept": 1}), cases=cases)
    assert [(s.subject, s.name) for s in report_scores(report)] == [("fine", "kept")]
    assert "'broken'" in caplog.text
    assert "'Gives'" in caplog.text


async def test_nan_in_an_edited_report_is_no_score(caplog):
    report = await run(Gives(1))
    report.cases[0].scores["Gives"].value = math.nan
    assert report_scores(report) == []
    assert "its value is nan" in caplog.text
