"""Putting right what a call may have undone by landing after a later one.

A call may still land after it failed without an answer, or after its sender stopped or was taken
over. The cursor notes the last position that the call knew of. Once the call must have landed,
whatever was edited or removed beyond that position is read back, or else sent again.
"""

from scorewire.mirror.channel import Channel, View
from scorewire.mirror.deadlines import add_deadline
from scorewire.mirror.jobs import changed_among, changed_between
from scorewire.mirror.plans import Plan
from scorewire.mirror.rounds import Round
from scorewire.workspace.cursors import AT_ONCE, DELETES, LOOKS, CursorRows, Retry
from scorewire.workspace.database import end_of


def note_late_calls(channel: Channel, rows: CursorRows, position: int) -> None:
    wait = max(channel.timings.call_timeout, channel.outlet.apply_delay)
    add_deadline(rows.cursor.late_calls, rows.now, wait, position, min)


def note_unanswered_calls(channel: Channel, view: View, plan: Plan, round_: Round) -> None:
    if round_.may_land_late:
        note_late_calls(channel, view.rows, end_of(min(plan.view.log.head, view.log.head)))


def redo_after_late_calls(channel: Channel, view: View, plan: Plan) -> None:
    """Judged as of the plan, so that the calls of the round since then came after the late ones."""
    cursor, planned_at = view.cursor, plan.view.now
    if not (landed := [late.position for late in cursor.late_calls if late.time <= planned_at]):
        return
    cursor.late_calls = [late for late in cursor.late_calls if late.time > planned_at]
    changed = changed_between(view.tables, view.log, min(landed), plan.view.cursor.sent)
    waiting, redone = view.rows.find([key for key, _ in changed]), []
    for key, timestamp in changed:
        if (retry := waiting.get(key)) is None or retry.queue in LOOKS:
            if cursor.confirms and channel.outlet.can_see(timestamp):
                redone.append(Retry(key, "confirm", view.now, view.now))
            else:
                redone.append(Retry(key, "send", AT_ONCE, view.now))
        elif retry.queue in DELETES and retry.due is not None:
            # A new time keeps the row although its delete, which may have come first, is in flight.
            redone.append(retry._replace(due=max(retry.due, view.now)))
    view.rows.put(redone)


def requeue_unsettled(channel: Channel, plan: Plan, round_: Round, *, log_went_back: bool) -> None:
    """For a round that could not settle: its calls may have landed on top of another sender's."""
    if not round_.called:
        return
    with channel.open(checked=False) as view:
        if not view.rows.exists:  # it was dropped
            return
    with channel.open(writing=True, checked=False) as view:
        # After a restore, an equal position no longer means an equal value.
        jobs = (
            round_.called if log_went_back else changed_among(view.tables, view.log, round_.called)
        )
        view.rows.put([Retry(key, "send", view.now, view.now) for key in {j.key for j in jobs}])
        note_unanswered_calls(channel, view, plan, round_)
