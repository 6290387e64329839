"""`scorewire import`."""

import io
import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any, BinaryIO, get_args
from zoneinfo import ZoneInfo

import click

from scorewire.cli.options import json_option, parse_pairs, types_option, workspace_options
from scorewire.cli.output import Failure, counted, print_json, progress_bar, say, warn
from scorewire.cli.types import load_type
from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_source
from scorewire.plugins.selection import open_workspace
from scorewire.tables.importing import Checked, Checker, Stored, store
from scorewire.tables.options import ImportOptions
from scorewire.tables.rows import Problem
from scorewire.tables.spool import Spool, temporary_spool
from scorewire.tables.times import UNIX_FORMATS
from scorewire.workspace.drafts import RESERVED_SOURCE_KEYS
from scorewire.workspace.editing import Effect

_PROBLEMS_LISTED = 100
_DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


def _zone(_: click.Context, __: click.Parameter, name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if name.upper() == "UTC":
        return UTC
    with suppress(ValueError):
        return datetime.strptime(name, "%z").tzinfo
    with suppress(ValueError, LookupError, OSError):
        return ZoneInfo(name)
    raise click.BadParameter(f"{name!r} is unknown; write UTC, +02:00 or a name like Europe/Berlin")


def _encoding(_: click.Context, __: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is unknown; try utf-8, cp1252 or utf-16") from None
    return name


def _date_format(_: click.Context, __: click.Parameter, pattern: str | None) -> str | None:
    if pattern is None or pattern in UNIX_FORMATS:
        return pattern
    with suppress(ValueError, re.error):
        sample = datetime(2001, 2, 3, tzinfo=UTC)
        if datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date():  # noqa: DTZ007
            return pattern
    raise click.BadParameter(
        "write unix, unix-ms, or a strptime pattern with day, month and year, such as %d/%m/%Y"
    )


def _renamed(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[str]]:
    renamed: dict[str, list[str]] = {}
    for pair in pairs:
        [(name, header)] = parse_pairs(context, option, (pair,)).items()
        renamed.setdefault(name, []).append(header)
    return renamed


def _sources(
    context: click.Context, option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    try:
        return dict(checked_source(parse_pairs(context, option, pairs), RESERVED_SOURCE_KEYS))
    except InvalidValue as error:
        raise click.BadParameter(str(error)) from None


def _long(_: click.Context, option: click.Parameter, pair: str | None) -> tuple[str, str] | None:
    if pair is None:
        return None
    fields, _equals, values = map(str.strip, pair.partition("="))
    if not (fields and values) or fields == values:
        raise click.BadParameter(f"write it as {option.metavar}")
    return fields, values


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--type", "type_name", required=True, metavar="NAME", help="The rows' feedback type.")
@types_option
@click.option(
    "--column",
    "renamed",
    multiple=True,
    metavar="NAME=HEADER",
    callback=_renamed,
    help="Read the column NAME from the file's HEADER. Repeatable; several for key are joined.",
)
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="NAME=HEADER",
    callback=_sources,
    help="Keep the file's HEADER as NAME in the scores' source. Repeatable.",
)
@click.option("--actor", metavar="NAME", help="Stands in for a missing actor column.")
@click.option("--evaluator", metavar="NAME", help="The rows are this evaluator's verdicts.")
@click.option("--version", metavar="V", help="The evaluator's version.")
@click.option(
    "--long",
    callback=_long,
    metavar="FIELD_COLUMN=VALUE_COLUMN",
    help="Each row holds one field: its name, and its value.",
)
@click.option("--skip-invalid", is_flag=True, help="Store the good rows even if some are bad.")
@click.option("--na", multiple=True, metavar="TEXT", help="Stands for an empty cell. Repeatable.")
@click.option(
    "--date-format", callback=_date_format, metavar="PATTERN", help="%d/%m/%Y, unix, unix-ms, ..."
)
@click.option("--timezone", "zone", callback=_zone, metavar="ZONE", help="For times without one.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Settles 1.234 and 1,234.")
@click.option(
    "--quoting",
    type=click.Choice(["csv", "none"]),
    help="Whether quotes enclose cells, or are only text.",
)
@click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.")
@click.option(
    "--encoding", default="utf-8", callback=_encoding, metavar="NAME", help="If not UTF-8."
)
@workspace_options
@json_option
def import_(
    file: BinaryIO,
    type_name: str,
    type_sources: tuple[str, ...],
    evaluator: str | None,
    version: str | None,
    skip_invalid: bool,
    na: tuple[str, ...],
    decimal: str | None,
    url: str,
    workspace_id: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Store the rows of a CSV, TSV, JSON, JSON Lines or .xlsx file as feedback or verdicts.

    The columns are the type's fields and actor, trace_id, span_id, session_id, key and
    timestamp. The whole file is checked first. Importing it again adds nothing, and importing a
    corrected file edits.
    """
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
                progress_bar("Storing", "pieces", checked.pieces) as advance,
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
        "pieces": stored.pieces,
        "scores": stored.scores,
        **{effect: stored.effects[effect] for effect in get_args(Effect)},
        "removed_scores": stored.removed_scores,
        "kept_times": stored.kept_times,
        "superseded": checked.superseded,
        "invalid": checked.invalid,
        "ignored_columns": checked.unused_columns,
        "notes": list(checked.notes),
        "problems": [problem._asdict() for problem in problems],
    }


def _say_summary(checked: Checked, stored: Stored, *, are_verdicts: bool) -> None:
    effects = stored.effects
    pieces = f"{counted(stored.pieces, 'piece')} of feedback"
    say(
        f"Imported {counted(stored.pieces, 'verdict') if are_verdicts else pieces} with "
        f"{counted(stored.scores, 'score')}: {effects['new']:,} new, {effects['edited']:,} edited, "
        f"{effects['unchanged']:,} unchanged."
    )
    if checked.first_superseded:
        line, later_line = checked.first_superseded
        say(
            f"{counted(checked.superseded, 'row')} superseded by a later row for the same piece, "
            f"such as {checked.unit} {line} by {checked.unit} {later_line}. If they are about "
            "different things, remove them and import again with --column key=HEADER."
        )
    for number, noun, fate in (
        (stored.removed_scores, "earlier score", "removed, where the file has no value"),
        (stored.kept_times, "time", "ignored: a piece keeps the time that it was first given"),
        (effects["left_withdrawn"], "piece", "left withdrawn"),
        (checked.invalid, "invalid row", "skipped"),
    ):
        if number:
            say(f"{counted(number, noun)} {fate}.")
