"""The rules of the optional protocols, for a storage that has them."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, cast

from scorewire.storage.port import (
    ErasingStorage,
    PrefetchingStorage,
    Row,
    Storage,
    WatchableStorage,
)
from scorewire.testing.rules import require, require_equal
from scorewire.testing.storages.isolation import (
    advance,
    commit_advance,
    require_turns,
    require_undone,
)
from scorewire.testing.storages.trial import ANY_SIZE, LOCK, Rules, Trial, contents_of

_EVENTS = [(seq, "ten bytes.") for seq in range(1, 2501)]


def of(storage: Storage) -> Rules:
    rules: Rules = {}
    with storage.transaction("check") as transaction:
        if hasattr(transaction, "events_at"):
            rules["events_at() must give those that exist, in order, within max_size"] = _seeking
    if hasattr(storage, "prefetching_transaction"):
        rules["prefetching_transaction() must behave as transaction() does"] = _prefetching
    if hasattr(storage, "heads"):
        rules["heads() must give each workspace's head, and location the database"] = _watching
    if isinstance(storage, ErasingStorage):
        rules["replace_events() must overwrite those events, and no others"] = _replacing
        rules["drop_events() must remove those events, and no others"] = _dropping
        rules["a block that raises must replace and drop nothing"] = _erasing_atomically
        rules["a database must open and work after an erasure and scrub()"] = _scrubbing
    return rules


def _fill(trial: Trial, count: int) -> Trial:
    """Returns the trial of a neighbouring workspace, which has the same events."""
    neighbour = replace(trial, workspace=f"{trial.workspace}-neighbour")
    for each in (trial, neighbour):
        with each.writing() as transaction:
            transaction.append(_EVENTS[:count])
    return neighbour


def _seeking(trial: Trial) -> None:
    _fill(trial, len(_EVENTS))
    with trial.reading() as transaction:
        for seqs, max_size, expected in (
            ([], ANY_SIZE, []),
            ([10, 9999, 2, 9], ANY_SIZE, [2, 9, 10]),
            ([1, 3, 5, 7, 9], 20, [1, 3, 5]),
            ([4, 6], 1, [4]),
            (list(range(1, len(_EVENTS) + 1)), ANY_SIZE, list(range(1, len(_EVENTS) + 1))),
        ):
            found = transaction.events_at(seqs, max_size)
            require_equal(found, [_EVENTS[seq - 1] for seq in expected], f"events_at({seqs[:5]})")


def _prefetching(trial: Trial) -> None:
    prefetch = cast(PrefetchingStorage, trial.other).prefetching_transaction
    begin = partial(prefetch, trial.workspace, LOCK, {"c": ["count", "absent"], "d": []})
    require_turns(trial, trial.writing, begin)
    require_turns(trial, begin, trial.writing)
    require_undone(trial, begin, advance, LookupError("the check's own"))
    rows = {key: Row(key, "text") for key in ("unnamed", "absent")}
    with trial.writing() as transaction:
        transaction.put("c", [rows["unnamed"]])
    with begin() as transaction:
        require_equal(transaction.get("d", ["count"]), {}, "get() in another collection")
        advance(transaction)
        require_equal(transaction.head(), 5, "head() after append()")
        transaction.put("c", [rows["absent"]])
        transaction.remove("c", ["count"])
        require_equal(transaction.get("c", ["count", *rows]), rows, "get() after its own writes")


def _watching(trial: Trial) -> None:
    storage, other = cast(WatchableStorage, trial.storage), cast(WatchableStorage, trial.other)
    require(len({storage.location, other.location}) == 1, "one database has two locations")
    neighbour = _fill(trial, 2)
    names = [neighbour.workspace, f"{trial.workspace}-unused", trial.workspace, neighbour.workspace]
    require_equal(other.heads(names), [2, 0, 2, 2], "heads()")
    commit_advance(trial.writing)
    require_equal(other.heads(names), [2, 0, 3, 2], "heads() after an append")


def _replacing(trial: Trial) -> None:
    neighbour = _fill(trial, 4)
    new = {1: "short", 3: "Größe 😀, and longer than before"}
    with trial.writing() as transaction:
        transaction.replace_events([])
        transaction.replace_events(list(new.items()))
    head, events, _ = trial.stored()
    unpadded = [(seq, text.rstrip(" ") if seq in new else text) for seq, text in events]
    require_equal((head, unpadded), (4, list((dict(_EVENTS[:4]) | new).items())), "reading")
    require_equal(neighbour.stored(), (4, _EVENTS[:4], {}), "another workspace")


def _dropping(trial: Trial) -> None:
    neighbour = _fill(trial, len(_EVENTS))
    kept = [_EVENTS[2], _EVENTS[999]]
    with trial.writing() as transaction:
        transaction.drop_events([])
        transaction.drop_events([9999, *(event[0] for event in _EVENTS if event not in kept)])
    require_equal(trial.stored(), (1000, kept, {}), "reading")
    far = (2**32, "event")
    with trial.writing() as transaction:
        transaction.append([far])
    with trial.reading() as transaction:
        require_equal(transaction.events(3, 2, ANY_SIZE), [kept[1], far], "events() across gaps")
    require_equal(neighbour.stored(), (len(_EVENTS), _EVENTS, {}), "another workspace")


def _erase(transaction: Any) -> None:
    transaction.replace_events([(1, "ten others")])
    transaction.drop_events([2])


def _erasing_atomically(trial: Trial) -> None:
    _fill(trial, 3)
    require_undone(trial, trial.writing, _erase, LookupError("the check's own"))


def _scrubbing(trial: Trial) -> None:
    _fill(trial, 3)
    with trial.writing() as transaction:
        _erase(transaction)
    erased = trial.stored()
    for rewrite in (False, True):
        cast(ErasingStorage, trial.storage).scrub(rewrite=rewrite)
    for create in (False, True):
        with closing(trial.open_storage()) as storage:
            storage.open(create=create)
            with storage.transaction(trial.workspace, LOCK) as transaction:
                require_equal(contents_of(transaction), erased, "reading")
