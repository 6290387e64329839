"""Taking back what matches a filter: removing it, and erasing every version of it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

from pydantic_core import from_json

from scorewire.errors import StorageError
from scorewire.mapping.score import Score
from scorewire.storage.port import ErasingTransaction, Transaction, up_to
from scorewire.workspace import index
from scorewire.workspace.database import (
    LOG_LOCK,
    PAGE_LENGTH,
    PAGE_SIZE,
    Database,
    StoredEvent,
    events_at,
    give_way,
    pages_of_rows,
)
from scorewire.workspace.events import (
    Envelope,
    FeedbackWithdrawn,
    Judgement,
    ScoresRecorded,
    Stubs,
    decode,
    rewritten,
    scores_of,
)
from scorewire.workspace.giving import PieceWriter
from scorewire.workspace.history import History
from scorewire.workspace.outdated import OUTDATED, read_outdated
from scorewire.workspace.pieces import piece_of
from scorewire.workspace.quotations import Quotations
from scorewire.workspace.reading import candidates
from scorewire.workspace.recording import remove_recorded
from scorewire.workspace.states import recorded_states
from scorewire.workspace.watching import announce_write
from scorewire.workspace.where import Where

_Matches = dict[int, tuple[Envelope, list[Score]]]
"""By seq, an event and those of its scores that are to go."""


class Heads(NamedTuple):
    """How far the call reaches, so that it spares what was written after it was made."""

    pieces: int
    recorded: int


def remove(database: Database, where: Where, heads: Heads) -> int:
    found = _Search(database, where, heads)
    removed = _under_the_lock(
        database,
        found.seqs,
        found.select,
        lambda transaction, matches: _remove(transaction, database.workspace_id, matches)[0],
    )
    found.raise_for_unreadable()
    return removed


def erase(database: Database, where: Where, heads: Heads) -> int:
    """Each step leaves what a later call needs to finish, so a crash anywhere is harmless."""
    storage = database.erasing_storage("erase")
    index.catch_up(database)
    found = _Search(database, where, heads)
    quotations = Quotations(database, where.allowed.get("actor", set()))
    revised = dict(found.revised)

    def remove_and_wipe(transaction: Transaction, matches: _Matches) -> int:
        removed, last_seqs = _remove(transaction, database.workspace_id, matches)
        relatives = _relatives(transaction, database.workspace_id, matches, last_seqs)
        for relative in relatives.values():
            revised.update(_recorded_before(*relative))
        _wipe(transaction, matches | relatives, quotations)
        return removed

    def wipe_earlier_versions() -> None:
        earlier = _earlier_versions(database, revised)
        revised.clear()

        def select(envelope: Envelope) -> list[Score] | None:
            scores = envelope.event.scores if isinstance(envelope.event, ScoresRecorded) else ()
            return [score for score in scores if score.id in earlier[envelope.seq]] or None

        _under_the_lock(database, earlier, select, remove_and_wipe)

    wipe_earlier_versions()  # first, while what points at them is still there
    removed = _under_the_lock(database, found.seqs, found.select, remove_and_wipe)
    wipe_earlier_versions()
    storage.scrub(rewrite=quotations.withhold())
    found.raise_for_unreadable()
    return removed


class _Search:
    """The events that match, found without holding up any writer."""

    def __init__(self, database: Database, where: Where, heads: Heads) -> None:
        self.seqs: list[int] = []
        self.revised: dict[str, int] = {}
        """The last matching seq of each score that may have been recorded before."""
        self._where, self._workspace_id = where, database.workspace_id
        self._heads = heads
        self._unreadable: list[StorageError] = []
        for events, *_ in candidates(database, where, max(heads)):
            for seq, text in events:
                try:
                    self._consider(decode(seq, text))
                except StorageError as error:
                    self._unreadable.append(error)

    def select(self, envelope: Envelope) -> list[Score] | None:
        return self._where.select(envelope, self._workspace_id)

    def raise_for_unreadable(self) -> None:
        if self._unreadable:
            raise StorageError(f"the rest is done, but {self._unreadable[0]}, and run this again")

    def _consider(self, envelope: Envelope) -> None:
        is_recorded = isinstance(envelope.event, ScoresRecorded)
        reach = self._heads.recorded if is_recorded else self._heads.pieces
        if envelope.seq > reach or (scores := self.select(envelope)) is None:
            return
        self.seqs.append(envelope.seq)
        self.revised.update(_recorded_before(envelope, scores))


def _under_the_lock(
    database: Database,
    seqs: Iterable[int],
    select: Callable[[Envelope], list[Score] | None],
    change: Callable[[Transaction, _Matches], int],
) -> int:
    """Change a page at a time, as the events are by then, and add up what that returns."""
    left, total = sorted(seqs, reverse=True), 0
    while left:
        some, started = left[: -PAGE_LENGTH - 1 : -1], time.monotonic()
        with database.transaction(LOG_LOCK) as transaction:
            events = up_to(PAGE_SIZE, events_at(transaction, some))
            selected = ((each, select(each)) for each in (decode(*event) for event in events))
            if matches := {e.seq: (e, scores) for e, scores in selected if scores is not None}:
                total += change(transaction, matches)
        announce_write(database)
        while left and left[-1] <= (events[-1][0] if events else some[-1]):
            left.pop()
        if left:
            give_way(started)
    return total


def _remove(transaction: Transaction, workspace_id: str, matches: _Matches) -> tuple[int, set[int]]:
    """Returns the number of scores that stood, and the seq of each piece's last event."""
    pieces = {
        seq: piece_of(workspace_id, envelope.actor, envelope.event)
        for seq, (envelope, _) in matches.items()
        if isinstance(envelope.event, Judgement)
    }
    writer = PieceWriter(transaction, [piece.row_key for piece in pieces.values()])
    removed = 0
    for seq, piece in pieces.items():
        if writer.state(piece).seq == seq:
            writer.withdraw(piece)
            removed += len(matches[seq][1])
        writer.bar_imports(piece)
    versions = {
        (seq, s.id) for seq, (_, scores) in matches.items() if seq not in pieces for s in scores
    }
    states = recorded_states(transaction, [score_id for _, score_id in versions])
    standing = {each: state for each, state in states.items() if (state.seq, each) in versions}
    remove_recorded(transaction, writer.log, standing)
    writer.write()
    return removed + len(standing), {writer.state(piece).seq for piece in pieces.values()}


def _recorded_before(envelope: Envelope, scores: list[Score]) -> dict[str, int]:
    if isinstance(envelope.event, Judgement):
        return dict.fromkeys(envelope.event.taken, envelope.seq)
    return {score.id: envelope.seq for score in scores if score.revision}


def _earlier_versions(database: Database, revised: dict[str, int]) -> dict[int, set[str]]:
    """Where recorded scores were before. Those versions may have had another source."""
    earlier = defaultdict(set)
    if revised:
        with database.transaction() as transaction:
            for rows in pages_of_rows(transaction, OUTDATED):
                for row in rows:
                    for score_id in from_json(row.text):
                        if int(row.key) < revised.get(score_id, 0):
                            earlier[int(row.key)].add(score_id)
    return earlier


def _relatives(
    transaction: Transaction, workspace_id: str, matches: _Matches, last_seqs: set[int]
) -> _Matches:
    """The pieces' earlier versions, and their withdrawals, which name the actor and the key."""
    relatives: _Matches = {}
    judgements = [each for each, _ in matches.values() if isinstance(each.event, Judgement)]
    outdated = read_outdated(transaction, [each.seq for each in judgements])
    later = last_seqs | {by.seq for scores in outdated.values() for by in scores.values()}
    for event in events_at(transaction, later - matches.keys()):
        envelope = decode(*event)
        if isinstance(envelope.event, FeedbackWithdrawn) and envelope.event.replaces in matches:
            relatives[envelope.seq] = envelope, []
    while judgements:
        before = {cast(Judgement, each.event).replaces or 0 for each in judgements} - matches.keys()
        found = (decode(*event) for event in events_at(transaction, before))
        judgements = [each for each in found if isinstance(each.event, Judgement)]
        relatives |= {each.seq: (each, scores_of(each, workspace_id)) for each in judgements}
    return relatives


def _wipe(transaction: Transaction, matches: _Matches, quotations: Quotations) -> None:
    old = list(events_at(transaction, matches))
    new = [_wiped(text, *matches[seq]) for seq, text in old]
    cast(ErasingTransaction, transaction).replace_events(new)
    index.forget(transaction, old, new)
    quotations.add(transaction, matches.values())
    history = History.read(transaction)
    history._replace(erasures=history.erasures + 1).save(transaction)


def _wiped(text: str, envelope: Envelope, scores: list[Score]) -> StoredEvent:
    """The event with stubs in place of these scores. It is shorter than it was."""
    event = from_json(text)["event"]
    stubs = event.get("stubs", [])
    if isinstance(envelope.event, ScoresRecorded):
        gone = {score.id for score in scores}
        kept = [score for score in event["scores"] if score["id"] not in gone]
        return rewritten(
            envelope, event | {"scores": kept, "stubs": [*stubs, *map(Stubs.of, scores)]}
        )
    stubs += [Stubs.of(*scores)] if scores else []
    removal = {"replaces": event["replaces"], "removed": event["removed"]}
    return rewritten(envelope, {"type": "erased", **removal, "stubs": stubs})
