"""`scorewire remove`, `erase`, `prune`, `drop-cursor` and `mark-restored`."""

from collections import Counter
from datetime import datetime
from typing import Any

import click

from scorewire.cli.hints import NO_MATCH
from scorewire.cli.options import Moment, filter_options, json_option, workspace_options
from scorewire.cli.output import Failure, counted, print_json, say, warn
from scorewire.cli.status import say_deletes_to_go
from scorewire.errors import InvalidValue
from scorewire.mirror.status import read_deletes
from scorewire.plugins.selection import open_workspace
from scorewire.workspace import pruning
from scorewire.workspace.filters import Where
from scorewire.workspace.removing import Removal, count_out_of_reach
from scorewire.workspace.workspace import Workspace

_NAMES_SHOWN = 10
_yes_option = click.option("-y", "--yes", is_flag=True, help="Do it without asking.")


@click.command()
@filter_options
@_yes_option
@workspace_options
@json_option
def remove(where: dict[str, Any], yes: bool, url: str, workspace_id: str, as_json: bool) -> None:
    """Withdraw all that matches, so that mirrors delete it. The log keeps its text."""
    _require_filter(where)
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        if not yes:
            _show_matches(workspace, where)
            _ask("Remove them, here and from the backends?")
        _report(workspace, "removed", workspace.remove_sync(**where), as_json)


@click.command()
@filter_options
@_yes_option
@workspace_options
@json_option
def erase(where: dict[str, Any], yes: bool, url: str, workspace_id: str, as_json: bool) -> None:
    """Remove all that matches, and wipe every version of it from the database.

    It is safe to run again, and that finishes a call that was interrupted.
    """
    _require_filter(where)
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        if not yes:
            _show_matches(workspace, where)
            _ask("Erase them for good, with all earlier and withdrawn versions?")
        removal = Removal(workspace.database, Where.to_take_back(where), erasing=True)
        removal.begin()
        scores = removal.finish()
        _report(workspace, "erased", scores, as_json, earlier_versions=removal.earlier_versions)


@click.command()
@click.option("--before", type=Moment(), required=True, help="Such as 2026-03-05; UTC by default.")
@click.option("--undelivered", is_flag=True, help="Prune although no mirror has ever run.")
@_yes_option
@workspace_options
@json_option
def prune(
    before: datetime, undelivered: bool, yes: bool, url: str, workspace_id: str, as_json: bool
) -> None:
    """Forget what last changed before a date, and every cursor has delivered.

    Backends keep it, and remove and erase still reach their copies.
    """
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        preview = pruning.preview(workspace.database, before, undelivered=undelivered)
        if preview.events and not yes:
            most = counted(preview.events, "event")
            _ask(f"Forget up to {most} stored before {before:%Y-%m-%d %H:%M}?")
        pruned = pruning.prune(workspace.database, before, undelivered=undelivered)
    if as_json:
        print_json({"pruned": pruned.events, "held_back": pruned.held_back})
        return
    say(f"Pruned {counted(pruned.events, 'event')}.")
    for name, events in pruned.held_back.items():
        say(
            f"The cursor {name!r} holds back {events:,} more. See: scorewire status --cursor {name}"
        )


@click.command("drop-cursor")
@click.argument("name")
@workspace_options
@json_option
def drop_cursor(name: str, url: str, workspace_id: str, as_json: bool) -> None:
    """Forget a cursor and its retries, so that it holds back no pruning."""
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        workspace.drop_cursor_sync(name)
    if as_json:
        print_json({"dropped": name})
    else:
        say(f"Dropped the cursor {name!r}.")


@click.command("mark-restored")
@workspace_options
@json_option
def mark_restored(url: str, workspace_id: str, as_json: bool) -> None:
    """After a restore or a failover, let later edits outrank those that were lost."""
    with open_workspace(url, workspace_id=workspace_id, create=False) as workspace:
        workspace.mark_restored_sync()
    if as_json:
        print_json({"marked": workspace_id})
    else:
        say(f"Marked the workspace {workspace_id!r} as restored.")
        say("If a mirror has run since the restore, also run: scorewire verify SINK --repair")


def _require_filter(where: dict[str, Any]) -> None:
    try:
        Where.to_take_back(where)
    except InvalidValue as error:
        raise click.UsageError(str(error)) from None


def _show_matches(workspace: Workspace, where: dict[str, Any]) -> None:
    names = Counter(score.name for score in workspace.find_sync(**where))
    warn(f"This matches {counted(names.total(), 'current score')}." if names else NO_MATCH)
    for name, count in names.most_common(_NAMES_SHOWN):
        warn(f"  {count:>9,}  {name}")
    if len(names) > _NAMES_SHOWN:
        warn(f"  and {counted(len(names) - _NAMES_SHOWN, 'other name')}")


def _ask(question: str) -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise Failure("nothing was changed; answer y, or pass --yes")


def _report(workspace: Workspace, done: str, scores: int, as_json: bool, **more: int) -> None:
    cursors, pruned = read_deletes(workspace.database), count_out_of_reach(workspace.database)
    beyond = [
        f"the backend of {each.cursor!r}, since {each.sink} has no delete()"
        for each in cursors
        if not each.can_delete
    ]
    if cursors:
        beyond.append("append-only backends such as OpenTelemetry, which only get a further event")
    if pruned:
        beyond.append(
            f"backends' copies of {counted(pruned, 'score')} that Scorewire 0.2 pruned, "
            "since it kept no word of whose they were"
        )
    if done == "erased":
        beyond.append("files, such as reports, sheets, exports and those that were imported")
    to_go = {each.cursor: each.to_go for each in cursors if each.can_delete}
    if as_json:
        print_json({done: scores, **more, "deletes_to_go": to_go, "out_of_reach": beyond})
        return
    say(f"{done.capitalize()} {counted(scores, 'score')}.")
    if earlier := more.get("earlier_versions"):
        say(f"Also erased {counted(earlier, 'version')} that had been edited or withdrawn.")
    elif not scores:
        say(NO_MATCH)
    for name, count in to_go.items():
        say_deletes_to_go(name, count)
    for place in beyond:
        say(f"Out of reach: {place}.")
