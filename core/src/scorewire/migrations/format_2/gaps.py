"""Adding what only format 1's records know, because an event was pruned, erased or damaged.

A key is the hex of the digest that today's tables use: of an identity, or of a score id.
"""

from datetime import datetime

from pydantic_core import to_json

from scorewire.migrations.format_2.old_tables import OldWorkspace, Record
from scorewire.migrations.format_2.rebuilding import NewWorkspace, Page
from scorewire.workspace.database import PLACES
from scorewire.workspace.hashes import key_of
from scorewire.workspace.rows import Judgement

GAP_COLLECTIONS = ("outdated", "feedback", "recorded", "ids")
_NOT_AN_IDENTITY = "namesakes"
_TAKEN_BACK = ""
"""A field among the generations, once `remove` or `erase` had matched the feedback."""


def fill_gaps(old: OldWorkspace, new: NewWorkspace) -> None:
    # By an event's seq: for each score id, the seq that replaced it, and whether that removed it.
    for records in old.records("outdated"):
        changes = [(key_of(i), by) for record in records for i, by in record.data.items()]
        with new.page(score_keys=[key for key, _ in changes]) as page:
            for key, (seq, is_removed) in changes:
                _catch_up(page, key, seq, is_removed=is_removed)
    for records in old.records("feedback"):
        records = [record for record in records if record.key != _NOT_AN_IDENTITY]
        with new.page([bytes.fromhex(record.key) for record in records]) as page:
            for record in records:
                _complete_feedback(new, page, record)
    for records in old.records("recorded"):
        with new.page(score_keys=[bytes.fromhex(record.key) for record in records]) as page:
            for record in records:
                _complete_recorded(page, record)
    # Every id that feedback or a verdict had: the seq that removed it, or 0.
    for records in old.records("ids"):
        with new.page(score_keys=[bytes.fromhex(record.key) for record in records]) as page:
            for record in records:
                _catch_up(page, bytes.fromhex(record.key), record.data, is_removed=record.data > 0)


def _catch_up(page: Page, key: bytes, seq: int, *, is_removed: bool) -> None:
    """Note that the event at `seq` changed this score, unless its row is as recent as that."""
    state = page.known_score(key)
    if seq > state.position // PLACES:
        state = state._replace(position=page.spare_position(seq))
        state = page.removed(state, state.position) if is_removed else state.without_value("pruned")
    if state is not page.score(key):
        page.save_score(state)


def _complete_feedback(new: NewWorkspace, page: Page, record: Record) -> None:
    """Feedback or a verdict. Only a verdict has a target here, and a withdrawn one no digest."""
    seq, digest, timestamp, revisions, generations, *target = record.data
    replayed = judgement = page.latest(key := bytes.fromhex(record.key))
    if judgement is None:
        time = timestamp and datetime.fromisoformat(timestamp)
        judgement = page.blank("verdict" if target else "feedback", "pruned", time, *target)
    if judgement.seq != seq:
        judgement = _after_lost_event(judgement, seq, is_removed=digest is None)
        new.highest_pruned_revision = max([new.highest_pruned_revision, *revisions.values()])
    is_taken_back = generations.pop(_TAKEN_BACK, False)
    judgement = judgement._replace(
        key=key,
        revisions=to_json(revisions).decode(),
        generations=to_json(generations).decode(),
        imported=None if is_taken_back else judgement.imported,
    )
    if judgement != replayed:
        page.save(judgement)


def _complete_recorded(page: Page, record: Record) -> None:
    seq, digest, revision, timestamp, target = record.data
    state = page.known_score(key := bytes.fromhex(record.key))
    if state.data_type and state.position // PLACES >= seq and digest:  # the usual case
        return
    judgement = page.judgement(state.judgement)
    if judgement.kind != "recorded" and judgement.has_events:  # 0.1 let an id be both
        return
    if state.id is None:
        time = timestamp and datetime.fromisoformat(timestamp)
        judgement = page.blank("recorded", "pruned", time, target)
    if judgement.seq != seq:
        judgement = _after_lost_event(judgement, seq, is_removed=digest is None)
    state = state._replace(judgement=judgement.number, revision=max(state.revision, revision))
    page.save(judgement._replace(kind="recorded"), [state])
    _catch_up(page, key, seq, is_removed=digest is None)


def _after_lost_event(judgement: Judgement, seq: int, *, is_removed: bool) -> Judgement:
    """The judgement once its last event, which could not be replayed, has changed it."""
    if not (is_removed and judgement.state == "erased"):
        judgement = judgement._replace(state="removed" if is_removed else "pruned")
    return judgement._replace(seq=seq, digest=None)
