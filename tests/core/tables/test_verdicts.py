import json

import pytest

from scorewire import Verdict, open_workspace, scores
from tests.support.survey import Survey

JUDGE = ("--evaluator", "gpt", "--version", "1")
TRACE, SPAN, OTHER_SPAN = "ab" * 16, "1" * 16, "2" * 16
SPANS = f"trace_id,span_id,rating\n{TRACE},{SPAN},1\n{TRACE},{OTHER_SPAN},2\n"
OWN_TYPES = """
from typing import Annotated, Literal
from pydantic import BaseModel
from scorewire import Explains, Scored

class PlainVerdict(BaseModel):
    rating: float
    why: Annotated[str | None, Explains("rating")] = None
    faults: Annotated[set[Literal["slow"]], Scored()] = set()
"""


def test_rows_are_verdicts_with_the_ids_that_scores_gives(import_file):
    file = "actor,session_id,key,model,rating,reason\nann,s1,m1,big,4,fine\nann,s1,m2,big,2,\n"
    imported = import_file(file, *JUDGE, "--source=model=model")
    assert imported.out.startswith("Imported 2 verdicts with 3 scores: 2 new")
    assert imported.err == "Ignored columns: actor\n"
    verdict = Verdict(value=Survey(rating=4, reason="fine"), evaluator="gpt", version="1")
    expected = [score.id for score in scores(verdict, session_id="s1", key="m1")]
    assert [score["id"] for score in imported.scores[:2]] == expected
    wanted = {"evaluator": "gpt", "version": "1", "model": "big"}
    assert imported.scores[0]["metadata"].items() >= wanted.items()
    again = import_file(file.replace("fine", ""), *JUDGE, "--source=model=model")
    assert ("1 edited, 1 unchanged" in again.out, sorted(again.values)) == (True, [2, 4])


def test_a_long_file_of_a_plain_models_verdicts(import_file, tmp_path):
    (tmp_path / "plain_verdicts.py").write_text(OWN_TYPES)
    file = "session_id,name,value\ns1,Why,Too long\ns2,rating,1\ns1,faults,slow\ns1,Rating,2.5\n"
    own_type = ("plain_verdicts.py", "plain_verdict")
    assert import_file(file, *JUDGE, "--long=name=value", kind=own_type).values == [
        2.5,
        True,
        1,
        False,
    ]
    with open_workspace("scorewire.db") as workspace:
        assert next(workspace.find_sync(session_id="s1")).explanation == "Too long"
    assert import_file(file, "--actor=ann", kind=own_type).status == 2


def test_the_last_verdict_on_a_target_stands_and_none_is_revived(import_file):
    file = "session_id,rating\ns1,1\ns2,2\ns1,3\n"
    assert import_file(file, *JUDGE).values == [2, 3]
    with open_workspace("scorewire.db") as workspace:
        workspace.remove_sync(session_id="s2")
    assert import_file(file, *JUDGE).values == [3]


def test_two_spans_of_one_trace_need_a_key(import_file):
    refused = import_file(SPANS, *JUDGE)
    assert "line 3: its scores would replace those of line 2" in refused.err
    assert (refused.status, refused.values) == (1, [])
    keyed = import_file(SPANS, *JUDGE, "--column=key=span_id")
    assert [(s["span_id"], s["value"]) for s in keyed.scores] == [(SPAN, 1), (OTHER_SPAN, 2)]


def test_a_verdict_that_collides_with_a_stored_one_is_reported_and_skipped(import_file):
    import_file(f"trace_id,span_id,rating\n{TRACE},{SPAN},1\n", *JUDGE)
    file = f"trace_id,span_id,rating\n{TRACE},{OTHER_SPAN},2\nanother,,3\n"
    imported = import_file(file, *JUDGE, "--json")
    assert "line 2: its scores would replace those of a stored verdict" in imported.err
    assert (imported.status, imported.values, json.loads(imported.out)["invalid"]) == (1, [1, 3], 1)


@pytest.mark.parametrize("options", [JUDGE[:2], JUDGE[2:], [*JUDGE, "--actor=ann"]])
def test_an_evaluator_has_a_version_and_no_actor(import_file, options):
    assert import_file(SPANS, *options).status == 2
