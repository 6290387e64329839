"""Scorewire's webhook plugin."""

from collections.abc import Mapping
from typing import Any

from scorewire import from_options, hookimpl
from scorewire_webhook.sink import WebhookSink

__all__ = ["WebhookSink"]


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> WebhookSink:
    return from_options(WebhookSink, options)
