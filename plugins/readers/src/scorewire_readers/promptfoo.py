"""What `promptfoo eval --output FILE` writes, as .json or .jsonl."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scorewire import Score, hookimpl
from scorewire_readers.documents import expecting, load, parse
from scorewire_readers.results import (
    digest,
    distinct,
    is_number,
    moment,
    refuse_options,
    report,
    score,
    source_of,
    subjects,
)

_ERROR = 2  # of the values of failureReason
# promptfoo writes a check that could not run as one that failed, and only its reason tells.
_BROKEN_CHECK = (
    "Custom function threw error",
    "Python code execution failed",
    "Ruby code execution failed",
    "Webhook error",
    "Moderation API error",
    "Invalid regex pattern",
    "Search rubric evaluation failed",
    "Could not extract JSON from",
    "API call error",
    "API error",
)

_Result = tuple[str, str, Any, str | None]
"""A score's name, its evaluator, its value and its explanation."""


@hookimpl
def scorewire_reader(path: Path, options: Mapping[str, Any]) -> Iterator[Score]:
    refuse_options(options)
    skipped = Counter[str]()
    with expecting("the output of promptfoo eval --output results.json"):
        run, time, rows = _load(path)
        cases = [row.get("testCase") or {"vars": row.get("vars")} for row in rows]
        named = subjects((c.get("description"), c.get("vars") or c.get("assert")) for c in cases)
        seen = Counter[tuple[str, ...]]()
        for row, subject, source in zip(rows, named, _sources(rows), strict=True):
            if row.get("failureReason") == _ERROR or not row.get("gradingResult"):
                skipped["results that are errors, or were not graded"] += 1
                continue
            seen[item := (subject, *source.values())] += 1
            for name, evaluator, value, reason in _results(row, skipped):
                yield score(
                    ["promptfoo", run, *item, row.get("testIdx", seen[item])],
                    name,
                    value,
                    evaluator=evaluator,
                    explanation=reason,
                    trace_id=row.get("traceId"),
                    session_id=run,
                    subject=subject,
                    source=source,
                    timestamp=moment(time),
                )
    report(skipped)


def _load(path: Path) -> tuple[str, str | None, list[Any]]:
    """The run's id, its time and its rows. JSON Lines has only the rows."""
    try:
        saved = load(path)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        saved = [parse(line) for line in path.read_bytes().splitlines() if line.strip()]
    if isinstance(saved, list) or "success" in saved:
        saved = {"results": saved if isinstance(saved, list) else [saved]}
    summary = saved["results"] if isinstance(saved["results"], dict) else saved
    rows = summary["results"]
    if not all("success" in row for row in rows):
        raise KeyError("success")
    run = saved.get("evalId") or f"promptfoo-{digest(sorted(map(digest, rows)))}"
    return run, summary.get("timestamp"), rows


def _sources(rows: list[Any]) -> list[dict[str, str]]:
    """Columns of promptfoo's table that have the same labels are told apart by their number."""
    labels, columns = [], defaultdict(set)
    for row in rows:
        prompt, provider = row.get("prompt") or {}, row.get("provider") or {}
        label = prompt.get("label"), provider.get("label") or provider.get("id")
        labels.append(label)
        columns[label].add(row.get("promptIdx"))
    return [
        source_of({"prompt": label[0], "provider": label[1]})
        | (source_of({"column": row.get("promptIdx")}) if len(columns[label]) > 1 else {})
        for row, label in zip(rows, labels, strict=True)
    ]


def _results(row: Any, skipped: Counter[str]) -> Iterator[_Result]:
    grading = row["gradingResult"]
    checks = grading.get("componentResults") or []  # the checks of a set are listed here too
    if _is_broken(grading):
        skipped["the overall results of tests with a check that could not run"] += 1
    else:
        yield "success", "promptfoo", bool(row["success"]), grading.get("reason")
        if is_number(row.get("score")):
            yield "score", "promptfoo", float(row["score"]), grading.get("reason")
    totals = row.get("namedScores") or {}
    uses = Counter(map(_name, checks))
    # A metric that several checks share keeps its own name for promptfoo's total.
    shared = {name for name in totals if uses[name] > 1}
    taken, spoilt = {"success", "score"}, set()
    for check in checks:
        metric = _name(check)
        name = distinct(f"{metric}.check" if metric in shared else metric, taken)
        if _is_broken(check) or not is_number(check.get("score")):
            skipped["checks that could not run"] += 1
            spoilt |= {metric, *(check.get("namedScores") or ())}
        else:
            yield name, metric, float(check["score"]), check.get("reason")
            yield (
                distinct(f"{name}.passed", taken),
                metric,
                bool(check["pass"]),
                check.get("reason"),
            )
    for metric, total in totals.items():
        if uses[metric] != 1 and metric not in spoilt and is_number(total):
            yield distinct(metric, taken), metric, float(total), None


def _name(check: Any) -> str:
    assertion = check.get("assertion") or (check.get("metadata") or {}).get("assertionSet") or {}
    return str(assertion.get("metric") or assertion.get("type") or "check")


def _is_broken(check: Any) -> bool:
    return bool(
        (check.get("metadata") or {}).get("graderError")
        or (not check.get("pass") and str(check.get("reason")).startswith(_BROKEN_CHECK))
        or any(map(_is_broken, check.get("componentResults") or ()))
    )
