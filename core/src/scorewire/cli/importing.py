"""`scorewire import`."""

import gc
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, get_args

import click
from click.core import ParameterSource

from scorewire.cli.import_options import table_options
from scorewire.cli.import_results import advice_for, import_results
from scorewire.cli.options import json_option, plugin_options, types_option, workspace_options
from scorewire.cli.output import Failure, counted, print_json, progress_bar, say, warn
from scorewire.cli.types import load_type
from scorewire.errors import InvalidValue
from scorewire.plugins.selection import open_workspace
from scorewire.tables.importing import Checked, Checker, Stored, store
from scorewire.tables.options import ImportOptions
from scorewire.tables.rows import Problem
from scorewire.tables.spool import Spool, temporary_spool
from scorewire.workspace.editing import Effect

_PROBLEMS_LISTED = 100
_DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}
_OPENING = 65_536


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--from", "tool", metavar="TOOL", help="The file is this tool's saved results.")
@plugin_options
@types_option
@table_options
@workspace_options
@json_option
@click.pass_context
def import_(
    context: click.Context,
    /,
    file: BinaryIO,
    tool: str | None,
    options: dict[str, str],
    url: str,
    workspace_id: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Store a table's rows as feedback or verdicts, or a tool's saved results as scores.

    A table is CSV, TSV, JSON, JSON Lines, .xlsx or Parquet. Its columns are the fields of --type,
    and actor, trace_id, span_id, session_id, key and timestamp. With --from promptfoo, deepeval,
    inspect or label-studio, no type is needed.

    The whole file is checked first. Importing it again adds nothing, and importing a corrected
    file edits.
    """
    context.with_resource(_collecting_rarely())
    if tool is not None:
        for option in context.command.params:
            source = context.get_parameter_source(str(option.name))
            if option.name in settings and source is ParameterSource.COMMANDLINE:
                raise click.UsageError(f"--from reads the whole file; leave out {option.opts[0]}")
        import_results(file, tool, options, url, workspace_id, as_json=as_json)
        return
    if options:
        raise click.UsageError("--option is for the reader that --from names")
    buffered = io.BufferedReader(file, _OPENING)  # type: ignore[type-var]
    advice = advice_for(buffered.peek())
    if settings["type_name"] is None:
        raise click.UsageError(
            advice or "give --type NAME for a table, or --from TOOL for a tool's saved results"
        )
    if advice and not settings["jq"]:
        warn(f"Note: {advice}.")
    _import_table(buffered, url, workspace_id, as_json=as_json, **settings)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A batch is thousands of live objects with no cycles, which Python would search often."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _import_table(
    file: BinaryIO,
    url: str,
    workspace_id: str,
    *,
    as_json: bool,
    type_name: str,
    type_sources: tuple[str, ...],
    evaluator: str | None,
    version: str | None,
    skip_invalid: bool,
    na: tuple[str, ...],
    decimal: str | None,
    **settings: Any,
) -> None:
    if (evaluator, version) != (None, None) and not (evaluator and version):
        raise click.UsageError("give both --evaluator NAME and --version V")
    if evaluator and settings["actor"] is not None:
        raise click.UsageError("a verdict has no actor; give either --evaluator or --actor")
    options = ImportOptions(
        feedback_type=load_type(type_name, type_sources, any_model=bool(evaluator)),
        workspace_id=workspace_id,
        evaluator=(evaluator, version) if evaluator and version else None,
        missing=frozenset(map(str.strip, na)),
        decimal_mark=_DECIMAL_MARKS[decimal],
        **settings,
    )
    stored = None
    problems = _Problems(print_all=skip_invalid)
    with temporary_spool() as spool:
        checked = _check(file, options, spool, problems)
        if skip_invalid or not checked.invalid:
            with (
                open_workspace(url, workspace_id=workspace_id) as workspace,
                progress_bar("Storing", "judgements", spool.count_current()) as advance,
            ):
                problems.print_all = True
                stored = store(spool, workspace, partial(problems.add, unit=checked.unit), advance)
            checked.invalid += stored.refused_rows
    if as_json:
        print_json(_summary(checked, stored or Stored(), problems.listed))
    elif stored:
        _say_summary(checked, stored, are_verdicts=bool(evaluator))
    if stored is None:
        raise Failure(
            f"nothing was stored, because {checked.invalid:,} of {counted(checked.rows, 'row')} "
            "cannot be read; correct the file, or store the rest with --skip-invalid"
        )
    if checked.invalid:
        raise click.exceptions.Exit(1)


class _Problems:
    def __init__(self, *, print_all: bool) -> None:
        self.print_all = print_all
        self.listed: list[Problem] = []

    def add(self, problem: Problem, unit: str) -> None:
        is_listed = len(self.listed) < _PROBLEMS_LISTED
        if is_listed:
            self.listed.append(problem)
        if is_listed or self.print_all:
            column = f", column {problem.column}" if problem.column else ""
            warn(f"{unit} {problem.line}{column}: {problem.cause}")


def _check(file: BinaryIO, options: ImportOptions, spool: Spool, problems: _Problems) -> Checked:
    try:
        checker = Checker(options, spool, problems.add)
    except InvalidValue as error:
        raise click.BadParameter(str(error), param_hint="--column") from None
    size = None
    if file.seekable():
        size = file.seek(0, io.SEEK_END) / 1000
        file.seek(0)
    with progress_bar("Checking", "kB", size) as advance:
        checked = checker.check(file, lambda: advance(file.tell() / 1000 if size else 0))
    if checked.unused_columns:
        warn(f"Ignored columns: {', '.join(checked.unused_columns)}")
    for note in checked.notes:
        warn(note)
    return checked


def _summary(checked: Checked, stored: Stored, problems: list[Problem]) -> dict[str, object]:
    return {
        "rows": checked.rows,
        "pieces": stored.judgements,
        "scores": stored.scores,
        **{effect: stored.effects[effect] for effect in get_args(Effect)},
        "removed_scores": stored.removed_scores,
        "kept_times": stored.kept_times,
        "superseded": checked.superseded,
        "unrated": checked.unrated,
        "invalid": checked.invalid,
        "ignored_columns": checked.unused_columns,
        "notes": list(checked.notes),
        "problems": [problem._asdict() for problem in problems],
    }


def _say_summary(checked: Checked, stored: Stored, *, are_verdicts: bool) -> None:
    effects = stored.effects
    kind = "verdict" if are_verdicts else "feedback response"
    say(
        f"Imported {counted(stored.judgements, kind)} with "
        f"{counted(stored.scores, 'score')}: {effects['new']:,} new, {effects['edited']:,} edited, "
        f"{effects['unchanged']:,} unchanged."
    )
    if checked.first_superseded:
        line, later_line = checked.first_superseded
        say(
            f"{counted(checked.superseded, 'row')} superseded by a later row for the same "
            f"{kind}, such as {checked.unit} {line} by {checked.unit} {later_line}. "
            "If they are about different things, remove them and import again with "
            "--column key=HEADER."
        )
    for number, noun, fate in (
        (stored.removed_scores, "earlier score", "removed, where the file has no value"),
        (stored.kept_times, "time", f"ignored: a {kind} keeps the time that it was first given"),
        (effects["left_withdrawn"], kind, "left out, as withdrawn, removed or erased earlier"),
        (effects["outdated"], kind, "left out, since what is stored is later"),
        (checked.unrated, "row", "not rated yet"),
        (checked.invalid, "invalid row", "skipped"),
    ):
        if number:
            say(f"{counted(number, noun)} {fate}.")
