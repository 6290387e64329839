"""The work that every contender does, and how it is timed. It needs only the standard library."""

import asyncio
import gc
import itertools
import json
import random
import resource
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from urllib.request import urlopen

from benchmarks import child

SCORES_EACH = 3
GIVERS = 64
IDLE_SECONDS = 5  # a whole number of heartbeats


def feedback(number, reason=None):
    reason = reason or f"The answer to question {number} was clear."
    return {"rating": number % 5 + 1, "resolved": number % 2 == 0, "reason": reason}


def ask_stand_in(url, question):
    with urlopen(f"{url}/{question}") as reply:
        return json.load(reply)


def scores_at(url):
    return ask_stand_in(url, "state")["scores"]


def check(found, expected, what):
    if found != expected:
        raise AssertionError(f"{what}: {found}, not {expected}")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def timed(awaitable):
    gc.collect()  # or the garbage of the step before would be charged to this one
    started = time.perf_counter()
    await awaitable
    return time.perf_counter() - started


def median_milliseconds(action, arguments):
    times = []
    for argument in arguments:
        started = time.perf_counter()
        action(argument)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


async def gives_in_turns(give, count, turns):
    for turn in range(turns):
        numbers, started = range(turn, count, turns), time.perf_counter()
        for number in numbers:
            await give(number)
        yield {"give": len(numbers) / (time.perf_counter() - started)}


async def scores_per_second(count, sending, arrived):
    seconds = await timed(sending)
    check(arrived(), count * SCORES_EACH, "scores arrived")
    return count * SCORES_EACH / seconds


async def crowd_in_turns(give, head_seq, seconds, turns):
    """A turn lasts until its last give has returned. The first is for connecting."""
    numbers = itertools.count()

    async def giver(until):
        given = 0
        while time.perf_counter() < until:
            await give(next(numbers))
            given += 1
        return given

    for turn in range(turns + 1):
        before, started = await head_seq(), time.perf_counter()
        given = sum(await asyncio.gather(*(giver(started + seconds) for _ in range(GIVERS))))
        rate = given / (time.perf_counter() - started)
        check(await head_seq() - before, given, "gives stored")
        if turn:
            yield {"give": rate}


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def until(condition, timeout):
    async with asyncio.timeout(timeout):
        while not await condition():
            await asyncio.sleep(0.02)


async def pause():
    """Long enough for a mirror to go idle, and out of step with any poll."""
    await asyncio.sleep(random.uniform(0.3, 0.8))


async def delay_to_backend(give, url, samples, start_at):
    """Milliseconds from calling `give` until the stand-in has its scores."""

    async def arrived():
        await asyncio.sleep(0.1)  # so that asking does not get in the way
        return scores_at(url) == SCORES_EACH

    await asyncio.sleep(start_at - time.time())
    delays = []
    for sample in range(samples):
        await pause()
        ask_stand_in(url, "reset")
        started = time.time()
        await give(sample)
        await until(arrived, 30)
        delays.append(ask_stand_in(url, "state")["last_arrival"] - started)
    return statistics.median(delays) * 1000


class StopwatchSink:
    """Reads the time at which another process called `give` from the feedback's reason."""

    def __init__(self):
        self.delays = []

    async def record(self, scores):
        now = time.time()
        self.delays += [now - float(s.value) for s in scores if s.name.endswith(".reason")]

    async def delay_from(self, contender, database, samples):
        """Milliseconds. One more give comes first, to warm both processes up."""

        async def all_arrived():
            return len(self.delays) == samples + 1

        writer = f"{contender}.give_with_the_time", database, samples
        command = child.command(sys.executable, *writer)
        await asyncio.to_thread(subprocess.check_output, command)
        await until(all_arrived, 30)
        return statistics.median(self.delays[1:]) * 1000


async def give_with_the_time(give, samples):
    for sample in range(samples + 1):
        await pause()
        await give(sample, str(time.time()))
    await pause()  # so that exiting does not compete with the last delivery


async def idle_percent_of_a_core():
    started, computed = time.perf_counter(), time.process_time()
    await asyncio.sleep(IDLE_SECONDS)
    return (time.process_time() - computed) / (time.perf_counter() - started) * 100


class CountingSink:
    def __init__(self):
        self.count = 0

    async def record(self, scores):
        self.count += len(scores)
