"""The contract of a storage: the order of its rules, from the plainest to the subtlest."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

from scorewire.errors import StorageError
from scorewire.storage.port import Storage
from scorewire.testing.rules import require, rule
from scorewire.testing.storages import abilities, contents, isolation
from scorewire.testing.storages.trial import Background, Trial


class _Passed:
    def __await__(self) -> Iterator[None]:
        return iter(())


def check_storage(open_storage: Callable[[], Storage], *, timeout: float = 60) -> _Passed:
    """Raise `ContractViolation`, stating the rule, unless the storage keeps them all.

    `open_storage()` returns a new `Storage` on one database, which the check opens and closes.
    Use a scratch database: workspaces are left in it, and one that can erase is stamped. A rule
    that takes over `timeout` seconds is broken. Like a storage, the check is synchronous; it may
    be awaited all the same, as the other checks are.
    """
    _first_opening(open_storage, timeout)
    with ExitStack() as opened:
        with rule("open() must open a database that exists"):
            storage, other = (opened.enter_context(closing(open_storage())) for _ in range(2))
            storage.open(create=True)
            other.open(create=False)
        with rule("a transaction must work in any thread"):
            trial = Trial(storage, other, open_storage, timeout)
            contents.emptiness(trial)
            Background(contents.emptiness, trial).result(timeout)
        for statement, check in (contents.RULES | isolation.RULES | abilities.of(storage)).items():
            with rule(statement):
                checking = Background(check, Trial(storage, other, open_storage, timeout))
                if not checking.finishes(timeout):
                    opened.pop_all()  # closing would wait for whatever holds it up
                checking.result(0)
        with rule("close() must succeed, a second time too"):
            storage.close()
            opened.close()
    return _Passed()


def _first_opening(open_storage: Callable[[], Storage], timeout: float) -> None:
    def open_and_close(create: bool) -> None:
        with closing(open_storage()) as storage:
            storage.open(create=create)

    def exists() -> bool:
        try:
            open_and_close(False)
        except StorageError:
            return False
        return True

    with rule("open_storage() must return a Storage"), closing(open_storage()) as storage:
        require(isinstance(storage, Storage), f"it returned a {type(storage).__name__}")
    with rule("open(create=False) must refuse an empty database with a StorageError"):
        require(exists() or not exists(), "it set the database up")
    with rule("open(create=True) must succeed, even while others set the database up"):
        for opening in [Background(open_and_close, True) for _ in range(4)]:
            opening.result(timeout)
