"""One thread, which runs only while there is something to keep alive."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

_INTERVAL_SECONDS = 2


class Heartbeat:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._beats: set[Callable[[], None]] = set()
        self._is_running = False

    def add(self, beat: Callable[[], None]) -> None:
        with self._lock:
            self._beats.add(beat)
            if not self._is_running:
                with suppress(RuntimeError):  # no thread can start while Python exits
                    threading.Thread(target=self._run, name="scorewire", daemon=True).start()
                    self._is_running = True

    def remove(self, beat: Callable[[], None]) -> None:
        with self._lock:
            self._beats.discard(beat)

    def _run(self) -> None:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            with self._lock:
                if not (beats := list(self._beats)):
                    self._is_running = False
                    return
            for beat in beats:
                beat()
