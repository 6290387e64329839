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
_TELLING_LENGTH = 16
_MOST_COMPARISONS = 20_000_000
_MOST_TEXTS = 10_000


class Quotations:
    """What one erasure has wiped. It lives only in memory, and a row says that it is at work.

    If such a row was left by a call that died, nobody knows the text, and every reason goes.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._token = uuid4().hex
        self._ids: set[str] = set()
        self._starts: set[str] = set()
        self._has_wiped = self._is_too_much = False
        with database.transaction() as transaction:
            self._left = [
                row.key for rows in pages_of_rows(transaction, _UNFINISHED) for row in rows
            ]

    def add(self, transaction: Transaction, wiped: Iterable[tuple[Envelope, list[Score]]]) -> None:
        transaction.put(_UNFINISHED, [Row(self._token, "")])
        self._has_wiped = True
        for envelope, scores in wiped:
            if len(self._starts) + len(self._ids) > _MOST_TEXTS:
                self._is_too_much = True
                return
            parts = [envelope.actor, *map(vars(envelope.event).get, ("key", "value", "source"))]
            for score in scores:
                self._ids.add(score.id)
                own = {
                    k: v
                    for k, v in score.source.items()
                    if k not in ("workspace_id", "feedback_type")
                }
                parts += [score.value, score.explanation, score.subject, own]
            for start in (text.strip()[:_TELLING_LENGTH] for text in texts_in(parts)):
                spellings = (
                    start,
                    json.dumps(start)[1:-1],
                    repr(start)[1:-1],
                    " ".join(start.split()),
                )
                self._starts.update(filter(None, spellings))

    def withhold(self) -> bool:
        """Replace each reason that may quote what was erased, and return whether any did."""
        if not (self._has_wiped or self._left):
            return False
        with self._database.transaction() as transaction:
            names = list(positions(transaction))
        quoted = False
        for name in names:
            with Cursor(self._database, name).writing() as books:
                quoted |= self._withhold_in(books)
        with self._database.transaction(LOG_LOCK) as transaction:
            transaction.remove(_UNFINISHED, [self._token, *self._left])
        return quoted

    def _withhold_in(self, books: Books) -> bool:
        reasons = {entry.reason for entry in books.entries(*LISTS)} - {"", WITHHELD}
        errors = {books.state.send_error or "", books.state.delete_error or ""} - {"", WITHHELD}
        texts = reasons | errors
        if self._left or self._is_too_much or len(texts) * len(self._starts) > _MOST_COMPARISONS:
            quoting = texts
        else:
            quoting = {text for text in texts if any(start in text for start in self._starts)}
        # These go even if no quotation shows, as a backend may quote in any form.
        doomed = quoting | {e.reason for e in books.entries(*LISTS) if e.score_id in self._ids}
        for name in LISTS:
            for page in books.pages(name):
                told = [entry for entry in page if entry.reason and entry.reason in doomed]
                books.add(name, [entry._replace(reason=WITHHELD) for entry in told])
        books.state.send_error = books.state.send_error and WITHHELD
        books.state.delete_error = books.state.delete_error and WITHHELD
        return bool(quoting)
