"""Taking erased text out of backends' replies, which the cursors keep as reasons."""

import json
from collections.abc import Iterable
from uuid import uuid4

from scorewire.mapping.score import Score
from scorewire.storage.port import Row, Transaction
from scorewire.workspace.books import LISTS, WITHHELD, Books, Cursor, positions
from scorewire.workspace.database import LOG_LOCK, Database, pages_of_rows
from scorewire.workspace.events import Envelope, texts_in

_UNFINISHED = "erasing"
_TELLING_LENGTH = 12
_MOST_PARTS = 500_000
_OUR_SOURCE_KEYS = ("workspace_id", "feedback_type")


class Quotations:
    """What one erasure has wiped. It lives only in memory, and a row says that it is at work.

    If another call has left such a row, its text is not known here, and every reason goes.
    """

    def __init__(self, database: Database, actors: Iterable[str]) -> None:
        self._database = database
        self._token = uuid4().hex
        self._ids: set[str] = set()
        self._parts: set[str] = set()
        """Each short text, and every stretch of a longer one that would tell it."""
        self._has_wiped = False
        self._learn(actors)

    def add(self, transaction: Transaction, wiped: Iterable[tuple[Envelope, list[Score]]]) -> None:
        transaction.put(_UNFINISHED, [Row(self._token, "")])
        self._has_wiped = True
        for envelope, scores in wiped:
            if len(self._parts) + len(self._ids) > _MOST_PARTS:
                return
            data = [envelope.actor, *map(vars(envelope.event).get, ("key", "value", "source"))]
            for score in scores:
                self._ids.add(score.id)
                data += [score.value, score.explanation, score.subject]
                data += [text for key, text in score.source.items() if key not in _OUR_SOURCE_KEYS]
            self._learn(set(texts_in(data)))

    def withhold(self) -> bool:
        """Replace each reason that may quote what was erased, and return whether any did."""
        with self._database.transaction() as transaction:
            names = list(positions(transaction))
            tokens = {row.key for rows in pages_of_rows(transaction, _UNFINISHED) for row in rows}
        is_unknown = tokens - {self._token} or len(self._parts) + len(self._ids) > _MOST_PARTS
        quoted = False
        for name in names:
            with Cursor(self._database, name).writing() as books:
                quoted |= self._withhold_in(books, bool(is_unknown))
        if tokens:
            with self._database.transaction(LOG_LOCK) as transaction:
                transaction.remove(_UNFINISHED, list(tokens))
        return quoted

    def _learn(self, texts: Iterable[str]) -> None:
        for text in map(str.strip, texts):
            for spelling in {
                text,
                json.dumps(text)[1:-1],
                repr(text)[1:-1],
                " ".join(text.split()),
            }:
                self._parts.update(_stretches(spelling[:_MOST_PARTS], _TELLING_LENGTH))

    def _withhold_in(self, books: Books, is_unknown: bool) -> bool:
        state = books.state
        texts = {state.send_error, state.delete_error, *(e.reason for e in books.entries(*LISTS))}
        lengths = set(map(len, self._parts))
        quoting = {
            text
            for text in texts
            if text
            and text != WITHHELD
            and (is_unknown or any(self._parts & _stretches(text, n) for n in lengths))
        }
        # These go even if no quotation shows, as a backend may quote in any form.
        doomed = quoting | {e.reason for e in books.entries(*LISTS) if e.score_id in self._ids}
        for name in LISTS:
            for page in books.pages(name):
                told = [entry for entry in page if entry.reason and entry.reason in doomed]
                books.add(name, [entry._replace(reason=WITHHELD) for entry in told])
        if self._has_wiped or quoting:
            state.send_error = state.send_error and WITHHELD
            state.delete_error = state.delete_error and WITHHELD
        return bool(quoting)


def _stretches(text: str, length: int) -> set[str]:
    return {text[at : at + length] for at in range(max(1, len(text) - length + 1))} - {""}
