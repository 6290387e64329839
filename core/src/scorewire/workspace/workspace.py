"""The workspace: what applications call to store feedback."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_name
from scorewire.mapping.score import Score
from scorewire.mapping.text import clean_json
from scorewire.mapping.verdict import Verdict
from scorewire.storage.port import Storage, Transaction
from scorewire.toolkit.sinks import Closing, latest_by_id
from scorewire.toolkit.threads import Workers
from scorewire.workspace import cursors
from scorewire.workspace.database import LOG_LOCK, Database, checked_label, pages_of_events
from scorewire.workspace.events import Appender, Envelope, check_size, decode, read_event
from scorewire.workspace.giving import FeedbackWriter
from scorewire.workspace.pieces import draft, identify
from scorewire.workspace.recording import checked_again, record_scores
from scorewire.workspace.wakeup import announce_write


class Workspace(Closing):
    """A durable, ordered log of feedback and scores, with named cursors.

    Get one from `open_workspace`. It may be shared by event loops, threads and forked children.
    """

    def __init__(self, storage: Storage, workspace_id: str = "default") -> None:
        self.database = Database(storage, workspace_id)
        self._workers = Workers(limit=4)

    @property
    def workspace_id(self) -> str:
        return self.database.workspace_id

    def __repr__(self) -> str:
        return f"Workspace(workspace_id={self.workspace_id!r})"

    async def give(
        self,
        feedback: BaseModel,
        *,
        actor: str,
        trace_id: str | None = None,
        span_id: str | None = None,
        session_id: str | None = None,
        key: str | None = None,
        timestamp: datetime | None = None,
        source: Mapping[str, str] | None = None,
    ) -> Envelope:
        """Store feedback, and return its envelope once that is safe on disk.

        Feedback of the same type, actor, target and `key` is edited. Giving exactly the same
        again appends nothing and returns the envelope that stands.
        """
        return await self._workers.run(
            self.give_sync,
            feedback,
            actor=actor,
            trace_id=trace_id,
            span_id=span_id,
            session_id=session_id,
            key=key,
            timestamp=timestamp,
            source=source,
        )

    def give_sync(
        self,
        feedback: BaseModel,
        *,
        actor: str,
        trace_id: str | None = None,
        span_id: str | None = None,
        session_id: str | None = None,
        key: str | None = None,
        timestamp: datetime | None = None,
        source: Mapping[str, str] | None = None,
    ) -> Envelope:
        """`give`, for code without an event loop."""
        if not isinstance(feedback, BaseModel):
            raise TypeError(f"give() takes an instance of a feedback type, not {feedback!r:.80}")
        if isinstance(feedback, Verdict | Score):
            raise TypeError(
                "give() takes people's feedback; for an evaluator's, call "
                "record(scores(verdict)) or record([score])"
            )
        piece = identify(
            self.workspace_id, type(feedback), actor, trace_id, span_id, session_id, key
        )
        drafted = draft(piece, feedback, timestamp, source)
        with self._appending() as transaction:
            writer = FeedbackWriter(transaction, [piece])
            given = writer.give(drafted)
            writer.write()
            if given.text is None:
                return read_event(transaction, given.seq)
            return decode(given.seq, given.text)

    async def withdraw(
        self,
        feedback_type: type[BaseModel] | str,
        *,
        actor: str,
        trace_id: str | None = None,
        span_id: str | None = None,
        session_id: str | None = None,
        key: str | None = None,
    ) -> Envelope | None:
        """Take feedback back, so that mirrors delete its scores. None if nothing stood."""
        return await self._workers.run(
            self.withdraw_sync,
            feedback_type,
            actor=actor,
            trace_id=trace_id,
            span_id=span_id,
            session_id=session_id,
            key=key,
        )

    def withdraw_sync(
        self,
        feedback_type: type[BaseModel] | str,
        *,
        actor: str,
        trace_id: str | None = None,
        span_id: str | None = None,
        session_id: str | None = None,
        key: str | None = None,
    ) -> Envelope | None:
        """`withdraw`, for code without an event loop."""
        piece = identify(
            self.workspace_id, feedback_type, actor, trace_id, span_id, session_id, key
        )
        with self._appending() as transaction:
            writer = FeedbackWriter(transaction, [piece])
            event = writer.withdraw(piece)
            writer.write()
            return event and decode(*event)

    async def record(self, scores: Sequence[Score], /) -> None:
        """Store finished scores, all or none. This makes the workspace a sink itself.

        An id keeps its first timestamp and target. A score that is unchanged appends nothing.
        """

        def store() -> None:
            latest = checked_again(latest_by_id(scores))
            with self._appending() as transaction:
                record_scores(transaction, latest)

        await self._workers.run(store)

    async def flush(self) -> None:
        """Nothing is queued: `record` has stored its scores when it returns."""

    async def append(self, name: str, data: Any) -> Envelope:
        """Store an event of the application's own, which gives no scores."""
        try:
            data = clean_json(to_jsonable_python(clean_json(data)))
        except PydanticSerializationError as error:
            raise InvalidValue(f"an event's data must convert to JSON: {error}") from None
        event = {"type": "app_event", "name": checked_name(name, "name"), "data": data}
        check_size(len(to_json(event)), "this event")

        def store() -> Envelope:
            with self._appending() as transaction:
                log = Appender(transaction)
                envelope = decode(*log.add(None, event))
                log.write()
                return envelope

        return await self._workers.run(store)

    async def read(self, *, after_seq: int = 0, limit: int | None = None) -> list[Envelope]:
        """The envelopes after `after_seq`, in order."""
        cursors.checked_count(after_seq, "after_seq")
        if limit is not None:
            cursors.checked_count(limit, "limit")

        def load() -> list[Envelope]:
            with self.database.transaction() as transaction:
                pages = pages_of_events(transaction, after_seq)
                events = list(islice(chain.from_iterable(pages), limit))
            return [decode(*event) for event in events]

        return await self._workers.run(load)

    async def head_seq(self) -> int:
        """The last envelope's seq, or 0."""
        return await self._workers.run(self.database.head)

    async def cursor(self, name: str) -> int:
        """The last seq that the named consumer has dealt with, or 0."""
        name = checked_label(name, "a cursor's name")

        def load() -> int:
            with self.database.transaction() as transaction:
                return cursors.position(transaction, name)

        return await self._workers.run(load)

    async def save_cursor(self, name: str, seq: int) -> None:
        """Move a cursor forward. One that is further on stays where it is."""
        name = checked_label(name, "a cursor's name")
        cursors.checked_count(seq, "seq")

        def store() -> None:
            with self.database.transaction(cursors.cursor_lock(name)) as transaction:
                cursors.move_forward(transaction, name, seq)

        await self._workers.run(store)

    def close(self) -> None:
        self.database.close()

    async def aclose(self) -> None:
        await self._workers.run(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @contextmanager
    def _appending(self) -> Iterator[Transaction]:
        with self.database.transaction(LOG_LOCK) as transaction:
            yield transaction
        announce_write(self.workspace_id)
