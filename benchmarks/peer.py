"""One round of artifactr with evalr and the Langfuse SDK, at their default settings."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated

import artifactr
import evalr
from artifactr.core import GiveFeedback, ThreadTarget
from artifactr.scores import FeedbackMirror
from artifactr.sql import SqlStorage, create_schema, create_sqlite_engine
from evalr.langfuse import LangfuseScoreSink
from evalr.memory import InMemoryScoreSink
from langfuse import Langfuse
from pydantic import Field

from benchmarks import work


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
        value = work.piece(number, reason)
        await workspace.commit(
            GiveFeedback(feedback_type="helpfulness", target=target, value=value)
        )

    yield workspace, give
    await engine.dispose()


@asynccontextmanager
async def following(workspace, sink, cursor="follower"):
    task = asyncio.create_task(FeedbackMirror(workspace, sink, cursor=cursor).follow())
    yield
    task.cancel()
    await asyncio.wait([task])


async def drain(workspace, sink, cursor, flush=lambda: None):
    head = await workspace.head_seq()

    async def at_head():
        await asyncio.sleep(0.1)
        return await workspace.cursor(cursor) >= head

    async with following(workspace, sink, cursor):
        await work.until(at_head)
    flush()


async def one_round(folder, url, pieces):
    figures, total = {}, pieces * work.SCORES_PER_PIECE
    client = Langfuse(base_url=url, public_key="pk", secret_key="sk")
    langfuse, memory = LangfuseScoreSink(client), InMemoryScoreSink()
    async with opened(f"{folder}/backlog.db") as (workspace, give):

        async def give_all():
            for number in range(pieces):
                await give(number)

        figures["give"] = await work.per_second(pieces, give_all())
        to_langfuse = drain(workspace, langfuse, "langfuse", client.flush)
        figures["langfuse"] = await work.per_second(total, to_langfuse)
        work.check_arrived(work.ask_stand_in(url, "state")["scores"], pieces)
        figures["memory"] = await work.per_second(total, drain(workspace, memory, "memory"))
        work.check_arrived(len(memory.scores), pieces)

    value = Helpfulness(**work.piece(1))
    verdict = evalr.Verdict(value=value, evaluator="judge", version="1", trace_id=work.TRACE)
    figures["scores"] = work.microseconds_per_call(partial(evalr.scores, verdict))

    async with opened(f"{folder}/same.db") as (workspace, give), following(workspace, langfuse):
        figures["same"] = await work.milliseconds_to_backend(give, url)
    stopwatch = work.StopwatchSink()
    async with opened(f"{folder}/other.db") as (workspace, _), following(workspace, stopwatch):
        figures["other"] = await stopwatch.milliseconds_from(__spec__.name, f"{folder}/other.db")
        figures["idle"] = await work.idle_percent_of_a_core()
    figures["import"] = work.import_seconds("import evalr")
    return figures


async def give_with_the_time(path):
    async with opened(path) as (_, give):
        await work.give_with_the_time(give)


if __name__ == "__main__":
    if sys.argv[1] == "give-with-the-time":
        asyncio.run(give_with_the_time(sys.argv[2]))
    else:
        print(json.dumps(asyncio.run(one_round(sys.argv[1], sys.argv[2], int(sys.argv[3])))))
