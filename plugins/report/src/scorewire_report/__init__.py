"""Can this judge be trusted? `scorewire report`, and `report()` for programs and notebooks."""

from collections.abc import Collection, Mapping
from typing import Any

import click

from scorewire import Workspace, hookimpl
from scorewire_report.result import Report

__all__ = ["Report", "report"]


def report(
    workspace: Workspace,
    *,
    pair: Mapping[str, str | Collection[str]] | None = None,
    names: Collection[str] = (),
    trace_url: str | None = None,
    **where: Any,
) -> Report:
    """Compare each judge with people, on the standing scores that match `where`.

    `actor` narrows only the people, and `evaluator` and `version` only the judges. `pair` maps a
    name that people use to the judges' name for it, and `names` keeps only those scores.
    `trace_url` is a link with `{trace_id}`, `{span_id}` or `{session_id}` in it.
    """
    # SciPy and Polars take a second to import, which `--help` and `plugins --check` are spared.
    from scorewire_report.analysis import analyse
    from scorewire_report.links import TraceLinks
    from scorewire_report.selection import Selection

    return Report(analyse(workspace, Selection(where, pair or {}, names), TraceLinks(trace_url)))


@hookimpl
def scorewire_command() -> click.Command:
    from scorewire_report.command import report_command

    return report_command
