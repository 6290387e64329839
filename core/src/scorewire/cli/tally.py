"""A running summary of delivered scores by name, which keeps none of them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from scorewire.mapping.score import Score

_CATEGORIES_SHOWN = 5


@dataclass
class _Summary:
    count: int = 0
    total: float = 0
    categories: Counter[str] = field(default_factory=Counter)


class Tally:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], _Summary] = {}

    def add(self, scores: Iterable[Score]) -> None:
        for score in scores:
            key = score.name, score.data_type
            summary = self._by_name.get(key) or self._by_name.setdefault(key, _Summary())
            summary.count += 1
            if not isinstance(score.value, str):
                summary.total += score.value
            elif score.data_type == "CATEGORICAL":
                summary.categories[score.value] += 1

    def summaries(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "data_type": data_type,
                "count": summary.count,
                "mean": summary.total / summary.count
                if data_type in ("NUMERIC", "BOOLEAN")
                else None,
                "categories": dict(summary.categories.most_common()),
            }
            for (name, data_type), summary in sorted(self._by_name.items())
        ]


def in_words(summary: dict[str, Any]) -> str:
    if summary["data_type"] == "NUMERIC":
        return f"mean {summary['mean']:,.2f}"
    if summary["data_type"] == "BOOLEAN":
        return f"{summary['mean']:.0%} yes"
    counts = [f"{label} {count:,}" for label, count in summary["categories"].items()]
    return ", ".join(counts[:_CATEGORIES_SHOWN] + ["..."] * (len(counts) > _CATEGORIES_SHOWN))
