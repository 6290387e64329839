import json
import sys

import pytest

CASES = {"run": "r1", "cases": [{"n": 1, "x": 4}, {"n": 2, "x": 5}]}
EACH_CASE = ".run as $run | .cases[] | {session_id: $run, key: .n, x}"


@pytest.mark.parametrize(
    ("file", "program"),
    [
        (json.dumps(CASES), EACH_CASE + " # one line"),
        ("\ufeff" + json.dumps(CASES, indent=1), f"[{EACH_CASE}]"),
        (json.dumps([CASES]), f".[] | {EACH_CASE}"),
        ("".join(json.dumps(CASES | {"cases": [c]}) + "\n\n" for c in CASES["cases"]), EACH_CASE),
        (
            "Marks\nChat;item 1;item 2\nr1;4;5\n",
            ".Chat as $c | del(.Chat) | to_entries[] | {session_id: $c, key, x: .value}",
        ),
        ("session_id,x,state\na,4,done\nb,0,error\nc,5,done\n", 'select(.state == "done")'),
    ],
    ids=["a document", "a list of rows", "an array", "JSON Lines", "a wide table", "a filter"],
)
def test_documents_and_rows_become_rows(import_as, file, program):
    imported = import_as("x: int", file, "--jq", program)
    assert (imported.status, imported.values) == (0, [4, 5])


def test_a_surveys_labels_are_gone_before_the_program_runs(import_as):
    file = 'chat,Q1\nWhich?,How?\n"{""ImportId"":""a""}","{""ImportId"":""b""}"\ns1,4\n'
    assert import_as("x: int", file, "--jq={session_id: .chat, x: (.Q1 | tonumber)}").values == [4]


def test_a_long_integer_is_not_rounded(import_as):
    [score] = import_as("x: int", [{"t": 2**127 + 1}], "--jq=.[] | {trace_id: .t, x: 1}").scores
    assert score["trace_id"] == f"{2**127 + 1:x}"


def test_a_document_may_be_longer_than_a_row(import_as):
    large = CASES | {"log": "x" * 9_000_000}
    assert "--jq" in import_as("x: int", large).err
    assert import_as("x: int", large, "--jq", EACH_CASE).values == [4, 5]


def test_anonymous_rows_from_one_line_do_not_replace_each_other(import_file):
    imported = import_file("chat\ns1\n", "--actor=ann", "--jq={session_id: .chat, rating: (1, 2)}")
    assert ("add a key column" in imported.err, imported.scores) == (True, [])


@pytest.mark.parametrize(
    ("file", "program", "message"),
    [
        (CASES, ".cases[", "--jq failed on the program"),
        ([CASES], EACH_CASE, "begin with .[] |"),
        (CASES, ".run", "result 1: it is not a JSON object"),
        (json.dumps(CASES)[:-1], ".", "--jq failed on the file"),
        ("session_id,x\na,4\nb,many\n", ".x |= tonumber", "--jq failed on line 3"),
        ("session_id,x\na,4\nb,1,5\n", ".", "line 3: it has 3 cells"),
        ("session_id,x,x\na,4,5\n", ".", "two columns have one header"),
    ],
)
def test_what_goes_wrong_is_named_and_nothing_stored(import_as, file, program, message):
    imported = import_as("x: int", file, "--jq", program)
    assert message in imported.err
    assert (imported.status, imported.scores) == (1, [])


@pytest.mark.service
@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("until(false; .)", "did not end"),
        ("repeat({})", "more than 1,000,000 rows"),
        ("[range(20) | [] | .[200000000] = 1]", "memory"),
    ],
)
def test_a_program_without_end_is_stopped(import_as, program, message):
    imported = import_as("x: int", CASES, "--jq", program)
    assert message in imported.err
    assert (imported.status, imported.scores) == (1, [])


@pytest.mark.service
def test_a_document_past_the_limit_is_refused(import_as):
    assert "may hold 250 MB" in import_as("x: int", b'["' + b"x" * 250_000_000, "--jq=.").err


def test_without_the_extra_it_says_what_to_install(import_as, monkeypatch):
    monkeypatch.setitem(sys.modules, "jq", None)
    assert "pip install 'scorewire[jq]'" in import_as("x: int", CASES, "--jq=.").err


def test_a_document_may_give_many_rows(import_as):
    assert import_as("x: int", CASES, "--jq={session_id: .run, x: range(1001)}").values == [1000]
