"""Giving, showing, withdrawing and erasing feedback, with the mirror in the app's lifespan.

    SCOREWIRE_SINK=langfuse uvicorn fastapi_app:app --workers 2

Every worker follows; one of them sends, and another takes over if it dies.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import Field

from scorewire import (
    Feedback,
    FeedbackMirror,
    InvalidValue,
    StorageError,
    Workspace,
    get_sink,
    open_workspace,
)


class Helpfulness(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    resolved: bool | None = None
    reason: str | None = None


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    sink_name = os.environ.get("SCOREWIRE_SINK", "langfuse")
    async with open_workspace(os.environ.get("SCOREWIRE_WORKSPACE", "scorewire.db")) as workspace:
        app.state.workspace = workspace
        mirror = FeedbackMirror(workspace, get_sink(sink_name), cursor=sink_name)
        following = asyncio.create_task(mirror.follow())
        yield
        following.cancel()
        with suppress(asyncio.CancelledError):
            await following


def current_workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


app = FastAPI(lifespan=lifespan)
OpenWorkspace = Annotated[Workspace, Depends(current_workspace)]
# Take the user from your own authentication: a header can be forged.
User = Annotated[str, Header(alias="X-User")]


@app.put("/traces/{trace_id}/feedback", status_code=204)
async def give(trace_id: str, feedback: Helpfulness, user: User, workspace: OpenWorkspace) -> None:
    """Give feedback, or edit what this user gave before."""
    await workspace.give(feedback, actor=user, trace_id=trace_id)


@app.get("/traces/{trace_id}/feedback")
async def show(trace_id: str, user: User, workspace: OpenWorkspace) -> Helpfulness:
    """This user's standing rating."""
    if feedback := await workspace.get(Helpfulness, actor=user, trace_id=trace_id):
        return feedback
    raise HTTPException(404, "You have given no feedback on this trace.")


@app.delete("/traces/{trace_id}/feedback", status_code=204)
async def withdraw(trace_id: str, user: User, workspace: OpenWorkspace) -> None:
    if await workspace.withdraw(Helpfulness, actor=user, trace_id=trace_id) is None:
        raise HTTPException(404, "You have given no feedback on this trace.")


@app.delete("/account", status_code=204)
async def delete_account(user: User, workspace: OpenWorkspace) -> None:
    """Wipe all that this user ever gave. The mirror then deletes it from the backend."""
    await workspace.erase(actor=user)


@app.exception_handler(InvalidValue)
async def refuse(_: Request, error: InvalidValue) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422)


@app.exception_handler(StorageError)
async def ask_to_repeat(_: Request, __: StorageError) -> JSONResponse:
    return JSONResponse({"detail": "Please try again."}, 503)
