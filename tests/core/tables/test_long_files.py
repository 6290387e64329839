import json

import pytest

LONG = ("--long", "question=answer")
HEADER = "actor,session_id,question,answer\n"


def test_rows_in_any_order_give_what_a_wide_file_does(import_file):
    long = (
        "actor,session_id,timestamp,reason,question,answer\n"
        "ann,101,2026-03-05,,Resolved,yes\n"
        "bob,101,2026-03-06,,Stars,2.0\n"
        "ann,101.0,2026-03-04,fine,Stars,4\n"
        "bob,101,2026-03-06,,share,NA\n"
        "ann,101,,fine,mood,calm\n"
    )
    wide = (
        "actor,session_id,timestamp,rating,resolved,reason\n"
        "ann,101,2026-03-04,4,yes,fine\nbob,101,2026-03-06,2,,\n"
    )
    imported = import_file(long, *LONG, "--column", "rating=stars")
    assert imported.scores == import_file(wide, workspace="wide.db").scores
    assert imported.out.startswith("Imported 2 feedback responses with 4 scores")
    assert "Ignored columns: mood\n" in imported.err


def test_the_value_column_may_be_called_as_a_field_is(import_file):
    items = [
        {"actor": "ann", "session_id": "s1", "name": name, "rating": value}
        for name, value in [("share", 0.5), ("rating", 3)]
    ]
    assert import_file(json.dumps(items), "--long", "name=rating").values == [3, 0.5]


def test_the_last_row_for_a_field_stands(import_file):
    rows = "ann,s1,rating,1\nann,s1,share,1\nann,s1,rating,2\nann,s1,share,\n"
    imported = import_file(HEADER + rows, *LONG)
    assert imported.values == [2]
    assert (
        "2 rows superseded by a later row for the same feedback response, such as line 2 by line 4"
        in (imported.out)
    )


def test_a_bad_row_keeps_its_whole_judgement_out_so_that_no_score_is_removed(import_file):
    file = HEADER + "ann,s1,rating,1\nbob,s1,rating,2\nann,s1,share,0.5\n"
    import_file(file, *LONG)
    imported = import_file(file.replace("0.5", "half"), *LONG, "--skip-invalid")
    assert "line 4, column answer: 'half' is not a number" in imported.err
    assert (imported.values, "2 invalid rows skipped" in imported.out) == ([1, 0.5, 2], True)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (HEADER + "ann,s1,share,1\nann,s1,rating,0\n", [], "line 3, column answer: '0' is refused"),
        (HEADER + "ann,s1,share,1\n", [], "line 2, column rating: it is empty"),
        (HEADER + "ann,s1,,1\n", [], "line 2: its question is empty"),
        (HEADER + "ann,,rating,1\n", [], "needs a target"),
        (HEADER + "ann,s1,Q1,1\n", [], "no column for any of the type's fields"),
        (HEADER + "ann,s1,rating,1\n", ["--column=share=Q2"], "no column Q2"),
        ("actor,session_id,question\n", [], "no column answer"),
        (HEADER + ",s1,rating,1\n,s1,rating,2\n", ["--actor=x"], "feedback as line 2; add a key"),
        (
            "reason," + HEADER + "a,ann,s1,rating,1\nb,ann,s1,share,1\n",
            [],
            "line 3, column reason: it differs from an earlier line",
        ),
    ],
)
def test_what_is_wrong_is_explained_and_nothing_stored(import_file, file, options, message):
    imported = import_file(file, *LONG, *options)
    assert message in imported.err
    assert (imported.status, imported.scores) == (1, [])


@pytest.mark.parametrize("option", ["--long=question", "--long=a=a", "--source=actor=answer"])
def test_a_bad_option_is_bad_usage(import_file, option):
    assert import_file(HEADER, option).status == 2


def test_rows_meet_on_the_target_that_their_ids_mean(import_file):
    zeros, trace = "0" * 32, "ab" * 16
    rows = [f"{zeros},ann,s1,rating,1", f"{trace},ann,,rating,2", ",ann,s1,share,3"]
    file = "\n".join(["trace_id," + HEADER, *rows, f"{trace.upper()},ann,s2,share,4"])
    found = {(s["trace_id"], s["value"]) for s in import_file(file, *LONG).scores}
    assert found == {(None, 1), (None, 3), (trace, 2), (trace, 4)}
    assert "line 3, column trace_id" in import_file(file.replace("s1", ""), *LONG).err


def test_the_column_of_names_feeds_nothing_else(import_as):
    file = "session_id,key,score\ns1,fit,1\ns1,tone,0.5\n"
    imported = import_as("fit: float\ntone: float = 0", file, "--long=key=score")
    assert sorted(imported.values) == [0.5, 1]


def test_the_newest_row_for_a_field_wins(import_file):
    rows = "2026-03-05,ann,s1,rating,5\n2026-03-01,ann,s1,rating,1\n"
    assert import_file(f"timestamp,{HEADER}{rows}", *LONG).values == [5]


def test_a_rows_comment_explains_its_own_score(import_as):
    body = (
        "a: int\nb: int\nc: int\n"
        "why: Annotated[str | None, Explains(), AfterValidator(str.upper)] = None"
    )
    file = "session_id,question,answer,why\ns1,a,1,\ns1,b,2,curt\ns1,c,3,late\n"
    for content, last in [(file, "LATE"), (file.replace("late", "slow"), "SLOW")]:
        scores = import_as(body, content, *LONG).scores
        assert {s["value"]: s["explanation"] for s in scores} == {1: None, 2: "CURT", 3: last}


def test_a_long_comment_reaches_the_workspace_whole(import_as):
    body = "a: int\nb: int\nwhy: Annotated[str, Explains()]"
    file = f"session_id,question,answer,why\ns1,a,1,short\ns1,b,2,{'x' * 20_000}\n"
    assert [len(s["explanation"]) for s in import_as(body, file, *LONG).scores] == [5, 20_000]


def test_an_older_export_leaves_a_field_that_was_rated_again(import_file):
    older = f"timestamp,{HEADER}2026-03-01,ann,s1,rating,1\n2026-03-01,ann,s1,share,1\n"
    import_file(older.replace("01,ann,s1,share,1", "05,ann,s1,share,5"), *LONG)
    again = import_file(older, *LONG)
    assert (again.values, again.scores[0]["timestamp"][:10]) == ([1, 5], "2026-03-01")
