"""Writing a workspace's new rows, including those of which the log no longer tells everything."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import count

from scorewire.mapping.checks import Target
from scorewire.storage.dialect import Transaction
from scorewire.workspace.database import PLACES, Database
from scorewire.workspace.editing import removed_row
from scorewire.workspace.rows import Judgement, Kind, ScoreState, State, stored_time, target_of
from scorewire.workspace.writer import Writer

_NO_OWNER = 0
"""The number of the judgement that owns the current ids of which only a digest is known."""


class NewWorkspace:
    """What the migration of one workspace remembers from page to page."""

    def __init__(self, database: Database, transaction: Transaction) -> None:
        self.database, self.transaction = database, transaction
        self.name = database.workspace_id
        self.highest_pruned_revision = 0
        self.counter = count(1)
        with self.page() as page:
            page.save(page.blank("feedback", "pruned")._replace(number=_NO_OWNER))

    @contextmanager
    def page(
        self, judgement_keys: Sequence[bytes] = (), score_keys: Iterable[bytes] = ()
    ) -> Iterator["Page"]:
        page = Page(self, judgement_keys, list(score_keys))
        yield page
        page.flush()

    def drop_unused_judgements(self) -> None:
        """Those that `blank` made for scores which a later event took over."""
        self.transaction.execute(
            "DELETE FROM judgements WHERE workspace = ? AND number <= 0 AND key IS NULL"
            " AND has_events = 0 AND NOT EXISTS (SELECT 1 FROM score_states AS s"
            " INDEXED BY scores_by_judgement"
            " WHERE s.judgement = judgements.number AND s.workspace = judgements.workspace)",
            self.name,
        )


class Page(Writer):
    """A writer for events that are in the log already."""

    def __init__(
        self, new: NewWorkspace, judgement_keys: Sequence[bytes], score_keys: Sequence[bytes]
    ) -> None:
        super().__init__(new.database, new.transaction, judgement_keys, score_keys)
        self._counter = new.counter

    def turn_to(self, seq: int, time: datetime) -> None:
        """Make rows as they would have been made for this event."""
        self.head, self.clock = seq - 1, time.timestamp()
        self.now, self.now_text = time, stored_time(time)

    def unknown_number(self) -> int:
        """For a judgement whose first event is gone. It is no position, so it is never taken."""
        return -next(self._counter)

    def blank(
        self,
        kind: Kind,
        state: State,
        timestamp: datetime | None = None,
        target: Target = (None, None, None),
    ) -> Judgement:
        """A judgement whose events are gone. Its empty type keeps filters from matching it."""
        trace_id, span_id, session_id = target_of(*target)
        return Judgement._make([None] * len(Judgement._fields))._replace(
            workspace=self.workspace,
            number=self.unknown_number(),
            kind=kind,
            state=state,
            seq=0,
            has_events=0,
            type_name="",
            trace_id=trace_id,
            span_id=span_id,
            session_id=session_id,
            timestamp=stored_time(timestamp) if timestamp else None,
            source="{}",
            dropped_keys="[]",
            revisions="{}",
            generations="{}",
            given_at=timestamp.timestamp() if timestamp else None,
            is_imported=0,
            imported="",
            source_hashes="",
        )

    def known_score(self, key: bytes) -> ScoreState:
        """The id's row, or else one that says only that the id was used."""
        return self.score(key) or ScoreState(
            self.workspace, key, _NO_OWNER, self.spare_position(0), "pruned", None, None, 0
        )

    def removed(self, state: ScoreState, position: int) -> ScoreState:
        if state.judgement == _NO_OWNER:  # a repair may learn its target, which a judgement holds
            self.save(own := self.blank("feedback", "removed"))
            state = state._replace(judgement=own.number)
        is_erased = state.data_type is None and self.judgement(state.judgement).state == "erased"
        row = removed_row(state, position)
        return row._replace(state="erased") if is_erased else row

    def spare_position(self, seq: int) -> int:
        """One in the upper half of an event, which no event's own scores reach."""
        return seq * PLACES + PLACES // 2 + next(self._counter) % (PLACES // 2)
