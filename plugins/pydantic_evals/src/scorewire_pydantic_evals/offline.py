"""The scores of a finished run."""

from typing import Any

from pydantic_evals.reporting import EvaluationReport

from scorewire import Score
from scorewire_pydantic_evals.results import result_scores, warn_of_failures


def report_scores(
    report: EvaluationReport[Any, Any, Any], *, session_id: str | None = None
) -> list[Score]:
    """A score for each assertion, score and label, with its case's name as the subject.

    `session_id` is the target of cases that have no trace. The same run on the same target gives
    the same ids again, so that its scores replace the old ones.
    """
    run = {"dataset": report.dataset_name, "experiment": report.name}
    source = {key: text for key, text in run.items() if text}
    scores = []
    for case in report.cases:
        target = {"trace_id": case.trace_id, "span_id": case.span_id}
        if not case.trace_id:
            target = {"session_id": None if session_id is None else str(session_id)}
        # Unlike the results' own names, these keys differ for an evaluator that is used twice.
        results: dict[str, Any] = {**case.assertions, **case.scores, **case.labels}
        about = [*run.values(), *target.values(), case.name]
        scores += result_scores(results, about, subject=case.name, source=source, **target)
    warn_of_failures("cases", (case.name for case in report.failures))
    warn_of_failures(
        "evaluations", (failed.name for case in report.cases for failed in case.evaluator_failures)
    )
    return scores
