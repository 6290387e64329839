"""The `scorewire` command, a thin layer over the library, and what a plugin's command may use."""

import signal
from typing import Any

import click

from scorewire.cli.copying import copy
from scorewire.cli.exporting import export
from scorewire.cli.forgetting import drop_cursor, erase, mark_restored, prune, remove
from scorewire.cli.importing import import_
from scorewire.cli.mirroring import mirror, retry
from scorewire.cli.options import (
    filter_options,
    json_option,
    refuse_repeats,
    types_option,
    workspace_options,
)
from scorewire.cli.output import (
    Failure,
    counted,
    harmless,
    log_to_stderr,
    print_json,
    print_table,
    say,
    warn,
)
from scorewire.cli.plugin_commands import GroupWithPlugins
from scorewire.cli.plugins import plugins, sync_configs
from scorewire.cli.status import status
from scorewire.cli.types import load_type, load_types
from scorewire.cli.upgrading import upgrade
from scorewire.cli.verifying import pull, verify
from scorewire.errors import ScorewireError
from scorewire.tables.plain import read_table

__all__ = [
    "counted",
    "filter_options",
    "harmless",
    "json_option",
    "load_type",
    "load_types",
    "main",
    "print_json",
    "print_table",
    "read_table",
    "say",
    "types_option",
    "warn",
    "workspace_options",
]


class _Commands(GroupWithPlugins):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            refuse_repeats(command, click.Context(command, ctx, name), arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with log_to_stderr():
                return super().invoke(ctx)
        except ScorewireError as error:
            raise Failure(str(error)) from error
        except KeyboardInterrupt:
            raise Failure("stopped before the end; it is safe to run the command again") from None
        except BrokenPipeError:
            raise  # click ends quietly for this one
        except OSError as error:
            raise Failure(str(error)) from error
        finally:
            signal.signal(signal.SIGTERM, usual_handler)


@click.group(
    cls=_Commands,
    commands=[
        plugins,
        import_,
        mirror,
        status,
        retry,
        verify,
        pull,
        sync_configs,
        export,
        remove,
        erase,
        prune,
        drop_cursor,
        mark_restored,
        copy,
        upgrade,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="scorewire")
def main() -> None:
    """Import judgements, mirror them to a backend, check that they arrived, and take them back.

    Options go after the command's name. Exit status: 0 for success, 1 for a failure or anything
    set aside or refused, 2 for bad usage.
    """
