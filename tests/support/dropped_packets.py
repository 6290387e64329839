"""Drops every packet between a workspace and its PostgreSQL. Run it under `unshare --net`."""

import asyncio
import os
import subprocess
import time
from pathlib import Path

import pytest

from scorewire import StorageError, open_workspace
from tests.support.postgres import Postgres
from tests.support.samples import ScriptedSink, give_reviews, quick_mirror
from tests.support.waiting import eventually, following


async def fails_in_time(call):
    began = time.monotonic()
    with pytest.raises(StorageError, match="answer"):
        await asyncio.wait_for(call, 30)
    assert time.monotonic() - began < 20


async def main(url):
    sink = ScriptedSink()
    with open_workspace(url) as workspace:
        async with following(quick_mirror(workspace, sink)):
            await give_reviews(workspace, 1)
            await eventually(lambda: len(sink.held) == 1)
            run("tc qdisc add dev lo root pfifo limit 0")
            try:
                await asyncio.gather(
                    fails_in_time(give_reviews(workspace, 1, start=1)),
                    fails_in_time(give_reviews(workspace, 1, start=1)),
                    fails_in_time(asyncio.to_thread(open_workspace, f"{url}?application_name=new")),
                )
            finally:
                run("tc qdisc del dev lo root")
            await give_reviews(workspace, 1, start=1)
            await eventually(lambda: len(sink.held) == 2)
    print("recovered")


def run(command):
    subprocess.run(command.split(), check=True, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"})


if __name__ == "__main__":
    ours, parents = (Path(f"/proc/{pid}/ns/net").readlink() for pid in ("self", os.getppid()))
    assert ours != parents, "this needs a network namespace of its own"
    run("ip link set lo up")
    with Postgres() as server:
        asyncio.run(main(server.new_database()))
