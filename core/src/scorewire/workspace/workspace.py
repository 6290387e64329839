"""The workspace: what applications call to store, read and take back judgements."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, Self, TypeVar, Unpack
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from scorewire.errors import InvalidValue
from scorewire.mapping.checks import checked_name, checked_timestamp
from scorewire.mapping.score import Score
from scorewire.mapping.stored import revived
from scorewire.mapping.text import clean_json
from scorewire.mapping.verdict import Verdict
from scorewire.storage.port import Storage
from scorewire.toolkit.sinks import Closing
from scorewire.toolkit.threads import Workers
from scorewire.workspace import pruning, reading, removing, restoring
from scorewire.workspace.books import Cursor
from scorewire.workspace.database import LOG_LOCK, Database, checked_count, checked_label
from scorewire.workspace.events import Appender, Envelope, check_size, decode
from scorewire.workspace.overrides import EVERYONE, Overrides, is_overridden, overridable
from scorewire.workspace.pieces import draft, draft_verdict, identify, identify_stored
from scorewire.workspace.removing import Heads
from scorewire.workspace.twins import Call, twins
from scorewire.workspace.watching import announce_write
from scorewire.workspace.where import Filters, Where
from scorewire.workspace.writes import Writes

Model = TypeVar("Model", bound=BaseModel)
Result = TypeVar("Result")


class Workspace(Closing):
    """A durable, ordered log of feedback and scores, with named cursors.

    Get one from `open_workspace`. It may be shared by event loops, threads and forked children.
    Each `_sync` method is its namesake for code without an event loop.
    """

    def __init__(self, storage: Storage, workspace_id: str = "default") -> None:
        self.database = Database(storage, workspace_id)
        self._writes = Writes(self.database)
        self._readers = Workers(limit=4)
        self._writers = Workers(limit=4)
        self._overrides = Overrides()

    @property
    def workspace_id(self) -> str:
        return self.database.workspace_id

    def __repr__(self) -> str:
        return f"Workspace(workspace_id={self.workspace_id!r})"

    def _give(
        self,
        feedback: BaseModel,
        *,
        actor: str,
        trace_id: str | int | UUID | None = None,
        span_id: str | int | None = None,
        session_id: str | UUID | None = None,
        key: str | UUID | None = None,
        timestamp: datetime | None = None,
        source: Mapping[str, str] | None = None,
    ) -> Call[Envelope]:
        """Store feedback, and return its envelope once that is safe on disk.

        Feedback of the same type, actor, target and `key` is edited. Giving exactly the same
        again appends nothing and returns the envelope that stands.
        """
        if not isinstance(feedback, BaseModel):
            raise TypeError(f"give() takes an instance of a feedback type, not {feedback!r:.80}")
        if isinstance(feedback, Verdict | Score):
            raise TypeError(
                "give() takes people's feedback; for an evaluator's, call judge(verdict), "
                "record(scores(verdict)) or record([score])"
            )
        naming = self.workspace_id, type(feedback), actor, trace_id, span_id, session_id, key
        return self._writes.change(lambda: draft(identify(*naming), feedback, timestamp, source))

    def _judge(
        self,
        verdict: "Verdict[Any]",
        *,
        type_name: str | None = None,
        key: str | UUID | None = None,
        subject: str | UUID | None = None,
        trace_id: str | int | UUID | None = None,
        span_id: str | int | None = None,
        session_id: str | UUID | None = None,
        timestamp: datetime | None = None,
        source: Mapping[str, str] | None = None,
    ) -> Call[Envelope]:
        """`give` for an evaluator. It keeps the whole verdict, under the ids of `scores()`.

        Judging the same thing again edits, so a field that is now empty loses its score.
        """
        prepare = partial(
            draft_verdict,
            verdict,
            type_name=type_name,
            key=key,
            subject=subject,
            trace_id=trace_id,
            span_id=span_id,
            session_id=session_id,
            timestamp=timestamp,
            source=source,
        )
        return self._writes.change(prepare)

    def _withdraw(
        self,
        feedback_type: type[BaseModel] | str,
        *,
        actor: str,
        trace_id: str | int | UUID | None = None,
        span_id: str | int | None = None,
        session_id: str | UUID | None = None,
        key: str | UUID | None = None,
    ) -> Call[Envelope | None]:
        """Take feedback back, so that mirrors delete its scores. None if nothing stood."""
        naming = feedback_type, actor, trace_id, span_id, session_id, key
        return self._writes.change(partial(identify_stored, self.workspace_id, *naming))

    def _record(self, scores: Sequence[Score], /) -> Call[None]:
        """Store finished scores, all or none. This makes the workspace a sink itself.

        An id keeps its first timestamp and target. A score that is unchanged appends nothing.
        """
        return self._writes.record(scores)

    def _get(
        self,
        feedback_type: type[Model],
        *,
        actor: str,
        trace_id: str | int | UUID | None = None,
        span_id: str | int | None = None,
        session_id: str | UUID | None = None,
        key: str | UUID | None = None,
    ) -> Call[Model | None]:
        """The feedback that stands, or None."""
        if not (isinstance(feedback_type, type) and issubclass(feedback_type, BaseModel)):
            raise TypeError(f"get() takes a feedback type's class, not {feedback_type!r:.80}")
        naming = feedback_type, actor, trace_id, span_id, session_id, key
        pieces = identify_stored(self.workspace_id, *naming)

        def load() -> Model | None:
            event = reading.standing_judgement(self.database, pieces)
            return None if event is None else revived(feedback_type, event.value)

        return Call(partial(self._readers.run, load), load)

    def _remove(self, **where: Unpack[Filters]) -> Call[int]:
        """Withdraw all that matches, so that mirrors delete it. Returns the number of scores."""
        return self._in_order(partial(removing.remove, self.database, Where.to_take_back(where)))

    def _erase(self, **where: Unpack[Filters]) -> Call[int]:
        """`remove`, and wipe every version from the database. Returns how many scores stood."""
        return self._in_order(partial(removing.erase, self.database, Where.to_take_back(where)))

    def _prune(self, *, before: datetime) -> Call[int]:
        """Forget what last changed before this time and every cursor has delivered.

        Backends keep it. Returns the number of events.
        """
        if checked_timestamp(before, "before") is None:
            raise InvalidValue("before must be a datetime, such as 90 days ago")
        return self._in_order(lambda _: pruning.prune_and_warn(self.database, before))

    def _drop_cursor(self, name: str) -> Call[None]:
        """Forget a cursor and its lists. One that has a live sender is refused."""
        cursor = self._cursor(name)
        return self._in_order(lambda _: cursor.drop())

    def _mark_restored(self) -> Call[None]:
        """After a restore or failover: let later edits outrank what the lost part had sent."""
        return self._in_order(lambda _: restoring.mark_restored(self.database))

    give, give_sync = overridable(twins(_give))
    judge, judge_sync = twins(_judge)
    withdraw, withdraw_sync = overridable(twins(_withdraw))
    record, record_sync = twins(_record)
    get, get_sync = twins(_get)
    remove, remove_sync = twins(_remove)
    erase, erase_sync = twins(_erase)
    prune, prune_sync = twins(_prune)
    drop_cursor, drop_cursor_sync = twins(_drop_cursor)
    mark_restored, mark_restored_sync = twins(_mark_restored)

    async def find(self, **where: Unpack[Filters]) -> AsyncIterator[Score]:
        """The standing scores that match, in the log's order."""
        pages = reading.standing_scores(self.database, Where.of(where))
        while (page := await self._readers.run(next, pages, None)) is not None:
            for score in page:
                yield score

    def find_sync(self, **where: Unpack[Filters]) -> Iterator[Score]:
        """The standing scores that match, in the log's order."""
        return chain.from_iterable(reading.standing_scores(self.database, Where.of(where)))

    async def flush(self) -> None:
        """Nothing is queued: `record` has stored its scores when it returns."""

    async def append(self, name: str, data: Any) -> Envelope:
        """Store an event of the application's own, which gives no scores."""
        try:
            data = clean_json(to_jsonable_python(clean_json(data)))
        except PydanticSerializationError as error:
            raise InvalidValue(f"an event's data must convert to JSON: {error}") from None
        event = to_json({"type": "app_event", "name": checked_name(name, "name"), "data": data})
        check_size(len(event), "this event")

        def store() -> Envelope:
            with self.database.transaction(LOG_LOCK) as transaction:
                log = Appender(transaction)
                envelope = decode(*log.add(None, event))
                log.write()
            announce_write(self.database)
            return envelope

        return await self._writers.run(store)

    async def read(self, *, after_seq: int = 0, limit: int | None = None) -> list[Envelope]:
        """The envelopes after `after_seq`, in order."""
        checked_count(after_seq, "after_seq")
        if limit is not None:
            checked_count(limit, "limit")
        return await self._readers.run(reading.envelopes, self.database, after_seq, limit)

    async def head_seq(self) -> int:
        """The last envelope's seq, or 0."""
        return await self._readers.run(self.database.head)

    async def cursor(self, name: str) -> int:
        """The last seq that the named consumer has dealt with, or 0."""
        cursor = self._cursor(name)

        def load() -> int:
            with cursor.reading() as books:
                return books.position

        return await self._readers.run(load)

    async def save_cursor(self, name: str, seq: int) -> None:
        """Move a cursor forward. One that is further on stays where it is."""
        cursor = self._cursor(name)
        checked_count(seq, "seq")

        def store() -> None:
            with cursor.writing(saving=False) as books:
                books.save_position(max(seq, books.position))

        await self._writers.run(store)

    def close(self) -> None:
        self._writes.close()
        announce_write(self.database)  # so that its mirrors end

    async def aclose(self) -> None:
        await self._writers.run(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _cursor(self, name: str) -> Cursor:
        return Cursor(self.database, checked_label(name, "a cursor's name"))

    def _in_order(self, work: Callable[[Heads], Result]) -> Call[Result]:
        heads = self._writes.heads()
        if is_overridden(self):
            asked = self._overrides.start(EVERYONE, heads.now)
            heads = Call(partial(asyncio.wrap_future, asked), asked.result)

        async def later() -> Result:
            return await self._writers.run(work, await heads.later())

        return Call(later, lambda: work(heads.now()))


def prune_in_detail(workspace: Workspace, before: datetime, *, in_earnest: bool) -> pruning.Pruning:
    """For the command, which first shows what would go."""
    return pruning.prune(workspace.database, before, in_earnest=in_earnest)
