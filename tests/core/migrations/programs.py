"""Programs that run on any release: `python programs.py NAME ARGUMENTS_AS_JSON`.

They use only public names. What needs a newer release than 0.1 asks `IS_0_1` first.
"""

import asyncio
import json
import logging
import random
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import scorewire
from scorewire import (
    Feedback,
    FeedbackMirror,
    InvalidValue,
    Score,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    Timings,
    Verdict,
    open_workspace,
    scores,
)

IS_0_1 = not hasattr(scorewire.Workspace, "judge")
TRACES = [digit * 32 for digit in "abc"]
ACTORS = ["ann", "bob", "cat"]
CURSORS = ["first", "second"]
QUICK = Timings(poll=0.005, first_retry=0.005, longest_retry=0.01)
MARCH = datetime(2026, 3, 5, tzinfo=UTC)
REJECTED, WAITING = 13, 14
LONG_COMMENT = "so " * 200 + "the end"
LONG_REASON = "as " * 3333 + "the end"


class Stay(Feedback):
    stars: int
    solved: bool | None = None
    comment: str | None = None


class Essay(Feedback):
    points: int | None = None
    fair: bool | None = None
    why: Annotated[str | None, None if IS_0_1 else scorewire.Explains("points")] = None


class Backend:
    """A sink. While it is fussy, it rejects one value and lacks the target of another."""

    max_batch = 2
    delete_delay = 0

    def __init__(self, held=(), *, is_fussy=False):
        self.held = {score["id"]: Score.model_validate(score) for score in held}
        self.is_fussy = is_fussy
        self.sent, self.deleted = [], []
        self.calls_left = float("inf")
        self.retry_after = None

    async def record(self, scores):
        if (calls_left := self.calls_left) <= 0:
            raise SinkUnavailable("it is down", retry_after=self.retry_after)
        self.calls_left = calls_left - 1
        for value, error in ((REJECTED, ScoresRejected), (WAITING, TargetsMissing)):
            if self.is_fussy and (ids := [s.id for s in scores if s.value == value]):
                raise error(dict.fromkeys(ids, f"not {value}"))
        self.sent += scores
        self.held.update({score.id: score for score in scores})

    async def delete(self, score):
        if self.is_fussy and score.trace_id == TRACES[2]:
            raise ScoresRejected({score.id: "not on this trace"})
        self.deleted.append(score)
        self.held.pop(score.id, None)

    async def read_scores(self, *, since=None):
        for score in list(self.held.values()):
            yield score

    def dump(self):
        return [self.held[score_id].model_dump(mode="json") for score_id in sorted(self.held)]


def mirror_of(workspace, backend, cursor, **options):
    return FeedbackMirror(workspace, backend, cursor=cursor, timings=QUICK, **options)


def recorded(score_id, value, **fields):
    usual = {"name": "tool.score", "data_type": "NUMERIC", "trace_id": TRACES[0]}
    return Score(id=score_id, value=value, **usual | fields)


def verdict(**fields):
    return Verdict(value=Essay(**fields), evaluator="judge", version="v1", confidence={})


def only_small(score):
    return score if score.value < 5 else None


def now():
    return datetime.now(UTC)


async def drain_until_down(mirror, backend, calls):
    backend.calls_left = calls
    with suppress(SinkUnavailable):
        await mirror.drain(timeout=0.15)
    backend.calls_left = float("inf")


class History:
    """Random steps on few names, so that they meet often."""

    def __init__(self, workspace, backends, seed):
        self.workspace, self.backends, self.random = workspace, backends, random.Random(seed)
        self.pick = self.random.choice
        self.times = [now()]

    def value(self):
        return self.pick([1, 2, 3, 4, 5, REJECTED, WAITING])

    def naming(self):
        return {"actor": self.pick(ACTORS), "trace_id": self.pick(TRACES)}

    async def give(self):
        naming = self.naming()
        said = f"said by {naming['actor']}"
        comment = self.pick([None, said, said + LONG_COMMENT])
        stay = Stay(stars=self.value(), solved=self.pick([None, True]), comment=comment)
        context = {"session_id": self.pick(["s1", "s2"]), "source": {"model": self.pick("ab")}}
        await self.workspace.give(stay, **naming, **context, timestamp=MARCH)

    async def withdraw(self):
        await self.workspace.withdraw(Stay, **self.naming())

    async def judge(self):
        essay = verdict(points=self.pick([None, self.value()]), fair=self.pick([None, True]))
        await self.workspace.judge(essay, trace_id=self.pick(TRACES), timestamp=MARCH, source={})

    async def record(self):
        numbers = self.random.sample(range(6), self.pick([1, 3, 5]))
        await self.workspace.record(
            [
                recorded(
                    f"r{n}", self.value(), trace_id=TRACES[n % 3], source={"actor": ACTORS[n // 2]}
                )
                for n in numbers
            ]
        )

    async def record_a_verdict(self):
        essay = verdict(points=self.value(), fair=True)
        with suppress(ScoresRejected):  # once `judge` has these ids
            await self.workspace.record(scores(essay, trace_id=self.pick(TRACES)))

    async def append(self):
        await self.workspace.append("note", {"n": self.value()})

    def filter(self):
        choices = {"actor": ACTORS, "trace_id": TRACES, "session_id": ["s1"], "version": ["v1"]}
        name = self.pick(list(choices))
        return {name: self.pick(choices[name])}

    async def remove(self):
        await self.workspace.remove(**self.filter())

    async def erase(self):
        await self.workspace.erase(**self.filter())

    async def prune(self):
        await self.workspace.prune(before=self.pick(self.times[-10:]))

    def mirror(self):
        backend = self.backends[cursor := self.pick(CURSORS)]
        backend.is_fussy, backend.delete_delay = self.pick([True, False]), self.pick([0, 0.05])
        return mirror_of(self.workspace, backend, cursor), backend

    async def drain(self):
        await self.mirror()[0].drain()

    async def drain_part(self):
        await drain_until_down(*self.mirror(), self.pick([1, 2, 3]))

    async def run(self, count, **weights):
        for step in self.random.choices(list(weights), list(weights.values()), k=count):
            with suppress(InvalidValue):
                await getattr(self, step)()
            self.times.append(now())


async def write_history(url, seed, steps):
    """Returns what the backends hold."""
    backends = {cursor: Backend() for cursor in CURSORS}
    weights = {"give": 10, "withdraw": 3, "record": 4, "record_a_verdict": 1, "append": 1}
    weights |= {"drain": 3, "drain_part": 0.3}
    if not IS_0_1:
        weights |= {"judge": 4, "remove": 1.5, "erase": 1.5, "prune": 2 * (seed % 2)}
    async with open_workspace(url) as workspace:
        for cursor, backend in backends.items():
            await mirror_of(workspace, backend, cursor).drain()
        history = History(workspace, backends, seed)
        await history.run(steps, **weights)
        await history.run(seed % 3, drain_part=1)
    return {cursor: backend.dump() for cursor, backend in backends.items()}


async def go_on(url, seed, held, can_judge):
    """What a user sees at first, once all is delivered, and after further changes."""
    backends = {cursor: Backend(held[cursor]) for cursor in CURSORS}
    async with open_workspace(url) as workspace:
        mirrors = {c: mirror_of(workspace, backend, c) for c, backend in backends.items()}

        async def deliver():
            await asyncio.sleep(0.07)  # for the deletes that wait
            for mirror in mirrors.values():
                await mirror.drain()
                await mirror.retry()
            return {
                cursor: {"held": backend.dump(), "sent": sorted({s.id for s in backend.sent})}
                for cursor, backend in backends.items()
            }

        seen = {
            "read": [envelope.model_dump(mode="json") for envelope in await workspace.read()],
            "head": await workspace.head_seq(),
            "positions": [await workspace.cursor(cursor) for cursor in CURSORS],
            "set_aside": [
                sorted((e.score_id, e.action, e.reason, e.attempts) for e in await m.set_aside())
                for m in mirrors.values()
            ],
        }
        if not IS_0_1:
            seen["find"] = [score.model_dump(mode="json") for score in workspace.find_sync()]
            seen["status"] = [vars(await mirror.status()) for mirror in mirrors.values()]
        seen["delivered"] = await deliver()
        await History(workspace, backends, -seed).run(20, give=3, withdraw=2, judge=int(can_judge))
        seen["changed"] = await deliver()
    return seen


async def write_every_feature(url):
    """What format_1001.sql holds: a workspace for each feature, and what its backend held."""
    backends = {}

    def start(name, **options):
        workspace = open_workspace(url, workspace_id=name)
        backends[name] = backend = Backend(**options)
        return workspace, backend, mirror_of(workspace, backend, "main")

    ann, bob, cat = ({"actor": a, "trace_id": t} for a, t in zip(ACTORS, TRACES, strict=True))

    workspace, backend, mirror = start("edits")
    await workspace.give(
        Stay(stars=1, solved=True), **ann, session_id="s1", source={"old": "x"}, timestamp=MARCH
    )
    await workspace.give(Stay(stars=2, comment=LONG_COMMENT), **ann, source={"model": "a"})
    await workspace.give(Stay(stars=3, comment="bob's first"), **bob)
    await workspace.withdraw(Stay, **bob)
    await workspace.give(Stay(stars=4), **bob)
    await workspace.give(Stay(stars=5, comment="a\0b \ufffd"), **cat, timestamp=MARCH)
    await workspace.record(scores(verdict(points=1, fair=True), trace_id=TRACES[0]))
    await workspace.judge(verdict(points=2, why=LONG_REASON), trace_id=TRACES[0])
    await workspace.record([recorded("back", 1, evaluator="x"), recorded("gone", 1, evaluator="x")])
    await workspace.remove(evaluator="x")
    await workspace.record([recorded("back", 2)])
    await workspace.append("note", {"n": 1})
    await mirror.drain()

    workspace, backend, mirror = start("returned", is_fussy=True)
    await workspace.record([recorded("back", 1, trace_id=TRACES[2])])
    await mirror.drain()
    await workspace.remove(trace_id=TRACES[2])
    await mirror.drain()
    await workspace.record([recorded("back", REJECTED, trace_id=TRACES[2])])
    await mirror.drain()

    workspace, backend, mirror = start("pruned")
    await workspace.give(Stay(stars=1, solved=True), **ann)
    await mirror.drain()
    await workspace.give(Stay(stars=2, comment="fine"), **ann)
    await workspace.give(Stay(stars=3), **bob)
    await workspace.give(Stay(stars=4), **cat)
    await workspace.judge(verdict(points=1), trace_id=TRACES[0])
    await workspace.record([recorded("kept", 1), recorded("gone", 1, evaluator="x")])
    await mirror.drain()
    await workspace.remove(evaluator="x")
    await workspace.remove(actor="cat")
    await mirror.drain()
    backend.held = {score.id: score for score in backend.sent}  # as if it had lost the deletes
    await workspace.prune(before=now())

    workspace, backend, mirror = start("erased")
    await workspace.give(Stay(stars=1, comment="secret"), **ann)
    await workspace.give(Stay(stars=2, comment="secret"), **bob)
    await workspace.record([recorded("of-bob", 1, source={"actor": "bob"}), recorded("kept", 1)])
    await workspace.record([recorded("alone", 1, source={"actor": "bob"})])
    await mirror.drain()
    await workspace.erase(actor="ann")
    backend.delete_delay = 0.1
    await mirror.drain()
    await workspace.erase(actor="bob")

    workspace, backend, mirror = start("stuck", is_fussy=True)
    await workspace.give(Stay(stars=1), **cat)
    await workspace.record([recorded("rejected", REJECTED), recorded("waiting", WAITING)])
    await mirror.drain()
    await workspace.withdraw(Stay, **cat)
    await mirror.drain()
    await workspace.record([recorded(f"r{number}", number) for number in range(6)])
    backend.max_batch = 1
    await drain_until_down(mirror_of(workspace, backend, "main"), backend, 2)

    workspace, backend, mirror = start("moved")
    for number in range(4):
        await workspace.record([recorded(f"r{number}", number)])
    await mirror.drain(after_seq=2)
    rewound = Backend()
    await mirror_of(workspace, rewound, "rewound").drain()
    rewound.calls_left, rewound.retry_after = 0, 3600
    with suppress(SinkUnavailable):
        await mirror_of(workspace, rewound, "rewound").drain(after_seq=1, timeout=0.15)
    await mirror_of(workspace, Backend(), "private", transform=scorewire.without_text).drain()
    await workspace.save_cursor("own", 3)

    workspace, backend, _ = start("withheld")
    backend.delete_delay = 0.1
    for value in (1, 9):
        await workspace.record([recorded("edited", value)])
        await mirror_of(workspace, backend, "main", transform=only_small).drain()

    workspace, backend, mirror = start("repaired")
    await workspace.record([recorded("ours", 1, timestamp=MARCH)])
    await mirror.drain()
    backend.held["ours"] = recorded("ours", 9, timestamp=MARCH)
    await mirror.verify(repair=True)
    backend.held["theirs"] = recorded("theirs", 1)
    await mirror.pull()
    await workspace.mark_restored()
    return {name: backend.dump() for name, backend in backends.items()}


async def write_many(url, count, first=0):
    """Half as people's feedback of two scores, and half as recorded scores."""
    async with open_workspace(url) as workspace:
        for start in range(first, first + count, 4000):
            traces = [f"{number + 1:032x}" for number in range(start, start + 4000, 2)]
            await workspace.record([recorded(trace, 1, trace_id=trace) for trace in traces])
            stay = Stay(stars=3, comment="It answered the question, but slowly.")
            await asyncio.gather(
                *(workspace.give(stay, actor=f"u{t[-3:]}", trace_id=t) for t in traces[::2])
            )


async def keep_running(url):
    """Writes once, waits for a line, and then returns how each call failed."""
    async with open_workspace(url) as workspace:
        mirror = mirror_of(workspace, Backend(), "main")
        following = asyncio.create_task(mirror_of(workspace, Backend(), "live").follow())
        calls = {
            "give": lambda n: workspace.give(Stay(stars=n), actor="ann", session_id="s"),
            "record": lambda n: workspace.record([recorded("r", n)]),
            "append": lambda n: workspace.append("note", n),
            "drain": lambda n: mirror.drain(timeout=1),
        }
        for call in calls.values():
            await call(1)
        complaints = asyncio.Queue()
        handler, loop = logging.Handler(), asyncio.get_running_loop()
        handler.emit = lambda said: loop.call_soon_threadsafe(complaints.put_nowait, said)
        print("ready", flush=True)
        logging.getLogger("scorewire").addHandler(handler)
        await asyncio.to_thread(input)
        failures = {}
        for name, call in calls.items():
            try:
                await call(2)
            except scorewire.ScorewireError as error:
                failures[name] = str(error)
        failures["follow"] = (await asyncio.wait_for(complaints.get(), 30)).getMessage()
        following.cancel()
    return failures


if __name__ == "__main__":
    arguments = json.loads(sys.argv[2])
    release = Path(arguments.pop("release"))
    assert Path(scorewire.__file__).is_relative_to(release), scorewire.__file__
    print(json.dumps(asyncio.run(globals()[sys.argv[1]](**arguments))))
