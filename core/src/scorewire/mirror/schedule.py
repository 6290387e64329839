"""When each of a cursor's three lanes next has work."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from scorewire.mirror.channel import View
from scorewire.mirror.deadlines import next_landing
from scorewire.workspace.cursors import AT_ONCE, DELETES, LOOKS, LaneName
from scorewire.workspace.database import end_of


@dataclass
class Goal:
    """How far a run is to go. Following has no limits."""

    head: float = math.inf
    patience: float = math.inf
    """How long the caller waits for any progress."""
    confirm_by: float = math.inf
    """Only what could be confirmed by this time is."""
    is_mirroring: bool = True
    """False for `retry` and repairs, which do not change whether the cursor confirms."""
    on_settled: Callable[[], None] = lambda: None

    def last_position(self, view: View) -> int:
        return end_of(int(min(self.head, view.log.head)))


class Schedule(NamedTuple):
    now: float
    due: dict[LaneName, float]
    held_until: dict[LaneName, float]

    @classmethod
    def of(cls, view: View, goal: Goal) -> "Schedule":
        cursor, queues = view.cursor, view.rows.next_due()
        has_unsent = cursor.sent < goal.last_position(view)
        look = min(next_landing(cursor), *(queues[queue] for queue in LOOKS))
        send = min([queues["send"], *(late.time for late in cursor.late_calls)])
        due: dict[LaneName, float] = {
            "send": AT_ONCE if has_unsent else send,
            "delete": min(queues[queue] for queue in DELETES),
            "confirm": look if look <= goal.confirm_by else math.inf,
        }
        return cls(view.now, due, {lane: cursor.health[lane].held_until for lane in due})

    def wait(self, lane: LaneName) -> float:
        """In seconds. Zero or less if there is work now."""
        return max(self.due[lane], self.held_until[lane]) - self.now
