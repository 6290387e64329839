"""Two senders share a cursor through takeovers and restores, and the backend ends up right."""

import asyncio
import copy
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from scorewire import FeedbackMirror, Timings, Verdict
from tests.support.awkward import Backend, Sink, is_refusable
from tests.support.backups import admin_of
from tests.support.rigged import Clock, rigged_workspace
from tests.support.samples import Review, a_score

TIMINGS = Timings(poll=0.01, lease=50, first_retry=0.001, longest_retry=0.002)
WITHHELD = 3
PEOPLE, JUDGE, METRICS = ["alice@example.org", "bob@example.org"], "judge", ["x", "y", "z"]

people = st.sampled_from(PEOPLE)
anybody = st.sampled_from([*PEOPLE, JUDGE, *METRICS[:2]])
ratings = st.integers(1, 5)
tones = st.sampled_from([None, "kind", "rude"])
writes = st.one_of(
    st.tuples(st.just("give"), people, ratings, tones),
    st.tuples(st.just("judge"), ratings, tones),
    st.tuples(st.just("record"), st.dictionaries(st.sampled_from(METRICS), ratings, min_size=1)),
    st.tuples(st.just("withdraw"), people),
    st.tuples(st.sampled_from(["remove", "erase"]), anybody),
)
some_writes = st.lists(writes, min_size=1, max_size=3)
starts = st.sampled_from([None, None, 0])


def withhold_some(score):
    return None if score.value == WITHHELD else score


def slot_of(score):
    return score.source.get("actor") or score.evaluator, score.name


def filter_for(who):
    return {"actor" if who in PEOPLE else "evaluator": who}


@dataclass
class Model:
    """What the database should hold. A slot is who judged, and the score's name."""

    values: dict = field(default_factory=dict)
    ids: dict = field(default_factory=dict)
    pruned: set = field(default_factory=set)
    erased_texts: set = field(default_factory=set)
    unknown: set = field(default_factory=set)
    """The ids of which the backend may hold anything, until they are next changed."""

    def findable(self):
        return {slot: value for slot, value in self.values.items() if slot not in self.pruned}

    def for_backend(self):
        return {self.ids[slot]: v for slot, v in self.values.items() if v != WITHHELD}


class Process:
    """A sender with its own connections and loop. It stands still whenever that is not run."""

    def __init__(self, url, clock):
        self.workspace, self.runner = rigged_workspace(url, clock), asyncio.Runner()
        self._clock = clock
        self.has_read_past_the_backup = True
        self.has_lost_its_place = False
        """The events of its calls may be gone, so it cannot tell what those overwrite."""

    def start(self, sink, cursor, work):
        mirror = FeedbackMirror(
            self.workspace, sink, cursor=cursor, transform=withhold_some, timings=TIMINGS
        )
        self.sink, self.task = sink, self.runner.get_loop().create_task(work(mirror))
        self.task.add_done_callback(lambda _: sink.needs_attention.set())
        self.runner.run(self._until_it_needs_attention())

    def finish(self):
        """Let stalled calls land. A sender that gets nowhere is then stopped, as by Ctrl-C."""
        if self.sink.late and not self.task.done():
            self.sink.is_current = lambda _: True  # it checked its round before it stood still
            self.sink.needs_attention.clear()
            self.sink.go_on.set()
            self.runner.run(self._until_it_needs_attention())
        self.task.cancel()
        self.runner.run(asyncio.wait([self.task]))
        return None if self.task.cancelled() else self.task.result()

    def kill(self):
        """The workspace goes first, so that nothing more is written and the lease is not freed."""
        self.workspace.close()
        self.runner.close()

    async def _until_it_needs_attention(self):
        attention = asyncio.create_task(self.sink.needs_attention.wait())
        for _ in range(60):
            self._clock.ahead += TIMINGS.lease  # which ends the lease of one that stands still
            if (await asyncio.wait([attention], timeout=0.5))[0]:
                return
        raise AssertionError("the mirror neither ends nor calls its sink")


class TwoSenders(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.url, self.clock, self.numbers = url, Clock(), count()
        self.admin = admin_of(url)
        self.sender, self.paused = Process(url, self.clock), None
        self.workspace = rigged_workspace(url, self.clock)
        self.model, self.backed_up, self.changed_since_backup = Model(), None, set()
        self.texts = {who: set() for who in (*PEOPLE, JUDGE, *METRICS)}
        self.backend = self.cursor = None
        self.resends_unchanged = False

    @initialize(
        max_batch=st.sampled_from([None, 1, 2]),
        concurrency=st.sampled_from([1, 3]),
        ranks=st.booleans(),
        first=some_writes,
    )
    def begin(self, max_batch, concurrency, ranks, first):
        self.use_new_cursor(Backend(max_batch, concurrency, ranks))
        self.write(first)

    @rule(changes=some_writes)
    def write(self, changes):
        for name, *arguments in changes:
            self.clock.ahead += 1
            getattr(self, name)(*arguments)

    def give(self, who, rating, tone):
        self.workspace.give_sync(
            review := self.review(who, rating, tone), actor=who, session_id="s"
        )
        self.expect({(who, "review.rating"): rating, (who, "review.reason"): review.reason})

    def judge(self, rating, tone):
        review = self.review(JUDGE, rating, tone)
        verdict = Verdict(value=review, evaluator=JUDGE, version="1")
        self.workspace.judge_sync(verdict, session_id="s")
        self.expect({(JUDGE, "review.rating"): rating, (JUDGE, "review.reason"): review.reason})

    def record(self, values):
        self.workspace.record_sync(
            [
                a_score(who, value=value, evaluator=who, explanation=self.text(who, "why"))
                for who, value in values.items()
            ]
        )
        self.expect({(who, "review.rating"): value for who, value in values.items()})

    def withdraw(self, who):
        self.workspace.withdraw_sync(Review, actor=who, session_id="s")
        self.expect({(who, "review.rating"): None, (who, "review.reason"): None})

    def remove(self, who, how="remove_sync"):
        slots = [slot for slot in self.model.findable() if slot[0] == who]
        assert getattr(self.workspace, how)(**filter_for(who)) == len(slots)
        self.expect(dict.fromkeys(slots))

    def erase(self, who):
        self.remove(who, "erase_sync")
        self.model.erased_texts |= self.texts[who]
        self.assert_absent(self.texts[who] | ({who} & set(PEOPLE)))

    @rule(refuses=st.booleans(), chokes=st.booleans(), changes=some_writes)
    def change_the_backends_mood(self, refuses, chokes, changes):
        self.backend.refuses, self.backend.chokes = refuses, chokes
        self.write(changes)
        self.drain()

    @rule(after_seq=starts, quota=st.sampled_from([math.inf, 1, 2]))
    def drain(self, after_seq=None, quota=math.inf):
        self.run(lambda mirror: mirror.drain(after_seq=after_seq), quota)

    @rule()
    def retry(self):
        self.run(lambda mirror: mirror.retry())

    @rule(changes=some_writes, after_seq=starts, call=st.integers(1, 2))
    def pause_a_sender_in_a_call(self, changes, after_seq, call):
        self.wake_the_paused_sender()
        self.write(changes)
        self.paused = Process(self.url, self.clock)
        sink = Sink(self.backend, self.is_current, stall_at=call)
        self.paused.start(sink, self.cursor, lambda m: m.drain(after_seq=after_seq, timeout=None))
        if not sink.late:
            self.wake_the_paused_sender()

    @rule(
        before=some_writes,
        meanwhile=some_writes,
        upheaval=st.sampled_from([None, None, "prune", "restore"]),
    )
    def overtake_a_sender(self, before, meanwhile, upheaval):
        if not self.paused:
            self.pause_a_sender_in_a_call(before, None, 1)
        if upheaval == "restore":
            self.restore(before, is_sent=True, is_marked=True, then=[])
        self.write(meanwhile)
        self.drain()
        if upheaval == "prune":
            self.prune()

    @rule()
    def wake_the_paused_sender(self):
        if self.paused:
            self.paused.finish()
            if self.paused.has_lost_its_place:
                self.model.unknown |= self.paused.sink.late
            self.kill_the_paused_sender()

    @rule()
    def kill_the_paused_sender(self):
        if self.paused:
            self.paused.kill()
            self.paused = None

    @rule()
    def back_up(self):
        self.admin.back_up()
        self.backed_up, self.changed_since_backup = copy.deepcopy(self.model), set()
        if self.paused:
            self.paused.has_read_past_the_backup = False

    @rule(lost=some_writes, is_sent=st.booleans(), is_marked=st.booleans(), then=some_writes)
    def restore(self, lost, is_sent, is_marked, then):
        if not self.backed_up:
            self.back_up()
        self.write(lost)
        if is_sent:
            self.drain()
        self.admin.restore()
        if self.paused and self.paused.has_read_past_the_backup:
            self.paused.has_lost_its_place = True
        unknown = self.model.unknown | self.changed_since_backup
        self.model = copy.deepcopy(self.backed_up)
        self.model.unknown |= unknown
        self.resends_unchanged = is_marked or self.backend.ranks
        if self.resends_unchanged:
            self.workspace.mark_restored_sync()
        self.write(then)

    @rule()
    def prune(self):
        later = datetime.now(UTC) + timedelta(seconds=self.clock.ahead + 1)
        if self.workspace.prune_sync(before=later) and self.paused:
            self.paused.has_lost_its_place = True
        self.model.pruned = self.model.values.keys() - set(map(slot_of, self.workspace.find_sync()))

    @rule()
    def move_to_a_new_cursor(self):
        self.kill_the_paused_sender()
        self.clock.ahead += TIMINGS.lease
        self.workspace.drop_cursor_sync(self.cursor)
        old = self.backend
        assert old.offences == []
        self.use_new_cursor(Backend(old.max_batch, old.concurrency, old.ranks))

    @rule()
    def lose_a_score_and_repair(self):
        self.settle_and_compare()
        unknown = self.model.unknown | self.set_aside()
        findable = {self.model.ids[slot] for slot in self.model.findable()}
        lost = sorted(findable & self.backend.held.keys() - unknown)[:1]
        for score_id in lost:
            del self.backend.held[score_id]
        self.backend.chokes = False
        found = self.run(lambda mirror: mirror.verify(repair=True))
        assert [each.score_id for each in found.first if each.score_id not in unknown] == lost
        self.settle_and_compare()

    @rule()
    def settle_and_compare(self):
        self.wake_the_paused_sender()
        chokes, self.backend.chokes = self.backend.chokes, False
        assert any(self.run(lambda mirror: mirror.drain()).pending == 0 for _ in range(10))
        self.backend.chokes = chokes
        expected = self.model.for_backend()
        set_aside = self.set_aside()
        assert all(is_refusable(expected.get(score_id)) for score_id in set_aside)
        unknown = self.model.unknown | set_aside
        held = {score.id: score.value for score in self.backend.held.values()}
        assert {each: held[each] for each in held.keys() - unknown} == {
            each: expected[each] for each in expected.keys() - unknown
        }
        self.assert_absent(self.model.erased_texts)

    @invariant()
    def reading_shows_what_stands(self):
        standing = self.model.findable()
        found = [(slot_of(score), score.value) for score in self.workspace.find_sync()]
        assert sorted(found) == sorted(standing.items())
        for who in PEOPLE:
            rating, reason = (standing.get((who, f"review.{f}")) for f in ("rating", "reason"))
            review = rating and Review(rating=rating, reason=reason)
            assert self.workspace.get_sync(Review, actor=who, session_id="s") == review
        assert self.backend.offences == []

    def teardown(self):
        try:
            if self.backend:
                self.settle_and_compare()
                self.backend.refuses = self.backend.chokes = False
                assert self.run(lambda mirror: mirror.retry()).set_aside == 0
                self.settle_and_compare()
                self.reading_shows_what_stands()
        finally:
            self.kill_the_paused_sender()
            self.sender.kill()
            self.workspace.close()

    def use_new_cursor(self, backend):
        self.backend, self.cursor, self.backed_up = backend, f"c{next(self.numbers)}", None
        self.model.unknown = {self.model.ids[slot] for slot in self.model.pruned}
        self.drain()

    def run(self, work, quota=math.inf):
        self.sender.start(Sink(self.backend, self.is_current, quota), self.cursor, work)
        return self.sender.finish()

    def set_aside(self):
        return {each.score_id for each in self.run(lambda mirror: mirror.set_aside())}

    def is_current(self, score):
        return self.model.for_backend().get(score.id) == score.value

    def review(self, who, rating, tone):
        return Review(rating=rating, reason=tone and self.text(who, tone))

    def text(self, who, tone):
        self.texts[who].add(text := f"remark {next(self.numbers)} is {tone}")
        return text

    def expect(self, changes):
        """Ids are the workspace's to choose, so the model learns them."""
        model = self.model
        found = {slot_of(score): score.id for score in self.workspace.find_sync()}
        for slot, value in changes.items():
            old = model.values.pop(slot, None)
            model.pruned.discard(slot)
            if value is not None:
                assert old is None or model.ids[slot] == found[slot]
                model.values[slot], model.ids[slot] = value, found[slot]
            elif old is None:
                continue
            self.changed_since_backup.add(model.ids[slot])
            # The log cannot know that its lost part sent an id that it now withholds.
            if (value != old or self.resends_unchanged) and value != WITHHELD:
                model.unknown.discard(model.ids[slot])

    def assert_absent(self, texts):
        contents = self.admin.contents() if texts else b""
        assert [text for text in texts if text.encode() in contents] == []


def test_the_backend_ends_up_with_what_stands(database, new_database):
    runs = 12 if database.startswith("postgresql:") else 35  # each dump is a process
    # Threads make runs differ, which shrinking cannot bear.
    quick = settings(max_examples=runs, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(lambda: TwoSenders(new_database()), settings=quick)
