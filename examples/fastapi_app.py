"""An app that takes feedback on its answers, with the mirror in its lifespan.

    export SCOREWIRE_SECRET=$(openssl rand -hex 32)
    SCOREWIRE_SINK=langfuse uvicorn fastapi_app:app --workers 2

Every worker follows; one of them sends, and another takes over if it dies. The app's pages load
/feedback/v1/widget.js, and put <scorewire-feedback type="helpfulness" token="..."> by each answer.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated
from uuid import uuid4

from fastapi import FastAPI, Header
from pydantic import Field

from scorewire import Feedback, FeedbackMirror, get_sink, open_workspace
from scorewire_server import create_app, token


class Helpfulness(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool | None = None
    reason: str | None = None


secret = os.environ.get("SCOREWIRE_SECRET", "")
workspace = open_workspace(os.environ.get("SCOREWIRE_WORKSPACE", "scorewire.db"))


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    sink_name = os.environ.get("SCOREWIRE_SINK", "langfuse")
    async with workspace:
        mirror = FeedbackMirror(workspace, get_sink(sink_name), cursor=sink_name)
        following = asyncio.create_task(mirror.follow())
        yield
        following.cancel()
        with suppress(asyncio.CancelledError):
            await following


app = FastAPI(lifespan=lifespan)
app.mount("/feedback", create_app(workspace, secret=secret, types=[Helpfulness]))
# Take the user from your own authentication: a header can be forged.
User = Annotated[str, Header(alias="X-User")]


@app.post("/answers")
async def answer(user: User) -> dict[str, str]:
    """An answer, and the token with which this user can rate it."""
    text, trace_id = "Your model's answer.", uuid4().hex  # use the id of the answer's trace
    return {"text": text, "token": token(secret, Helpfulness, actor=user, trace_id=trace_id)}


@app.delete("/account", status_code=204)
async def delete_account(user: User) -> None:
    """Wipe all that this user ever gave. The mirror then deletes it from the backend."""
    await workspace.erase(actor=user)
