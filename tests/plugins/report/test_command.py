import json

import pytest

from scorewire_report import report
from tests.plugins.report.ratings import by_judge, by_person, store
from tests.support.commands import scorewire_process
from tests.support.processes import run_python

PEOPLE, JUDGE = [1, 1, 0, 0] * 10, [1, 0, 0, 0] * 10
STARS = [*range(1, 10)] * 10


@pytest.fixture
def run(run_on):
    return lambda sides, *arguments: run_on(sides, "report", *arguments)


@pytest.mark.service
def test_another_process_gives_the_same_data_and_page(workspace, database, tmp_path):
    store(workspace, by_person(PEOPLE), by_judge([value + 0.5 for value in JUDGE], name="a.b"))
    page = tmp_path / "report.html"
    options = ["--pair", "review.rating = a.b", "--json", "--output", page]
    done = scorewire_process("report", "--workspace", database, *options)
    result = report(workspace, pair={"review.rating": "a.b"})
    assert result["scores"][0]["judges"][0]["pairs"] == 40
    assert json.loads(done.stdout) == result
    assert page.read_text(encoding="utf-8") == result.to_html()


def test_the_page_is_written_beside_the_table(run, tmp_path):
    assert "Wrote out.html." in run([by_person([1], name="a.é")], "--output", "out.html").stdout
    assert "a.é" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_help_loads_nothing_heavy():
    shown = run_python(
        "import sys; from scorewire.cli import main\n"
        "main(['--help'], standalone_mode=False); print('scorewire_report' in sys.modules)\n"
        "main(['report', '--help'], standalone_mode=False); print('numpy' in sys.modules)"
    )
    assert "compare, report, sample  Tell whether a judge" in shown
    assert shown.splitlines().count("False") == 2


def test_the_table_keeps_names_harmless_and_says_what_is_not_paired(run):
    done = run([by_person(PEOPLE), by_judge([*JUDGE, 1], evaluator="[red]\x1b[2J")])
    row = " ".join(done.stdout.splitlines()[2].split())
    assert row.startswith(r"review.rating [red]\x1b[2J v1 40 75% w. kappa 0.50 (")
    assert "Not paired: 1 of the judges' scores: no person rated the item." in done.stdout


@pytest.mark.parametrize(
    ("sides", "arguments", "complaint"),
    [
        ([by_person(PEOPLE), by_judge(JUDGE)], ["0.2"], ""),
        ([by_person(PEOPLE), by_judge(JUDGE)], ["0.5"], "not shown yet to reach 0.5. More"),
        ([by_person(PEOPLE), by_judge(JUDGE)], ["0.8"], "shown to be below 0.8"),
        ([by_person([1, 2]), by_judge([1, 2])], ["0"], "it takes 30 rated items, and has 2"),
        ([by_person([1, 1]), by_judge([1, 1])], ["0"], "undefined: every rating is the same"),
        ([by_person(STARS), by_judge([star + 0.1 for star in STARS])], ["0.6"], ""),
        ([by_person(STARS), by_judge([min(star + 1, 9) for star in STARS])], ["0.6"], ""),
        ([by_person(PEOPLE), by_judge(PEOPLE, "v10"), by_judge(JUDGE, "v9")], ["0.6"], ""),
        (
            [by_person(PEOPLE), by_judge(PEOPLE, "v10"), by_judge(JUDGE, "v9")],
            ["0.6", "--version", "v9", "--version", "v10"],
            "gpt v9 is 0.50",
        ),
        ([by_person(PEOPLE), by_judge(PEOPLE + [0] * 400)], ["0"], "no fair sample"),
        ([by_judge(JUDGE)], ["0"], "undefined: no person rated"),
        ([by_person(PEOPLE)], ["0"], "No judge has given a score"),
        ([], ["0"], "No judge has given a score"),
        ([by_person(PEOPLE), by_judge(JUDGE), by_judge(["Hi"], data_type="TEXT")], ["0"], ""),
        (
            [by_person(PEOPLE), by_judge(JUDGE), by_judge([0.5], name="review.other")],
            ["0.2", "--score", "review.rating"],
            "",
        ),
    ],
)
def test_min_kappa(run, sides, arguments, complaint):
    done = run(sides, "--json", "--min-kappa", *arguments)
    assert done.exit_code == bool(complaint)
    assert complaint in done.stderr
    assert "scores" in json.loads(done.stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--output", "scorewire.db"], 2, "ends in .html"),
        (["--output", "absent/report.html"], 2, "there is no folder"),
        (["--pair", "review.rating"], 2, "PEOPLES_NAME=JUDGES_NAME"),
        (["--min-kappa", "nan"], 2, "from -1 to 1"),
        (["--min-kappa", "60"], 2, "range"),
        (["--score", "rating"], 1, "named 'rating' (found: review.rating)"),
        (["--evaluator", "gtp"], 1, "no evaluator named 'gtp' (found: gpt)"),
        (["--version", "v3"], 1, "no version named 'v3' (found: v1)"),
        (["--actor", "an"], 1, "no actor named 'an' (found: ann)"),
        (["--where", "model=a"], 1, "no source key named 'model' (found: actor)"),
        (["--type", "Review"], 0, "the type 'Review'. The workspace has: review."),
        (["--trace-url", "https://example.com/{trace_id}"], 1, "would link nothing"),
        (["--disagreements", "scorewire.db"], 2, "ends in .jsonl"),
        (["--items", "absent.csv"], 2, "does not exist"),
        (["--workspace", "absent.db"], 1, "absent.db"),
    ],
)
def test_each_mistake_is_named(run, arguments, status, message):
    done = run([by_person([1]), by_judge([1])], *arguments)
    assert (done.exit_code, message in done.stderr) == (status, True)


@pytest.mark.parametrize(("shared", "shown"), [(2, False), (29, False), (30, True)])
@pytest.mark.parametrize("judge", [[], JUDGE])
def test_alpha_is_withheld_until_enough_items_are_shared(run, tmp_path, shared, shown, judge):
    agreed = [1, 0, *PEOPLE][:shared]
    done = run([by_person(agreed), by_person(agreed, "bo"), by_judge(judge)], "--output", "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert (" 1.00  " in done.stdout) == shown
    assert any(text in page for text in ("alpha 1.00", "alpha: 1.00", "<small>alpha")) == shown
