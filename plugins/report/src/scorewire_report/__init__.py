"""Can this judge be trusted, and did my change help? `report`, `compare` and `sample`."""

# NumPy, SciPy and Polars take a second to import. Each function imports what it needs, which
# spares `--help` and `plugins --check`.

import math
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click

from scorewire import InvalidValue, Workspace, hookimpl
from scorewire_report.result import Comparison, Report

__all__ = ["Comparison", "Report", "compare", "report", "sample"]


def report(
    workspace: Workspace,
    *,
    pair: Mapping[str, str | Collection[str]] | None = None,
    names: Collection[str] = (),
    trace_url: str | None = None,
    items: str | os.PathLike[str] | None = None,
    disagreements: str | os.PathLike[str] | None = None,
    chosen_by_judge: bool = False,
    **where: Any,
) -> Report:
    """Compare each judge with people, on the current scores that match `where`.

    `actor` narrows only the people, and `evaluator` and `version` only the judges. `pair` maps a
    name that people use to the judges' name for it, and `names` keeps only those scores.
    `trace_url` is a link with `{trace_id}`, `{span_id}` or `{session_id}` in it. `items` is a table
    whose cells are shown beside each item, and `disagreements` a JSON Lines file to write them all
    to. `chosen_by_judge` declares that only a judge's values decided which items were rated.
    """
    from scorewire_report.analysis import Analysis
    from scorewire_report.items import Items, ItemTable, TraceLinks
    from scorewire_report.labels import draws_in
    from scorewire_report.selection import selected

    links, table = TraceLinks(trace_url), ItemTable(items)
    if items and disagreements and Path(items).resolve() == Path(disagreements).resolve():
        raise InvalidValue("the disagreements would overwrite the items; give them another file")
    with (
        selected(workspace, _with_names(where, names), pair) as selection,
        TemporaryFile("w+", encoding="utf-8") as lines,
    ):
        scores = Analysis(
            selection,
            Items(selection.ratings, links, table),
            draws_in(workspace, selection),
            chosen_by_judge=chosen_by_judge,
            disagreements=lines if disagreements else None,
        ).scores()
        if disagreements:  # only now, so that a failure leaves an earlier file whole
            lines.seek(0)
            with Path(disagreements).open("w", encoding="utf-8") as file:
                shutil.copyfileobj(lines, file)
    return Report(
        workspace_id=workspace.workspace_id,
        filters=selection.filters,
        scores=scores,
        unattributed=selection.ratings.unattributed,
    )


def compare(
    workspace: Workspace,
    baseline: str,
    candidate: str,
    *,
    by: str,
    margin: float | None = None,
    lower_is_better: Collection[str] = (),
    pair: Mapping[str, str | Collection[str]] | None = None,
    names: Collection[str] = (),
    trace_url: str | None = None,
    items: str | os.PathLike[str] | None = None,
    chosen_by_judge: bool = False,
    **where: Any,
) -> Comparison:
    """Compare the scores with two values of the source key `by`, or of `session_id`, by subject.

    With a `margin`, the result's `failures` says why the candidate is not shown to be within that
    much of the baseline, and is empty if it is. The other arguments are those of `report`.
    """
    from scorewire_report.comparing import Comparing, column_for
    from scorewire_report.gates import short_of_margin
    from scorewire_report.items import Items, ItemTable, TraceLinks
    from scorewire_report.labels import draws_in
    from scorewire_report.selection import selected

    if margin is not None and not 0 <= margin < math.inf:
        raise InvalidValue("the margin is how much worse the candidate may be; give 0 or more")
    groups = str(baseline), str(candidate)
    column, links, table = column_for(by, groups), TraceLinks(trace_url), ItemTable(items)
    with selected(workspace, _with_names(where, names), pair, [column]) as selection:
        found = Comparing(
            selection,
            Items(selection.ratings, links, table),
            draws_in(workspace, selection),
            column,
            groups,
            chosen_by_judge=chosen_by_judge,
        ).data([lower_is_better] if isinstance(lower_is_better, str) else lower_is_better)
    result = Comparison(
        workspace_id=workspace.workspace_id,
        filters=selection.filters,
        by=by,
        baseline=groups[0],
        candidate=groups[1],
        margin=margin,
        **found,
    )
    result["failures"] = [] if margin is None else list(short_of_margin(result, margin))
    return result


def sample(
    workspace: Workspace,
    name: str,
    *,
    count: int,
    output: str | os.PathLike[str] | None = None,
    items: str | os.PathLike[str] | None = None,
    paired: bool = False,
    seed: int | None = None,
    **where: Any,
) -> list[dict[str, str]]:
    """Draw up to `count` judged items for people to rate, and record the draw in the workspace.

    Returns the sheet's rows, and writes them to `output`, which must be a new file. Rare values
    of the judge get more than their share. With `paired`, subjects are drawn at random instead,
    each with all its outputs.
    """
    from scorewire_report import sheet
    from scorewire_report.items import Items, ItemTable, TraceLinks
    from scorewire_report.labels import draws_in, record_draw
    from scorewire_report.selection import selected

    if not 1 <= count <= sheet.MAX_COUNT:
        raise InvalidValue(f"the count must be from 1 to {sheet.MAX_COUNT:,}")
    table = ItemTable(items)
    with selected(workspace, where | {"name": name}) as selection:
        shown = Items(selection.ratings, TraceLinks(None), table)
        draws = draws_in(workspace, selection)
        series, places = sheet.drawn(selection, draws, count, paired=paired, seed=seed)
        rows = sheet.rows(selection, shown, series, places, table.columns)
    if output:
        sheet.write(output, rows)
    try:
        record_draw(workspace, series, selection.ratings.digests(places), stratified=not paired)
    except BaseException:
        if output:  # ratings of a draw that is not recorded could not be weighed
            Path(output).unlink()
        raise
    return rows


def _with_names(where: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    if names and where.get("name"):
        raise InvalidValue("give names or name, not both")
    return where | {"name": names} if names else where


@hookimpl
def scorewire_command() -> click.Command:
    from scorewire_report.commands.report import report_command

    return report_command
