"""`scorewire serve` under a crowd. The clients are bare streams, which cost less than httpx."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import time

from benchmarks import work
from benchmarks.ours import Helpfulness
from scorewire import open_workspace
from scorewire_server import token

SECRET = secrets.token_hex()


def request(number):
    body = json.dumps(work.feedback(number))
    bearer = token(SECRET, Helpfulness, actor="user", session_id=f"session-{number}")
    return (
        f"PUT /v1/feedback/helpfulness HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {bearer}\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def client(port, requests):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for each in requests:
        writer.write(each)
        work.check((await reader.readuntil(b"}"))[:12], b"HTTP/1.1 200", "the reply")
    writer.close()


async def crowd(database, count):
    first, *requests = map(request, range(count + 1))
    options = ["--types", "benchmarks.ours", "--workspace", database, "--port", "0"]
    with subprocess.Popen(
        [sys.executable, "-m", "scorewire", "serve", *options],
        env=os.environ | {"SCOREWIRE_SECRET": SECRET},
        stdout=subprocess.PIPE,
    ) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            await client(port, [first])
            waiting, started = iter(requests), time.perf_counter()
            await asyncio.gather(*(client(port, waiting) for _ in range(work.GIVERS)))
            seconds = time.perf_counter() - started
        finally:
            server.terminate()
    async with open_workspace(database) as workspace:
        work.check(await workspace.head_seq(), count + 1, "votes stored")
    return {"give": count / seconds}
