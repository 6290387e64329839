"""The plain data that results are made of."""

import math
from typing import Any, Literal

Data = dict[str, Any]
Scale = Literal["yes or no", "categories", "whole numbers", "numbers", "text"]
Bounds = tuple[float | None, float | None]
"""The least and the greatest value that a type allows."""

NUMBERS: tuple[Scale, ...] = ("whole numbers", "numbers")
NO_BOUNDS: Bounds = (None, None)
ENOUGH_ITEMS = 30
MAX_VALUES = 11
"""A score with more distinct values than this is cut into ranges."""
JUDGE_COLOURS = tuple(f"judge-{number}" for number in range(6))
"""The names of the page's CSS variables."""


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def compared_scores(report: Data) -> list[Data]:
    """Texts are only counted."""
    return [score for score in report["scores"] if score["scale"] != "text"]
