"""Writes deepeval.json into the working directory, with metrics that need no model."""

import shutil

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, ErrorConfig
from deepeval.metrics import ExactMatchMetric, PatternMatchMetric
from deepeval.test_case import LLMTestCase

cases = [
    LLMTestCase(name=name, input=name, actual_output="Paris", expected_output=expected)
    for name, expected in (("right", "Paris"), ("wrong", "Lima"), ("broken", None))
]
evaluate(
    cases,
    [ExactMatchMetric(), PatternMatchMetric(pattern="P.*"), PatternMatchMetric(pattern="L.*")],
    identifier="nightly",
    hyperparameters={"model": "small", "version": 3},
    async_config=AsyncConfig(run_async=False),
    error_config=ErrorConfig(ignore_errors=True),
)
shutil.copy(".deepeval/.latest_test_run.json", "deepeval.json")
