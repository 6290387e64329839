"""Contract checks for plugin authors: plain functions that need no test runner."""

from scorewire.errors import ContractViolation
from scorewire.testing.config_stores import check_score_config_store
from scorewire.testing.sinks import check_score_sink

__all__ = ["ContractViolation", "check_score_config_store", "check_score_sink"]
