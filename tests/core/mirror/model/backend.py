"""A backend that fails, refuses and applies calls late. Senders call it from several threads."""

import random
import threading
import time
from dataclasses import dataclass

from scorewire import Score, ScoresRejected, SinkUnavailable, TargetsMissing
from tests.core.mirror.model.oracle import POISON, REFUSED, fate_of

TROUBLES = ["down", "flaky", "refusing", "deletes down", "targets missing"]


@dataclass(frozen=True)
class Call:
    scores: list[Score]
    is_delete: bool = False


class Backend:
    def __init__(self, seed, *, keeps_highest_revision):
        self.trouble = None
        self.takes_any_value = False
        self.deleted = {}
        self.overtaken = set()
        """Ids of which a sender wrote an older value over a newer one."""
        self.late_ids = set()
        self._keeps_highest_revision = keeps_highest_revision
        self._rows, self._late = {}, []
        self._chance, self._lock = random.Random(seed), threading.RLock()

    def answer(self, call):
        """Raise whatever the backend has against this call."""
        if self.trouble == "down" or (self.trouble == "deletes down" and call.is_delete):
            raise SinkUnavailable("503")
        if self.trouble == "flaky" and self._chance.random() < 0.3:
            raise OSError("connection reset")
        if self.trouble == "refusing":
            raise ScoresRejected({s.id: f"will not touch {s.value}" for s in call.scores})
        if call.is_delete:
            return
        if self.trouble == "targets missing":
            raise TargetsMissing({s.id: f"no session for {s.value}" for s in call.scores})
        if self.takes_any_value:
            return
        if any(fate_of(score.value) == POISON for score in call.scores):
            raise KeyError("a bug in the sink")
        if refused := [score for score in call.scores if fate_of(score.value) == REFUSED]:
            raise ScoresRejected({s.id: f"cannot take {s.value}" for s in refused})

    def accept(self, call):
        with self._lock:
            rows = self.rows()
            for score in call.scores:
                if not call.is_delete and score.value < rows.get(score.id, score).value:
                    self.overtaken.add(score.id)
            self._apply(call)
        if self.trouble == "flaky" and self._chance.random() < 0.2:
            raise SinkUnavailable("stored, but the reply was lost")

    def land_at(self, moment, call):
        with self._lock:
            self.late_ids |= {score.id for score in call.scores}
            self._late.append((moment, call))
            self._late.sort(key=lambda late: late[0])

    def rows(self, now=None):
        """Late calls land when somebody looks, so that a busy machine cannot make them later."""
        with self._lock:
            while self._late and self._late[0][0] <= (now or time.monotonic()):
                self._apply(self._late.pop(0)[1])
            return dict(self._rows)

    def has_late_calls(self):
        self.rows()
        return bool(self._late)

    def change_by_hand(self, call):
        with self._lock:
            self.rows()
            self._apply(call)

    def _apply(self, call):
        for score in call.scores:
            held = self._rows.get(score.id)
            if call.is_delete:
                if held:
                    self.deleted[score.id] = self._rows.pop(score.id)
            elif not (held and self._keeps_highest_revision and held.revision > score.revision):
                self._rows[score.id] = score
