"""The real storages keep the contract, and a wrong one for each rule does not."""

import os
import threading
import time
from contextlib import contextmanager, nullcontext, suppress

import pytest

from scorewire import Row, StorageError
from scorewire.storage.sqlite import SQLiteStorage
from scorewire.testing import ContractViolation, check_storage
from scorewire_postgres import scorewire_storage


async def test_the_real_storages_keep_the_contract(database):
    storage_type = scorewire_storage if "://" in database else SQLiteStorage
    await check_storage(lambda: storage_type(database))


class Database:
    def __init__(self):
        self.exists, self.lock, self.workspaces = False, threading.Lock(), {}


class Transaction:
    def __init__(self, log, rows):
        self.log, self.rows = log, rows

    def now(self):
        return time.time()

    def head(self):
        return max(self.log, default=0)

    def append(self, events):
        self.log.update(events)

    def events(self, after, limit, max_size):
        return self.events_at(sorted(seq for seq in self.log if seq > after)[:limit], max_size)

    def events_at(self, seqs, max_size):
        found = []
        for seq in sorted(self.log.keys() & seqs):
            if max_size >= 0:
                found.append((seq, self.log[seq]))
                max_size -= len(self.log[seq])
        return found

    def replace_events(self, events):
        self.log.update((seq, text.ljust(len(self.log[seq]))) for seq, text in events)

    def drop_events(self, seqs):
        for seq in seqs:
            self.log.pop(seq, None)

    def of(self, collection):
        return self.rows.setdefault(collection, {})

    def get(self, collection, keys):
        return {key: self.of(collection)[key] for key in keys if key in self.of(collection)}

    def put(self, collection, rows):
        self.of(collection).update((row.key, row) for row in rows)

    def remove(self, collection, keys):
        for key in keys:
            self.of(collection).pop(key, None)

    def scan(self, collection, after, limit):
        return [row for key, row in sorted(self.of(collection).items()) if key > after][:limit]

    def earliest(self, collection, limit):
        rows = [row for row in self.of(collection).values() if row.due is not None]
        return sorted(rows, key=lambda row: row.due)[:limit]

    def count(self, collection):
        return len(self.of(collection))

    def collections(self):
        return [name for name, rows in self.rows.items() if rows]


class Right:
    """Has every optional ability. A transaction works on a copy, which its commit swaps in."""

    transaction_type = Transaction

    def __init__(self, database):
        self.database = self.location = database

    def open(self, *, create):
        if not (create or self.database.exists):
            raise StorageError("there is no workspace")
        self.database.exists = True

    def lock(self, name):
        return self.database.lock if name else nullcontext()

    def copy(self, workspace_id):
        log, rows = self.database.workspaces.get(workspace_id, ({}, {}))
        return self.transaction_type(dict(log), {name: dict(some) for name, some in rows.items()})

    def commit(self, workspace_id, transaction):
        self.database.workspaces[workspace_id] = transaction.log, transaction.rows

    @contextmanager
    def transaction(self, workspace_id, lock=None):
        with self.lock(lock):
            yield (transaction := self.copy(workspace_id))
            if lock:
                self.commit(workspace_id, transaction)

    def prefetching_transaction(self, workspace_id, lock, keys):
        return self.transaction(workspace_id, lock)

    def heads(self, workspace_ids):
        return [self.copy(name).head() for name in workspace_ids]

    def scrub(self, *, rewrite=False):
        pass

    def close(self):
        pass


def storage_with(**parts):
    return type("Storage", (Right,), parts)


def transaction_with(**parts):
    return storage_with(transaction_type=type("Wrong", (Transaction,), parts))


def passing(method, change):
    """A storage whose transactions change that method's arguments."""
    right = getattr(Transaction, method)
    return transaction_with(**{method: lambda self, *given: right(self, *change(*given))})


def returning(method, change):
    right = getattr(Transaction, method)
    return transaction_with(**{method: lambda self, *given: change(right(self, *given))})


def fail(error):
    raise error


def in_utf16_order(self, collection, after, limit):
    rows = Transaction.scan(self, collection, after, 10_000)
    return sorted(rows, key=lambda row: row.key.encode("utf-16-be"))[:limit]


def keeping_the_due(self, collection, rows):
    old = self.of(collection)
    Transaction.put(self, collection, [r._replace(due=old.get(r.key, r).due) for r in rows])


class Wrapping(Right):
    @contextmanager
    def transaction(self, workspace_id, lock=None):
        with super().transaction(workspace_id, lock) as transaction:
            yield from self.around(workspace_id, transaction)


class CommitsOnInterrupt(Wrapping):
    def around(self, workspace_id, transaction):
        try:
            yield transaction
        except BaseException as error:
            if not isinstance(error, Exception):
                self.commit(workspace_id, transaction)
            raise


class SwallowsErrors(Wrapping):
    def around(self, workspace_id, transaction):
        with suppress(LookupError):
            yield transaction


class ShowsUncommittedWrites(Right):
    @contextmanager
    def transaction(self, workspace_id, lock=None):
        with super().transaction(workspace_id, lock) as transaction:
            before = self.copy(workspace_id)
            self.commit(workspace_id, transaction)
            try:
                yield transaction
            except BaseException:
                self.commit(workspace_id, before)
                raise


class HasNoSnapshots(Right):
    def transaction(self, workspace_id, lock=None):
        storage = self

        class Latest:
            def __getattr__(self, name):
                return getattr(storage.copy(workspace_id), name)

        return super().transaction(workspace_id, lock) if lock else nullcontext(Latest())


class LeaksItsLock(Right):
    @contextmanager
    def lock(self, name):
        if name:
            self.database.lock.acquire()
        yield
        if name:
            self.database.lock.release()


class ReadsBeforeItLocks(Right):
    @contextmanager
    def transaction(self, workspace_id, lock=None):
        transaction = self.copy(workspace_id)
        with self.lock(lock):
            yield transaction
            if lock:
                self.commit(workspace_id, transaction)


class PrefetchesBeforeItLocks(Right):
    def prefetching_transaction(self, workspace_id, lock, keys):
        return ReadsBeforeItLocks(self.database).transaction(workspace_id, lock)


def bound_to(identity):
    class Bound(Right):
        def open(self, *, create):
            super().open(create=create)
            self.owner = identity()

        def lock(self, name):
            return (
                super().lock(name) if self.owner == identity() else fail(StorageError("not mine"))
            )

    return Bound


class FoldsWorkspaces(Right):
    def transaction(self, workspace_id, lock=None):
        return super().transaction(workspace_id.lower(), lock)


class StartsAfresh(Right):
    def open(self, *, create):
        super().open(create=create)
        if create:
            self.database.workspaces.clear()


class ClosesOnlyOnce(Right):
    def close(self):
        del self.database


def own_lock(owner, name):
    return vars(owner).setdefault(f"lock {name}", threading.Lock()) if name else nullcontext()


WRONG = [
    ("must return a Storage", storage_with(transaction=None)),
    ("must refuse an empty", storage_with(open=lambda self, create: create or fail(OSError()))),
    ("in any thread", bound_to(threading.get_ident)),
    ("a new workspace gave", returning("head", lambda head: head or None)),
    ("in order of seq", passing("events", lambda after, *rest: (after - 1, *rest))),
    ("in order of seq", returning("events", lambda found: sorted(found, key=str))),
    ("past max_size", passing("events", lambda after, limit, size: (after, limit, 10**9))),
    ("past max_size", passing("events", lambda after, limit, size: (after, limit, size - 10))),
    ("not all Rows", returning("scan", lambda rows: [tuple(row) for row in rows])),
    ("replaced whole", transaction_with(put=keeping_the_due)),
    (
        "that hold a row",
        transaction_with(collections=lambda s: [c for c in s.rows if s.rows[c] or c != "c"]),
    ),
    ("2,500 rows or keys", passing("get", lambda name, keys: (name, keys[:999]))),
    ("2,500 rows or keys", passing("remove", lambda name, keys: (name, keys[:999]))),
    ("by their bytes", transaction_with(scan=in_utf16_order)),
    ("by their bytes", passing("get", lambda name, keys: (name, [key.strip() for key in keys]))),
    (
        "soonest first",
        returning("earliest", lambda rows: [r for r in rows if r.due or r.key != "3"]),
    ),
    ("come back exactly", passing("append", lambda es: [[(n, t[:65_535]) for n, t in es]])),
    ("come back exactly", returning("scan", lambda rs: [Row(k, t.strip(), d) for k, t, d in rs])),
    ("collections must be kept apart", passing("of", lambda name: [name[:63]])),
    ("workspaces must be kept apart", FoldsWorkspaces),
    (
        "see its own writes",
        transaction_with(head=lambda self: vars(self).setdefault("first", Transaction.head(self))),
    ),
    ("running clock", returning("now", lambda now: now * 1000)),
    ("it stands still", transaction_with(now=lambda self, start=time.time(): start)),  # noqa: B008
    (
        "must be a StorageError",
        transaction_with(
            append=lambda s, es: fail(KeyError()) if s.log.keys() & dict(es) else s.log.update(es)
        ),
    ),
    ("outlast close", StartsAfresh),
    ("must store nothing", CommitsOnInterrupt),
    ("came out as None", SwallowsErrors),
    ("must store nothing.* it hung", LeaksItsLock),
    ("what is not committed", ShowsUncommittedWrites),
    ("one snapshot", HasNoSnapshots),
    ("one after another", storage_with(lock=lambda self, name: nullcontext())),
    ("one after another", storage_with(lock=own_lock)),
    ("one after another", ReadsBeforeItLocks),
    ("different locks", storage_with(lock=lambda self, name: own_lock(self.database, name))),
    ("in the child: not mine", bound_to(os.getpid)),
    ("prefetching_transaction", PrefetchesBeforeItLocks),
    (r"heads\(\) gave", storage_with(heads=lambda self, names: Right.heads(self, sorted(names)))),
    ("two locations", storage_with(location=property(id, lambda self, value: None))),
    ("replace_events", passing("replace_events", lambda es: [[(n, t[:10]) for n, t in es]])),
    ("drop_events", passing("drop_events", lambda seqs: [seqs[:999]])),
    ("keyword argument 'rewrite'", storage_with(scrub=lambda self: None)),
    ("reading gave", storage_with(scrub=lambda self, rewrite: self.database.workspaces.clear())),
    ("a second time too", ClosesOnlyOnce),
]


@pytest.mark.parametrize(("rule", "storage_type"), WRONG, ids=[rule for rule, _ in WRONG])
def test_a_wrong_storage_breaks_its_rule(rule, storage_type):
    database = Database()
    with pytest.raises(ContractViolation, match=rule):
        check_storage(lambda: storage_type(database), timeout=5 if "hung" in rule else 60)


def test_a_right_storage_passes_on_a_new_database_and_on_a_used_one():
    database = Database()
    for _ in range(2):
        check_storage(lambda: Right(database))
    assert len(database.workspaces) > 50
