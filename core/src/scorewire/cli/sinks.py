"""What the commands that talk to a sink share."""

import asyncio
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from scorewire.errors import describe
from scorewire.mapping.transforms import Transform, pseudonyms
from scorewire.ports import ScoreSink
from scorewire.toolkit.sinks import close

Result = TypeVar("Result")

_CLOSING_SECONDS = 5
_SECRET = "SCOREWIRE_PSEUDONYM_SECRET"


def _log_tracebacks(_: click.Context, __: click.Parameter, verbose: bool) -> None:
    if verbose:
        logging.getLogger("scorewire").setLevel(logging.DEBUG)


def _load_transforms(
    _: click.Context, __: click.Parameter, names: tuple[str, ...]
) -> list[Transform]:
    return list(map(_load_transform, names))


def _load_transform(name: str) -> Transform:
    if ":" not in name:
        raise click.BadParameter("write it as MODULE:NAME, such as scorewire:without_text")
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` would
    try:
        transform: Transform = pkgutil.resolve_name(name)
    except Exception as error:
        raise click.BadParameter(f"cannot load {name}: {describe(error)}") from error
    if transform is pseudonyms:  # type: ignore[comparison-overlap]
        if not os.environ.get(_SECRET, "").strip():
            raise click.BadParameter(f"{name} needs a secret; set {_SECRET}")
        return pseudonyms(os.environ[_SECRET])
    if not callable(transform):
        raise click.BadParameter(f"{name} is not a function from a Score to a Score or None")
    return transform


sink_argument = click.argument("sink_name", metavar="SINK")
verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_log_tracebacks,
    help="Show the traceback of a sink's failure.",
)
cursor_option = click.option(
    "--cursor", metavar="NAME", help="The saved position's name.  [default: the sink's name]"
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Give up after this long without progress. Following never gives up.",
)
transform_option = click.option(
    "--transform",
    multiple=True,
    metavar="MODULE:NAME",
    callback=_load_transforms,
    help="Pass each score through this function, such as scorewire:without_text. Repeatable.",
)


def run_then_close(work: Coroutine[Any, Any, Result], sink: ScoreSink) -> Result:
    """SIGTERM cancels the work as Ctrl-C does, so that the lease is handed over at once."""

    async def work_then_close() -> Result:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            return await task
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(close(sink), _CLOSING_SECONDS)

    usual_handler = signal.getsignal(signal.SIGTERM)
    try:
        return asyncio.run(work_then_close())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
