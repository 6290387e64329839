"""A backend that queues writes and deletes at once, so that a delete can overtake its write."""

import asyncio

import pytest

from scorewire.testing import ContractViolation, check_score_sink
from tests.core.testing.right_sink import Right

pytestmark = pytest.mark.filterwarnings("ignore:.*outages were not checked")


class Late(Right):
    """Its writes land only after `recorded()` has waited, so no clock decides a test."""

    def __init__(self, is_late=lambda score: True):
        super().__init__()
        self.is_late, self.queue = is_late, []

    async def record(self, scores):
        for score in scores:
            if self.is_late(score) or self.queue:
                self.queue.append(score)
            else:
                self.held[score.id] = score

    async def recorded(self):
        for _ in range(10):
            await asyncio.sleep(0)
        await super().record(self.queue)
        self.queue.clear()
        return await super().recorded()


@pytest.mark.parametrize("delay", [None, 0, 1e-9])
@pytest.mark.parametrize(
    "is_late", [lambda s: not s.revision, lambda s: s.revision], ids=["new scores", "edits"]
)
async def test_a_delay_that_is_missing_or_too_short_breaks_its_rule(is_late, delay):
    sink = Late(is_late)
    if delay is not None:
        sink.delete_delay = delay
    with pytest.raises(ContractViolation, match=r"^delete_delay must cover .* appeared afterwards"):
        await check_score_sink(sink, sink.recorded)


async def test_a_long_delay_passes_and_is_not_waited_out():
    sink = Late()
    sink.delete_delay = 3600
    await asyncio.wait_for(check_score_sink(sink, sink.recorded), 120)
