"""The options with which `scorewire import` reads a table."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import click

from scorewire.cli.options import Command, parse_pairs
from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_source
from scorewire.tables.times import COUNTS
from scorewire.workspace.drafts import RESERVED_SOURCE_KEYS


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
    if pattern is None or pattern in COUNTS:
        return pattern
    with suppress(ValueError, re.error):
        sample = datetime(2001, 2, 3, tzinfo=UTC)
        if datetime.strptime(sample.strftime(pattern), pattern).date() == sample.date():  # noqa: DTZ007
            return pattern
    raise click.BadParameter(
        "write unix, unix-ms, excel, or a strptime pattern with day, month and year, "
        "such as %d/%m/%Y"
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


_OPTIONS = [
    click.option("--type", "type_name", metavar="NAME", help="The rows' feedback type."),
    click.option(
        "--column",
        "renamed",
        multiple=True,
        metavar="NAME=HEADER",
        callback=_renamed,
        help="Read the column NAME from the file's HEADER. Repeatable; several for key are joined.",
    ),
    click.option(
        "--source",
        "sources",
        multiple=True,
        metavar="NAME=HEADER",
        callback=_sources,
        help="Keep the file's HEADER as NAME in the scores' source. Repeatable.",
    ),
    click.option("--actor", metavar="NAME", help="Stands in for a missing actor column."),
    click.option("--evaluator", metavar="NAME", help="The rows are this evaluator's verdicts."),
    click.option("--version", metavar="V", help="The evaluator's version."),
    click.option(
        "--long",
        callback=_long,
        metavar="FIELD_COLUMN=VALUE_COLUMN",
        help="Each row holds one field: its name, and its value.",
    ),
    click.option(
        "--jq", metavar="PROGRAM", help="Turns each JSON document, or each row, into rows."
    ),
    click.option("--skip-invalid", is_flag=True, help="Store the good rows even if some are bad."),
    click.option(
        "--na", multiple=True, metavar="TEXT", help="Stands for an empty cell. Repeatable."
    ),
    click.option(
        "--date-format", callback=_date_format, metavar="PATTERN", help="%d/%m/%Y, unix, excel, ..."
    ),
    click.option(
        "--timezone", "zone", callback=_zone, metavar="ZONE", help="For times without one."
    ),
    click.option(
        "--decimal", type=click.Choice(["point", "comma"]), help="Settles 1.234 and 1,234."
    ),
    click.option(
        "--quoting",
        type=click.Choice(["csv", "none"]),
        help="Whether quotes enclose cells, or are only text.",
    ),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read."),
    click.option(
        "--encoding", default="utf-8", callback=_encoding, metavar="NAME", help="If not UTF-8."
    ),
]


def table_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
