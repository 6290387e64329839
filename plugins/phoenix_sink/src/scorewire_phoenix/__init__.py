"""Scorewire's Arize Phoenix plugin."""

from collections.abc import Mapping
from typing import Any

from scorewire import from_options, hookimpl
from scorewire_phoenix.configs import PhoenixScoreConfigStore
from scorewire_phoenix.sink import PhoenixScoreSink

__all__ = ["PhoenixScoreConfigStore", "PhoenixScoreSink"]


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> PhoenixScoreSink:
    return from_options(PhoenixScoreSink, options)


@hookimpl
def scorewire_config_store(options: Mapping[str, Any]) -> PhoenixScoreConfigStore:
    return from_options(PhoenixScoreConfigStore, options)
