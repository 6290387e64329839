"""The LangSmith sink."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import UTC, datetime, timedelta

from scorewire import (
    Closing,
    InvalidOption,
    Score,
    SinkUnavailable,
    TargetsMissing,
    first_of_each_id,
    record_each,
)
from scorewire_langsmith.feedback import (
    BLANK,
    Json,
    Place,
    content_of,
    feedback_ids,
    feedback_of,
    is_ghost,
    is_updatable,
    place_of,
    score_of,
    shows,
)
from scorewire_langsmith.server import Project

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_MARGIN = timedelta(seconds=1)  # in case LangSmith cuts times, or leaves its bound out
_NOT_SHOWN = (
    "LangSmith took it, but does not show it: its run may be missing, "
    "or LangSmith may be behind, or keep an id that was once deleted"
)
_NOT_UPDATED = "LangSmith does not show this value: it may be behind, or the value too long for it"


class LangSmithScoreSink(Closing):
    """Keeps scores as feedback on runs and threads.

    LangSmith does not say what it does with a repeated id, a deleted id or a missing run, nor how
    soon a write shows. So the sink reads before it writes, and believes a write only once it shows.
    """

    durable = True
    max_batch = 1

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        project: str | None = None,
        workspace_id: str | None = None,
        timeout: float = 30,
        concurrency: int = 8,
        patience: float = 10,
        delete_delay: float = 60,
    ) -> None:
        if concurrency < 1:
            raise InvalidOption("LangSmith's concurrency must be 1 or more")
        if not (0 <= patience < math.inf and 0 <= delete_delay < math.inf):
            raise InvalidOption("LangSmith's patience and delete_delay are seconds, 0 or more")
        self.concurrency = concurrency
        self.delete_delay = delete_delay
        self._patience = patience
        self._project = Project(base_url, api_key, workspace_id, project, timeout)

    def __repr__(self) -> str:
        url, name = self._project.http.url, self._project.name
        return f"{type(self).__name__}(base_url={url!r}, project={name!r})"

    async def record(self, scores: Sequence[Score], /) -> None:
        """Raises `TargetsMissing` for scores whose run is missing, or that do not show in time."""
        written: set[Place] = set()

        async def send(score: Score) -> None:
            wanted = feedback_of(score)
            await self._put(score, wanted)
            written.add(place_of(wanted))

        try:
            await record_each(scores, send, concurrency=self.concurrency)
        except TargetsMissing:
            self._project.look_up_again()
            raise
        for place in written:
            await self._delete_ghosts(place)

    async def flush(self) -> None:
        """Nothing is queued."""

    async def delete(self, score: Score, /) -> None:
        """Blanks the feedback first, since LangSmith has been known to bring deleted rows back."""
        await self._project.id()
        for feedback_id in feedback_ids(score.id):
            if await self._project.get(feedback_id):
                await self._project.update(score.id, feedback_id, BLANK)
                await self._watch(feedback_id, lambda held: not held or shows(held, BLANK))
                await self._remove(feedback_id)

    async def read_scores(self, *, since: datetime | None = None) -> AsyncIterator[Score]:
        filters = {"include_user_names": "true"}
        if since:
            filters["min_created_at"] = (since.astimezone(UTC) - _MARGIN).isoformat()
        self._project.look_up_again()
        rows = self._project.feedback(filters, patient=True)
        scores = (score_of(held) async for held in rows if not is_ghost(held))
        async for score in first_of_each_id(scores, since):
            yield score

    async def aclose(self) -> None:
        await self._project.http.aclose()

    async def _put(self, score: Score, wanted: Json) -> None:
        feedback_id, content = wanted["id"], content_of(score)
        await self._project.id()
        held = await self._project.get(feedback_id)
        if held and not is_updatable(held, wanted):
            await self._remove(feedback_id)
            held = None
        if not held:
            await self._project.create(score.id, wanted)
            held = await self._watch(feedback_id, bool)
            if not held or not is_updatable(held, wanted):
                raise TargetsMissing({score.id: _NOT_SHOWN})
            if shows(held, content):
                return
        # Even if it shows the right content: an earlier update may still be on its way.
        await self._project.update(score.id, feedback_id, content)

        def is_updated(held: Json | None) -> bool:
            return held is not None and shows(held, content, or_cut=True)

        if not is_updated(await self._watch(feedback_id, is_updated)):
            raise TargetsMissing({score.id: _NOT_UPDATED})

    async def _remove(self, feedback_id: str) -> None:
        await self._project.delete(feedback_id)
        if await self._watch(feedback_id, lambda held: not held):
            raise SinkUnavailable(f"LangSmith still shows the deleted feedback {feedback_id}")

    async def _delete_ghosts(self, place: Place) -> None:
        """Writing a key to a run can bring back what was deleted from it under that key."""
        filters = {name: given for name, given in place._asdict().items() if given}
        rows = self._project.feedback(filters | {"has_score": "false", "has_comment": "false"})
        for ghost in {held["id"] async for held in rows if is_ghost(held)}:
            await self._project.delete(ghost)

    async def _watch(self, feedback_id: str, is_done: Callable[[Json | None], bool]) -> Json | None:
        """What LangSmith shows once that is as hoped, or else when patience runs out."""
        deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE
        while not is_done(held := await self._project.get(feedback_id)):
            if (left := deadline - time.monotonic()) <= 0:
                break
            await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)
        return held
