"""Waking this process's mirrors as soon as something is written."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# By workspace id, not by object: an application may well open one database twice. A needless
# wake-up, for a namesake in another database, costs one poll.
_listeners: dict[threading.Event, str] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_listeners.clear)


@contextmanager
def listening(workspace_id: str) -> Iterator[threading.Event]:
    """An event that is set after each write to the workspace, from whichever thread."""
    written = threading.Event()
    _listeners[written] = workspace_id
    try:
        yield written
    finally:
        _listeners.pop(written, None)


def announce_write(workspace_id: str) -> None:
    for written, listens_to in _listeners.copy().items():
        if listens_to == workspace_id:
            written.set()
