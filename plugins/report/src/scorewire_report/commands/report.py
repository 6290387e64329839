"""`scorewire report`."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from scorewire.cli import counted, filter_options, json_option, print_table, say, workspace_options
from scorewire_report import Report, report, wording
from scorewire_report.commands.common import file_option, finish, opened, page_options
from scorewire_report.data import Data, compared_scores
from scorewire_report.gates import short_of_kappa

_HEADERS = ("Score", "Judge", "Pairs", "Agree", "Beyond chance (95%)", "People's alpha", "Verdict")
_SHORT_NAMES = {"kappa": "kappa", "weighted_kappa": "w. kappa", "concordance": "concordance"}


def _kappa(_: click.Context, __: click.Parameter, least: float | None) -> float | None:
    if least is not None and math.isnan(least):
        raise click.BadParameter("give a number from -1 to 1")
    return least


@click.command()
@page_options
@file_option("--disagreements", ".jsonl", help="Write every item on which they differ.")
@click.option(
    "--min-kappa",
    type=click.FloatRange(-1, 1),
    metavar="X",
    callback=_kappa,
    help="Exit 1 unless each judge's newest version is shown to reach this.",
)
@filter_options
@workspace_options
@json_option
def report_command(
    output: Path | None,
    min_kappa: float | None,
    where: dict[str, Any],
    url: str,
    workspace_id: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Tell whether each judge agrees with people.

    --actor narrows only the people, and --evaluator and --version only the judges.
    """
    with opened(url, workspace_id) as workspace:
        result = report(workspace, **options, **where)
    failures = [] if min_kappa is None else short_of_kappa(result, min_kappa)
    finish(result, _print_summary, failures, output, as_json)


def _print_summary(result: Report) -> None:
    scores = compared_scores(result)
    if scores:
        print_table(_HEADERS, (row for score in scores for row in _rows(score)))
    else:
        say("There is no score to compare. Check the workspace and the filters.")
    for score in scores:
        for one in score["comparisons"]:
            old, new = (wording.short(one[which] or "no version") for which in ("old", "new"))
            versions = f"{wording.short(one['evaluator'])} {new} against {old}"
            if one["items"]:
                say(f"{wording.title(score)}: {versions}: {one['verdict']}")
    judges = [judge for score in scores for judge in score["judges"]]
    unpaired: Counter[tuple[str, str]] = Counter()
    for left in (left for judge in judges for left in judge["unpaired"]):
        unpaired[left["side"], left["reason"]] += left["ratings"]
    for (side, reason), count in unpaired.most_common():
        whose = (
            "people's ratings, counted for each judge" if side == "people" else "the judges' scores"
        )
        say(f"Not paired: {count:,} of {whose}: {reason}.")
    if result["unattributed"]:
        say(f"Left out {counted(result['unattributed'], 'score')} with no actor or evaluator.")
    verdicts = {judge["verdict"] for judge in judges}
    if "no fair sample" in verdicts:
        say("No fair sample: the rated items are not typical of the judged ones.")
        say("If nothing but a judge's values chose them, give --chosen-by-judge.")
    if verdicts & {"no people", "no fair sample"}:
        say("Draw items to rate with scorewire sample. To compare prompts, use scorewire compare.")


def _rows(score: Data) -> Iterator[list[str | int]]:
    people = score["people"]
    alpha = wording.shown_alpha(people)
    among_people = "-" if alpha is None else wording.decimal(alpha)
    if not score["judges"]:
        yield [wording.title(score), "-", 0, "-", "-", among_people, "no judge"]
    for judge in score["judges"]:
        name, figure = judge["headline"], "-"
        if judge[name] is not None:
            shown = wording.with_interval(judge[name], judge["intervals"].get(name))
            figure = f"{_SHORT_NAMES[name]} {shown}"
        yield [
            wording.title(score),
            wording.judge_name(judge),
            judge["pairs"],
            "-" if judge["agreement"] is None else wording.percent(judge["agreement"]),
            figure,
            among_people,
            judge["verdict"],
        ]
