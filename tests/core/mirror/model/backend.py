"""A backend that fails, refuses and applies calls late. Senders call it from several threads."""

import random
import threading
import time
from dataclasses import dataclass

from scorewire import Score, ScoresRejected, SinkUnavailable, TargetsMissing
from tests.core.mirror.model.oracle import POISON, REFUSED, fate_of

TROUBLES = ["flaky", "refusing", "deletes down", "targets missing", "dropping"]


@dataclass(frozen=True)
class Call:
    scores: list[Score]
    is_delete: bool = False


class Backend:
    def __init__(self, seed, traits):
        self.trouble = None
        self.takes_any_value = False
        self.deleted, self.asked_to_delete = {}, set()
        self.accepted_values = set()
        self._traits, self._rows, self._late = traits, {}, []
        self._chance, self._lock = random.Random(seed), threading.RLock()

    def check_is_up(self):
        if self.trouble == "down":
            raise SinkUnavailable("503")
        if self.trouble == "flaky" and self._chance.random() < 0.3:
            raise OSError("connection reset")

    def answer(self, call):
        """Raise whatever the backend has against this call."""
        self.check_is_up()
        if self.trouble == "deletes down" and call.is_delete:
            raise SinkUnavailable("429")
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
            self.accepted_values.update(score.value for score in call.scores)
            if self._traits.only_queues:
                self._queue(call)
            else:
                self.apply_now(call)
        if self.trouble == "flaky" and self._chance.random() < 0.2:
            raise SinkUnavailable("stored, but the reply was lost")

    def land_at(self, moment, call):
        with self._lock:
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

    def apply_now(self, call):
        with self._lock:
            self.rows()
            self._apply(call)

    def _queue(self, call):
        """Each score lands after a lag of its own, so out of order, or is dropped."""
        # A write may even be overtaken by its delete, where it can displace no newer value.
        may_be_slow = self._traits.keeps_highest_revision and not call.is_delete
        longest = self._traits.delete_delay * (1.8 if may_be_slow else 0.9)
        for score in call.scores:
            if self._chance.random() >= (0.7 if self.trouble == "dropping" else 0.1):
                lag = self._chance.choice([0, longest])
                self.land_at(time.monotonic() + lag, Call([score], call.is_delete))

    def _apply(self, call):
        for score in call.scores:
            held = self._rows.get(score.id)
            if call.is_delete:
                if held:
                    self.deleted[score.id] = self._rows.pop(score.id)
            elif (
                not (held and self._traits.keeps_highest_revision)
                or score.revision >= held.revision
            ):
                self._rows[score.id] = score
