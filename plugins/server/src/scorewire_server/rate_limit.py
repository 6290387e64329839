"""At most so many writes under one key in any minute."""

import math
import time
from collections import OrderedDict
from collections.abc import Hashable

from scorewire_server.replies import Refusal

WRITES_A_MINUTE = 60
_MINUTE = 60


class RateLimit:
    """Counts in this process's memory, and keeps only the keys of the last minute."""

    def __init__(self) -> None:
        self._times: OrderedDict[Hashable, list[float]] = OrderedDict()  # last written last

    def count(self, key: Hashable) -> None:
        now = time.monotonic()
        start = now - _MINUTE
        while self._times and next(iter(self._times.values()))[-1] <= start:
            self._times.popitem(last=False)
        recent = [at for at in self._times.get(key, ()) if at > start]
        if len(recent) >= WRITES_A_MINUTE:
            raise Refusal(
                429,
                f"this feedback was written {WRITES_A_MINUTE} times in a minute; wait a little",
                headers={"Retry-After": str(math.ceil(recent[0] - start))},
            )
        self._times[key] = [*recent, now]
        self._times.move_to_end(key)
