"""`scorewire upgrade`."""

from contextlib import closing

import click

from scorewire import migrations
from scorewire.cli.options import workspace_url_option
from scorewire.cli.output import say
from scorewire.plugins.selection import storage_at
from scorewire.storage.schema import FORMAT_VERSION


@click.command()
@workspace_url_option
def upgrade(url: str) -> None:
    """Bring a database, with all of its workspaces, to this release's format.

    Stop every process that uses it, and back it up, first: older releases cannot use it afterwards.
    If the upgrade fails or is stopped, the database stays as it was.
    """
    with closing(storage_at(url)) as storage:
        version = migrations.format_version(storage)
        if version is None:
            say(f"There is no workspace at {storage}, so there is nothing to upgrade.")
        elif version == FORMAT_VERSION:
            say(f"Nothing to upgrade: {storage} has format {version} already.")
        else:
            migrations.upgrade(storage, version)
            say(f"Upgraded {storage} from format {version} to {FORMAT_VERSION}.")
