"""`scorewire serve`."""

import os

import click

from scorewire import InvalidValue, feedback_types, hookimpl, open_workspace
from scorewire.cli import load_types, say, types_option, workspace_options
from scorewire_server.app import checked_origin, create_app
from scorewire_server.listening import SECRET_VARIABLE, address_options, listen, run, url_of
from scorewire_server.tokens import keys_of


def _origins(_: click.Context, __: click.Parameter, origins: tuple[str, ...]) -> list[str]:
    try:
        return [checked_origin(origin) for origin in origins]
    except InvalidValue as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@types_option
@address_options
@click.option(
    "--origin",
    "origins",
    multiple=True,
    metavar="URL",
    callback=_origins,
    help="A site whose pages may call this server. Repeatable.",
)
@workspace_options
def serve(
    type_sources: tuple[str, ...],
    host: str,
    port: int,
    origins: list[str],
    url: str,
    workspace_id: str,
) -> None:
    """Take feedback from browsers and from any language.

    Tokens are checked against SCOREWIRE_SECRET, which may hold several secrets between commas.
    """
    keys = keys_of(os.environ.get(SECRET_VARIABLE))
    load_types(type_sources)
    with (
        listen(host, port) as listener,
        open_workspace(url, workspace_id=workspace_id) as workspace,
    ):
        app = create_app(workspace, secret=keys, origins=origins)
        say(f"Serving {', '.join(feedback_types())} at {url_of(listener)}")
        run(app, listener)


@hookimpl
def scorewire_command() -> click.Command:
    return serve
