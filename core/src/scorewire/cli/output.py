"""Printing results. People's text stays text: no markup or escape in it takes effect."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from traceback import format_exception

import click
from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    Task,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table
from rich.text import Text

from scorewire.mapping.score import Score

# Control characters, lone surrogates, and the marks that reverse the direction of text.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_NEVER_WRAP = 100_000


class Failure(click.ClickException):
    def __init__(self, message: str) -> None:
        super().__init__(harmless(message))


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_seconds(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def target_of(score: Score) -> str:
    if score.trace_id:
        return f"trace {score.trace_id}" + (f", span {score.span_id}" if score.span_id else "")
    return f"session {score.session_id}" if score.session_id else "no target"


def say(text: str) -> None:
    click.echo(harmless(text))


def warn(text: str) -> None:
    # Looked up each time: a progress bar replaces sys.stderr, to stay below what is printed.
    print(harmless(text), file=sys.stderr, flush=True)


def print_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | int]]) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, header in enumerate(headers):
        is_number = all(isinstance(row[position], int) for row in rows)
        table.add_column(header, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{c:,}" if isinstance(c, int) else harmless(c)) for c in row))
    Console(width=None if sys.stdout.isatty() else _NEVER_WRAP).print(table)


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.speed or 0:,.0f} {task.fields['unit']}/s")


@contextmanager
def progress_bar(
    label: str, unit: str, total: float | None = None, *, wanted: bool = True
) -> Iterator[Callable[..., None]]:
    """Yields `advance(done, total=None, label=None)`. It shows only on a terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda *_: None
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        _Rate(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as progress:
        task = progress.add_task(label, total=total, unit=unit)
        yield lambda done, total=None, label=None: progress.update(
            task, completed=done, total=total, description=label
        )


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {record.getMessage()}")
        if record.exc_info:
            for line in "".join(format_exception(record.exc_info[1])).splitlines():
                warn(f"    {line}")


@contextmanager
def log_to_stderr() -> Iterator[None]:
    handler = _StderrHandler()
    logger = logging.getLogger("scorewire")
    usual_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(usual_level)
