"""When a backend that applies writes late should show what a cursor has sent."""

import math
from collections.abc import Callable

from scorewire.workspace.cursors import Cursor, Deadline

_STEPS = 10
"""How finely a list of deadlines divides the wait that it describes."""


def add_deadline(
    deadlines: list[Deadline], now: float, wait: float, position: int, merge: Callable[..., int]
) -> None:
    """To keep the list short, the new deadline absorbs the last if that is close to the one before.

    The later time stands, and `merge` picks the position that is safe for both.
    """
    if len(deadlines) > 1 and now + wait - deadlines[-2].time < wait / _STEPS:
        position = merge(position, deadlines.pop().position)
    deadlines.append(Deadline(now + wait, position))


def note_sent(cursor: Cursor, after: int, now: float, delay: float) -> None:
    """The cursor has just moved on from the position `after`."""
    landing = cursor.landing = cursor.landing or [Deadline(0, after)]
    while len(landing) > 1 and landing[1].time <= now:
        landing.pop(0)
    add_deadline(landing, now, delay, cursor.sent, max)


def landed_by(cursor: Cursor, time: float) -> int:
    """The position up to which the backend should show what was sent, by this time."""
    if all(each.time <= time for each in cursor.landing):
        return cursor.sent
    return max((each.position for each in cursor.landing if each.time <= time), default=0)


def next_landing(cursor: Cursor) -> float:
    """When more of what was sent can be confirmed."""
    if cursor.confirmed >= cursor.sent:
        return math.inf
    waiting = (each.time for each in cursor.landing if each.position > cursor.confirmed)
    return next(waiting, cursor.landing[-1].time if cursor.landing else 0)
