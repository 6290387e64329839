"""One round of Scorewire."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated

from pydantic import Field

from benchmarks import work
from scorewire import Feedback, FeedbackMirror, Verdict, get_sink, open_workspace, scores


class Helpfulness(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool
    reason: str


async def give(workspace, number, reason=None):
    feedback = Helpfulness(**work.piece(number, reason))
    await workspace.give(feedback, actor="user", session_id=f"session-{number}")


@asynccontextmanager
async def following(workspace, sink):
    task = asyncio.create_task(FeedbackMirror(workspace, sink, cursor="follower").follow())
    yield
    task.cancel()
    await asyncio.wait([task])


async def one_round(folder, url, pieces):
    figures, total = {}, pieces * work.SCORES_PER_PIECE
    workspace = open_workspace(f"{folder}/backlog.db")
    langfuse = get_sink("langfuse", base_url=url, public_key="pk", secret_key="sk")

    async def give_all():
        for number in range(pieces):
            await give(workspace, number)

    figures["give"] = await work.per_second(pieces, give_all())
    drain = FeedbackMirror(workspace, langfuse, cursor="langfuse").drain()
    figures["langfuse"] = await work.per_second(total, drain)
    work.check_arrived(work.ask_stand_in(url, "state")["scores"], pieces)
    memory = get_sink("memory")
    drain = FeedbackMirror(workspace, memory, cursor="memory").drain()
    figures["memory"] = await work.per_second(total, drain)
    work.check_arrived(len(memory.scores), pieces)

    value = Helpfulness(**work.piece(1))
    verdict = Verdict(value=value, evaluator="judge", version="1", trace_id=work.TRACE)
    figures["scores"] = work.microseconds_per_call(partial(scores, verdict))

    workspace = open_workspace(f"{folder}/same.db")
    async with following(workspace, langfuse):
        figures["same"] = await work.milliseconds_to_backend(partial(give, workspace), url)
    stopwatch = work.StopwatchSink()
    async with following(open_workspace(f"{folder}/other.db"), stopwatch):
        figures["other"] = await stopwatch.milliseconds_from(__spec__.name, f"{folder}/other.db")
        figures["idle"] = await work.idle_percent_of_a_core()
    figures["import"] = work.import_seconds("import scorewire")
    return figures


if __name__ == "__main__":
    if sys.argv[1] == "give-with-the-time":
        asyncio.run(work.give_with_the_time(partial(give, open_workspace(sys.argv[2]))))
    else:
        print(json.dumps(asyncio.run(one_round(sys.argv[1], sys.argv[2], int(sys.argv[3])))))
