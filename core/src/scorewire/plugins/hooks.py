"""The hooks that a plugin may implement. Mark each with `scorewire.hookimpl`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from scorewire.mapping.score import Score
from scorewire.ports import ScoreConfigStore, ScoreSink
from scorewire.storage.dialect import Storage

if TYPE_CHECKING:
    import click

PROJECT = "scorewire"
# Only an import shows which hooks a plugin has, so `--help` lists the names in this group.
LISTED_COMMANDS = "scorewire.commands"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@_hookspec(firstresult=True)
def scorewire_sink(options: Mapping[str, Any]) -> ScoreSink | None:
    """Build the sink for `get_sink(name, **options)`. Options may be strings."""


@_hookspec(firstresult=True)
def scorewire_config_store(options: Mapping[str, Any]) -> ScoreConfigStore | None:
    """Build the store for `get_config_store(name, **options)`."""


@_hookspec(firstresult=True)
def scorewire_storage(url: str) -> Storage | None:
    """Private: how `open_workspace(url)` finds the PostgreSQL plugin, by the URL's scheme."""


@_hookspec(firstresult=True)
def scorewire_reader(path: Path, options: Mapping[str, Any]) -> Iterable[Score] | None:
    """Yield the scores in a tool's saved results, for `scorewire import FILE --from NAME`."""


@_hookspec(firstresult=True)
def scorewire_command() -> "click.Command | None":
    """Build the command that `scorewire NAME` runs, where NAME is the plugin's name."""


OFFERS = {
    "scorewire_sink": "sink",
    "scorewire_config_store": "config store",
    "scorewire_storage": "storage",
    "scorewire_reader": "reader",
    "scorewire_command": "command",
}
