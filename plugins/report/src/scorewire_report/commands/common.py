"""What the commands share."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from scorewire import Workspace, open_workspace
from scorewire.cli import print_json, say, warn
from scorewire_report.result import Comparison, Report


def file_option(flag: str, *suffixes: str, **settings: Any) -> Callable[..., Any]:
    """A file to write. Its suffix keeps a slip from overwriting the workspace."""

    def check(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"give a name that ends in {suffixes[0]}")
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {str(path.parent)!r}; create it first")
        return path

    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(flag, type=kind, metavar=f"FILE{suffixes[0]}", callback=check, **settings)


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[str]]:
    pairs = defaultdict(list)
    for text in given:
        peoples, _equals, judges = (part.strip() for part in text.partition("="))
        if not (peoples and judges):
            raise click.BadParameter("write it as PEOPLES_NAME=JUDGES_NAME")
        pairs[peoples].append(judges)
    return pairs


items_option = click.option(
    "--items",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A table of your items, by trace_id, span_id, session_id or key. Its cells are shown.",
)
_PAGE_OPTIONS = [
    file_option("--output", ".html", ".htm", help="Also write the whole result as one page."),
    items_option,
    click.option(
        "--trace-url",
        metavar="TEMPLATE",
        help="Link each item, as in https://example.com/traces/{trace_id}.",
    ),
    click.option(
        "--pair",
        multiple=True,
        metavar="PEOPLES_NAME=JUDGES_NAME",
        callback=_pairs,
        help="Pair scores of different names. Repeatable.",
    ),
    click.option(
        "--chosen-by-judge",
        is_flag=True,
        help="Nothing but a judge's values decided which items people rated, so weigh them.",
    ),
]


def page_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_PAGE_OPTIONS):
        command = option(command)
    return command


@contextmanager
def opened(url: str, workspace_id: str) -> Iterator[Workspace]:
    # Rows hold no cycles, and looking for some takes a seventh of a large report's time.
    gc.disable()
    try:
        with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
            yield workspace
    finally:
        gc.enable()


def finish(
    result: Report | Comparison,
    print_summary: Callable[[Any], None],
    failures: Iterable[str],
    output: Path | None,
    as_json: bool,
) -> None:
    if output:
        output.write_text(result.to_html(), encoding="utf-8")
    if as_json:
        print_json(result)
    else:
        print_summary(result)
        if output:
            say(f"Wrote {output}.")
    if failures := list(failures):
        for failure in failures:
            warn(failure)
        raise click.exceptions.Exit(1)
