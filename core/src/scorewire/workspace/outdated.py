"""Which scores of the log no longer stand, so that nothing sends or shows them again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json

from scorewire.storage.port import Row, Transaction

OUTDATED = "outdated"


class Successor(NamedTuple):
    """The event that edited or removed a score, or that gave a removed one a value again."""

    seq: int
    removed: bool


class Last(NamedTuple):
    """The seqs that hold a score's standing value, and its last removed one; 0 for none."""

    standing: int = 0
    removed: int = 0


Outdated = Mapping[int, Mapping[str, Successor]]
"""By an event's seq, the successor of each of its scores that no longer stands."""


def read_outdated(transaction: Transaction, seqs: Iterable[int]) -> Outdated:
    rows = transaction.get(OUTDATED, [str(seq) for seq in set(seqs)])
    return {
        int(key): {score_id: Successor(*by) for score_id, by in from_json(row.text).items()}
        for key, row in rows.items()
    }


def mark_outdated(transaction: Transaction, outdated: Outdated, *, whole: bool = False) -> None:
    """`whole` says that these are all of each event's scores, so no earlier mark need be read."""
    if not outdated:
        return
    earlier = {} if whole else read_outdated(transaction, outdated)
    rows = [
        Row(str(seq), to_json({**earlier.get(seq, {}), **successors}).decode())
        for seq, successors in outdated.items()
    ]
    transaction.put(OUTDATED, rows)


def last_versions(transaction: Transaction, versions: Sequence[tuple[int, str]]) -> list[Last]:
    """What became of the score at each seq and id."""
    found = [Last(standing=seq) for seq, _ in versions]
    trail = {number: seq for number, (seq, _) in enumerate(versions)}
    while trail:
        outdated = read_outdated(transaction, trail.values())
        following, trail = trail, {}
        for number, seq in following.items():
            if successor := outdated.get(seq, {}).get(versions[number][1]):
                found[number] = (
                    Last(removed=seq)
                    if successor.removed
                    else found[number]._replace(standing=successor.seq)
                )
                trail[number] = successor.seq
    return found
