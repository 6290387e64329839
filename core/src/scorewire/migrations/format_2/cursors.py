"""Carrying cursors over, so that nothing is sent again and nothing that is owed is missed."""

from typing import Any, NamedTuple

from scorewire.migrations.format_2.old_tables import OldWorkspace
from scorewire.migrations.format_2.rebuilding import NewWorkspace
from scorewire.workspace.cursors import SOME_TRANSFORM, Cursor, CursorRows, Health, Queue, Retry
from scorewire.workspace.database import PLACES, checked_count, end_of
from scorewire.workspace.rows import ScoreState

_KEEPS_FAILING = "it fails while others succeed: "
# An id may be on several lists, and then the later of these counts.
_LISTS = ("set_aside", "send", "delete")


class _Entry(NamedTuple):
    """A score on one of a cursor's lists. `seq` is the event that holds the version meant."""

    seq: int
    score_id: str
    action: str
    attempts: int
    reason: str
    waiting_since: float | None
    due: float | None


def carry_over_cursors(old: OldWorkspace, new: NewWorkspace) -> None:
    positions = {name: seq for records in old.records("cursors") for name, seq, _ in records}
    was_erasing = any(old.records("erasing"))
    for name, seq in positions.items():
        progress = old.get("progress", name) or {}
        sender = old.get("senders", name) or {}
        rows = CursorRows(new.transaction, new.name, name)
        rows.cursor = _cursor(rows.cursor, checked_count(seq, "a position"), sender, progress)
        now = max(rows.cursor.clock, rows.wall_clock + rows.cursor.skew)
        if progress.get("ahead_of") == [rows.cursor.sent // PLACES, old.log.erasures]:
            _pass_settled(rows, progress["ahead"], now)
        for list_name in _LISTS:
            for records in old.records(f"{list_name}/{name}"):
                entries = {bytes.fromhex(key): _Entry(*data) for key, data, _ in records}
                with new.page(score_keys=entries) as page:
                    retries = [_retry(e, page.known_score(key), now) for key, e in entries.items()]
                rows.put(filter(None, retries))
        if was_erasing:  # an erase was cut short before it cleared the backends' messages
            rows.after_erasure()
        rows.save()
    _raise_revisions(old, new, list(positions))


def _cursor(blank: Cursor, seq: int, sender: dict[str, Any], progress: dict[str, Any]) -> Cursor:
    replay_after = sender.get("replay_after")  # how far a rewind has come
    sent = end_of(seq if replay_after is None else replay_after)
    health = {
        lane: Health(sender.get(f"{lane}s_held_until", 0), error=sender.get(f"{lane}_error"))
        for lane in ("send", "delete")
    }
    return Cursor(
        blank.workspace,
        blank.name,
        seq=seq,
        sent=sent,
        confirmed=sent,
        skipped=[[end_of(after), end_of(until)] for after, until in progress.get("skipped", ())],
        transforms=[SOME_TRANSFORM] if progress.get("is_transformed") else [],
        sink=progress.get("sink"),
        can_delete=int(progress.get("can_delete", True)),
        clock=progress.get("clock", 0),
        skew=progress.get("skew", 0),
        batch_size=progress.get("batch"),
        health=blank.health | health,
        delivered=sender.get("delivered", 0),
        deleted=sender.get("deleted", 0),
    )


def _pass_settled(rows: CursorRows, ahead: dict[str, str], now: float) -> None:
    """Move past the scores that were settled ahead of the position. The rest become retries.

    `ahead` has, by seq, a bit in hex for each settled score. The deletes among those events were
    put on the cursor's list when the events were read.
    """
    cursor, settled = rows.cursor, {int(seq): int(bits, 16) for seq, bits in ahead.items()}
    ends = [seq * PLACES + bits.bit_length() - 1 for seq, bits in settled.items() if bits]
    reached = max([cursor.sent, *ends])
    passed = rows.transaction.query(
        "SELECT key, position, pulled_by FROM score_states INDEXED BY scores_by_position"
        " WHERE workspace = ? AND position > ? AND position <= ? AND state = 'live'",
        cursor.workspace,
        cursor.sent,
        reached,
    )
    rows.put(
        Retry(key, "send", now, now)
        for key, position, pulled_by in passed
        if pulled_by != cursor.name
        and not settled.get(position // PLACES, 0) >> position % PLACES & 1
    )
    cursor.sent = cursor.confirmed = reached


def _retry(entry: _Entry, state: ScoreState, now: float) -> Retry | None:
    """None if there is nothing left to send or delete."""
    if state.id is None or state.state == "pruned":
        return None
    queue: Queue = "send"
    if entry.action == "delete":
        # A live score is deleted only if a transform withheld this very version.
        if state.state == "live" and state.position // PLACES != entry.seq:
            return None
        queue = "erase" if state.state == "erased" else "delete"
    since = entry.waiting_since or entry.due or now
    is_suspect = int(entry.reason.startswith(_KEEPS_FAILING))
    return Retry(state.key, queue, entry.due, since, entry.attempts, entry.reason, is_suspect)


def _raise_revisions(old: OldWorkspace, new: NewWorkspace, cursors: list[str]) -> None:
    """Add to each revision the most that any cursor's repair had added on the way to a sink."""
    for number, name in enumerate(cursors):
        for records in old.records(f"raised/{name}"):
            added = dict.fromkeys((record.key for record in records), 0)
            for earlier in cursors[:number]:
                for key, _, lead in old.find(f"raised/{earlier}", list(added)):
                    added[key] = max(added[key], int(lead or 0))
            with new.page(score_keys=map(bytes.fromhex, added)) as page:
                for key, _, lead in records:
                    state = page.known_score(bytes.fromhex(key))
                    more = max(0, int(lead or 0) - added[key])
                    if state.id is None:  # its own revision is not known
                        more += new.highest_pruned_revision
                    page.save_score(state._replace(revision=state.revision + more))
