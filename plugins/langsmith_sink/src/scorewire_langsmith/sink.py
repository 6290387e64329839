"""The LangSmith sink."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx

from scorewire import (
    Closing,
    InvalidOption,
    Score,
    ScoresRejected,
    SinkUnavailable,
    TargetsMissing,
    first_of_each_id,
    record_each,
)
from scorewire_langsmith.feedback import (
    BLANK,
    Json,
    Place,
    as_stored,
    content_of,
    feedback_of,
    is_blank,
    is_ghost,
    is_updatable,
    own_ids,
    place_of,
    possible_ids,
    score_of,
    target_of,
)
from scorewire_langsmith.server import Project
from scorewire_langsmith.settings import find_login, find_project

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_MARGIN = timedelta(seconds=1)  # in case LangSmith cuts times, or leaves its bound out
_BASE_RETENTION_DAYS = 14
_EXTENDED_RETENTION_DAYS = 180
# A fetch takes one request, or one for each thread, and the cloud allows a key 2,000 a minute.
_CLOUD_SECONDS_PER_FETCH = 10.0
_WITH_NAMES = {"include_user_names": "true"}
_NOT_SHOWN = (
    "LangSmith took it, but does not show it: it may be behind, or keep an id that was once deleted"
)


class LangSmithScoreSink(Closing):
    """Keeps scores as feedback on runs and threads.

    LangSmith does not say what it does with a repeated id, so the sink reads before it writes.
    It queues writes, and may drop those on a run that it lacks: only `fetch` proves one stored.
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
        extend_retention: bool = False,
        lookback_days: float | None = None,
        seconds_per_fetch: float | None = None,
    ) -> None:
        if concurrency < 1:
            raise InvalidOption("LangSmith's concurrency must be 1 or more")
        if not all(
            0 <= wait < math.inf for wait in (patience, delete_delay, seconds_per_fetch or 0)
        ):
            raise InvalidOption(
                "LangSmith's patience, delete_delay and seconds_per_fetch are seconds, 0 or more"
            )
        if lookback_days is not None and not lookback_days > 0:
            raise InvalidOption("lookback_days must be more than 0, or inf for no limit")
        login = find_login(base_url, api_key, workspace_id)
        if seconds_per_fetch is None:
            seconds_per_fetch = _CLOUD_SECONDS_PER_FETCH if login.is_cloud else 0
        self.concurrency = concurrency
        self.delete_delay = delete_delay
        self.seconds_per_fetch = seconds_per_fetch
        self._patience = patience
        self._extend_retention = extend_retention
        self._lookback_days = lookback_days
        self._is_cloud = login.is_cloud
        self._project = Project(login, find_project(project), timeout)

    def __repr__(self) -> str:
        url, name = self._project.http.url, self._project.name
        return f"{type(self).__name__}(base_url={url!r}, project={name!r})"

    async def destination(self) -> str:
        """The server and the project's id, which a project that is made anew does not share."""
        url = str(httpx.URL(self._project.http.url)).rstrip("/")
        return f"{url}/sessions/{(await self._project.look_up())['id']}"

    async def lookback_days(self) -> float | None:
        """How long the project keeps a trace, and so the feedback on it."""
        if self._lookback_days is not None:
            return None if self._lookback_days == math.inf else self._lookback_days
        project = await self._project.look_up()
        tier = project.get("trace_tier")
        if tier is None and not self._is_cloud:  # a self-hosted server need not expire anything
            return None
        if tier == "longlived" or self._extend_retention:
            return float(project.get("longlived_ttl_days") or _EXTENDED_RETENTION_DAYS)
        return _BASE_RETENTION_DAYS

    async def record(self, scores: Sequence[Score], /) -> None:
        """Raises `TargetsMissing` for scores whose run LangSmith says that it lacks."""
        written: set[Place] = set()

        async def send(score: Score) -> None:
            wanted = feedback_of(score, self._extend_retention)
            await self._put(score, wanted)
            written.add(place_of(wanted))

        try:
            await record_each(scores, send, concurrency=self.concurrency)
        except TargetsMissing:
            self._project.look_up_again()
            raise
        for place in written:
            filters = {name: given for name, given in place._asdict().items() if given}
            await self._list_deleting_ghosts(
                filters | {"has_score": "false", "has_comment": "false"}
            )

    async def flush(self) -> None:
        """Nothing is queued here."""

    async def delete(self, score: Score, /) -> None:
        project_id = await self._project.id()
        for feedback_id in possible_ids(score.id, project_id):
            held = await self._project.get(feedback_id)
            if held and held.get("session_id") == project_id:
                await self._remove(score, feedback_id)

    async def fetch(self, scores: Sequence[Score], /) -> list[Score]:
        """LangSmith lists no feedback by id, so this lists the scores' runs and threads."""
        runs, threads = set(), set()
        for score in scores:
            with suppress(ScoresRejected):
                target = target_of(score)
                if "run_id" in target:
                    runs.add(target["run_id"])
                else:
                    threads.add(target["feedback_thread_id"])
        listings: list[Json] = [{"run": sorted(runs)}] if runs else []
        listings += [{"feedback_thread_id": thread} for thread in threads]
        project_id = await self._project.id()
        wanted = {each for score in scores for each in possible_ids(score.id, project_id)}
        found: dict[str, Score] = {}
        for filters in listings:
            for held in await self._list_deleting_ghosts(filters | _WITH_NAMES):
                if held["id"] in wanted and (stored := score_of(held)):
                    found.setdefault(stored.id, stored)
        return [found[score.id] for score in scores if score.id in found]

    def as_stored(self, score: Score, /) -> Score:
        """With a number rounded to four places, and without NUL."""
        return as_stored(score)

    async def read_scores(self, *, since: datetime | None = None) -> AsyncIterator[Score]:
        filters = dict(_WITH_NAMES)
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
        project_id = await self._project.id()
        feedback_id, held = await self._locate(score, project_id)
        wanted = wanted | {"id": feedback_id, "session_id": project_id}
        if held is None:
            if await self._project.create(score.id, wanted):
                return
            held = await self._project.get(feedback_id)  # it has turned up since we looked
            if not held or held.get("session_id") != project_id:
                raise TargetsMissing({score.id: _NOT_SHOWN})
        if is_updatable(held, wanted):
            # Even if it shows the right content: an earlier update may still be on its way.
            if not await self._project.update(score.id, feedback_id, content_of(score)):
                raise TargetsMissing({score.id: "it was deleted in LangSmith during its update"})
        else:
            await self._remove(score, feedback_id)
            await self._project.create(score.id, wanted)
            held = await self._watch(feedback_id, bool)
            if not held or not is_updatable(held, wanted):
                raise TargetsMissing({score.id: _NOT_SHOWN})

    async def _locate(self, score: Score, project_id: str) -> tuple[str, Json | None]:
        """The score's feedback id in this project, and the feedback if it is there already."""
        usual, spare = own_ids(score.id, project_id)
        under_usual = await self._project.get(usual)
        if under_usual and under_usual.get("session_id") == project_id:
            return usual, under_usual
        under_spare = await self._project.get(spare)
        return (spare, under_spare) if under_usual or under_spare else (usual, None)

    async def _remove(self, score: Score, feedback_id: str) -> None:
        """Blanks the feedback first, since LangSmith has been known to bring deleted rows back."""
        await self._project.update(score.id, feedback_id, BLANK)
        await self._watch(feedback_id, lambda held: not held or is_blank(held))
        await self._project.delete(feedback_id)
        if await self._watch(feedback_id, lambda held: not held):
            raise SinkUnavailable(f"LangSmith still shows the deleted feedback {feedback_id}")

    async def _list_deleting_ghosts(self, filters: Json) -> list[Json]:
        """The feedback that matches, less any ghosts, which are deleted again.

        Writing a key to a run can bring back what was deleted from it under that key. A write
        that is queued does so only later, which is why confirming looks for ghosts too.
        """
        rows = [held async for held in self._project.feedback(filters)]
        ghosts = {held["id"] for held in rows if is_ghost(held)}
        for ghost in ghosts:
            await self._project.delete(ghost)
        return [held for held in rows if held["id"] not in ghosts]

    async def _watch(self, feedback_id: str, is_done: Callable[[Json | None], bool]) -> Json | None:
        """What LangSmith shows once that is as hoped, or else when patience runs out."""
        deadline, pause = time.monotonic() + self._patience, _FIRST_PAUSE
        while not is_done(held := await self._project.get(feedback_id)):
            if (left := deadline - time.monotonic()) <= 0:
                break
            await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)
        return held
