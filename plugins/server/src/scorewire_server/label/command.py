"""`scorewire label`."""

import os
import secrets
from pathlib import Path

import click

from scorewire import hookimpl, open_workspace
from scorewire.cli import counted, load_type, say, types_option, workspace_options
from scorewire_server.label.sheet import read_sheet
from scorewire_server.label.site import Site
from scorewire_server.listening import SECRET_VARIABLE, address_options, listen, run, url_of
from scorewire_server.tokens import NOBODY, keys_of

_BAR_LENGTH = 20


def _raters(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
    raters = list(dict.fromkeys(name.strip() for name in given))
    if any(name in NOBODY for name in raters):
        raise click.BadParameter("give a person's name")
    return raters


@click.command()
@click.argument(
    "path", metavar="SHEET", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@types_option
@click.option("--type", "type_name", required=True, metavar="NAME", help="The feedback to give.")
@click.option(
    "--rater",
    "raters",
    multiple=True,
    required=True,
    metavar="NAME",
    callback=_raters,
    help="Who rates; their ratings have this actor. Repeatable.",
)
@address_options
@workspace_options
def label(
    path: Path,
    type_sources: tuple[str, ...],
    type_name: str,
    raters: list[str],
    host: str,
    port: int,
    url: str,
    workspace_id: str,
) -> None:
    """Serve SHEET as a page, and print a link for each rater.

    With SCOREWIRE_SECRET set, the links still work after a restart.
    """
    secret = os.environ.get(SECRET_VARIABLE)
    keys = keys_of(secret or secrets.token_hex(32))
    feedback_type = load_type(type_name, type_sources)
    items, shown, hidden = read_sheet(path, feedback_type)
    width = max(map(len, raters))

    def show_progress(rater: str) -> None:
        done = len(site.rated[rater])
        bar = "#" * (_BAR_LENGTH * done // len(items))
        say(f"{rater:{width}}  [{bar:.<{_BAR_LENGTH}}]  {done:,} of {len(items):,}")

    with (
        listen(host, port) as listener,
        open_workspace(url, workspace_id=workspace_id) as workspace,
    ):
        site = Site(workspace, keys, feedback_type, items, raters, show_progress)
        say(f"{counted(len(items), 'item')}. Raters see: {', '.join(shown) or 'only the ids'}.")
        if hidden:
            say(f"Hidden as ratings: {', '.join(hidden)}. Rename a column to show it.")
        if not secret:
            say(f"These links end with this command. Set {SECRET_VARIABLE} for links that last.")
        for rater in raters:
            say(f"{rater:{width}}  {site.link(url_of(listener), rater)}")
        for rater in raters:
            show_progress(rater)
        run(site.app(), listener)


@hookimpl
def scorewire_command() -> click.Command:
    return label
