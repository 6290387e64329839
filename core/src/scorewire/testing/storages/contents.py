"""The rules for what one transaction at a time stores and finds."""

import time
from contextlib import closing, suppress

from scorewire.errors import StorageError
from scorewire.storage.port import Row, Transaction
from scorewire.testing.rules import require, require_equal
from scorewire.testing.storages.trial import ANY_SIZE, LOCK, NOTHING, Rules, Trial, contents_of

_MANY = 2500
_CLOCK_SKEW = 15 * 60
_TEXTS = (
    'Größe 品質 😀 e\u0301 "quoted" \\ \\u0000 \'; -- %s ? :a $1\r\n\t\u2028',
    '{"b": 1.0,  "a": 1e2}',
    " padded ",
    "007",
    "null",
    "",
    "é" * 1_100_000,
)
# A locale's order differs for these, and so does UTF-16's for the last two.
_NAMES = ("a", "A", "a ", "a/b", "a:b", "a%", "a_", "ab", "B", "10", "9", "09", "é", "\uff5e", "😀")


def emptiness(trial: Trial) -> None:
    with trial.writing() as transaction:
        transaction.append([])
        transaction.put("c", [])
        transaction.remove("c", [])
        transaction.remove("c", ["absent"])
        require_equal(contents_of(transaction), NOTHING, "a new workspace")
        require_equal(transaction.get("c", []), {}, "get() of no keys")
        require_equal(transaction.get("c", ["absent"]), {}, "get() of an absent key")
        require_equal(transaction.earliest("c", 1), [], "earliest()")
        require_equal(transaction.count("c"), 0, "count()")


def _events(trial: Trial) -> None:
    events = [(seq, f"event {seq}") for seq in range(1, _MANY + 1)]
    for some in (events[:1], events[1:]):
        with trial.writing() as transaction:
            transaction.append(some)
    with trial.reading() as transaction:
        require_equal(transaction.head(), _MANY, "head()")
        for after, limit in ((0, _MANY + 1), (0, 1), (8, 4), (_MANY - 1, 5), (_MANY, 5)):
            found = transaction.events(after, limit, ANY_SIZE)
            require_equal(found, events[after : after + limit], f"events({after}, {limit}, ...)")


def _event_sizes(trial: Trial) -> None:
    events = [(seq, "ten bytes.") for seq in range(1, 7)]
    with trial.writing() as transaction:
        transaction.append(events)
    with trial.reading() as transaction:
        for max_size, count in ((25, 3), (20, 3), (19, 2), (1, 1), (50, 5)):
            found = transaction.events(1, 10, max_size)
            require_equal(found, events[1 : 1 + count], f"events(1, 10, {max_size})")


def _rows(trial: Trial) -> None:
    a, b, new_a = Row("a", "first", 5.0), Row("b", "second"), Row("a", "third")
    with trial.writing() as transaction:
        transaction.put("c", [a, b])
    with trial.writing() as transaction:
        found = transaction.get("c", ["b", "absent", "a", "b"])
        require_equal(found, {"a": a, "b": b}, "get()")
        listed = [*found.values(), *transaction.scan("c", "", 9), *transaction.earliest("c", 9)]
        require(all(isinstance(row, Row) for row in listed), "what it finds are not all Rows")
        transaction.put("c", [new_a])
    with trial.writing() as transaction:
        require_equal(transaction.get("c", ["a"]), {"a": new_a}, "get() of a replaced row")
        require_equal(transaction.count("c"), 2, "count()")
        transaction.remove("c", ["absent", "a"])
    require_equal(trial.stored(), (0, [], {"c": [b]}), "reading after remove()")


def _collections(trial: Trial) -> None:
    with trial.writing() as transaction:
        for name in ("emptied", "full"):
            transaction.put(name, [Row("a", "text"), Row("b", "text")])
    with trial.writing() as transaction:
        transaction.remove("emptied", ["a", "b"])
    with trial.reading() as transaction:
        require_equal(transaction.collections(), ["full"], "collections()")


def _many_rows(trial: Trial) -> None:
    rows = {(key := f"{number:05}"): Row(key, "text", float(number)) for number in range(_MANY)}
    with trial.writing() as transaction:
        transaction.put("c", list(rows.values()))
    with trial.writing() as transaction:
        require_equal(transaction.get("c", list(rows)), rows, "get()")
        require_equal(transaction.scan("c", "", _MANY), list(rows.values()), "scan()")
        require_equal(transaction.earliest("c", _MANY), list(rows.values()), "earliest()")
        require_equal(transaction.count("c"), _MANY, "count()")
        transaction.remove("c", list(rows))
    require_equal(trial.stored(), NOTHING, "reading after remove()")


def _key_order(trial: Trial) -> None:
    rows = [Row(key, "text") for key in _NAMES]
    with trial.writing() as transaction:
        transaction.put("c", rows)
    rows.sort(key=lambda row: row.key.encode())
    with trial.reading() as transaction:
        for after in ("", "a!", *_NAMES):
            later = [row for row in rows if row.key.encode() > after.encode()]
            require_equal(transaction.scan("c", after, 3), later[:3], f"scan(c, {after!r}, 3)")
        for row in rows:
            require_equal(transaction.get("c", [row.key]), {row.key: row}, f"get() of {row.key!r}")


def _due_order(trial: Trial) -> None:
    dues = (1_800_000_000.002, 10.0, None, 0.0, 9.0, 1_800_000_000.001, 1.0, 2.0)
    a, b, _, d, e, f, postponed, cleared = rows = [
        Row(str(number), "text", due) for number, due in enumerate(dues)
    ]
    with trial.writing() as transaction:
        transaction.put("c", rows)
    with trial.writing() as transaction:
        transaction.put("c", [g := postponed._replace(due=11.0), cleared._replace(due=None)])
    with trial.reading() as transaction:
        require_equal(transaction.earliest("c", 10), [d, e, b, g, f, a], "earliest(c, 10)")
        require_equal(transaction.earliest("c", 2), [d, e], "earliest(c, 2)")


def _texts(trial: Trial) -> None:
    events = list(enumerate(_TEXTS, start=1))
    rows = [Row(str(seq), text) for seq, text in events]
    with trial.writing() as transaction:
        transaction.append(events)
        transaction.put("c", rows)
    _, found_events, found_rows = trial.stored()
    require_equal(found_events, events, "events()")
    require_equal(found_rows, {"c": rows}, "scan()")


def _collections_apart(trial: Trial) -> None:
    names = (*_NAMES, "x" * 200 + "1", "x" * 200 + "2")
    with trial.writing() as transaction:
        for name in names:
            transaction.put(name, [Row("key", name, 1.0), Row("spare", name)])
    with trial.writing() as transaction:
        transaction.remove("a", ["spare"])
    with trial.reading() as transaction:
        require_equal(sorted(transaction.collections()), sorted(names), "collections()")
        for name in names:
            rows = [Row("key", name, 1.0)] + [Row("spare", name)] * (name != "a")
            _require_rows(transaction, name, rows)


def _workspaces_apart(trial: Trial) -> None:
    ends = ("a", "A", "a ", "a/c", "a:c", "_", "%", "'é😀", "x" * 160 + "1", "x" * 160 + "2")
    names = [trial.workspace + end for end in ends]
    for name in names:
        with trial.storage.transaction(name, LOCK) as transaction:
            require_equal(contents_of(transaction), NOTHING, f"the new workspace {name!r}")
            transaction.append([(1, name)])
            transaction.put("c", [Row("key", name, 1.0), Row("spare", name)])
    with trial.storage.transaction(names[0], LOCK) as transaction:
        transaction.remove("c", ["spare"])
    for name in names:
        with trial.other.transaction(name) as transaction:
            rows = [Row("key", name, 1.0)] + [Row("spare", name)] * (name != names[0])
            require_equal(contents_of(transaction), (1, [(1, name)], {"c": rows}), repr(name))
            _require_rows(transaction, "c", rows)


def _require_rows(transaction: Transaction, collection: str, rows: list[Row]) -> None:
    """The first row alone is due."""
    by_key = {row.key: row for row in rows}
    require_equal(transaction.get(collection, ["key", "spare"]), by_key, "get()")
    require_equal(transaction.scan(collection, "", 99), rows, "scan()")
    require_equal(transaction.earliest(collection, 99), rows[:1], "earliest()")
    require_equal(transaction.count(collection), len(rows), "count()")


def _own_writes(trial: Trial) -> None:
    rows = [Row("key", "new", 1.0)]
    with trial.writing() as transaction:
        transaction.put("c", [Row("key", "old"), Row("spare", "old")])
    with trial.writing() as transaction:
        contents_of(transaction)  # fills any cache
        transaction.get("c", ["key", "spare"])
        transaction.append([(1, "event")])
        transaction.remove("c", ["key", "spare"])
        transaction.put("c", rows)
        require_equal(contents_of(transaction), (1, [(1, "event")], {"c": rows}), "reading")
        _require_rows(transaction, "c", rows)
    require_equal(trial.stored(), (1, [(1, "event")], {"c": rows}), "reading after the commit")


def _clock(trial: Trial) -> None:
    def now() -> float:
        with trial.reading() as transaction:
            return float(transaction.now())

    first = now()
    require(abs(first - time.time()) < _CLOCK_SKEW, f"it is {first:.0f} at {time.time():.0f}")
    for _ in range(30):
        time.sleep(0.05)
        if now() > first:
            return
    require(False, "it stands still")


def _failures(trial: Trial) -> None:
    with trial.writing() as transaction:
        transaction.append([(1, "event")])
    with suppress(StorageError), trial.writing() as transaction:
        transaction.append([(1, "the same seq again")])
    with trial.writing() as transaction:
        transaction.append([(2, "event")])


def _reopening(trial: Trial) -> None:
    written = (1, [(1, "event")], {"c": [Row("key", "text", 1.0)]})
    with closing(trial.open_storage()) as storage:
        storage.open(create=False)
        with storage.transaction(trial.workspace, LOCK) as transaction:
            transaction.append(written[1])
            transaction.put("c", written[2]["c"])
    for create in (False, True):
        with closing(trial.open_storage()) as storage:
            storage.open(create=create)
            with storage.transaction(trial.workspace) as transaction:
                require_equal(contents_of(transaction), written, f"reading after {create=}")
    require_equal(trial.stored(), written, "a storage that stayed open")


RULES: Rules = {
    "events must come back in order of seq, from `after`, up to `limit`": _events,
    "events() must end with the one that takes them past max_size": _event_sizes,
    "rows must be added, found, replaced whole and removed": _rows,
    "collections() must name just those that hold a row": _collections,
    f"each call must take {_MANY:,} rows or keys": _many_rows,
    "keys must be told apart, and ordered, by their bytes": _key_order,
    "earliest() must give the rows that have a due, soonest first": _due_order,
    "text must come back exactly, whatever its characters and length": _texts,
    "collections must be kept apart": _collections_apart,
    "workspaces must be kept apart": _workspaces_apart,
    "a transaction must see its own writes, and apply them in order": _own_writes,
    "now() must be a running clock, in seconds since 1970": _clock,
    "a failure must be a StorageError, and leave the storage usable": _failures,
    "what was stored must outlast close() and open()": _reopening,
}
