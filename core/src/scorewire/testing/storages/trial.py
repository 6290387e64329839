"""What each of a storage's rules is checked with."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from scorewire.storage.port import Row, Storage
from scorewire.testing.rules import require

LOCK = "log"
ANY_SIZE = 100_000_000
_HEAD_START = 0.2


@dataclass
class Trial:
    """Two storages on one database, and a workspace that nothing has used."""

    storage: Storage
    other: Storage
    open_storage: Callable[[], Storage]
    timeout: float
    workspace: str = field(default_factory=lambda: f"check-{uuid4().hex}")

    def writing(self) -> AbstractContextManager[Any]:
        return self.storage.transaction(self.workspace, LOCK)

    def reading(self) -> AbstractContextManager[Any]:
        return self.other.transaction(self.workspace)

    def stored(self) -> "Contents":
        with self.reading() as transaction:
            return contents_of(transaction)


Rules = dict[str, Callable[[Trial], None]]
Contents = tuple[int, list[tuple[int, str]], dict[str, list[Row]]]
NOTHING: Contents = (0, [], {})


def contents_of(transaction: Any) -> Contents:
    """The head, the events, and the rows by collection."""
    rows = {name: transaction.scan(name, "", 10_000) for name in transaction.collections()}
    return transaction.head(), transaction.events(0, 10_000, ANY_SIZE), rows


class Background:
    """A call in a thread that, should it hang, holds up neither the check nor the exit."""

    def __init__(self, call: Callable[..., Any], *arguments: object) -> None:
        self._future: Future[Any] = Future()
        threading.Thread(target=self._run, args=(call, *arguments), daemon=True).start()

    def finishes(self, seconds: float) -> bool:
        return bool(wait([self._future], seconds).done)

    def result(self, timeout: float) -> Any:
        require(self.finishes(timeout), "it hung")
        return self._future.result()

    def _run(self, call: Callable[..., Any], *arguments: object) -> None:
        try:
            self._future.set_result(call(*arguments))
        except BaseException as error:
            self._future.set_exception(error)


def meanwhile(call: Callable[..., Any], *arguments: object) -> Background:
    """Give a call its chance during an open transaction. A storage may make it wait instead."""
    background = Background(call, *arguments)
    background.finishes(_HEAD_START)
    return background
