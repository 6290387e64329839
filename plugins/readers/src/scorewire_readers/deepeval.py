"""A test run as DeepEval saves it, in .deepeval or in its results folder."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scorewire import Score, hookimpl
from scorewire_readers.documents import expecting, load
from scorewire_readers.results import (
    digest,
    distinct,
    is_number,
    refuse_options,
    report,
    score,
    source_of,
    subjects,
)

_SPANS = ("baseSpans", "agentSpans", "llmSpans", "retrieverSpans", "toolSpans")


@hookimpl
def scorewire_reader(path: Path, options: Mapping[str, Any]) -> Iterator[Score]:
    refuse_options(options)
    skipped = Counter[str]()
    with expecting("a test run that DeepEval saved, such as .deepeval/.latest_test_run.json"):
        saved = load(path)
        run = saved.get("testRunData", saved)
        cases = [*run["testCases"], *(run.get("conversationalTestCases") or ())]
        # A run has no id, and its identifier may be every night's.
        run_id = digest([run.get("runDuration"), [list(_metrics(case)) for case in cases]])
        shared = {
            "session_id": run.get("identifier") or f"deepeval-{run_id}",
            "source": source_of({"run": run_id} | (run.get("hyperparameters") or {}), "setting_"),
        }
        named = subjects((c.get("name"), c.get("input") or c.get("scenario")) for c in cases)
        for position, (case, subject) in enumerate(zip(cases, named, strict=True)):
            for name, value, parts in _results(case, skipped):
                about = ["deepeval", shared["session_id"], run_id, position]
                yield score(about, name, value, subject=subject, **shared, **parts)
    report(skipped)


def _results(case: Any, skipped: Counter[str]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    taken, is_whole = {"success"}, True
    for label, metric in _metrics(case):
        name = distinct(label, taken)
        if (
            metric.get("error")
            or metric.get("score") is None
            or not is_number(float(metric["score"]))
        ):
            skipped["metrics that are errors"] += 1  # DeepEval marks these as failed
            is_whole = False
            continue
        parts = {
            "evaluator": metric["name"],
            "version": metric.get("evaluationModel"),
            "explanation": metric.get("reason"),
        }
        yield name, float(metric["score"]), parts
        if isinstance(metric.get("success"), bool):
            yield distinct(f"{name}.passed", taken), metric["success"], parts
    if len(taken) == 1:
        skipped["test cases without a metric"] += 1
    elif is_whole and isinstance(case.get("success"), bool):
        yield "success", case["success"], {"evaluator": "deepeval"}


def _metrics(case: Any) -> Iterator[tuple[str, Any]]:
    """Each metric of the case, or of a part of it, with its score's name."""
    trace = case.get("trace") or {}
    for metric in case.get("metricsData") or trace.get("metricsData") or ():
        yield metric["name"], metric
    for span in (span for kind in _SPANS for span in trace.get(kind) or ()):
        for metric in span.get("metricsData") or ():
            yield f"{span.get('name')}.{metric['name']}", metric
    for turn in case.get("turns") or case.get("testCases") or ():
        for metric in turn.get("metricsData") or ():
            yield f"turn.{metric['name']}", metric
