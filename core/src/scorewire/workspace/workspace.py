"""The workspace: what applications call to store, read and take back judgements."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Self, TypeVar, Unpack
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from scorewire.errors import InvalidValue, StorageError
from scorewire.mapping.checks import checked_name, checked_timestamp
from scorewire.mapping.score import Score
from scorewire.mapping.stored import revived
from scorewire.mapping.text import clean_json
from scorewire.mapping.verdict import Verdict
from scorewire.storage.dialect import Storage
from scorewire.toolkit.sinks import Closing
from scorewire.toolkit.threads import Workers
from scorewire.workspace import giving, pruning, reading, recording, restoring
from scorewire.workspace.cursors import open_cursor
from scorewire.workspace.database import Database, checked_count, checked_label, end_of
from scorewire.workspace.drafts import Draft, draft, draft_verdict, identify, identify_stored
from scorewire.workspace.editing import Outcome
from scorewire.workspace.events import Envelope, check_size, decode
from scorewire.workspace.filters import Filters, Where
from scorewire.workspace.queueing import WriteQueue
from scorewire.workspace.removing import Removal
from scorewire.workspace.twins import Call, twins
from scorewire.workspace.watching import announce_write
from scorewire.workspace.writer import writing

Model = TypeVar("Model", bound=BaseModel)
Result = TypeVar("Result")


class Workspace(Closing):
    """A durable store of feedback and scores, with a log of its changes and named cursors.

    Get one from `open_workspace`. It may be shared by event loops, threads and forked children.
    Each `_sync` method is its namesake for code without an event loop.
    """

    def __init__(self, storage: Storage, workspace_id: str = "default") -> None:
        self.database = Database(storage, workspace_id)
        self._queue = WriteQueue(partial(_commit, self.database))
        self._readers = Workers(limit=4)
        self._writers = Workers(limit=4)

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

        Feedback of the same type, actor, target and `key` is edited, and keeps its source and
        session unless given others. The same again appends nothing and returns the last envelope.
        """
        if not isinstance(feedback, BaseModel):
            raise TypeError(f"give() takes an instance of a feedback type, not {feedback!r:.80}")
        if isinstance(feedback, Verdict | Score):
            raise TypeError(
                "give() takes people's feedback; for an evaluator's, call judge(verdict), "
                "record(scores(verdict)) or record([score])"
            )
        naming = self.workspace_id, type(feedback), actor, trace_id, span_id, session_id, key
        return self._queue.shared(lambda: draft(identify(*naming), feedback, timestamp, source))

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
        return self._queue.shared(prepare)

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
        """Take feedback back, so that mirrors delete its scores. None if there was none."""
        naming = feedback_type, actor, trace_id, span_id, session_id, key
        return self._queue.shared(
            lambda: giving.Withdrawal(identify_stored(self.workspace_id, *naming))
        )

    def _record(self, scores: Sequence[Score], /) -> Call[None]:
        """Store finished scores, all or none. This makes the workspace a sink itself.

        An id keeps its name, its target and its first timestamp. A score that is unchanged
        appends nothing, and one whose id was removed gets a new id.
        """

        def store() -> None:
            recording.record(self.database, scores)

        return self._queue.alone(store)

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
        """The current feedback, or None."""
        if not (isinstance(feedback_type, type) and issubclass(feedback_type, BaseModel)):
            raise TypeError(f"get() takes a feedback type's class, not {feedback_type!r:.80}")
        naming = feedback_type, actor, trace_id, span_id, session_id, key
        identities = identify_stored(self.workspace_id, *naming)

        def load() -> Model | None:
            event = reading.current_event(self.database, identities)
            return None if event is None else revived(feedback_type, event.value)

        return Call(partial(self._readers.run, load), load)

    def _remove(self, **where: Unpack[Filters]) -> Call[int]:
        """Withdraw all that matches, so that mirrors delete it. Returns the number of scores."""
        removal = Removal(self.database, Where.to_take_back(where), erasing=False)
        return self._in_order(removal.begin, removal.finish)

    def _erase(self, **where: Unpack[Filters]) -> Call[int]:
        """`remove`, and wipe every version from the database."""
        removal = Removal(self.database, Where.to_take_back(where), erasing=True)
        return self._in_order(removal.begin, removal.finish)

    def _prune(self, *, before: datetime, undelivered: bool = False) -> Call[int]:
        """Forget what last changed before this time and every cursor has delivered.

        Backends keep it. With no cursor at all that needs `undelivered=True`. Returns the number
        of events.
        """
        if checked_timestamp(before, "before") is None:
            raise InvalidValue("before must be a datetime, such as 90 days ago")
        work = partial(pruning.prune_and_warn, self.database, before, undelivered=undelivered)
        return self._in_order(lambda: None, work)

    def _drop_cursor(self, name: str) -> Call[None]:
        """Forget a cursor and its retries. One that has a live sender is refused."""
        name = checked_label(name, "a cursor's name")

        def drop() -> None:
            with open_cursor(self.database, name, writing=True) as rows:
                rows.require()
                if rows.cursor.is_leased(rows.wall_clock):
                    raise InvalidValue(
                        f"the cursor {name!r} has a live sender; stop its mirrors first"
                    )
                rows.drop()

        return self._queue.alone(drop)

    def _mark_restored(self) -> Call[None]:
        """After a restore or failover: let later edits outrank what the lost part had sent."""
        return self._queue.alone(partial(restoring.mark_restored, self.database))

    def _append(self, name: str, data: Any) -> Call[Envelope]:
        """Store an event of the application's own, which gives no scores."""
        try:
            data = clean_json(to_jsonable_python(clean_json(data)))
        except PydanticSerializationError as error:
            raise InvalidValue(f"an event's data must convert to JSON: {error}") from None
        event = {"type": "app_event", "name": checked_name(name, "name"), "data": data}
        check_size(len(to_json(event)), "this event")

        def store() -> Envelope:
            with writing(self.database) as writer:
                return decode(*writer.append(None, event))

        return self._queue.alone(store)

    def _read(
        self, *, after_seq: int = 0, limit: int | None = None, name: str | None = None
    ) -> Call[list[Envelope]]:
        """The envelopes after `after_seq`, in order; with `name`, only `append`'s of that name."""
        after_seq = checked_count(after_seq, "after_seq")
        limit = None if limit is None else checked_count(limit, "limit")
        name = None if name is None else checked_name(name, "name")
        load = partial(reading.envelopes, self.database, after_seq, limit, name)
        return Call(partial(self._readers.run, load), load)

    give, give_sync = twins(_give)
    judge, judge_sync = twins(_judge)
    withdraw, withdraw_sync = twins(_withdraw)
    record, record_sync = twins(_record)
    get, get_sync = twins(_get)
    remove, remove_sync = twins(_remove)
    erase, erase_sync = twins(_erase)
    prune, prune_sync = twins(_prune)
    drop_cursor, drop_cursor_sync = twins(_drop_cursor)
    mark_restored, mark_restored_sync = twins(_mark_restored)
    append, append_sync = twins(_append)
    read, read_sync = twins(_read)

    def find(self, **where: Unpack[Filters]) -> AsyncIterator[Score]:
        """The current scores that match, in the log's order."""
        return self._each(reading.scores(self.database, Where.of(where)))

    def find_sync(self, **where: Unpack[Filters]) -> Iterator[Score]:
        return iter(reading.scores(self.database, Where.of(where)))

    def rows(self, **where: Unpack[Filters]) -> AsyncIterator[dict[str, Any]]:
        """The same as rows of the view `scores`, with keys such as `source.model`."""
        return self._each(reading.rows(self.database, Where.of(where)))

    def rows_sync(self, **where: Unpack[Filters]) -> Iterator[dict[str, Any]]:
        return iter(reading.rows(self.database, Where.of(where)))

    async def flush(self) -> None:
        """Nothing is queued: `record` has stored its scores when it returns."""

    async def head_seq(self) -> int:
        """The last envelope's seq, or 0."""
        return await self._readers.run(self.database.head)

    async def cursor(self, name: str) -> int:
        """The last seq that the named consumer has dealt with, or 0."""
        name = checked_label(name, "a cursor's name")

        def load() -> int:
            with open_cursor(self.database, name) as rows:
                return rows.cursor.seq

        return await self._readers.run(load)

    async def save_cursor(self, name: str, seq: int) -> None:
        """Move a cursor forward. One that is further on stays where it is."""
        name, seq = checked_label(name, "a cursor's name"), checked_count(seq, "seq")

        def store() -> None:
            with open_cursor(self.database, name, writing=True) as rows:
                if seq > rows.cursor.seq:
                    rows.cursor.jump_to(end_of(seq))
                rows.save()

        await self._writers.run(store)

    def close(self) -> None:
        self.database.is_closed = True
        self.database.storage.close()
        announce_write(self.database)  # so that its mirrors end

    async def aclose(self) -> None:
        await self._writers.run(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    async def _each(self, matches: reading.Matches[Result]) -> AsyncIterator[Result]:
        while not matches.is_finished:
            for item in await self._readers.run(matches.next_page):
                yield item

    def _in_order(self, begin: Callable[[], None], finish: Callable[[], Result]) -> Call[Result]:
        """Long work takes its turn among the writes only to begin, and then runs beside them."""
        turn = self._queue.alone(begin)

        async def later() -> Result:
            await turn.later()
            return await self._writers.run(finish)

        def now() -> Result:
            turn.now()
            return finish()

        return Call(later, now)


def _commit(database: Database, changes: list[Draft | giving.Withdrawal]) -> list[object]:
    return list(map(_envelope, giving.store(database, changes)))


def _envelope(outcome: Outcome | InvalidValue) -> Envelope | Exception | None:
    if isinstance(outcome, InvalidValue):
        return outcome
    try:
        return None if outcome.envelope is None else decode(outcome.seq, outcome.envelope)
    except StorageError as error:  # it fails this caller alone
        return error
