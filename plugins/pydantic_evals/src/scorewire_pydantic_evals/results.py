"""From an evaluator's results to scores."""

import json
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID, uuid5

from pydantic_evals.evaluators import EvaluationResult

from scorewire import MAX_TEXT, Score, typed_value

logger = logging.getLogger("scorewire.pydantic_evals")

# Backends keep the ids, so neither this nor what is hashed with it may change.
_NAMESPACE = UUID("b1f0c6de-7a53-4c0b-9a41-5e2d8c37f6a4")


def result_scores(
    results: Mapping[str, EvaluationResult[Any]], about: Sequence[str | None], **shared: Any
) -> list[Score]:
    """A score for each named result that has a value. `about` tells the judged thing apart."""
    scores = []
    for name, result in results.items():
        value, evaluator, version = result.value, result.source.name, result.evaluator_version
        if isinstance(value, float) and not math.isfinite(value):
            logger.warning("%r gives no score, because its value is %s", name, value)
        elif value != "":
            kept = value[:MAX_TEXT] if isinstance(value, str) else value
            scores.append(
                Score(
                    id=str(uuid5(_NAMESPACE, json.dumps([*about, evaluator, version, name]))),
                    name=name or evaluator,
                    **typed_value(kept, "CATEGORICAL"),  # any text is a label
                    evaluator=evaluator,
                    version=version,
                    explanation=result.reason,
                    **shared,
                )
            )
    return scores


def warn_of_failures(what: str, names: Iterable[str]) -> None:
    """Without the errors' messages, which may quote what was judged."""
    if failed := list(names):
        shown = ", ".join(map(repr, list(dict.fromkeys(failed))[:5]))
        logger.warning("%s that failed give no score: %d, such as %s", what, len(failed), shown)
