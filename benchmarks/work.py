"""The work that every contender does, and how it is timed. It needs only the standard library."""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import time
import timeit
from urllib.request import urlopen

SCORES_PER_PIECE = 3
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
LATENCY_SAMPLES = 15
IDLE_SECONDS = 5


def piece(number, reason=None):
    reason = reason or f"The answer to question {number} was clear."
    return {"rating": number % 5 + 1, "resolved": number % 2 == 0, "reason": reason}


def ask_stand_in(url, question):
    with urlopen(f"{url}/{question}") as reply:
        return json.load(reply)


def check_arrived(arrived, pieces):
    if arrived != pieces * SCORES_PER_PIECE:
        sys.exit(f"{arrived} scores arrived, of {pieces * SCORES_PER_PIECE}")


def microseconds_per_call(function):
    return min(timeit.repeat(function, number=2000, repeat=7)) / 2000 * 1e6


async def per_second(count, work):
    started = time.perf_counter()
    await work
    return count / (time.perf_counter() - started)


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.02)


async def pause():
    """Long enough for a mirror to go idle, and out of step with any poll."""
    await asyncio.sleep(random.uniform(0.3, 0.8))


async def milliseconds_to_backend(give, url):
    """From calling `give` until the stand-in has its scores."""
    delays = []
    for sample in range(LATENCY_SAMPLES):
        await pause()
        ask_stand_in(url, "reset")
        started = time.time()
        await give(sample)
        while True:
            await asyncio.sleep(0.1)
            if (state := ask_stand_in(url, "state"))["scores"] == SCORES_PER_PIECE:
                break
        delays.append(state["last_arrival"] - started)
    return statistics.median(delays) * 1000


class StopwatchSink:
    """Reads the time at which another process called `give` from the feedback's reason."""

    def __init__(self):
        self.delays = []

    async def record(self, scores):
        now = time.time()
        self.delays += [now - float(s.value) for s in scores if s.name.endswith(".reason")]

    async def milliseconds_from(self, module, database):
        async def all_arrived():
            return len(self.delays) == LATENCY_SAMPLES

        command = [sys.executable, "-m", module, "give-with-the-time", database]
        with subprocess.Popen(command) as writer:
            await asyncio.to_thread(writer.wait)
        await asyncio.wait_for(until(all_arrived), 30)
        return statistics.median(self.delays) * 1000


async def give_with_the_time(give):
    for sample in range(LATENCY_SAMPLES):
        await pause()
        await give(sample, str(time.time()))


async def idle_percent_of_a_core():
    started = time.process_time()
    await asyncio.sleep(IDLE_SECONDS)
    return (time.process_time() - started) / IDLE_SECONDS * 100


def import_seconds(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    runs = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)]
    return statistics.median(runs)
