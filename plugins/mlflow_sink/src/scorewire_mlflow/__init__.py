"""Scorewire's MLflow plugin."""

from collections.abc import Mapping
from typing import Any

from scorewire import from_options, hookimpl
from scorewire_mlflow.configs import MlflowScoreConfigStore
from scorewire_mlflow.sink import MlflowScoreSink

__all__ = ["MlflowScoreConfigStore", "MlflowScoreSink"]


@hookimpl
def scorewire_sink(options: Mapping[str, Any]) -> MlflowScoreSink:
    return from_options(MlflowScoreSink, options)


@hookimpl
def scorewire_config_store(options: Mapping[str, Any]) -> MlflowScoreConfigStore:
    return from_options(MlflowScoreConfigStore, options)
