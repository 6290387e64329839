"""Serving a cursor until a goal is reached, whichever process does the sending."""

import asyncio
import math
import time
from dataclasses import dataclass

from scorewire.errors import SinkUnavailable
from scorewire.mirror.channel import Channel
from scorewire.mirror.schedule import Goal, Schedule
from scorewire.mirror.serving import serve
from scorewire.mirror.status import PENDING
from scorewire.mirror.timings import in_thread
from scorewire.toolkit.tasks import running, wait_for
from scorewire.workspace.cursors import DELETES, SENDS, Cursor, LaneName
from scorewire.workspace.database import end_of

_TRIES: dict[LaneName, int] = {"delete": 2, "confirm": 1}
"""After so many failed rounds, that lane's work is left to a later run."""


@dataclass(frozen=True)
class Counts:
    """Scores delivered and deleted during a call, and those pending and set aside at its end."""

    delivered: int = 0
    deleted: int = 0
    pending: int = 0
    set_aside: int = 0


async def drain(channel: Channel, goal: Goal, start: Cursor, *, leave_pending: bool) -> Counts:
    """Reach the goal's head, then do the work that is due by then, or else all that is pending."""
    settled = asyncio.Event()
    goal.on_settled = settled.set
    failures = {lane: start.health[lane].failures for lane in _TRIES}
    cutoff, last_progress, deadline = 0.0, None, math.inf

    def look() -> tuple[Cursor, Schedule]:
        with channel.open(checked=False) as view:
            return view.cursor, Schedule.of(view, goal)

    async with running(serve(channel, goal)) as serving:
        while True:
            cursor, schedule = await in_thread(look)
            has_arrived = cursor.sent >= end_of(int(goal.head))
            cutoff = (cutoff or schedule.now) if has_arrived else 0
            failures = {lane: min(n, cursor.health[lane].failures) for lane, n in failures.items()}
            busy = _busy_lanes(cursor, schedule, cutoff if leave_pending else None, failures)
            if has_arrived and not busy:
                break
            # Working through what was due at the cutoff is progress, even if all of it fails.
            due = {lane: schedule.due[lane] for lane in busy if leave_pending and has_arrived}
            if (progress := (cursor.sent, cursor.settled, due)) != last_progress:
                last_progress, deadline = progress, time.monotonic() + goal.patience
            if (
                not leave_pending
                and 0
                < (wait := schedule.due["delete"] - schedule.now)
                <= channel.outlet.apply_delay
            ):
                deadline = max(deadline, time.monotonic() + wait + goal.patience)
            if time.monotonic() > deadline:
                if busy == {"confirm"}:
                    break
                raise _stalled(cursor, schedule, goal.patience)
            await wait_for(settled, min(channel.timings.poll, goal.patience))
            if serving.done():
                serving.result()
    return await in_thread(_counts, channel, start)


def _busy_lanes(
    cursor: Cursor, schedule: Schedule, cutoff: float | None, failures: dict[LaneName, int]
) -> set[LaneName]:
    if cutoff is None:
        # There will be no later run. Still, calls that may land late are not awaited.
        late = [each.time for each in cursor.late_calls]
        return {lane for lane, due in schedule.due.items() if due < math.inf and due not in late}
    given_up = {
        lane
        for lane, tries in _TRIES.items()
        if cursor.health[lane].failures >= failures[lane] + tries
        or schedule.held_until[lane] > schedule.now
    }
    return {lane for lane, due in schedule.due.items() if due <= cutoff} - given_up


def _counts(channel: Channel, start: Cursor) -> Counts:
    with channel.open(checked=False) as view:
        return Counts(
            delivered=max(0, view.cursor.delivered - start.delivered),
            deleted=max(0, view.cursor.deleted - start.deleted),
            pending=view.rows.count(PENDING),
            set_aside=view.rows.count(SENDS + DELETES, set_aside=True),
        )


def _stalled(cursor: Cursor, schedule: Schedule, seconds: float) -> SinkUnavailable:
    cause = cursor.health["send"].error or cursor.health["delete"].error
    if cause is None and schedule.now < min(schedule.due.values()) < math.inf:
        cause = "some scores are still pending, as for want of their trace or session"
    return stalled(
        seconds,
        cause or "the sink has not answered, or another sender holds the cursor",
        schedule.held_until["send"] - schedule.now,
    )


def stalled(seconds: float, cause: object, held_for: float = 0) -> SinkUnavailable:
    return SinkUnavailable(
        f"no progress for {seconds:g} s, and nothing is lost: {cause}",
        held_for if held_for > 0 else None,
    )
