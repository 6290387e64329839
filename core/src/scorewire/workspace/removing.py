"""Taking back what matches a filter: removing it, and erasing every version of it."""

import time
from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from scorewire.workspace.cursors import cursor_names, open_cursor
from scorewire.workspace.database import Database, chunks, give_way, marks
from scorewire.workspace.editing import BAR, removed_row
from scorewire.workspace.filters import Where
from scorewire.workspace.forgetting import (
    count_earlier_events,
    scores_of_each,
    strike,
    strike_unreadable,
    take_earlier_events,
    take_events,
    without_text,
)
from scorewire.workspace.giving import withdrawal_event, without_fields
from scorewire.workspace.rows import GONE, Judgement, ScoreState
from scorewire.workspace.writer import Writer, writing


class Removal:
    """One call of `remove` or `erase`. It spares whatever is written after `begin`.

    It works a page at a time, so that writers get their turn. Each page commits, and a later call
    finds whatever an interrupted one left.
    """

    def __init__(self, database: Database, where: Where, *, erasing: bool) -> None:
        self._database, self._where, self._erasing = database, where, erasing
        self._scores = 0
        self.earlier_versions = 0
        """Those erased so far that had been edited or withdrawn before."""

    def begin(self) -> None:
        """Choose the judgements and do the first page, in this call's turn among the writes."""
        tables, conditions, values = self._where.judgements(self._database, with_scores=False)
        with self._database.reading() as transaction:
            self._head = self._database.log(transaction).head
            numbers = transaction.numbers(
                f"SELECT j.number FROM {tables} WHERE {conditions} AND j.state <> 'erased'"
                " AND j.type_name <> '' ORDER BY j.number",
                *values,
            )
        self._pages = chunks(numbers)
        if first := next(self._pages, None):
            self._take_back(first)

    def finish(self) -> int:
        """Returns the number of scores that were current."""
        for numbers in self._pages:
            started = time.monotonic()
            self._take_back(numbers)
            give_way(started)
        if self._erasing:
            self._erase_earlier_versions()
            self._erase_unattributed()
            self._database.storage.scrub()
        return self._scores

    def _take_back(self, numbers: Sequence[int]) -> None:
        with writing(self._database) as writer:
            writer.load_judgements(numbers := self._unchanged(writer, numbers))
            if self._erasing:
                self.earlier_versions += count_earlier_events(writer, numbers)
            scores, whole = scores_of_each(writer, numbers), []
            for judgement in map(writer.judgement, numbers):
                states = scores[judgement.number]
                current = [state for state in states if state.state not in GONE]
                going = [state for state in current if self._is_named(state)]
                self._scores += len(going)
                if len(going) < len(current):
                    self._take_back_some(writer, judgement, states, going)
                else:
                    whole.append(self._take_back_all(writer, judgement, going))
            if self._erasing:
                _erase(writer, whole)

    def _unchanged(self, writer: Writer, numbers: Sequence[int]) -> Sequence[int]:
        return writer.transaction.numbers(
            f"SELECT number FROM judgements WHERE workspace = ? AND number IN ({marks(numbers)})"
            " AND seq <= ? ORDER BY number",
            writer.workspace,
            *numbers,
            self._head,
        )

    def _is_named(self, state: ScoreState) -> bool:
        return not self._where.names or state.name in self._where.names

    def _take_back_all(
        self, writer: Writer, judgement: Judgement, going: list[ScoreState]
    ) -> Judgement:
        removed = [removed_row(state, writer.position(place)) for place, state in enumerate(going)]
        if judgement.state not in GONE:
            if judgement.kind == "feedback" and judgement.actor:
                seq, _ = writer.append(judgement.actor, withdrawal_event(judgement, removed))
            else:
                seq, _ = writer.append(None, _removal_event(judgement, removed))
            fields = list(from_json(judgement.revisions))
            judgement = without_fields(judgement, fields, seq)._replace(state="removed")
        writer.save(judgement := judgement._replace(imported=None), removed)
        return judgement

    def _take_back_some(
        self,
        writer: Writer,
        judgement: Judgement,
        states: list[ScoreState],
        going: list[ScoreState],
    ) -> None:
        """A filter on names may match only some fields, and is then an edit that empties them."""
        removed = [removed_row(state, writer.position(place)) for place, state in enumerate(going)]
        if removed:
            fields = [str(s.name).removeprefix(f"{judgement.type_name}.") for s in removed]
            event = _removal_event(judgement, removed)
            if judgement.state == "live":
                event = _edit_without(writer, judgement, fields, removed) | {
                    "replaces": event["replaces"],
                    "removed": event["removed"],
                }
            seq, _ = writer.append(judgement.actor, event)
            judgement = without_fields(judgement, fields, seq)
        if self._erasing:
            earlier = [state for state in states if state.state in GONE and self._is_named(state)]
            removed = [state.without_value("erased") for state in earlier + removed]
        writer.save(judgement._replace(imported=None), removed)
        if self._erasing:
            number = judgement.number
            strike(writer, take_earlier_events(writer, [number]), {number: states})

    def _erase_earlier_versions(self) -> None:
        """Those that match although the current version does not, or is spared."""
        conditions, values = self._where.conditions(changing="v")
        while True:
            with self._database.reading() as transaction:
                versions = transaction.query(
                    "SELECT v.judgement, v.seq FROM versions AS v CROSS JOIN judgements AS j"
                    " WHERE v.workspace = ? AND v.seq <= ? AND j.workspace = v.workspace"
                    f" AND j.number = v.judgement{conditions} LIMIT 500",
                    self._database.workspace_id,
                    self._head,
                    *values,
                )
            if not versions:
                return
            self.earlier_versions += len(versions)
            with writing(self._database) as writer:
                writer.load_judgements(numbers := list({number for number, _ in versions}))
                strike(writer, versions, scores_of_each(writer, numbers))
                for judgement in map(writer.judgement, numbers):
                    if judgement.imported:
                        writer.save(judgement._replace(imported=judgement.imported + BAR))
                for version in versions:
                    writer.transaction.execute(
                        "DELETE FROM versions WHERE workspace = ? AND judgement = ? AND seq = ?",
                        writer.workspace,
                        *version,
                    )

    def _erase_unattributed(self) -> None:
        """Text that may be anyone's: damaged events, and the backends' messages."""
        with writing(self._database) as writer:
            strike_unreadable(writer)
            # This tells a sender in mid-call to store no reply.
            writer.log = writer.log._replace(erasures=writer.log.erasures + 1)
            names = cursor_names(writer.transaction, writer.workspace)
        for name in names:
            with open_cursor(self._database, name, writing=True) as rows:
                if rows.exists:
                    rows.after_erasure()
                    rows.save()


def count_out_of_reach(database: Database) -> int:
    """The scores that format 1001 pruned, which no filter can find."""
    name = database.storage.words["name_start"]
    with database.reading() as transaction:
        [(count,)] = transaction.query(
            "SELECT count(*) FROM score_states INDEXED BY scores_by_name"
            f" WHERE {name} IS NULL AND workspace = ? AND state = 'pruned'",
            database.workspace_id,
        )
    return int(count)


def _erase(writer: Writer, judgements: list[Judgement]) -> None:
    scores = scores_of_each(writer, [judgement.number for judgement in judgements])
    strike(writer, take_events(writer, judgements), scores)
    for judgement in judgements:
        stub = without_text(judgement)._replace(
            state="erased",
            session_id=judgement.target[2],
            dropped_keys="[]",
            given_at=None,
            actor_hash=None,
            session_hash=None,
            source_hashes="",
        )
        writer.save(stub, [state.without_value("erased") for state in scores[judgement.number]])


def _removal_event(judgement: Judgement, removed: list[ScoreState]) -> dict[str, Any]:
    ids = [state.id for state in removed if state.id]
    return {"type": "scores_removed", "replaces": judgement.seq, "removed": ids}


def _edit_without(
    writer: Writer, judgement: Judgement, fields: list[str], removed: list[ScoreState]
) -> dict[str, Any]:
    """The judgement's last event, without these fields and what explained only them."""
    [(text,)] = writer.transaction.query(
        "SELECT envelope FROM events WHERE workspace = ? AND seq = ?",
        writer.workspace,
        judgement.seq,
    )
    event: dict[str, Any] = from_json(text)["event"]
    scores = [each for each in event["scores"] if each["id"] not in {s.id for s in removed}]
    reasons = {s.explanation for s in removed} - {None, *(s.get("explanation") for s in scores)}
    names, model = {field.partition(".")[0] for field in fields}, event["value"]
    if not (isinstance(model, dict) and names <= model.keys()):
        model = {}  # they are stored under aliases, so no part can be told to be free of them
    kept = {
        name: part
        for name, part in model.items()
        if name not in names and not any(_holds(part, reason) for reason in reasons)
    }
    return event | {"value": kept, "scores": scores}


def _holds(data: Any, text: str | None) -> bool:
    return any(_holds(part, text) for part in data.values()) if type(data) is dict else data == text
