"""Reading what stands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic_core import to_json

from scorewire.mapping.score import Score
from scorewire.storage.port import Transaction, up_to
from scorewire.workspace import index
from scorewire.workspace.database import (
    PAGE_LENGTH,
    PAGE_SIZE,
    Database,
    StoredEvent,
    events_at,
    events_between,
)
from scorewire.workspace.events import Envelope, Judgement, decode, narrowed, read_event
from scorewire.workspace.outdated import Outdated, read_outdated
from scorewire.workspace.pieces import Piece
from scorewire.workspace.states import PRUNED, piece_states
from scorewire.workspace.where import Where


class Candidates(NamedTuple):
    """Some events that may match, from one snapshot."""

    events: list[StoredEvent]
    outdated: Outdated
    head: int


def standing_judgement(database: Database, pieces: Sequence[Piece]) -> Judgement | None:
    """Of the first of these pieces that stands."""
    with database.transaction() as transaction:
        states = piece_states(transaction, [piece.row_key for piece in pieces])
        for piece in pieces:
            if (state := states.get(piece.row_key)) and state.content_digest not in (None, PRUNED):
                event = read_event(transaction, state.seq).event
                return event if isinstance(event, Judgement) else None
    return None


def standing_scores(database: Database, where: Where) -> Iterator[list[Score]]:
    """By pages, the matching scores that stood when the first page was asked for."""
    for events, outdated, head in candidates(database, where):
        standing = []
        for seq, text in events:
            gone = {score_id for score_id, by in outdated.get(seq, {}).items() if by.seq <= head}
            matching = where.select(decode(seq, text), database.workspace_id) or ()
            standing += [score for score in matching if score.id not in gone]
        yield standing


def candidates(database: Database, where: Where, head: int | None = None) -> Iterator[Candidates]:
    """Up to `head`, by default the first page's. No transaction stays open between pages."""
    terms = where.terms
    needles = [to_json(value).decode() for _, value in terms]
    after, may_index = 0, bool(terms)
    while head is None or after < head:
        is_far_behind = False
        with database.transaction() as transaction:
            indexed = index.position(transaction) if terms else 0
            head = transaction.head() if head is None else head
            if after < indexed:
                events, after = _indexed_page(transaction, terms, after, min(indexed, head))
            else:
                events = events_between(transaction, after, head)
                size = sum(len(text) for _, text in events)
                is_far_behind = head - after > index.CLOSE_ENOUGH or size > PAGE_SIZE / 2
                after = events[-1][0] if events else head
            if terms:
                events = [
                    (seq, narrowed(text, needles))
                    for seq, text in events
                    if any(needle in text for needle in needles)
                ]
            outdated = read_outdated(transaction, [seq for seq, _ in events])
        if is_far_behind and may_index:
            may_index = False  # once, since it may be that it cannot
            index.try_to_catch_up(database)
        yield Candidates(events, outdated, head)


def envelopes(database: Database, after: int, limit: int | None) -> list[Envelope]:
    found: list[Envelope] = []
    head = database.head()
    while after < head and (limit is None or len(found) < limit):
        with database.transaction() as transaction:
            wanted = PAGE_LENGTH if limit is None else min(PAGE_LENGTH, limit - len(found))
            events = transaction.events(after, wanted, PAGE_SIZE)
        after = events[-1][0] if events else head
        found += [each for event in events if (each := decode(*event)).event.type != "pruned"]
    return found


def _indexed_page(
    transaction: Transaction, terms: list[index.Term], after: int, until: int
) -> tuple[list[StoredEvent], int]:
    seqs = [seq for seq in index.seqs_with(transaction, terms, after) if seq <= until]
    events = up_to(PAGE_SIZE, events_at(transaction, seqs))
    if events and events[-1][0] < seqs[-1]:
        return events, events[-1][0]
    return events, seqs[-1] if len(seqs) == PAGE_LENGTH else until
