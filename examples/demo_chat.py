"""A chat page whose votes reach a sink: `python demo_chat.py [SINK]`. Stop it with Ctrl-C."""

import asyncio
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Annotated, Literal
from uuid import uuid4

import uvicorn
from pydantic import Field
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import Mount, Route

from scorewire import (
    Feedback,
    FeedbackMirror,
    Score,
    ScorewireError,
    Workspace,
    get_sink,
    open_workspace,
)
from scorewire_server import create_app, token


class Thumbs(Feedback):
    helpful: bool
    comment: str | None = None


class Review(Feedback):
    rating: Annotated[int, Field(ge=1, le=5)]
    tone: Literal["friendly", "neutral", "curt"] | None = None
    comment: str | None = None


def chat(workspace: Workspace, delivered: list[str]) -> Starlette:
    secret = secrets.token_hex(32)
    page = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        first=token(secret, Thumbs, actor="demo-user", trace_id=uuid4().hex),
        second=token(secret, Review, actor="demo-user", trace_id=uuid4().hex),
    )
    return Starlette(
        routes=[
            Route("/", lambda _: HTMLResponse(page)),
            Route("/delivered", lambda _: JSONResponse(delivered[-4:])),
            Mount("/feedback", create_app(workspace, secret=secret, types=[Thumbs, Review])),
        ]
    )


async def main(sink_name: str, workspace: Workspace) -> None:
    delivered: list[str] = []

    def show(batch: Sequence[Score], _: object) -> None:
        if batch:
            delivered.append("\n".join(f"{score.name} = {score.value!r}" for score in batch))
            print(f"Delivered to {sink_name}: {delivered[-1]}".replace("\n", ", "), flush=True)

    mirror = FeedbackMirror(workspace, get_sink(sink_name), cursor=sink_name, on_batch=show)
    following = asyncio.create_task(mirror.follow())
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    print(f"Vote at {url} and stop with Ctrl-C.", flush=True)
    # In a thread, because opening a browser can block until that browser closes.
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    config = uvicorn.Config(chat(workspace, delivered), log_level="warning")
    await uvicorn.Server(config).serve([listener])
    following.cancel()


if __name__ == "__main__":
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory() as scratch,
        open_workspace(Path(scratch, "feedback.db")) as opened,
    ):
        try:
            asyncio.run(main(sys.argv[1] if sys.argv[1:] else "memory", opened))
        except ScorewireError as error:
            sys.exit(f"Error: {error}")
