"""The commands that plugins add."""

from collections import defaultdict

import click

from scorewire.cli.output import harmless
from scorewire.errors import PluginError, describe
from scorewire.plugins.discovery import available_plugins, listed_commands, load_plugin, offers

_FROM_PLUGINS = (
    "Some commands come from plugins: for report, compare and sample, install scorewire-report "
    "(plugins/report); for serve and label, scorewire-server (plugins/server). "
    "`scorewire plugins` lists those that are installed."
)


class GroupWithPlugins(click.Group):
    """A built-in command comes first, and a plugin is imported only to run its own."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return super().get_command(ctx, cmd_name) or _plugin_command(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError as error:
            raise click.UsageError(f"{error.format_message()}\n{_FROM_PLUGINS}", ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_commands(ctx, formatter)
        by_package = defaultdict(list)  # a command has no description but its package's
        for name, summary in sorted(listed_commands().items()):
            if name not in self.commands:
                by_package[harmless(summary)].append(harmless(name))
        rows = [(", ".join(names), summary) for summary, names in by_package.items()]
        if rows:
            with formatter.section("Commands of plugins"):
                formatter.write_dl(rows)


def _plugin_command(name: str) -> click.Command | None:
    if name not in (plugin.name for plugin in available_plugins()):
        return None
    plugin, manager = load_plugin(name)
    if "command" not in offers(manager):
        return None
    try:
        command = manager.hook.scorewire_command()
    except Exception as error:
        raise PluginError(f"{plugin} could not build its command: {describe(error)}") from error
    if not isinstance(command, click.Command):
        raise PluginError(
            f"scorewire_command of {plugin} returned {type(command).__name__}; "
            "it must return a click.Command"
        )
    return command
