"""Scorewire's OpenTelemetry plugin."""

from collections.abc import Mapping
from typing import Any

from scorewire import from_options, hookimpl
from scorewire_otel.sink import OtelEventSink

__all__ = ["OtelEventSink"]


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> OtelEventSink:
    return from_options(OtelEventSink, options)
