"""Scorewire's LangSmith plugin."""

from collections.abc import Mapping
from typing import Any

from scorewire import from_options, hookimpl
from scorewire_langsmith.sink import LangSmithScoreSink

__all__ = ["LangSmithScoreSink"]


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> LangSmithScoreSink:
    return from_options(LangSmithScoreSink, options)
