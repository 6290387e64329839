"""The rules for a sink that has `destination`, and for keeping its secrets out of sight."""

import re
from collections.abc import Callable
from typing import Any

from scorewire.ports import ScoreSink
from scorewire.testing.rules import brief, require, rule
from scorewire.testing.sinks.blocking import require_free_loop
from scorewire.testing.sinks.trial import Trial, answer_of, opened, patiently

_PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^/@\s]+@")


async def first_answer(
    trial: Trial,
    open_sink: Callable[[], ScoreSink] | None,
    open_elsewhere: Callable[[], ScoreSink] | None,
) -> None:
    with rule("a sink's repr must show no secret"):
        trial.require_no_secret(repr(trial.sink))
    if getattr(trial.sink, "destination", None) is None:
        return
    with rule("destination must be text, or an async method that returns it"):
        trial.destination = await destination_of(trial.sink)
    with rule("destination must leave the event loop free"):
        await require_free_loop(lambda: destination_of(trial.sink))
    with rule("destination is stored and shown, so it must hold no secret"):
        trial.require_no_secret(trial.destination)
        require(not _PASSWORD_IN_URL.search(trial.destination), "it has a URL with a password")
    if open_sink:
        async with opened(trial, open_sink) as second:
            await unchanged(second)
    if open_elsewhere:
        async with opened(trial, open_elsewhere) as other:
            with rule("a sink that writes elsewhere must have another destination"):
                is_same = await destination_of(other.sink) == trial.destination
                require(not is_same, f"both have {brief(trial.destination)}")


async def unchanged(trial: Trial) -> None:
    if trial.destination:
        with rule("destination must stay the same, in every sink on that backend"):
            require_same(trial, await destination_of(trial.sink))


def require_same(trial: Trial, destination: str) -> None:
    trial.require_no_secret(destination)
    is_same = destination == trial.destination
    require(is_same, f"{brief(trial.destination)} became {brief(destination)}")


async def destination_of(sink: Any) -> str:
    destination = await patiently(lambda: answer_of(sink, "destination"))
    require(isinstance(destination, str), f"it is a {type(destination).__name__}")
    require(destination, "it is empty")
    return str(destination)
