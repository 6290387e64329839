"""The OpenTelemetry sink."""

from collections.abc import Mapping, Sequence
from typing import Any

from scorewire import Closing, InvalidOption, Score, run_blocking
from scorewire_otel.events import deletion_event, result_events
from scorewire_otel.otlp import OtlpTransport
from scorewire_otel.pipeline import PipelineTransport

_USUAL_CONCURRENCY = 4


class OtelEventSink(Closing):
    """Emits one `gen_ai.evaluation.result` event per score, on the judged trace and span.

    By default it sends OTLP/HTTP to `endpoint`, the full logs URL, or where the standard
    variables say, and returns only when the receiver has accepted everything. With
    `logger_provider` it emits into the application's pipeline, which cannot confirm delivery.
    `target` names what is evaluated, such as an agent, for backends that group by it.
    """

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        headers: Mapping[str, str] | str | None = None,
        timeout: float | None = None,
        logger_provider: Any = None,
        target: str | None = None,
        concurrency: int | None = None,
        tenant: str | None = None,
        date_when_sent: bool = False,
    ) -> None:
        if concurrency is not None and concurrency < 1:
            raise InvalidOption("concurrency must be 1 or more")
        self._target = target or None
        self._date_when_sent = date_when_sent
        self.durable = logger_provider is None
        self._transport: OtlpTransport | PipelineTransport
        if logger_provider is None:
            self._transport = OtlpTransport(endpoint, headers, timeout)
            self.concurrency = concurrency or _USUAL_CONCURRENCY
        elif endpoint or headers or concurrency:
            raise InvalidOption(
                "give a logger_provider, or an endpoint, headers and concurrency, but not both"
            )
        else:
            self._transport = PipelineTransport(logger_provider, timeout)
            self.concurrency = 1  # more could overflow the application's queue
        # Many receivers tell tenants apart by a secret header, which must not be stored.
        tenant = tenant or self._transport.tenant
        self.destination = self._transport.address + (f" (tenant {tenant})" if tenant else "")

    def __repr__(self) -> str:
        return f"<OtelEventSink to {self._transport.address}>"

    async def record(self, scores: Sequence[Score], /) -> None:
        events = await run_blocking(result_events, scores, self._target, self._date_when_sent)
        await self._transport.send(events)

    async def delete(self, score: Score, /) -> None:
        """Emit `scorewire.score.deleted`. Events that were sent cannot be taken back."""
        await self._transport.send([deletion_event(score)])

    async def flush(self) -> None:
        await self._transport.flush()

    async def aclose(self) -> None:
        await self._transport.aclose()
