"""`scorewire compare`."""

from pathlib import Path
from typing import Any

import click

from scorewire import hookimpl
from scorewire.cli import counted, filter_options, json_option, print_table, say, workspace_options
from scorewire_report import Comparison, compare, wording
from scorewire_report.commands.common import finish, opened, page_options


@click.command()
@click.argument("baseline")
@click.argument("candidate")
@click.option(
    "--by",
    required=True,
    metavar="KEY",
    help="The source key, or session_id, of which BASELINE and CANDIDATE are values.",
)
@click.option(
    "--margin",
    type=click.FloatRange(min=0),
    metavar="X",
    help="Exit 1 unless the candidate has every example, and is shown to be less than X worse.",
)
@click.option(
    "--lower-is-better", multiple=True, metavar="NAME", help="Turn this score round. Repeatable."
)
@page_options
@filter_options
@workspace_options
@json_option
def compare_command(
    output: Path | None,
    where: dict[str, Any],
    url: str,
    workspace_id: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Tell whether a change helped: compare two prompts, models or runs.

    Scores pair by subject, which is the key that they were judged under.
    """
    with opened(url, workspace_id) as workspace:
        result = compare(workspace, **options, **where)
    finish(result, _print_summary, result["failures"], output, as_json)


def _print_summary(result: Comparison) -> None:
    comparisons = result["comparisons"]
    baseline, candidate = (wording.short(result[side]) for side in ("baseline", "candidate"))
    rows = [
        [
            wording.title(one),
            wording.who(one),
            one["basis"],
            one["paired"],
            wording.level(one, "baseline"),
            wording.level(one, "candidate"),
            wording.change(one),
            one["verdict"],
        ]
        for one in comparisons
    ]
    if rows:
        headers = ("Score", "By", "Basis", "Paired", "Baseline", "Candidate", "Difference (95%)")
        print_table((*headers, "Verdict"), rows)
    else:
        say("There is no number or yes or no to compare. Check the filters.")
    for one in comparisons:
        if one["verdict"] == "no data":
            say(f"{wording.title(one)}: {one['summary']}")
        if one["paired"] and (one["only_baseline"] or one["only_candidate"]):
            say(
                f"{wording.title(one)}, {wording.who(one)}: only {baseline} has "
                f"{counted(one['only_baseline'], 'example')}, and only {candidate} has "
                f"{one['only_candidate']:,}."
            )
    if any(one["sampling"] == "untypical" for one in comparisons):
        say("What people rated is no fair sample, so it corrects no judge.")
    if any(one["basis"] == "judge" for one in comparisons):
        say("By the judge alone, which may favour one side. Check it with scorewire sample.")
    if result["categorical"]:
        say(f"Not compared, since categories have no order: {', '.join(result['categorical'])}.")


@hookimpl
def scorewire_command() -> click.Command:
    return compare_command
