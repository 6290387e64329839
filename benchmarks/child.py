"""Runs one measurement in a fresh process, and prints its figures as JSON.

An async generator yields figures for each turn, and waits for a line of input before each.
"""

import asyncio
import inspect
import json
import sys
from importlib import import_module


def command(python, function, *arguments):
    """`function` is such as "ours.one_caller"."""
    return [python, "-m", "benchmarks.child", function, json.dumps(arguments)]


async def take_turns(turns):
    sys.stdin.readline()
    async for figures in turns:
        print(json.dumps(figures), flush=True)
        sys.stdin.readline()


if __name__ == "__main__":
    module, name = sys.argv[1].split(".")
    figures = getattr(import_module(f"benchmarks.{module}"), name)(*json.loads(sys.argv[2]))
    if inspect.isasyncgen(figures):
        asyncio.run(take_turns(figures))
    else:
        print(json.dumps(asyncio.run(figures) if inspect.iscoroutine(figures) else figures))
