"""The rules for transactions that fail, overlap, or run in a forked child."""

import multiprocessing
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from multiprocessing.connection import Connection

from scorewire.errors import describe
from scorewire.storage.port import Row, Storage, Transaction
from scorewire.testing.rules import require, require_equal
from scorewire.testing.storages.trial import (
    LOCK,
    Background,
    Contents,
    Rules,
    Trial,
    contents_of,
    meanwhile,
)

Begin = Callable[[], AbstractContextManager[Transaction]]
_TURNS = 10


class Interrupted(BaseException):
    """As Ctrl-C is, this is no `Exception`."""


def advance(transaction: Transaction) -> None:
    """Append an event and count it in a row, so that a lost or a partial write shows."""
    seq, count = transaction.head(), _count(transaction, "count")
    transaction.append([(seq + 1, "event")])
    transaction.put("c", [Row("count", str(count + 1))])


def advanced(times: int) -> Contents:
    events = [(seq, "event") for seq in range(1, times + 1)]
    return times, events, {"c": [Row("count", str(times))]}


def commit_advance(begin: Begin) -> None:
    with begin() as transaction:
        advance(transaction)


def require_undone(
    trial: Trial, begin: Begin, change: Callable[[Transaction], None], error: BaseException
) -> None:
    before, raised = trial.stored(), None
    try:
        with begin() as transaction:
            change(transaction)
            raise error
    except (Exception, Interrupted) as caught:
        raised = caught
    require(raised is error, f"the block's error came out as {raised!r}")
    require_equal(trial.stored(), before, "reading")


def require_turns(trial: Trial, first: Begin, second: Begin) -> None:
    """The second begins when the first has read, and before it has written."""
    before = trial.stored()[0]
    with first() as transaction:
        contents_of(transaction)
        rival = meanwhile(commit_advance, second)
        transaction.append([(before + 1, "event")])
        transaction.put("c", [Row("count", str(before + 1))])
    rival.result(trial.timeout)
    require_equal(trial.stored(), advanced(before + 2), "reading after both")


def _count(transaction: Transaction, key: str) -> int:
    return sum(int(row.text) for row in transaction.get("c", [key]).values())


def _atomicity(trial: Trial) -> None:
    def change(transaction: Transaction) -> None:
        advance(transaction)
        transaction.put("new", [Row("key", "text")])
        transaction.remove("c", ["count"])

    for times, error in enumerate((LookupError("the check's own"), Interrupted()), start=1):
        commit_advance(trial.writing)
        require_undone(trial, trial.writing, change, error)
        with trial.writing() as transaction:
            require_equal(contents_of(transaction), advanced(times), "the next transaction")


def _no_dirty_reads(trial: Trial) -> None:
    def read(storage: Storage) -> None:
        with storage.transaction(trial.workspace) as transaction:
            require_equal(contents_of(transaction), advanced(1), "reading")

    def change(transaction: Transaction) -> None:
        advance(transaction)
        readers.extend(meanwhile(read, storage) for storage in (trial.other, trial.storage))

    readers: list[Background] = []
    commit_advance(trial.writing)
    require_undone(trial, trial.writing, change, LookupError("the check's own"))
    for reader in readers:
        reader.result(trial.timeout)


def _snapshots(trial: Trial) -> None:
    commit_advance(trial.writing)
    for times, storage in enumerate((trial.other, trial.storage), start=1):
        with storage.transaction(trial.workspace) as transaction:
            transaction.head()
            writer = meanwhile(commit_advance, trial.writing)
            require_equal(contents_of(transaction), advanced(times), "reading during a commit")
        writer.result(trial.timeout)
        require_equal(trial.stored(), advanced(times + 1), "the next transaction")


def _locks(trial: Trial) -> None:
    for storage in (trial.storage, trial.other):
        require_turns(trial, trial.writing, partial(storage.transaction, trial.workspace, LOCK))


def _racing_writers(trial: Trial) -> None:
    def write(storage: Storage) -> None:
        for _ in range(_TURNS):
            commit_advance(partial(storage.transaction, trial.workspace, LOCK))

    for writer in [Background(write, storage) for storage in (trial.storage, trial.other) * 2]:
        writer.result(trial.timeout)
    require_equal(trial.stored(), advanced(4 * _TURNS), "reading after all")


def _different_locks(trial: Trial) -> None:
    def write() -> None:
        with trial.other.transaction(trial.workspace, "cursor é/1") as transaction:
            transaction.put("cursor", [Row("key", "text")])

    with trial.writing() as transaction:
        advance(transaction)
        writer = meanwhile(write)
    writer.result(trial.timeout)
    head, events, rows = advanced(1)
    require_equal(
        trial.stored(), (head, events, rows | {"cursor": [Row("key", "text")]}), "reading"
    )


def _forking(trial: Trial) -> None:
    def child(report: Connection) -> None:
        try:
            commit_advance(partial(trial.storage.transaction, f"{trial.workspace}-child", LOCK))
            with trial.storage.transaction(trial.workspace) as transaction:
                require_equal(contents_of(transaction), advanced(1), "reading")
            trial.storage.close()
            report.send(None)
        except Exception as error:
            report.send(describe(error))

    if "fork" not in multiprocessing.get_all_start_methods():
        return
    commit_advance(trial.writing)
    outcome, report = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child, args=[report])
    with outcome, report, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process.start()  # beside other threads, which Python warns of, as in a server
        problem = outcome.recv() if outcome.poll(trial.timeout / 2) else "it hung or died"
    process.kill()
    process.join()
    require(problem is None, f"in the child: {problem}")
    commit_advance(trial.writing)
    require_equal(trial.stored(), advanced(2), "reading in the parent")


RULES: Rules = {
    "a block that raises must store nothing, and let its error through": _atomicity,
    "no reader must see what is not committed": _no_dirty_reads,
    "a transaction without a lock must read from one snapshot": _snapshots,
    "transactions with one lock must run one after another": _locks,
    "racing writers must each see what the last committed": _racing_writers,
    "transactions with different locks must both be stored": _different_locks,
    "a storage must work in a forked child, and in its parent afterwards": _forking,
}
