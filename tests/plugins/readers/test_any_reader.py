import json
import os
import subprocess
import sys

import pytest

from scorewire import Score, hookimpl, open_workspace, register_plugin, unregister_plugin
from tests.support.processes import environment

FILES = ["promptfoo.json", "deepeval.json", "inspect.json", "inspect.eval", "label-studio.json"]
TOOLS = ["promptfoo", "deepeval", "inspect", "label-studio"]
SURVEY = ("--types", "tests.support.survey", "--type", "survey")


@pytest.mark.parametrize("file", FILES)
def test_importing_twice_adds_nothing(read, file):
    tool = file.partition(".")[0]
    first, again = read(tool, file), read(tool, file, "--json")
    summary = json.loads(again.out)
    assert summary["unchanged"] == summary["scores"] == len(first.scores) > 0
    assert again.scores == first.scores
    assert summary["notes"][0] in first.err


@pytest.mark.parametrize("options", [(), SURVEY])
@pytest.mark.parametrize("file", FILES)
def test_a_file_without_from_says_which_to_give(read, file, options):
    imported = read(None, file, *options)
    assert f"give --from {file.partition('.')[0]}" in imported.err
    assert (imported.status > 0, imported.scores) == (True, [])


@pytest.mark.parametrize("tool", TOOLS)
def test_another_kind_of_file_is_refused(read, tool):
    others = [file for file in FILES if not file.startswith(tool)]
    for content in [*others, b"", b"a,b\n1,2\n", b"[" * 100_000, b"null", b"PK\x03\x04"]:
        imported = read(tool, content)
        assert "the file is damaged, or is not" in imported.err
        assert (imported.status, imported.scores) == (1, [])


@pytest.mark.parametrize("tool", TOOLS)
def test_a_document_past_a_limit_is_refused(read, tool, tmp_path):
    (tmp_path / "large").touch()
    os.truncate(tmp_path / "large", 250_000_001)
    assert "may hold 250 MB" in read(tool, str(tmp_path / "large")).err
    assert "20,000,000 values" in read(tool, b"[" + b"[]," * 10_000_001).err


@pytest.mark.parametrize(
    ("tool", "options", "message"),
    [
        ("inspect", ["--actor=ann"], "leave out --actor"),
        ("inspect", ["-omodel=a"], "takes no options"),
        (None, [*SURVEY, "-omodel=a"], "the reader that --from names"),
        ("memory", [], "offers no reader"),
        ("inspekt", [], "there is no plugin 'inspekt'"),
    ],
)
def test_options_that_do_not_fit_are_refused(read, tool, options, message):
    imported = read(tool, "inspect.json", *options)
    assert (message in imported.err, imported.scores) == (True, [])


def test_nothing_is_stored_if_a_reader_fails_part_way(read):
    class Plugin:
        @hookimpl
        def scorewire_reader(self, path, options):
            for n in range(3500):
                yield Score(id=str(n), name="n", value=1, data_type="NUMERIC", session_id="s")
            raise OSError("the disk is gone")

    register_plugin("own", Plugin())
    try:
        imported = read("own", b"")
    finally:
        unregister_plugin("own")
    assert ("the disk is gone" in imported.err, imported.scores) == (True, [])


def test_results_through_a_pipe(saved, tmp_path):
    command = [sys.executable, "-m", "scorewire", "import", "-", "--from", "deepeval"]
    given = json.dumps(saved("deepeval.json")).encode()
    done = subprocess.run(
        command, input=given, cwd=tmp_path, env=environment(), capture_output=True
    )
    assert done.stdout.startswith(b"Imported 18 scores"), done.stderr


def test_what_was_removed_stays_removed(read):
    read("deepeval", "deepeval.json")
    with open_workspace("scorewire.db") as workspace:
        workspace.remove_sync(evaluator="Exact Match")
    again = read("deepeval", "deepeval.json")
    assert (len(again.scores), "4 scores left out, as withdrawn" in again.out) == (14, True)


def test_a_score_that_is_too_large_keeps_no_other_out(read):
    metrics = [
        {"name": n, "score": 1, "reason": "x" * size} for n, size in (("a", 2**21), ("b", 20_000))
    ]
    imported = read("deepeval", {"testCases": [{"name": "case", "metricsData": metrics}]})
    assert [(score.name, len(score.explanation)) for score in imported.scores] == [("b", 20_000)]
    assert (imported.status, "a of case: it takes" in imported.err) == (1, True)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_file_saved_again_with_other_numerals_is_the_same(read, saved, tool):
    first = read(tool, f"{tool}.json")
    again = read(tool, json.loads(json.dumps(saved(f"{tool}.json")), parse_int=float))
    assert again.scores == first.scores
