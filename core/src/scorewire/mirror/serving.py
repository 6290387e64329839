"""Standing by for a cursor's lease, and running the three lanes while it holds."""

import asyncio
import math
import time
from collections.abc import Hashable
from contextlib import AsyncExitStack, suppress
from functools import partial
from weakref import WeakValueDictionary

from scorewire.errors import LeaseLost, LogWentBack, StorageError
from scorewire.mirror.channel import Channel
from scorewire.mirror.confirming import Confirming
from scorewire.mirror.deleting import Deleting
from scorewire.mirror.lease import Lease
from scorewire.mirror.schedule import Goal, Schedule
from scorewire.mirror.sending import Sending
from scorewire.mirror.timings import in_thread, until_it_works
from scorewire.toolkit.tasks import PARTING_SECONDS, running, wait_for
from scorewire.toolkit.threads import Workers
from scorewire.workspace.watching import Watch, watching

# One thread beats for all mirrors, since hundreds that wake together mostly wait for the GIL.
_shared_heart = Workers(limit=1)
# When that is late, each database has its own, so that a slow one lets no other's lease run out.
_hearts: WeakValueDictionary[Hashable, Workers] = WeakValueDictionary()


async def serve(channel: Channel, goal: Goal) -> None:
    """Send whenever no other sender does. Runs until cancelled."""
    with watching(channel.database, channel.timings.poll) as watch:
        while True:
            try:
                await _Sender(channel, goal, watch).run()
            except LogWentBack:
                await channel.persist(channel.recover)
                if goal.head < math.inf:  # the head that it was to reach is gone
                    goal.head = await channel.persist(channel.database.head)
            except LeaseLost:
                channel.reporter.lease_lost()


class _Sender:
    """Lasts as long as one lease."""

    def __init__(self, channel: Channel, goal: Goal, watch: Watch) -> None:
        self._channel, self._goal, self._watch = channel, goal, watch
        self._lease = lease = Lease(channel, describes_sink=goal.is_mirroring)
        self._heart = _hearts.setdefault(channel.home.storage.location, Workers(limit=4))
        self._lanes = (
            Sending(channel, lease, goal, self._tell_lanes, watch),
            Deleting(channel, lease, goal, self._tell_lanes),
            Confirming(channel, lease, goal, self._tell_lanes),
        )

    async def run(self) -> None:
        try:
            while not await self._channel.persist(self._lease.acquire):
                await wait_for(self._watch.news, self._channel.timings.standby)
            await self._run_lanes()
        finally:
            with suppress(StorageError, TimeoutError):  # then the lease runs out
                # Not `asyncio.wait_for`, which in Python 3.11 can swallow a cancellation.
                async with asyncio.timeout(PARTING_SECONDS):
                    await in_thread(self._lease.release)

    async def _run_lanes(self) -> None:
        async with AsyncExitStack() as stack:
            beating = await stack.enter_async_context(running(self._keep_alive()))
            lanes = [await stack.enter_async_context(running(lane.run())) for lane in self._lanes]
            [ended, *_], _ = await asyncio.wait([beating, *lanes], return_when="FIRST_COMPLETED")
            if self._lease.is_lost:
                # Each lane ends its call first, so that it can put right whatever that overwrites.
                for lane in self._lanes:
                    lane.news.set()
                await asyncio.wait(lanes, timeout=self._channel.timings.call_timeout)
            ended.result()

    def _tell_lanes(self, schedule: Schedule) -> None:
        for lane in self._lanes:
            lane.consider(schedule)

    async def _keep_alive(self) -> None:
        """The beat also brings the rarer news from other processes, such as a retry or a rewind."""
        timings = self._channel.timings
        interval = timings.heartbeat / math.ceil(timings.heartbeat / timings.recheck)
        renewed = time.monotonic()
        while True:
            # In step with the process's other mirrors: one waking for all costs far less.
            await asyncio.sleep(interval - time.monotonic() % interval)
            if renew := time.monotonic() - renewed >= timings.heartbeat - interval:
                renewed = time.monotonic()
            beat = partial(self._beat_promptly, renew)
            self._tell_lanes(await until_it_works(beat, timings, self._channel.outlasts))

    async def _beat_promptly(self, renew: bool) -> Schedule:
        try:
            async with asyncio.timeout(self._channel.timings.lease / 10):
                return await _shared_heart.run(self._beat, renew)
        except TimeoutError:
            return await self._heart.run(self._beat, renew)

    def _beat(self, renew: bool) -> Schedule:
        with self._lease.open(writing=renew) as view:
            return Schedule.of(view, self._goal)
