"""The peer: artifactr with evalr and the Langfuse SDK, at their default settings."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Annotated

import artifactr
from artifactr.core import GiveFeedback, ThreadTarget
from artifactr.scores import FeedbackMirror
from artifactr.sql import SqlStorage, create_schema, create_sqlite_engine
from evalr.langfuse import LangfuseScoreSink
from langfuse import Langfuse
from pydantic import Field

from benchmarks import work
from benchmarks.stand_in import running_stand_in


class Helpfulness(artifactr.Feedback, targets=["thread"]):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool
    reason: str


@asynccontextmanager
async def opened(path):
    """Yields a workspace, and a function that gives feedback to it."""
    engine = create_sqlite_engine(f"sqlite+aiosqlite:///{path}")
    await create_schema(engine)
    workspaces = artifactr.Workspaces(SqlStorage(engine), types=[])
    workspace = await workspaces.open("t", "w", actor=artifactr.UserActor(id="user", name="User"))
    target = ThreadTarget(thread_id=(await workspace.create_thread()).id)

    async def give(number, reason=None):
        value = work.feedback(number, reason)
        await workspace.commit(
            GiveFeedback(feedback_type="helpfulness", target=target, value=value)
        )

    yield workspace, give
    await engine.dispose()


def following(workspace, sink, cursor="follower"):
    return work.running(FeedbackMirror(workspace, sink, cursor=cursor).follow())


@contextmanager
def langfuse():
    """The client also sends the peer's spans, so the stand-in must outlive all other work."""
    with running_stand_in(0.02) as url:
        client = Langfuse(base_url=url, public_key="pk", secret_key="sk")
        yield client, url
        client.shutdown()


async def drain(workspace, sink, cursor, flush=lambda: None):
    head = await workspace.head_seq()

    async def at_head():
        await asyncio.sleep(0.1)
        return await workspace.cursor(cursor) >= head

    async with following(workspace, sink, cursor):
        await work.until(at_head, 600)
    flush()


async def one_caller(turns, folder, count):
    with langfuse() as (client, url):
        async with opened(f"{folder}/log.db") as (workspace, give):
            async for figures in work.gives_in_turns(give, count, turns):
                yield figures
            for turn in range(turns):
                work.ask_stand_in(url, "reset")
                sending = drain(workspace, LangfuseScoreSink(client), f"l{turn}", client.flush)
                arrived = partial(work.scores_at, url)
                yield {"langfuse": await work.scores_per_second(count, sending, arrived)}
                sink = work.CountingSink()
                sending, arrived = (
                    drain(workspace, sink, f"c{turn}"),
                    partial(getattr, sink, "count"),
                )
                yield {"counted": await work.scores_per_second(count, sending, arrived)}


async def crowd(turns, path, seconds):
    async with opened(path) as (workspace, give):
        async for figures in work.crowd_in_turns(give, workspace.head_seq, seconds, turns):
            yield figures


async def delays(folder, samples, start_at):
    with langfuse() as (client, url):
        sink = LangfuseScoreSink(client)
        async with opened(f"{folder}/same.db") as (workspace, give), following(workspace, sink):
            same = await work.delay_to_backend(give, url, samples, start_at)
        path, stopwatch = f"{folder}/other.db", work.StopwatchSink()
        async with opened(path) as (workspace, _), following(workspace, stopwatch):
            other = await stopwatch.delay_from("peer", path, samples)
            return {"same": same, "other": other}


async def give_with_the_time(path, *pace):
    async with opened(path) as (_, give):
        await work.give_with_the_time(give, *pace)
