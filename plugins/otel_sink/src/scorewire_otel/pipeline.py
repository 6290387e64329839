"""Emitting events into the application's own logging pipeline."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from scorewire import InvalidOption, SinkUnavailable, run_blocking
from scorewire_otel.events import Event

# The SDK's queue holds 2,048, then drops the oldest. This leaves room for the application's logs.
_EVENTS_PER_FLUSH = 512
_DEFAULT_TIMEOUT = 60.0


class PipelineTransport:
    address = "the application's logger provider"
    tenant = None

    def __init__(self, provider: Any, timeout: float | None) -> None:
        if not hasattr(provider, "get_logger"):
            raise InvalidOption("logger_provider must be an OpenTelemetry LoggerProvider")
        self._provider = provider
        self._timeout = timeout or _DEFAULT_TIMEOUT
        self._unflushed = 0

    async def send(self, events: Sequence[Event]) -> None:
        for start in range(0, len(events), _EVENTS_PER_FLUSH):
            await self._in_thread(self._emit, events[start : start + _EVENTS_PER_FLUSH])

    async def flush(self) -> None:
        await self._in_thread(self._flush)

    async def aclose(self) -> None:
        """The provider is the application's, so it is flushed and left running."""
        await self.flush()

    def _emit(self, events: Sequence[Event]) -> None:
        logger = self._provider.get_logger("scorewire")
        for event in events:
            logger.emit(
                event_name=event.name,
                timestamp=event.nanoseconds,
                context=_judged_span(event),
                attributes=event.attributes,
            )
            self._unflushed += 1
            if self._unflushed >= _EVENTS_PER_FLUSH:
                self._flush()

    def _flush(self) -> None:
        # The API's own providers, such as the proxy, have nothing to flush.
        if hasattr(self._provider, "force_flush"):
            self._provider.force_flush()
        self._unflushed = 0

    async def _in_thread(self, function: Callable[..., None], *args: object) -> None:
        try:
            await asyncio.wait_for(run_blocking(function, *args), self._timeout)
        except TimeoutError:
            raise SinkUnavailable(
                f"{self.address} did not export within {self._timeout:g} s"
            ) from None


def _judged_span(event: Event) -> Context:
    """Never empty, even without a trace: the SDK would take the current span for an empty one."""
    span = SpanContext(
        trace_id=int(event.trace_id or "0", 16),
        span_id=int(event.span_id or "0", 16),
        is_remote=True,
        trace_flags=TraceFlags(TraceFlags.SAMPLED if event.trace_id else TraceFlags.DEFAULT),
    )
    return set_span_in_context(NonRecordingSpan(span), Context())
