"""Finding the refused scores in a request that a backend refused as a whole."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

Item = TypeVar("Item")


async def find_refused(
    items: Sequence[Item], send: Callable[[Sequence[Item]], Awaitable[Mapping[str, str] | None]]
) -> dict[str, str]:
    """Send the items, halving each request that is refused without saying for which.

    `send(items)` makes one request. It returns the reason for each refused score by id, so `{}`
    for acceptance, or None if it cannot tell which are to blame; of one item it always can.
    """
    reasons = await send(items) if items else {}
    if reasons is not None:
        return dict(reasons)
    if len(items) == 1:
        raise TypeError("send() must give the reason when a request of one item is refused")
    half = len(items) // 2
    return await find_refused(items[:half], send) | await find_refused(items[half:], send)
