"""Once nothing is pending, the backend equals the standing feedback, less what is set aside."""

import asyncio
import os
from contextlib import suppress
from functools import partial

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from scorewire import ScoresRejected, TargetsMissing, Timings, open_workspace
from tests.support.samples import Review, a_score, quick_mirror

TIMINGS = Timings(poll=0.002, first_retry=0.001, longest_retry=0.002)
actors = st.sampled_from(["alice", "bob"])
values = st.integers(1, 3)


class FaultyBackend:
    """Plays its faults in turn, one per call. Some strike after the scores have landed."""

    def __init__(self):
        self.held, self.faults, self.refused_value = {}, [], None
        self.crash = None
        self.regressions = []

    async def record(self, scores):
        fault = self.faults.pop(0) if self.faults else None
        if fault == "outage":
            raise OSError("down")
        if fault == "missing":
            raise TargetsMissing({scores[0].id: "not yet"})
        if refused := {s.id: "refused" for s in scores if s.value == self.refused_value}:
            raise ScoresRejected(refused)
        for score in scores:
            if self.held.get(score.id, score).revision > score.revision:
                self.regressions.append(score)
            self.held[score.id] = score
        await self._after_landing(fault)

    async def delete(self, score):
        fault = self.faults.pop(0) if self.faults else None
        if fault == "outage":
            raise OSError("down")
        self.held.pop(score.id, None)
        await self._after_landing(fault)

    async def _after_landing(self, fault):
        if fault == "lost reply":
            raise TimeoutError
        if self.crash:
            self.crash()
            await asyncio.Event().wait()


class Delivery(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.runner = asyncio.Runner()
        self.open = partial(open_workspace, url, workspace_id=os.urandom(4).hex())
        self.workspace, self.backend = self.open(), FaultyBackend()
        self.standing = {}  # by who and name, the value

    @property
    def mirror(self):
        return quick_mirror(self.workspace, self.backend, timings=TIMINGS)

    @rule(actor=actors, rating=values, reason=st.sampled_from([None, "", "good", "bad"]))
    def give_or_edit(self, actor, rating, reason):
        self.workspace.give_sync(Review(rating=rating, reason=reason), actor=actor, session_id="s")
        self.standing |= {(actor, "review.rating"): rating, (actor, "review.reason"): reason}

    @rule(actor=actors)
    def withdraw(self, actor):
        self.workspace.withdraw_sync(Review, actor=actor, session_id="s")
        self.standing |= {(actor, "review.rating"): None, (actor, "review.reason"): None}

    @rule(judged=st.dictionaries(st.sampled_from("xyz"), values, min_size=1))
    def record(self, judged):
        scores = [a_score(name, value=value) for name, value in judged.items()]
        self.runner.run(self.workspace.record(scores))
        self.standing |= {(score.id, score.name): score.value for score in scores}

    @rule(faults=st.lists(st.sampled_from(["outage", "missing", "lost reply"]), max_size=3))
    def fail(self, faults):
        self.backend.faults += faults

    @rule(value=st.sampled_from([None, 2, "bad"]))
    def refuse(self, value):
        self.backend.refused_value = value

    @rule(after_seq=st.sampled_from([None, 0]))
    def drain_or_replay(self, after_seq):
        self.runner.run(self.mirror.drain(after_seq=after_seq))

    @rule(after_seq=st.sampled_from([None, 0]))
    def crash_before_the_books_are_written(self, after_seq):
        async def drain_until_the_crash():
            task = asyncio.create_task(self.mirror.drain(after_seq=after_seq))
            self.backend.crash = task.cancel
            with suppress(asyncio.CancelledError):
                await task

        self.runner.run(drain_until_the_crash())
        self.backend.crash = None
        self.workspace.close()
        self.workspace = self.open()

    @rule()
    def retry(self):
        self.runner.run(self.mirror.retry())

    @rule()
    def settle_and_compare(self):
        while self.runner.run(self.mirror.drain()).pending:
            pass
        assert self.backend.regressions == []
        owners = {}
        for envelope in self.runner.run(self.workspace.read()):
            for score in self.runner.run(self.mirror.scores(envelope)):
                owners[score.id] = score.source.get("actor", score.id), score.name
        excused = {owners[entry.score_id] for entry in self.runner.run(self.mirror.set_aside())}
        assert all(self.standing[owner] in (2, "bad") for owner in excused)
        held = [(owners[s.id], s.value) for s in self.backend.held.values()]
        expected = [(owner, value) for owner, value in self.standing.items() if value]
        assert len({owner for owner, _ in held}) == len(held)
        assert {h for h in held if h[0] not in excused} == {
            e for e in expected if e[0] not in excused
        }

    def teardown(self):
        try:
            self.settle_and_compare()
        finally:
            self.workspace.close()
            self.runner.close()


def test_the_backend_ends_up_with_the_standing_feedback(database):
    quick = settings(max_examples=60, stateful_step_count=25)
    run_state_machine_as_test(lambda: Delivery(database), settings=quick)
