"""Scorewire's Langfuse plugin."""

from collections.abc import Mapping
from typing import Any

from scorewire import from_options, hookimpl
from scorewire_langfuse.configs import LangfuseScoreConfigStore
from scorewire_langfuse.sink import LangfuseScoreSink

__all__ = ["LangfuseScoreConfigStore", "LangfuseScoreSink"]


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> LangfuseScoreSink:
    return from_options(LangfuseScoreSink, options)


@hookimpl
def scorewire_config_store(options: Mapping[str, Any]) -> LangfuseScoreConfigStore:
    return from_options(LangfuseScoreConfigStore, options)
