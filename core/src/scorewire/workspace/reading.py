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
    head = index.keep_close(database) if where.terms else database.head()
    for events, outdated in candidates(database, where, head):
        standing = []
        for seq, text in events:
            gone = {score_id for score_id, by in outdated.get(seq, {}).items() if by.seq <= head}
            matching = where.select(decode(seq, text), database.workspace_id) or ()
            standing += [score for score in matching if score.id not in gone]
        yield standing


def candidates(database: Database, where: Where, head: int) -> Iterator[Candidates]:
    """Up to `head`. No transaction stays open between pages."""
    terms = where.terms
    needles = [to_json(value).decode() for _, value in terms]
    after = 0
    while after < head:
        is_far_behind = False
        with database.transaction() as transaction:
            indexed = min(index.position(transaction), head) if terms else 0
            if after < indexed:
                events, after = _indexed_page(transaction, terms, after, indexed)
            else:
                events = events_between(transaction, after, head)
                after = events[-1][0] if events else head
                is_far_behind = bool(terms) and sum(len(e[1]) for e in events) > PAGE_SIZE / 2
            if terms:
                events = [
                    (seq, narrowed(text, needles))
                    for seq, text in events
                    if any(needle in text for needle in needles)
                ]
            outdated = read_outdated(transaction, [seq for seq, _ in events])
        if is_far_behind:
            index.try_to_catch_up(database)
        yield Candidates(events, outdated)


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
