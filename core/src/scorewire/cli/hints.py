"""What to say when a filter matches nothing, which would pass for proof that nothing is there."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

import click

from scorewire.cli.output import warn
from scorewire.workspace.workspace import Workspace

NO_MATCH = "No current score matched. Names and ids must be exact, in letter case too."
_NAMES_SHOWN = 10


def check_names(workspace: Workspace, types: Sequence[str], scores: Sequence[str]) -> None:
    """An unknown name only gets a warning, since all that had it may have been erased."""
    unknown_types = [name for name in types if not any(workspace.find_sync(type_name=name))]
    unknown_scores = [name for name in scores if not any(workspace.find_sync(name=name))]
    if not (unknown_types or unknown_scores):
        return
    known = _current_names(workspace)
    for name in unknown_types:
        if name in known:
            raise click.UsageError(f"{name!r} is a score's name, not a type's; use --score")
        _warn_of("type", name, {each.partition(".")[0] for each in known})
    for name in unknown_scores:
        _warn_of("name", name, known)


def _current_names(workspace: Workspace) -> set[str]:
    with workspace.database.reading() as transaction:
        rows = transaction.query(
            "SELECT DISTINCT name FROM score_states WHERE workspace = ? AND state = 'live'",
            workspace.workspace_id,
        )
        return {name for (name,) in rows}


def _warn_of(what: str, name: str, known: Collection[str]) -> None:
    nearest = ", ".join(get_close_matches(name.lower(), known, _NAMES_SHOWN, cutoff=0)) or "none"
    more = f", and {len(known) - _NAMES_SHOWN:,} more" if len(known) > _NAMES_SHOWN else ""
    warn(f"No current score has the {what} {name!r}. The workspace has: {nearest}{more}.")
