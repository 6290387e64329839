"""`scorewire report`."""

import gc
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from scorewire import open_workspace
from scorewire.cli import (
    counted,
    filter_options,
    json_option,
    print_json,
    print_table,
    say,
    warn,
    workspace_options,
)
from scorewire_report import Report, report
from scorewire_report.result import Data, compared_scores
from scorewire_report.wording import alpha_level, decimal, judge_name, percent, with_interval

_HEADERS = ("Score", "Judge", "Pairs", "Agree", "Beyond chance (95%)", "People's alpha", "Verdict")
_SHORT_NAMES = {"kappa": "kappa", "weighted_kappa": "w. kappa", "pearson": "Pearson"}


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    pairs = defaultdict(list)
    for text in given:
        peoples, _equals, judges = (part.strip() for part in text.partition("="))
        if not (peoples and judges):
            raise click.BadParameter("write it as PEOPLES_NAME=JUDGES_NAME")
        pairs[peoples].append(judges)
    return pairs


def _page(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    # The suffix also keeps a slip from overwriting the workspace or a file of ratings.
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the page is HTML, so give a name that ends in .html")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}; create it first")
    return path


def _kappa(_: click.Context, __: click.Parameter, least: float | None) -> float | None:
    if least is not None and math.isnan(least):
        raise click.BadParameter("give a number from -1 to 1")
    return least


@click.command()
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.html",
    callback=_page,
    help="Also write the whole report as one page.",
)
@click.option(
    "--pair",
    multiple=True,
    metavar="PEOPLES_NAME=JUDGES_NAME",
    callback=_pairs,
    help="Pair scores of different names. Repeatable.",
)
@click.option("--score", "names", multiple=True, metavar="NAME", help="Only this one. Repeatable.")
@click.option(
    "--trace-url",
    metavar="TEMPLATE",
    help="Link each item, as in https://example.com/traces/{trace_id}.",
)
@click.option(
    "--min-kappa",
    type=click.FloatRange(-1, 1),
    metavar="X",
    callback=_kappa,
    help="Exit 1 if a judge's kappa is lower, or undefined.",
)
@filter_options
@workspace_options
@json_option
def report_command(
    output: Path | None,
    pair: dict[str, list[str]],
    names: tuple[str, ...],
    trace_url: str | None,
    min_kappa: float | None,
    where: dict[str, Any],
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Tell whether each judge agrees with people.

    --actor narrows only the people, and --evaluator and --version only the judges.
    """
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace, _no_gc():
        result = report(workspace, pair=pair, names=names, trace_url=trace_url, **where)
    if output:
        output.write_text(result.to_html(), encoding="utf-8")
    if as_json:
        print_json(result)
    else:
        _print_summary(result)
        if output:
            say(f"Wrote {output}.")
    if min_kappa is not None and (shortfalls := list(_shortfalls(result, min_kappa))):
        for shortfall in shortfalls:
            warn(shortfall)
        raise click.exceptions.Exit(1)


@contextmanager
def _no_gc() -> Iterator[None]:
    """Scores hold no cycles, and looking for some takes a seventh of a large report's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _print_summary(result: Report) -> None:
    scores = compared_scores(result)
    if scores:
        print_table(_HEADERS, (row for score in scores for row in _rows(score)))
    else:
        say("There is no score to compare. Check the workspace and the filters.")
    for score in scores:
        for comparison in score["comparisons"]:
            versions = f"{comparison['evaluator']} {comparison['new']} against {comparison['old']}"
            say(f"{_title(score)}: {versions}: {comparison['verdict']}")
    unpaired: Counter[tuple[str, str]] = Counter()
    for left in (left for score in scores for j in score["judges"] for left in j["unpaired"]):
        unpaired[left["side"], left["reason"]] += left["ratings"]
    for (side, reason), count in unpaired.most_common():
        whose = (
            "people's ratings, counted for each judge" if side == "people" else "the judges' scores"
        )
        say(f"Not paired: {count:,} of {whose}: {reason}.")
    if result["unattributed"]:
        say(f"Left out {counted(result['unattributed'], 'score')} with no actor or evaluator.")


def _rows(score: Data) -> Iterator[list[str | int]]:
    people = score["people"]
    alpha = people["alpha"][alpha_level(people)]
    among_people = "-" if alpha is None else decimal(alpha)
    if not score["judges"]:
        yield [_title(score), "-", 0, "-", "-", among_people, "no judge"]
    for judge in score["judges"]:
        name, figure = judge["headline"], "-"
        if judge[name] is not None:
            figure = (
                f"{_SHORT_NAMES[name]} {with_interval(judge[name], judge['intervals'].get(name))}"
            )
        yield [
            _title(score),
            judge_name(judge),
            judge["pairs"],
            "-" if judge["agreement"] is None else percent(judge["agreement"]),
            figure,
            among_people,
            judge["verdict"],
        ]


def _shortfalls(result: Report, least: float) -> Iterator[str]:
    judged = [(score, judge) for score in compared_scores(result) for judge in score["judges"]]
    if not judged:
        yield "No judge has given a score that could be compared, so kappa is undefined."
    for score, judge in judged:
        start = f"{_title(score)}: the kappa of {judge_name(judge)} is"
        if judge["kappa"] is None:
            yield f"{start} undefined: {_why_no_kappa(judge)}."
        elif judge["kappa"] < least - 1e-12:  # a rounding error must not fail an exact tie
            yield f"{start} {judge['kappa']:.4f}, below {least:g}."


def _why_no_kappa(judge: Data) -> str:
    if not judge["pairs"]:
        return "no person rated an item that it judged"
    if judge["scale"] == "numbers":
        return "it does not apply to fractions; choose the other scores with --score"
    return str(judge["undefined"]["kappa"])


def _title(score: Data) -> str:
    return f"{score['name']} ({score['data_type']})" if score["other_types"] else str(score["name"])
