"""The recipes in docs/evaluators.md, each run in a process of its own on the real library."""

import re
import subprocess
import sys

import pytest

from scorewire import open_workspace
from tests.support.processes import ROOT, environment

pytestmark = pytest.mark.neighbours

PAGE = (ROOT / "docs/evaluators.md").read_text()
RECIPES = "\n".join(re.findall(r"^```py\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
OPENING = "import scorewire\nworkspace = scorewire.open_workspace('scores.db')"


@pytest.fixture
def kept_by(tmp_path):
    def run(program):
        (tmp_path / "main.py").write_text("\n".join([RECIPES, OPENING, program]))
        env = environment(
            HOME=str(tmp_path),
            DEEPEVAL_TELEMETRY_OPT_OUT="1",
            DEEPEVAL_DISABLE_DOTENV="1",
            CONFIDENT_API_KEY="",
        )
        command = [sys.executable, "main.py"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        with open_workspace(str(tmp_path / "scores.db")) as workspace:
            return {(s.subject, s.name): (s.value, s.explanation) for s in workspace.find_sync()}

    return run


INSPECT = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, includes, scorer

def answer(*arguments):
    output = ModelOutput.from_content("mockllm", "Paris")
    output.usage = ModelUsage()  # or the mock downloads a tokenizer to count
    return output

@scorer(metrics=[])
def moody():
    async def score(state, target):
        if state.sample_id == "peru":
            raise RuntimeError("the judge is down")
        return Score(value=0.25, explanation="Terse") if state.epoch == 1 else Score.unscored()
    return score

samples = [Sample("?", id="france", target="Paris"), Sample("?", id="peru", target="Lima")]
task = Task(samples, scorer=[includes(), moody()], epochs=2, fail_on_error=False)
[log] = eval(task, get_model("mockllm/model", custom_outputs=answer), display="none")
keep_inspect(workspace, read_eval_log(log.location))
"""


def test_inspect(kept_by):
    assert kept_by(INSPECT) == {
        ("france/1", "includes.score"): (1, "Paris"),
        ("france/2", "includes.score"): (1, "Paris"),
        ("france/1", "moody.score"): (0.25, "Terse"),
        ("peru/1", "includes.score"): (0, "Paris"),
        ("peru/2", "includes.score"): (0, "Paris"),
    }


AUTOEVALS = """
from autoevals import ExactMatch, Levenshtein, Score

keep_autoevals(workspace, Levenshtein()("abcd", "abcx"), "run", "near")
keep_autoevals(workspace, ExactMatch()("abcd", "abcx"), "run", "near")
keep_autoevals(workspace, Score("Judge", 1, {"rationale": "Sound"}), "run", "near")
for case, nothing in (("none", None), ("nan", math.nan)):
    keep_autoevals(workspace, Score("Judge", 1), "run", case)
    keep_autoevals(workspace, Score("Judge", nothing, {"rationale": "Unsure"}), "run", case)
"""


def test_autoevals(kept_by):
    assert kept_by(AUTOEVALS) == {
        ("near", "Levenshtein.score"): (0.75, None),
        ("near", "ExactMatch.score"): (0, None),
        ("near", "Judge.score"): (1, "Sound"),
    }


DEEPEVAL = """
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, ErrorConfig
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase

cases = [
    LLMTestCase(name=name, input="?", actual_output="Paris", expected_output=expected)
    for name, expected in (("right", "Paris"), ("wrong", "Lima"), ("broken", None))
]
results = evaluate(
    cases,
    [ExactMatchMetric()],
    async_config=AsyncConfig(run_async=False),
    error_config=ErrorConfig(ignore_errors=True),
)
assert results.test_results[2].metrics_data[0].error
keep_deepeval(workspace, results, "run")
"""


def test_deepeval(kept_by):
    kept = kept_by(DEEPEVAL)
    assert {key: value for key, (value, _) in kept.items()} == {
        ("right", "Exact Match.score"): 1,
        ("right", "Exact Match.passed"): True,
        ("wrong", "Exact Match.score"): 0,
        ("wrong", "Exact Match.passed"): False,
    }
    assert all("output" in explanation for _, explanation in kept.values())
