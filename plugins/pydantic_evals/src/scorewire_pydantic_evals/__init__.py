"""The results of Pydantic Evals as scores."""

from scorewire_pydantic_evals.offline import report_scores
from scorewire_pydantic_evals.online import OnlineSink

__all__ = ["OnlineSink", "report_scores"]
