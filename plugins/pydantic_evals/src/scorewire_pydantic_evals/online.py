"""Storing the results of online evaluation as they come."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import count
from threading import Lock
from typing import Any
from uuid import uuid4

from pydantic_evals.evaluators import EvaluationResult
from pydantic_evals.online import SinkPayload

from scorewire import Score, ScoresRejected, Workspace
from scorewire_pydantic_evals.results import logger, result_scores, warn_of_failures

_MAX_WAITING = 10_000


class OnlineSink:
    """A sink for `OnlineEvalConfig` that records each call's results in a workspace.

    `session_id` is the target of calls that have no span. Scores that the workspace could not
    take wait in memory for the next call, or for `flush`.
    """

    def __init__(self, workspace: Workspace, *, session_id: str | None = None) -> None:
        self._workspace = workspace
        self._session_id = session_id
        self._warned_of_no_target = False
        self._waiting: list[Score] = []
        self._lock = Lock()  # a plain function's evaluators each run on a thread of their own

    async def submit(self, payload: SinkPayload) -> None:
        warn_of_failures("evaluations", (failure.name for failure in payload.failures))
        try:
            await self._record(self._scores(payload))
        except BaseException as error:
            # Pydantic Evals swallows this, unless it has an `on_error` to call.
            logger.error(
                "the scores of a call to %s were not stored (%s: %s); %d wait for the next call",
                payload.target,
                type(error).__name__,
                error,
                len(self._waiting),
            )
            raise

    async def flush(self) -> None:
        """Store the scores that are waiting, or raise the reason why they cannot be."""
        await self._record([])

    def _scores(self, payload: SinkPayload) -> list[Score]:
        call = str(uuid4())  # a payload has no id, and no call is evaluated twice
        if span := payload.span_reference:
            target: dict[str, Any] = {"trace_id": span.trace_id, "span_id": span.span_id}
        else:
            target = {"session_id": self._session_id, "subject": call}
            if not (self._session_id or self._warned_of_no_target):
                self._warned_of_no_target = True
                logger.warning(
                    "calls to %s have no span, so their scores have no target and most backends "
                    "will refuse them; set up OpenTelemetry, or give OnlineSink a session_id",
                    payload.target,
                )
        return result_scores(
            _by_distinct_name(payload.results),
            [call],
            timestamp=datetime.now(UTC),
            source={"function": payload.target},
            **target,
        )

    async def _record(self, new: list[Score]) -> None:
        with self._lock:
            scores, self._waiting = [*self._waiting, *new], []
        try:
            if scores:
                await self._workspace.record(scores)
        except BaseException as error:
            refused = error.reasons if isinstance(error, ScoresRejected) else {}
            self._keep([score for score in scores if score.id not in refused])
            raise

    def _keep(self, scores: list[Score]) -> None:
        with self._lock:
            waiting = [*scores, *self._waiting]
            self._waiting = waiting[-_MAX_WAITING:]
        if (lost := len(waiting) - _MAX_WAITING) > 0:
            logger.error("%d scores are lost, because only %d may wait", lost, _MAX_WAITING)


def _by_distinct_name(results: Iterable[EvaluationResult[Any]]) -> dict[str, EvaluationResult[Any]]:
    """A repeated name gains `_2`, as in a report."""
    named: dict[str, EvaluationResult[Any]] = {}
    # Results come in the order in which they finished, which must not decide their names.
    for result in sorted(results, key=lambda result: repr(result.source)):
        names = (f"{result.name}_{n}" if n > 1 else result.name for n in count(1))
        named[next(name for name in names if name not in named)] = result
    return named
