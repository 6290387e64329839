"""The workspace, backend and senders that a history's steps act on."""

import itertools
import time
from contextlib import ExitStack
from dataclasses import dataclass

from scorewire import FeedbackMirror, open_workspace
from tests.core.mirror.model.backend import Backend
from tests.core.mirror.model.oracle import WITHHELD, Oracle, fate_of
from tests.core.mirror.model.senders import TIMINGS, FetchingSink, Follower, Sink

CURSOR = "model"


@dataclass(frozen=True)
class Traits:
    """What kind of backend a history has."""

    delete_delay: float
    concurrency: int
    max_batch: int | None
    keeps_highest_revision: bool
    only_queues: bool
    """It drops and reorders what it accepted, and its sink has `fetch`."""

    @classmethod
    def drawn(cls, chance):
        only_queues = chance.random() < 0.4
        return cls(
            only_queues=only_queues,
            delete_delay=0.05 if only_queues else chance.choice([0, 0.05]),
            concurrency=chance.choice([1, 3]),
            max_batch=chance.choice([None, None, 1, 2]),
            keeps_highest_revision=chance.random() < 0.25,
        )


class Withhold:
    """The mirrors' transform. Set `is_slow`, and its next call takes longer than a round may."""

    is_slow = False

    def __call__(self, score):
        if self.is_slow:
            self.is_slow = False
            time.sleep(TIMINGS.lease * 0.6)
        return None if fate_of(score.value) == WITHHELD else score


class World:
    def __init__(self, url, seed, traits, patience):
        self.url, self.traits, self.patience = url, traits, patience
        self.workspace = open_workspace(url)
        self.backend = Backend(seed, traits)
        self.oracle = Oracle()
        self.withhold = Withhold()
        self.followers, self.crashed = [], []
        self.faults = []
        """What sinks were handed and should not have been."""
        self.removed_before_first_run = set()
        self.backup = None
        self.was_restored = self.has_paused_a_sender = False
        self.head_at_outage = None
        self._numbers = itertools.count()

    def new_value(self, fate):
        return f"value-{next(self._numbers):04}-{fate}"

    def mirror(self, workspace=None, sink=None):
        return FeedbackMirror(
            workspace or self.workspace,
            sink or self._new_sink(),
            cursor=CURSOR,
            transform=self.withhold,
            timings=TIMINGS,
        )

    def start_follower(self, mishap=None):
        workspace, sink = open_workspace(self.url), self._new_sink()
        sink.mishap = mishap
        self.followers.append(Follower(workspace, self.mirror(workspace, sink), sink))
        return self.followers[-1]

    def lively_followers(self):
        """Those that no mishap has befallen."""
        return [follower for follower in self.followers if not follower.sink.caught.is_set()]

    def stop(self, followers):
        for follower in list(followers):
            self.followers.remove(follower)
            follower.stop()

    def close(self):
        with ExitStack() as stack:
            stack.callback(self.workspace.close)
            for follower in self.followers + self.crashed:
                stack.callback(follower.stop)

    def _new_sink(self):
        kind = FetchingSink if self.traits.only_queues else Sink
        return kind(self.backend, self.traits, self.oracle.outdated(), self.faults)
