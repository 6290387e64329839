"""Which scores of the log no longer stand, so that nothing sends or exports them again."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pydantic_core import from_json, to_json

from scorewire.mapping.score import Score
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.database import PAGE_LENGTH, PAGE_SIZE, Database
from scorewire.workspace.events import decode, scores_of

_OUTDATED = "outdated"


class Successor(NamedTuple):
    """The event that edited or removed a score."""

    seq: int
    removed: bool


Outdated = Mapping[int, Mapping[str, Successor]]
"""By an event's seq, the successor of each of its scores that no longer stands."""


def read_outdated(transaction: Transaction, seqs: Iterable[int]) -> Outdated:
    rows = transaction.get(_OUTDATED, [str(seq) for seq in set(seqs)])
    return {
        int(key): {score_id: Successor(*by) for score_id, by in from_json(row.text).items()}
        for key, row in rows.items()
    }


def mark_outdated(transaction: Transaction, outdated: Outdated) -> None:
    if not outdated:
        return
    earlier = read_outdated(transaction, outdated)
    rows = [
        Row(str(seq), to_json({**earlier.get(seq, {}), **successors}).decode())
        for seq, successors in outdated.items()
    ]
    transaction.put(_OUTDATED, rows)


def last_version(transaction: Transaction, seq: int, score_id: str) -> tuple[int, bool]:
    """The last event to hold this score, and whether the score has since been removed."""
    while successor := read_outdated(transaction, [seq]).get(seq, {}).get(score_id):
        if successor.removed:
            return seq, True
        seq = successor.seq
    return seq, False


def standing_scores(database: Database, head: int) -> Iterator[tuple[int, list[Score]]]:
    """The scores that stood when the log ended at `head`, by pages, each with its last seq."""
    after = 0
    while after < head:
        with database.transaction() as transaction:
            events = transaction.events(after, min(PAGE_LENGTH, head - after), PAGE_SIZE)
            outdated = read_outdated(transaction, [seq for seq, _ in events])
        standing = []
        for seq, text in events:
            gone = {score_id for score_id, by in outdated.get(seq, {}).items() if by.seq <= head}
            given = scores_of(decode(seq, text), database.workspace_id)
            standing += [score for score in given if score.id not in gone]
        after = events[-1][0]
        yield after, standing
