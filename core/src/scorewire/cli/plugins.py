"""`scorewire plugins` and `scorewire sync-configs`."""

import asyncio
from dataclasses import asdict
from typing import Any

import click

from scorewire.cli.options import json_option, plugin_options, types_option
from scorewire.cli.output import counted, print_json, print_table, say, warn
from scorewire.cli.types import load_types
from scorewire.errors import PluginError
from scorewire.feedback import Synchronised, synchronise
from scorewire.plugins.discovery import available_plugins, load_plugin, offers
from scorewire.plugins.selection import get_config_store
from scorewire.ports import ScoreConfigStore
from scorewire.toolkit.sinks import close


@click.command()
@click.option("--check", is_flag=True, help="Load each, and show what it offers or why it fails.")
@json_option
def plugins(check: bool, as_json: bool) -> None:
    """List the installed plugins."""
    found = [asdict(info) | (_check(info.name) if check else {}) for info in available_plugins()]
    if as_json:
        print_json(found)
    elif found:
        headers = ["Name", "Distribution", "Version", *(["Offers"] if check else [])]
        print_table(headers, (_row(plugin)[: len(headers)] for plugin in found))
    else:
        say("No plugin is installed. Install a sink, such as scorewire-memory, beside the core.")
    if any(plugin.get("error") for plugin in found):
        raise click.exceptions.Exit(1)


def _check(name: str) -> dict[str, Any]:
    try:
        offered = offers(load_plugin(name)[1])
    except PluginError as error:
        return {"offers": [], "error": str(error)}
    nothing = "it has no hook; mark its functions with @scorewire.hookimpl"
    return {"offers": offered, "error": None if offered else nothing}


def _row(plugin: dict[str, Any]) -> list[str]:
    verdict = f"FAILS: {plugin['error']}" if plugin.get("error") else ""
    offered = ", ".join(plugin.get("offers", ()))
    return [
        plugin["name"],
        plugin["distribution"] or "",
        plugin["version"] or "",
        verdict or offered,
    ]


@click.command("sync-configs")
@click.argument("store")
@types_option
@plugin_options
@json_option
def sync_configs(
    store: str, type_sources: tuple[str, ...], options: dict[str, str], as_json: bool
) -> None:
    """Create the score configs that STORE lacks, and name those that differ."""
    load_types(type_sources)
    created, refused, different = asyncio.run(_sync(get_config_store(store, **options)))
    if as_json:
        print_json({"created": created, "refused": refused, "different": different})
    else:
        say(f"Created {counted(len(created), 'score config')}{':' if created else '.'}")
        for name in created:
            say(f"  {name}")
        for name, difference in different.items():
            say(f"{name} differs, and is left as it is: {difference}")
        for name, reason in refused.items():
            warn(f"Refused {name}: {reason}")
    if refused:
        raise click.exceptions.Exit(1)


async def _sync(store: ScoreConfigStore) -> Synchronised:
    try:
        return await synchronise(store)
    finally:
        await close(store)
