"""Scorewire's side of each comparison. The release runs it too, so it uses only what 0.1 has."""

import asyncio
import statistics
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from typing import Annotated

from pydantic import Field

from benchmarks import commands, work
from benchmarks.far_away import far_away
from benchmarks.stand_in import running_stand_in
from scorewire import Feedback, FeedbackMirror, Verdict, get_sink, open_workspace, scores


class Helpfulness(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool
    reason: str


async def give(workspace, number, reason=None):
    feedback = Helpfulness(**work.piece(number, reason))
    await workspace.give(feedback, actor="user", session_id=f"session-{number}")


def give_sync(workspace, number):
    feedback = Helpfulness(**work.piece(number))
    workspace.give_sync(feedback, actor="user", session_id=f"session-{number}")


def langfuse_at(url):
    return get_sink("langfuse", base_url=url, public_key="pk", secret_key="sk")


@asynccontextmanager
async def opened(database, away=0):
    with far_away(database, away) if away else nullcontext([database]) as (url, *_):
        async with open_workspace(url) as workspace:
            yield workspace


def following(workspace, sink):
    return work.running(FeedbackMirror(workspace, sink, cursor="follower").follow())


async def to_langfuse(workspace, pieces, seconds_per_request, cursor):
    with running_stand_in(seconds_per_request) as url:
        drain = FeedbackMirror(workspace, langfuse_at(url), cursor=cursor).drain()
        return await work.scores_per_second(pieces, drain, partial(work.scores_at, url))


async def one_caller(folder, pieces):
    workspace, memory = open_workspace(f"{folder}/log.db"), get_sink("memory")
    figures = {"give": await work.gives_per_second(partial(give, workspace), pieces)}
    figures["langfuse"] = await to_langfuse(workspace, pieces, 0.02, "langfuse")
    drain = FeedbackMirror(workspace, memory, cursor="memory").drain()
    figures["memory"] = await work.scores_per_second(pieces, drain, lambda: len(memory.scores))
    value = Helpfulness(**work.piece(1))
    verdict = Verdict(value=value, evaluator="judge", version="1", trace_id=work.TRACE)
    figures["scores"] = work.microseconds_to_map(partial(scores, verdict))
    return figures | {"import": work.import_seconds("import scorewire")}


async def crowd(database, seconds, style, away):
    async with opened(database, away) as workspace:
        warm_up = await asyncio.gather(*(give(workspace, -n) for n in range(1, 11)))  # to connect
        if style == "tasks":
            given, rate = await work.crowd_of_tasks(partial(give, workspace), seconds)
        else:
            given, rate = work.crowd_of_threads(partial(give_sync, workspace), seconds)
    async with opened(database) as workspace:
        work.check(await workspace.head_seq() - len(warm_up), given, "gives stored")
    return {"give": rate}


async def round_trips(database):
    counts = []
    with far_away(database, 0) as (url, so_far), open_workspace(url) as workspace:
        for number in range(120):
            before = so_far()
            await give(workspace, number)
            counts.append(so_far() - before)
        work.check(await workspace.head_seq(), len(counts), "gives stored")
    warm = counts[20:]  # connected, and with statements prepared
    return {"median": statistics.median(warm), "mean": statistics.mean(warm)}


def backlog(folder, pieces):
    commands.import_pieces(f"{folder}/log.db", pieces, "a")
    with open_workspace(f"{folder}/log.db") as workspace:
        near = [asyncio.run(to_langfuse(workspace, pieces, 0.02, f"near-{n}")) for n in range(3)]
        far = asyncio.run(to_langfuse(workspace, pieces, 0.2, "far"))
    return {"near": statistics.median(near), "far": far}


async def delays(folder, samples, start_at):
    with running_stand_in(0.02) as url:
        async with opened(f"{folder}/same.db") as workspace, following(workspace, langfuse_at(url)):
            same = await work.delay_to_backend(partial(give, workspace), url, samples, start_at)
    path, stopwatch = f"{folder}/other.db", work.StopwatchSink()
    async with opened(path) as workspace, following(workspace, stopwatch):
        other = await stopwatch.delay_from("ours", path, samples)
        return {"same": same, "other": other, "idle": await work.idle_percent_of_a_core()}


async def after_quiet(folder):
    path, stopwatch = f"{folder}/log.db", work.StopwatchSink()
    async with opened(path) as workspace, following(workspace, stopwatch):
        return {"other": await stopwatch.delay_after_quiet("ours", path)}


async def give_with_the_time(path, *pace):
    async with opened(path) as workspace:
        await work.give_with_the_time(partial(give, workspace), *pace)


async def idle(databases, mirrors, also_when_quiet):
    """Each mirror delivers before and after, so it had started and was still alive."""
    sink, workspaces = get_sink("memory"), []

    async def deliver_one_each(number):
        async def all_arrived():
            return len(sink.scores) == number * mirrors * work.SCORES_PER_PIECE

        for workspace in workspaces:
            await give(workspace, number)
        await work.until(all_arrived, 30)

    async with AsyncExitStack() as stack:
        for n in range(mirrors):
            workspace = open_workspace(databases[n % len(databases)], workspace_id=f"tenant-{n}")
            workspaces.append(stack.enter_context(workspace))
        for workspace in workspaces:
            await stack.enter_async_context(following(workspace, sink))
        await deliver_one_each(1)
        await asyncio.sleep(1)
        figures = {"idle": await work.idle_percent_of_a_core()}
        if also_when_quiet:
            await asyncio.sleep(work.QUIET_SECONDS - work.IDLE_SECONDS - 1)
            figures["quiet"] = await work.idle_percent_of_a_core()
        await deliver_one_each(2)
    return figures
