"""The mirror's logs and metrics, and keeping its own work out of traces."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from opentelemetry import context, metrics

from scorewire.errors import ScorewireError, SinkUnavailable, describe
from scorewire.mapping.score import Score
from scorewire.mapping.text import clean_text
from scorewire.mirror.status import CursorStatus

logger = logging.getLogger("scorewire.mirror")

_QUIET_SECONDS = 60

_meter = metrics.get_meter("scorewire")
_delivered = _meter.create_counter("scorewire.scores.delivered", "{score}", "Scores accepted")
_set_aside = _meter.create_counter("scorewire.scores.set_aside", "{score}", "Scores set aside")
_failed = _meter.create_counter("scorewire.attempts.failed", "{attempt}", "Attempts to repeat")
_lag = _meter.create_gauge("scorewire.cursor.lag", "{event}", "Events that are yet to be passed")
_observed: dict["Reporter", Callable[[], CursorStatus]] = {}

OnBatch = Callable[[Sequence[Score], int | None], None]


@contextmanager
def untraced() -> Iterator[None]:
    """Instrumented libraries make no spans in here, nor in the tasks and threads started here."""
    token = context.attach(context.set_value("suppress_instrumentation", True, context.Context()))
    try:
        yield
    finally:
        context.detach(token)


class Reporter:
    """Says each kind of trouble at most once a minute."""

    def __init__(self, workspace_id: str, cursor: str | None, on_batch: OnBatch | None) -> None:
        self._on_batch = on_batch
        self.attributes = {
            "scorewire.workspace_id": workspace_id,
            "scorewire.cursor": cursor or "",
        }
        self._name = "mirror" if cursor is None else f"cursor {cursor!r}"
        self._cursor = cursor
        self._said_at: dict[str, float] = {}
        self._failing = self._warned_of_deletes = False

    def lag(self, events: int) -> None:
        _lag.set(max(events, 0), self.attributes)

    def delivered(self, scores: Sequence[Score], reached: int | None) -> None:
        _delivered.add(len(scores), self.attributes)
        if scores and self._failing:
            self._failing = False
            logger.info("%s is delivering again", self._name)
        if self._on_batch:
            try:
                self._on_batch(scores, reached)
            except Exception:
                if self._is_news("on_batch"):
                    logger.exception("%s goes on although on_batch failed", self._name)

    def failed(self, error: Exception, doing: str = "send") -> None:
        _failed.add(1, self.attributes)
        cause = clean_text(describe(error))
        if self._is_news(doing + cause.partition(": ")[0]):
            self._failing |= doing == "send"
            # A traceback helps only with what a sink did not mean to raise.
            bug = error.__cause__ if isinstance(error, SinkUnavailable) else None
            logger.warning("%s cannot %s, and will try again: %s", self._name, doing, cause)
            logger.debug("the cause in full", exc_info=bug or error)

    def set_aside(self, reasons: Sequence[str]) -> None:
        if not reasons:
            return
        _set_aside.add(len(reasons), self.attributes)
        if self._is_news("set aside"):
            logger.warning(
                "%s set aside %d, the first because: %s%s",
                self._name,
                len(reasons),
                clean_text(str(reasons[0])),
                f" (`scorewire status --cursor {self._cursor}` lists all)" if self._cursor else "",
            )

    def cannot_delete(self, sink: object) -> None:
        if not self._warned_of_deletes:
            self._warned_of_deletes = True
            logger.warning(
                "%s: %s has no delete(), so withdrawn scores stay in its backend",
                self._name,
                type(sink).__name__,
            )

    def cannot_confirm(self, error: Exception) -> None:
        logger.warning("%s delivers without confirming: %s", self._name, describe(error))

    def cannot_pull(self, error: Exception) -> None:
        logger.warning("%s pulls the rest, but not these: %s", self._name, error)

    def cannot_pull_before(self, horizon: float) -> None:
        day = time.strftime("%Y-%m-%d", time.gmtime(horizon))
        logger.warning(
            "%s cannot pull scores from before %s: the backend lists none", self._name, day
        )

    def waiting(self, seconds: float) -> None:
        logger.info("some scores are too fresh to judge; looking again in %.0f s", seconds)

    def transform_failed(self, error: Exception) -> None:
        if self._is_news("transform"):
            logger.debug("the transform's failure in full", exc_info=error)

    def went_back(self) -> None:
        logger.warning(
            "%s saw the log go backwards, as after a restore or a failover. It is marked as "
            "restored, and mirroring goes on; what was given since the backup is not in it",
            self._name,
        )

    @contextmanager
    def observing(self, status: Callable[[], CursorStatus]) -> Iterator[None]:
        """The gauges read the status whenever a meter provider collects them."""
        _observed[self] = status
        try:
            yield
        finally:
            _observed.pop(self, None)

    def lease_lost(self) -> None:
        logger.warning("%s was taken over by another sender; this one stands by", self._name)

    def _is_news(self, kind: str) -> bool:
        now = time.monotonic()
        self._said_at = {k: at for k, at in self._said_at.items() if now - at < _QUIET_SECONDS}
        if kind in self._said_at:
            return False
        self._said_at[kind] = now
        return True


def _observe(figure: str, _: metrics.CallbackOptions) -> list[metrics.Observation]:
    observations = []
    for reporter, status in list(_observed.items()):
        with untraced(), suppress(ScorewireError):  # the mirror itself reports that
            observations.append(metrics.Observation(getattr(status(), figure), reporter.attributes))
    return observations


for _name, _figure, _unit, _description in (
    ("age", "age_seconds", "s", "Age of the oldest unsent or pending work"),
    ("set_aside", "set_aside", "{score}", "Scores that are set aside now"),
):
    _meter.create_observable_gauge(
        f"scorewire.cursor.{_name}", [partial(_observe, _figure)], _unit, _description
    )
