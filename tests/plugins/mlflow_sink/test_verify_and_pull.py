"""The mirror's `verify` and `pull`, and the manual's move from Phoenix, on real servers."""

import re
import shlex
from datetime import datetime

import pytest

from tests.support.commands import scorewire_process
from tests.support.phoenix import Chat, running_phoenix
from tests.support.processes import ROOT
from tests.support.samples import Review, a_score, quick_mirror

pytestmark = pytest.mark.service


def counts(found):
    return found.checked, found.missing, found.different, found.leftover


async def test_what_changed_behind_the_mirrors_back_is_repaired(
    mlflow, experiment, sink, workspace
):
    trace, mirror = experiment.export(session_id="chat-7"), quick_mirror(workspace, sink)

    def behind_its_back(function, assessment_id, **arguments):
        where = {"trace_id": f"tr-{trace}", "assessment_id": assessment_id}
        mlflow.client(function, **where, **arguments)

    for actor, target in [("ann", {"trace_id": trace}), ("bob", {"session_id": "chat-7"})]:
        review = Review(rating=4, resolved=False, reason="Größe\0")
        await workspace.give(review, actor=f"{actor} {trace}", **target)
    verdict = a_score(f"Judge/{trace}", trace_id=f"tr-{trace}", evaluator="gpt", explanation="Why.")
    await workspace.record([verdict])
    given = await workspace.give(Review(rating=1), actor="cy", trace_id=trace)
    await mirror.drain()
    [withdrawn] = await mirror.scores(given)
    await workspace.withdraw(Review, actor="cy", trace_id=trace)
    await mirror.drain()
    assert counts(await mirror.verify()) == (7, 0, 0, 0)
    before = {score.id: score for score in await experiment.recorded()}

    ids = {(held["name"], held["source"][1][:3]): held["id"] for held in experiment.feedback()}
    for actor in ("ann", "bob"):
        behind_its_back("delete", ids["review.reason", actor])
        behind_its_back("change", ids["review.rating", actor], name="review.rating", value=1)
    behind_its_back("change", ids["review.resolved", "ann"], name="review.resolved", value=[])
    behind_its_back(
        "change", ids["review.rating", "gpt"], name=verdict.name, value=4, rationale="No"
    )
    await sink.record([withdrawn])
    theirs = mlflow.client("call", function="log_feedback", trace_id=f"tr-{trace}", value=1)

    assert counts(await mirror.verify(repair=True)) == (7, 3, 3, 1)
    assert counts(await mirror.verify()) == (7, 0, 0, 0)
    behind_its_back("delete", theirs)
    assert {score.id: score for score in await experiment.recorded()} == before


async def test_a_rating_made_in_mlflow_is_pulled_edited_and_erased(
    mlflow, experiment, sink, workspace
):
    trace, mirror = experiment.export(), quick_mirror(workspace, sink)
    await workspace.give(Review(rating=5), actor="bob", trace_id=trace)
    await mirror.drain()
    ann = {"trace_id": f"tr-{trace}", "source": ["HUMAN", "ann"]}
    rating = mlflow.client("call", function="log_feedback", name="stars", value=2, **ann)
    assert [await mirror.pull(), await mirror.pull()] == [1, 0]
    mlflow.client("call", function="override_feedback", assessment_id=rating, value=3, **ann)
    assert await mirror.pull() == 1
    assert [score.value async for score in workspace.find(actor="ann")] == [3]
    await mirror.drain()
    assert len(experiment.feedback()) == 3
    await workspace.erase(actor="ann")
    await mirror.drain()
    assert [held["source"] for held in experiment.feedback()] == [["HUMAN", "bob"]]


def run_the_manuals_move(folder, **env):
    section = (ROOT / "docs/mlflow.md").read_text().partition("## Moving from Phoenix")[2]
    commands = re.findall(r"^scorewire (.*)", section, re.MULTILINE)
    assert set(re.findall(r"(\w+)=", section)) == env.keys()
    return "".join(scorewire_process(*shlex.split(c), cwd=folder, env=env).stdout for c in commands)


async def test_a_projects_scores_move_from_phoenix(mlflow, experiment, tmp_path):
    with running_phoenix() as phoenix:
        chat = Chat(phoenix).export()
        experiment.export(chat.trace_id, span_id=chat.span_id, session_id=chat.session_id)
        chat.annotate("span", "stars", identifier="ann", score=2, explanation="Curt.")
        chat.annotate("trace", "grounded", by="LLM", label="yes")
        chat.annotate("session", "remark", identifier="bob", explanation="Went well.")
        env = {
            "PHOENIX_ENDPOINT": phoenix,
            "PHOENIX_PROJECT": chat.project,
            "MLFLOW_TRACKING_URI": mlflow.url,
            "MLFLOW_EXPERIMENT_NAME": experiment.name,
        }
        assert "Delivered 3 scores" in run_the_manuals_move(tmp_path, **env)
        times = {
            each["name"]: datetime.fromisoformat(each["created_at"]) for each in chat.annotations()
        }
        chat.annotate("span", "stars", identifier="ann", score=3, explanation="Brief.")
        said = run_the_manuals_move(tmp_path, **env)
    assert "Delivered 1 score" in said
    assert "Checked 3 scores: 0 missing, 0 different" in said
    moved = {score.name: score for score in await experiment.recorded()}
    assert {
        name: (s.value, s.explanation, s.trace_id, s.span_id, s.session_id)
        for name, s in moved.items()
    } == {
        "stars": (3, "Brief.", chat.trace_id, chat.span_id, None),
        "grounded": ("yes", None, chat.trace_id, None, None),
        "remark": ("Went well.", None, None, None, chat.session_id),
    }
    assert all(abs(s.timestamp - times[name]).total_seconds() < 0.001 for name, s in moved.items())
    assert {held["name"]: held["source"] for held in experiment.feedback()} == {
        "stars": ["HUMAN", "ann"],
        "grounded": ["LLM_JUDGE", "grounded"],
        "remark": ["HUMAN", "bob"],
    }
