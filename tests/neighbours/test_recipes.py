"""What docs/evaluators.md shows, each in a process of its own on the real library."""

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


def saving(script, file, tool):
    """A program in which the tool saves its results, and the command imports them."""
    command = ["import", file, "--from", tool, "--workspace", "scores.db"]
    return (ROOT / "tests/plugins/readers/saved" / script).read_text() + (
        f"from scorewire.cli import main\nmain({command})"
    )


@pytest.mark.parametrize("file", ["inspect.json", "inspect.eval"])
def test_inspect(kept_by, file):
    kept = kept_by(saving("run_inspect.py", file, "inspect"))
    assert kept["france", "includes"] == (1, "Paris")
    assert kept["peru", "includes"] == (0, "Paris")
    assert kept["france", "moody"] == (0.25, "Terse")
    assert (kept["france", "rubric.fluent"], ("peru", "moody") in kept) == ((1, None), False)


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


def test_deepeval(kept_by):
    kept = kept_by(saving("run_deepeval.py", "deepeval.json", "deepeval"))
    names = ("Exact Match", "Pattern Match", "Pattern Match_2")
    assert [kept["right", name][0] for name in names] == [1, 1, 0]
    assert kept["wrong", "Exact Match.passed"][0] is False
    assert ("broken", "Exact Match") not in kept
