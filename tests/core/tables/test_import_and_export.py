import csv
import io
import json

import pytest

from scorewire import open_workspace
from tests.support.samples import Review, a_score
from tests.support.survey import Survey

HEADER = "actor,session_id,rating\n"
TIMED = "actor,session_id,rating,timestamp\n"


def test_importing_twice_adds_nothing_and_a_correction_edits(import_file):
    first = import_file(HEADER + "ann,s1,4\nbob,s1,2\n")
    assert "0 new, 0 edited, 2 unchanged" in import_file(HEADER + "ann,s1,4\nbob,s1,2\n").out
    corrected = import_file(HEADER + "ann,s1,4\nbob,s1,3\n")
    assert "0 new, 1 edited, 1 unchanged" in corrected.out
    assert corrected.scores == [first.scores[0], first.scores[1] | {"value": 3, "revision": 1}]


def test_a_second_import_counts_the_scores_that_it_removes(import_file):
    file = "actor,session_id,rating,comment\nann,s1,4,fine\nbob,s1,2,\n"
    assert "removed" not in import_file(file, "--column", "reason=comment").out
    without_the_column = import_file(file)
    assert without_the_column.values == [2, 4]
    assert "1 earlier score removed" in without_the_column.out


def test_a_second_import_counts_the_times_that_it_cannot_change(import_file):
    file = "actor,session_id,rating,timestamp\nann,s1,4,2026-03-04 10:00\nbob,s1,2,\n"
    first = import_file(file, "--timezone", "UTC")
    assert "ignored" not in first.out + import_file(file, "--timezone", "+00:00").out
    for content in (file, file.replace(",4,", ",5,")):
        moved = import_file(content, "--timezone", "-02:00")
        assert "1 time ignored" in moved.out
        assert {s["timestamp"] for s in moved.scores} == {s["timestamp"] for s in first.scores}


def test_a_person_may_be_called_as_a_missing_value_is(import_file):
    imported = import_file(HEADER + "Nan,s1,4\nNa,s1,2\n")
    assert [score["metadata"]["actor"] for score in imported.scores] == ["Nan", "Na"]


def test_an_import_never_revives_what_was_withdrawn(import_file):
    import_file(HEADER + "ann,s1,4\nbob,s1,2\n")
    with open_workspace("scorewire.db") as workspace:
        workspace.withdraw_sync("survey", actor="bob", session_id="s1")
    again = import_file(HEADER + "ann,s1,4\nbob,s1,5\n")
    assert again.values == [4]
    assert "1 feedback response left out, as withdrawn, removed or erased earlier" in again.out


def test_the_last_of_several_rows_stands_even_on_a_second_import(import_file):
    for unchanged in (0, 2):
        imported = import_file(HEADER + "ann,s1,1\nbob,s1,2\nann,s1,3\nann,s1,4\n", "--json")
        summary = json.loads(imported.out)
        assert (summary["pieces"], summary["superseded"], summary["unchanged"]) == (2, 2, unchanged)
        assert imported.values == [2, 4]
    assert "line 3 by line 4" in import_file(HEADER + "bob,s1,2\nann,s1,3\nann,s1,4\n").out


def test_rows_that_collide_under_one_actor_are_refused_until_they_have_keys(import_file):
    file = "session_id,rating,message\ns1,1,m1\ns2,2,m2\ns1,3,m3\n"
    refused = import_file(file, "--actor", "survey")
    assert (refused.status, refused.values) == (1, [])
    assert "line 4: with --actor it would be the same feedback as line 2" in refused.err
    assert "key column" in refused.err
    assert import_file(file, "--actor", "survey", "--skip-invalid", workspace="b.db").values == [2]
    assert import_file(file, "--actor", "survey", "--column", "key=message").values == [1, 2, 3]


def test_skip_invalid_stores_the_rest_and_reports_every_skipped_row(import_file):
    file = HEADER + "ann,s1,4\n" + "bob,s1,many\n" * 150
    assert import_file(file).err.count("column rating") == 100
    imported = import_file(file, "--skip-invalid")
    assert (imported.status, imported.values, imported.err.count("column rating")) == (1, [4], 150)
    assert "150 invalid rows skipped" in imported.out


def test_unused_columns_are_named_once_and_a_mapped_header_wins(import_file):
    file = "actor,session_id,chat,rating,[red]x\x1b[2J\n" + "ann,no,s1,4,a\nbob,no,s1,4,a\n"
    imported = import_file(file, "--column", "session_id=Chat")
    assert imported.err == "Ignored columns: session_id, [red]x\\x1b[2J\n"
    assert {score["session_id"] for score in imported.scores} == {"s1"}


async def test_export_holds_the_current_scores_of_people_and_evaluators(run):
    with open_workspace("scorewire.db") as workspace:
        for actor, review in [("ann", Review(rating=1, reason="old")), ("bob", Review(rating=2))]:
            await workspace.give(review, actor=actor, session_id="s")
        await workspace.give(Review(rating=5, resolved=False), actor="ann", session_id="s")
        await workspace.withdraw(Review, actor="bob", session_id="s")
        await workspace.record([a_score("a", value=9), a_score("b", value=-1.5, evaluator="judge")])
        await workspace.record([a_score("a", value=8)])
    rows = list(csv.DictReader(io.StringIO(run("export").stdout)))
    assert (
        " ".join(rows[0])
        == "id name value data_type trace_id span_id session_id timestamp metadata"
        " explanation subject workspace number text minimum maximum actor evaluator version"
        " confidence updated_at source"
    )
    assert [row["value"] for row in rows] == ["5.0", "false", "-1.5", "8.0"]
    assert json.loads(rows[2]["metadata"]) == {"evaluator": "judge"}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\uff1d1"])
async def test_no_formula_comes_alive_in_an_exported_csv(run, text):
    with open_workspace("scorewire.db") as workspace:
        texts = dict.fromkeys(["name", "value", "trace_id", "session_id"], text)
        await workspace.record([a_score(text, data_type="TEXT", **texts)])
    [row] = csv.DictReader(io.StringIO(run("export").stdout))
    assert {row[column] for column in ["id", *texts]} == {"'" + text}
    assert json.loads(run("export", "--format", "jsonl").stdout)["value"] == text


def test_the_later_time_wins_wherever_its_row_is(import_file):
    others = "".join(f"p{n},s1,3,\n" for n in range(3200))
    file = f"{TIMED}ann,s1,5,2026-03-05T10:00Z\n{others}ann,s1,1,2026-03-05T11:00+02:00\n"
    imported = import_file(file)
    assert (imported.values[0], len(imported.values)) == (5, 3201)
    assert "such as line 3203 by line 2" in imported.out


def test_a_sheets_rows_that_are_not_rated_yet_are_counted(import_file):
    sheet = "\ufefftrace_id,span_id,session_id,key,rating,reply\r\n,,s1,'-7,4,Hi\r\n,,s1,8,,Ho\r\n"
    imported = import_file(sheet, "--actor=ann")
    assert [(score["subject"], score["value"]) for score in imported.scores] == [("-7", 4)]
    assert (imported.status, "1 row not rated yet" in imported.out) == (0, True)


def test_an_older_export_leaves_a_newer_rating(import_file):
    import_file(f"{TIMED}ann,s1,5,2026-03-05\n")
    older = import_file(f"{TIMED}ann,s1,1,2026-03-01\n")
    assert (older.values, older.out.startswith("Imported 0 feedback")) == ([5], True)
    assert "1 feedback response left out, since what is stored is later" in older.out
    assert import_file(f"{TIMED}ann,s1,4,2026-03-05\n").values == [4]


def test_a_row_imported_before_never_undoes_an_edit_but_a_corrected_one_edits(import_file):
    import_file(HEADER + "ann,s1,1\n")
    with open_workspace("scorewire.db") as workspace:
        workspace.give_sync(Survey(rating=5), actor="ann", session_id="s1")
    assert import_file(HEADER + "ann,s1,1\n").values == [5]
    assert import_file(HEADER + "ann,s1,2\n").values == [2]
