"""A real storage with a clock that can be set, and a way to act between two transactions."""

from contextlib import contextmanager
from dataclasses import dataclass

from scorewire import Workspace, open_workspace


@dataclass
class Clock:
    """How many seconds the database's clock is ahead."""

    ahead: float = 0


class RiggedStorage:
    """Calls `after` in each transaction's thread, with the methods and collections it used."""

    def __init__(self, url, clock, after):
        self._real, self._clock, self._after = open_workspace(url).database.storage, clock, after
        self.open, self.close, self.scrub = self._real.open, self._real.close, self._real.scrub

    @contextmanager
    def transaction(self, workspace_id, lock=None):
        try:
            with self._real.transaction(workspace_id, lock) as real:
                yield (transaction := _Transaction(real, self._clock))
        except Exception:
            self._after({"rollback"})
            raise
        self._after(transaction.used)


class _Transaction:
    def __init__(self, real, clock):
        self._real, self._clock, self.used = real, clock, set()

    def now(self):
        return self._real.now() + self._clock.ahead

    def __getattr__(self, name):
        method = getattr(self._real, name)

        def noted(*arguments):
            self.used |= {name, *(each for each in arguments[:1] if isinstance(each, str))}
            return method(*arguments)

        return noted


def rigged_workspace(url, clock, after=lambda used: None):
    return Workspace(RiggedStorage(url, clock, after))
