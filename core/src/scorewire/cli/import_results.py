"""`scorewire import --from`: a tool's saved results, as its reader plugin gives them."""

import logging
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import click

from scorewire.cli.output import counted, print_json, progress_bar, say, warn
from scorewire.errors import PluginError, ScoresRejected, ScorewireError, describe
from scorewire.mapping.score import Score, as_score
from scorewire.plugins.discovery import available_plugins, load_plugin, offers
from scorewire.plugins.selection import open_workspace
from scorewire.tables.spool import Spooled, temporary_spool
from scorewire.workspace.recording import record
from scorewire.workspace.workspace import Workspace

# Only for advice, which is needed most where the readers are not installed.
_SIGNS = {
    "promptfoo": (rb'"(evalId|promptIdx|gradingResult)"\s*:', rb'"(results|testCase)"\s*:'),
    "deepeval": (rb'"testCases"\s*:', rb'"(metricsData|actualOutput|conversationalTestCases)"\s*:'),
    "inspect": (rb'(?s)"eval"\s*:\s*\{.*"run_id"|\APK.{28}(_journal/|header\.json|samples/)',),
    "label-studio": (rb'"annotations"\s*:\s*\[', rb'"(completed_by|from_name|inner_id)"\s*:'),
}
_STORED = ("new", "edited", "unchanged")
_LEFT_OUT = {
    "left_withdrawn": "left out, as withdrawn, removed or erased earlier",
    "outdated": "left out, since what is stored is later",
    "superseded": "superseded by a later one in the file",
    "invalid": "refused",
}
_INSTALL = "install scorewire-readers (plugins/readers)"


def advice_for(opening: bytes) -> str | None:
    """Which reader a file that begins so is for, if any."""
    for tool, signs in _SIGNS.items():
        if all(re.search(sign, opening) for sign in signs):
            first = "" if _is_installed(tool) else f"{_INSTALL}, and "
            return (
                f"the file looks like {tool}'s results; to read it whole, {first}give --from {tool}"
            )
    return None


def import_results(
    file: BinaryIO,
    tool: str,
    options: Mapping[str, str],
    url: str,
    workspace_id: str,
    *,
    as_json: bool,
) -> None:
    effects = Counter[str]()
    with temporary_spool() as spool:
        with _on_disk(file) as path, _warnings() as notes:
            for score in _read(tool, path, options):
                spool.add(Spooled(score, score.id, score.timestamp))
        superseded = spool.find_repeats()
        with (
            open_workspace(url, workspace_id=workspace_id) as workspace,
            progress_bar("Storing", "scores", spool.count_current()) as advance,
        ):
            for batch in spool.current():
                effects.update(_store(workspace, [score for score, _, _ in batch]))
                advance(effects.total())
    effects["superseded"] = superseded
    counts = {effect: effects[effect] for effect in (*_STORED, *_LEFT_OUT)}
    total = sum(counts[effect] for effect in _STORED)
    if as_json:
        print_json({"scores": total, **counts, "notes": notes})
    else:
        kinds = ", ".join(f"{counts[effect]:,} {effect}" for effect in _STORED)
        say(f"Imported {counted(total, 'score')}: {kinds}.")
        for effect, fate in _LEFT_OUT.items():
            if counts[effect]:
                say(f"{counted(counts[effect], 'score')} {fate}.")
    if counts["invalid"]:
        raise click.exceptions.Exit(1)


def _store(workspace: Workspace, scores: list[Score]) -> list[str]:
    """Returns each score's effect. One that the workspace refuses keeps no other out."""
    try:
        return [each.effect for each in record(workspace.database, scores, importing=True).values()]
    except ScoresRejected as error:
        refused = error.reasons
    for score in scores:
        if score.id in refused:
            warn(f"{score.name} of {score.subject or score.id}: {refused[score.id]}")
    return ["invalid"] * len(refused) + _store(
        workspace, [s for s in scores if s.id not in refused]
    )


def _is_installed(tool: str) -> bool:
    return any(plugin.name == tool for plugin in available_plugins())


def _read(tool: str, path: Path, options: Mapping[str, str]) -> Iterable[Score]:
    if tool in _SIGNS and not _is_installed(tool):
        raise PluginError(f"there is no reader for {tool}; {_INSTALL}")
    plugin, manager = load_plugin(tool)
    if "reader" not in offers(manager):
        raise PluginError(f"{plugin} offers no reader; `scorewire plugins` lists those that do")
    try:
        yield from map(as_score, manager.hook.scorewire_reader(path=path, options=options))
    except ScorewireError:
        raise
    except Exception as error:
        raise PluginError(f"{plugin} could not read the file: {describe(error)}") from error


@contextmanager
def _on_disk(file: BinaryIO) -> Iterator[Path]:
    """A reader takes a path, which a pipe lacks."""
    if (path := Path(str(getattr(file, "name", "")))).is_file():
        yield path
        return
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "results")).open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield path


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """A reader counts what gives no score in warnings, which `--json` lists too."""
    notes: list[str] = []

    class Notes(logging.Handler):
        def emit(self, logged: logging.LogRecord) -> None:
            notes.append(logged.getMessage())

    logger, handler = logging.getLogger("scorewire"), Notes(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield notes
    finally:
        logger.removeHandler(handler)
