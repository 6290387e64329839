"""The work that every contender does, and how it is timed. It needs only the standard library."""

import asyncio
import itertools
import json
import random
import resource
import statistics
import subprocess
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from urllib.request import urlopen

from benchmarks import child

SCORES_PER_PIECE = 3
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
GIVERS = 64
IDLE_SECONDS = 5  # a whole number of heartbeats
QUIET_SECONDS = 12
QUIET_SAMPLES = 2


def piece(number, reason=None):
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


def microseconds_to_map(scores):
    check(len(scores()), SCORES_PER_PIECE, "scores mapped")
    return min(timeit.repeat(scores, number=1000, repeat=7)) / 1000 * 1e6


async def gives_per_second(give, pieces):
    started = time.perf_counter()
    for number in range(pieces):
        await give(number)
    return pieces / (time.perf_counter() - started)


async def scores_per_second(pieces, sending, arrived):
    seconds = await timed(sending)
    check(arrived(), pieces * SCORES_PER_PIECE, "scores arrived")
    return pieces * SCORES_PER_PIECE / seconds


async def crowd_of_tasks(give, seconds):
    """Returns the number of gives, and their rate until the last has returned."""
    numbers, started = itertools.count(), time.perf_counter()

    async def giver():
        while time.perf_counter() < started + seconds:
            await give(next(numbers))

    await asyncio.gather(*(giver() for _ in range(GIVERS)))
    return (given := next(numbers)), given / (time.perf_counter() - started)


def crowd_of_threads(give, seconds):
    numbers, started = itertools.count(), time.perf_counter()

    def giver(_):
        while time.perf_counter() < started + seconds:
            give(next(numbers))

    with ThreadPoolExecutor(GIVERS) as pool:
        list(pool.map(giver, range(GIVERS)))
    return (given := next(numbers)), given / (time.perf_counter() - started)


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


async def pause(longer_by=0):
    """Long enough for a mirror to go idle, and out of step with any poll."""
    await asyncio.sleep(longer_by + random.uniform(0.3, 0.8))


async def delay_to_backend(give, url, samples, start_at):
    """Milliseconds from calling `give` until the stand-in has its scores."""

    async def arrived():
        await asyncio.sleep(0.1)  # so that asking does not get in the way
        return scores_at(url) == SCORES_PER_PIECE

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

    async def delay_from(self, contender, database, samples, quiet=0):
        """Milliseconds. One more give comes first, to warm both processes up."""

        async def all_arrived():
            return len(self.delays) == samples + 1

        writer = f"{contender}.give_with_the_time", database, samples, quiet
        command = child.command(sys.executable, *writer)
        await asyncio.to_thread(subprocess.check_output, command)
        await until(all_arrived, 30)
        return statistics.median(self.delays[1:]) * 1000

    async def delay_after_quiet(self, contender, database):
        return await self.delay_from(contender, database, QUIET_SAMPLES, QUIET_SECONDS)


async def give_with_the_time(give, samples, quiet):
    for sample in range(samples + 1):
        await pause(quiet if sample else 0)
        await give(sample, str(time.time()))
    await pause()  # so that exiting does not compete with the last delivery


async def idle_percent_of_a_core():
    started = time.process_time()
    seconds = await timed(asyncio.sleep(IDLE_SECONDS))
    return (time.process_time() - started) / seconds * 100


def import_seconds(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]
    return statistics.median(runs)
