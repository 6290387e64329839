"""A filter that matches nothing must not pass for proof that nothing is there."""

import pytest
from click.testing import CliRunner

from scorewire.cli import main
from tests.support.samples import Review


@pytest.fixture
def run(workspace, database):
    workspace.give_sync(Review(rating=1), actor="zoe", session_id="s")
    return lambda *arguments, **options: CliRunner().invoke(
        main, [*arguments, "--workspace", str(database)], catch_exceptions=False, **options
    )


@pytest.mark.parametrize("command", [["export"], ["remove", "-y"], ["erase", "-y", "--json"]])
@pytest.mark.parametrize(
    ("flag", "name", "hint"),
    [
        ("--type", "Review", "the type 'Review'. The workspace has: review."),
        ("--score", "rating", "the name 'rating'. The workspace has: review.rating"),
    ],
)
def test_an_unknown_name_is_met_with_the_known_ones(run, command, flag, name, hint):
    done = run(*command, flag, name)
    assert (done.exit_code, hint in done.stderr, hint in done.stdout) == (0, True, False)


def test_only_the_unknown_one_of_several_names_gets_a_hint(run):
    assert run("export", "--type", "review", "--score", "review.rating").stderr == ""
    [hint] = run("export", "--type", "review", "--type", "vote").stderr.splitlines()
    assert "'vote'" in hint


def test_letter_case_is_mentioned_before_the_question_and_by_an_empty_export(run):
    asked = run("erase", "--actor", "Zoe", input="n\n").stderr
    assert "letter case" in asked.partition("Erase them")[0]
    assert "letter case" in run("export", "--actor", "Zoe").stderr
    assert "letter case" not in run("erase", "--actor", "zoe", input="n\n").stderr


def test_erase_says_that_files_are_out_of_reach(run):
    assert "Out of reach: files" in run("erase", "--actor", "zoe", "-y").stdout
