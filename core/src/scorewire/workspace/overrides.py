"""In 0.1 `give` and `withdraw` ran their `_sync` twins, so an override of one serves both."""

import asyncio
import inspect
import os
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, TypeVar, cast

from scorewire.toolkit.threads import Workers

Result = TypeVar("Result")
Twins = TypeVar("Twins", bound=tuple[Callable[..., Any], Callable[..., Any]])

EVERYONE = object()

_originals: list[Callable[..., Any]] = []
_is_inside = ContextVar("is_inside_an_override", default=False)


class Overrides:
    """Runs calls in threads, and those that name the same actor in the order they were made."""

    def __init__(self) -> None:
        self._workers = Workers(limit=32)
        self._by_process: dict[int, dict[Future[Any], object]] = defaultdict(dict)

    def start(self, actor: object, call: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        if _is_inside.get():  # it would wait for its own caller
            _perform([], call, future)
            return future
        unfinished = self._by_process[os.getpid()]
        earlier = [
            f for f, its in unfinished.copy().items() if EVERYONE in (its, actor) or its == actor
        ]
        unfinished[future] = actor
        future.add_done_callback(unfinished.pop)
        self._workers.start(partial(_perform, earlier, call, future))
        return future


def is_overridden(workspace: object) -> bool:
    for original in _originals:
        if getattr(getattr(workspace, original.__name__), "__func__", None) is not original:
            return True
    return False


def overridable(twins: Twins) -> Twins:
    """Let the async twin run the blocking one, in a workspace that overrides any such."""
    awaited, blocking = twins
    _originals.append(blocking)

    @wraps(awaited)
    async def following(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_overridden(self):
            return await awaited(self, *args, **kwargs)
        (bound := inspect.signature(blocking).bind(self, *args, **kwargs)).apply_defaults()
        call = partial(getattr(self, blocking.__name__), *bound.args[1:], **bound.kwargs)
        return await asyncio.wrap_future(self._overrides.start(bound.kwargs["actor"], call))

    return cast(Twins, (following, blocking))


def _perform(earlier: list[Future[Any]], call: Callable[[], Any], future: Future[Any]) -> None:
    _is_inside.set(True)
    wait(earlier)
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
