"""Scorewire's side of each comparison. The release runs it too, through the same names."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated

from pydantic import Field

from benchmarks import work
from benchmarks.stand_in import running_stand_in
from scorewire import Feedback, FeedbackMirror, get_sink, open_workspace


class Helpfulness(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool
    reason: str


async def give(workspace, number, reason=None):
    feedback = Helpfulness(**work.feedback(number, reason))
    await workspace.give(feedback, actor="user", session_id=f"session-{number}")


def give_sync(workspace, number):
    feedback = Helpfulness(**work.feedback(number))
    workspace.give_sync(feedback, actor="user", session_id=f"session-{number}")


def langfuse_at(url):
    return get_sink("langfuse", base_url=url, public_key="pk", secret_key="sk")


def following(workspace, sink):
    return work.running(FeedbackMirror(workspace, sink, cursor="follower").follow())


async def to_langfuse(workspace, count, seconds_per_request, cursor):
    with running_stand_in(seconds_per_request) as url:
        drain = FeedbackMirror(workspace, langfuse_at(url), cursor=cursor).drain()
        return await work.scores_per_second(count, drain, partial(work.scores_at, url))


async def to_counting_sink(workspace, count, cursor):
    sink = work.CountingSink()
    drain = FeedbackMirror(workspace, sink, cursor=cursor).drain()
    return await work.scores_per_second(count, drain, lambda: sink.count)


async def one_caller(turns, folder, count):
    workspace = open_workspace(f"{folder}/log.db")
    async for figures in work.gives_in_turns(partial(give, workspace), count, turns):
        yield figures
    for turn in range(turns):
        yield {"langfuse": await to_langfuse(workspace, count, 0.02, f"langfuse-{turn}")}
        yield {"counted": await to_counting_sink(workspace, count, f"counted-{turn}")}


async def crowd(turns, database, seconds):
    async with open_workspace(database) as workspace:
        giving = partial(give, workspace)
        async for figures in work.crowd_in_turns(giving, workspace.head_seq, seconds, turns):
            yield figures


async def delays(folder, samples, start_at):
    with running_stand_in(0.02) as url:
        async with (
            open_workspace(f"{folder}/same.db") as workspace,
            following(workspace, langfuse_at(url)),
        ):
            same = await work.delay_to_backend(partial(give, workspace), url, samples, start_at)
    path, stopwatch = f"{folder}/other.db", work.StopwatchSink()
    async with open_workspace(path) as workspace, following(workspace, stopwatch):
        other = await stopwatch.delay_from("ours", path, samples)
        return {"same": same, "other": other}


async def give_with_the_time(path, *pace):
    async with open_workspace(path) as workspace:
        await work.give_with_the_time(partial(give, workspace), *pace)


async def idle(databases, mirrors):
    """Each mirror delivers before and after, so it had started and was still alive."""
    sink, workspaces = get_sink("memory"), []

    async def deliver_one_each(number):
        async def all_arrived():
            return len(sink.scores) == number * mirrors * work.SCORES_EACH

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
        await deliver_one_each(2)
    return figures
