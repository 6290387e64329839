"""`scorewire import`."""

import io
import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import BinaryIO, get_args
from zoneinfo import ZoneInfo

import click

from scorewire.cli.options import json_option, parse_pairs, types_option, workspace_options
from scorewire.cli.output import Failure, counted, print_json, progress_bar, say, warn
from scorewire.cli.types import find_type, load_types
from scorewire.errors import InvalidValue
from scorewire.mapping.fields import model_fields
from scorewire.plugins.selection import open_workspace
from scorewire.tables.columns import Columns
from scorewire.tables.importing import Checked, Stored, check_file, store
from scorewire.tables.rows import ImportOptions, Problem
from scorewire.tables.spool import Spool, temporary_spool
from scorewire.workspace.giving import Effect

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
    if pattern is None:
        return None
    with suppress(ValueError, re.error):
        sample = datetime(2001, 2, 3, tzinfo=UTC)
        if datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date():  # noqa: DTZ007
            return pattern
    raise click.BadParameter("write a strptime pattern with day, month and year, such as %d/%m/%Y")


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--type", "type_name", required=True, metavar="NAME", help="The rows' feedback type.")
@types_option
@click.option(
    "--column",
    "renamed",
    multiple=True,
    metavar="NAME=HEADER",
    callback=parse_pairs,
    help="Read the column NAME from the file's HEADER. Repeatable.",
)
@click.option("--actor", metavar="NAME", help="Stands in for a missing actor column.")
@click.option("--skip-invalid", is_flag=True, help="Store the good rows even if some are bad.")
@click.option("--date-format", callback=_date_format, metavar="PATTERN", help="Such as %d/%m/%Y.")
@click.option("--timezone", "zone", callback=_zone, metavar="ZONE", help="For times without one.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Settles 1.234 and 1,234.")
@click.option(
    "--encoding", default="utf-8", callback=_encoding, metavar="NAME", help="If not UTF-8."
)
@workspace_options
@json_option
def import_(
    file: BinaryIO,
    type_name: str,
    type_sources: tuple[str, ...],
    renamed: dict[str, str],
    actor: str | None,
    skip_invalid: bool,
    date_format: str | None,
    zone: tzinfo | None,
    decimal: str | None,
    encoding: str,
    url: str,
    workspace_id: str,
    as_json: bool,
) -> None:
    """Give each row of a CSV, TSV or JSON Lines file as feedback.

    The columns are the type's fields and actor, trace_id, span_id, session_id, key and
    timestamp. The whole file is checked first. Importing it again adds nothing, and importing a
    corrected file edits.
    """
    load_types(type_sources)
    options = ImportOptions(
        find_type(type_name),
        workspace_id,
        renamed,
        actor,
        _DECIMAL_MARKS[decimal],
        date_format,
        zone,
    )
    stored = None
    with temporary_spool() as spool:
        checked, problems = _check(file, encoding, options, spool, report_all=skip_invalid)
        if skip_invalid or not checked.invalid:
            with (
                open_workspace(url, workspace_id=workspace_id) as workspace,
                progress_bar("Storing", "pieces", checked.pieces) as advance,
            ):
                stored = store(spool, workspace, advance)
    if as_json:
        print_json(_summary(checked, stored or Stored(), problems))
    elif stored:
        _say_summary(checked, stored)
    if stored is None:
        raise Failure(
            f"nothing was stored, because {checked.invalid:,} of {counted(checked.rows, 'row')} "
            "cannot be read; correct the file, or store the rest with --skip-invalid"
        )
    if checked.invalid:
        raise click.exceptions.Exit(1)


def _check(
    file: BinaryIO, encoding: str, options: ImportOptions, spool: Spool, *, report_all: bool
) -> tuple[Checked, list[Problem]]:
    try:
        columns = Columns(model_fields(options.feedback_type), options.renamed)
    except InvalidValue as error:
        raise click.BadParameter(str(error), param_hint="--column") from None
    problems: list[Problem] = []

    def report(problem: Problem) -> None:
        is_listed = len(problems) < _PROBLEMS_LISTED
        if is_listed:
            problems.append(problem)
        if is_listed or report_all:
            warn(str(problem))

    size = None
    if file.seekable():
        size = file.seek(0, io.SEEK_END) / 1000
        file.seek(0)
    with progress_bar("Checking", "kB", size) as advance:
        text = io.TextIOWrapper(file, encoding)
        checked = check_file(
            text,
            columns,
            options,
            spool,
            report,
            lambda: advance(file.tell() / 1000 if size else 0),
        )
    if checked.unused_columns:
        warn(f"Ignored columns: {', '.join(checked.unused_columns)}")
    return checked, problems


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
        "problems": [problem._asdict() for problem in problems],
    }


def _say_summary(checked: Checked, stored: Stored) -> None:
    effects = stored.effects
    say(
        f"Imported {counted(stored.pieces, 'piece')} of feedback with "
        f"{counted(stored.scores, 'score')}: {effects['new']:,} new, {effects['edited']:,} edited, "
        f"{effects['unchanged']:,} unchanged."
    )
    if checked.first_superseded:
        line, later_line = checked.first_superseded
        say(
            f"{counted(checked.superseded, 'row')} superseded by a later row for the same piece, "
            f"such as line {line} by line {later_line}."
        )
    for number, noun, fate in (
        (stored.removed_scores, "earlier score", "removed, where the file has no value"),
        (stored.kept_times, "time", "ignored: a piece keeps the time that it was first given"),
        (effects["left_withdrawn"], "piece", "left withdrawn"),
        (checked.invalid, "invalid row", "skipped"),
    ):
        if number:
            say(f"{counted(number, noun)} {fate}.")
