"""`scorewire label`, without a browser."""

import json

import httpx
import pytest
from click.testing import CliRunner

from scorewire.cli import main
from tests.plugins.server.models import Stars
from tests.plugins.server.serving import STARS, bearer, start_label, values

SHEET = """\
Trace ID;session_id;key;question;Rating;item_comment;judge_score
t1;chat;'-a;'- Wie spät?;5;theirs;0.9
;;;;;;
;chat;b;Why?;;;0.1
"""


def client_for(link):
    url, _, token = link.partition("#")
    return httpx.Client(base_url=url, headers=bearer(token), verify=False)


def test_raters_get_their_own_items_and_nobodys_ratings(processes, path, workspace, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text(SHEET, encoding="utf-8-sig")
    workspace.give_sync(Stars(rating=1), actor="bo", session_id="chat", key="b")
    label, links, lines = start_label(processes, path, sheet, "ada", "bo")
    assert lines[:2] + lines[-2:] == [
        "2 items. Raters see: question.\n",
        "Hidden as ratings: Rating, item_comment, judge_score. Rename a column to show it.\n",
        "ada  [....................]  0 of 2\n",
        "bo   [##########..........]  1 of 2\n",
    ]
    ada, bo = client_for(links["ada"]), client_for(links["bo"])
    assert [rater.get("/sheet").json()["rated"] for rater in (ada, bo)] == [[], [1]]
    first, second = (ada.get(f"/items/{n}").json() for n in (0, 1))
    assert first["cells"] == [["question", "- Wie spät?"]]
    assert ada.get(STARS, headers=bearer(second["token"])).status_code == 404

    ada.put(STARS, json={"rating": 3}, headers=bearer(first["token"]))
    assert workspace.get_sync(Stars, actor="ada", trace_id="t1", key="-a") == Stars(rating=3)
    assert label.stdout.readline() == "ada  [##########..........]  1 of 2\n"
    ada.delete(STARS, headers=bearer(first["token"]))
    assert label.stdout.readline() == "ada  [....................]  0 of 2\n"

    assert ada.get("/items/2").status_code == 404
    assert ada.get("/items/0", headers=bearer()).status_code == 401  # a token for `serve`
    assert ada.get("/items/0", headers=bearer(first["token"])).status_code == 403
    assert ada.put(STARS, json={"rating": 3}).status_code == 403
    assert values(workspace, actor="ada") == {}


@pytest.mark.service
@pytest.mark.parametrize(
    ("secret", "statuses"), [("s" * 32, [200, 403]), ("", [401, 401])], ids=["secret", "none"]
)
def test_links_outlast_a_restart_only_with_a_secret(processes, path, tmp_path, secret, statuses):
    (sheet := tmp_path / "sheet.csv").write_text(SHEET, encoding="utf-8")
    _, old, lines = start_label(processes, path, sheet, "ada", "bo", secret=secret)
    assert any("These links end" in line for line in lines) == (not secret)
    _, new, _ = start_label(processes, path, sheet, "ada", secret=secret)
    again = client_for(new["ada"])
    tokens = [link.partition("#")[2] for link in old.values()]
    assert [again.get("/sheet", headers=bearer(each)).status_code for each in tokens] == statuses


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("trace_id,question\n", "has no"),
        ("id,question\n1,Why?\n", "item 1: feedback needs a target"),
        ("trace_id,question\nt1,Why?\nundefined,How?\n", "item 2: feedback needs a target"),
        ("trace_id,question\nt1,Why?\nt1,How?\n", "item 2: an earlier item has the same target"),
        ("trace_id,question\n1.23457E+15,Why?\n", "trace_id 1.23457E+15 is not the id"),
        ("session_id,question\n101.0,Why?\n", "session_id 101.0 is not the id"),
        ("trace_id\n" + "".join(f"t{n}\n" for n in range(10_001)), "over 10,000 items"),
    ],
    ids=lambda text: text[:30],
)
def test_a_sheet_that_cannot_be_rated_is_refused(path, tmp_path, text, words):
    (sheet := tmp_path / "sheet.csv").write_text(text)
    command = ["label", str(sheet), "--types", "tests.plugins.server.models", "--port", "0"]
    command += ["--type", "served_stars", "--rater", "ada", "--workspace", str(path)]
    result = CliRunner().invoke(main, command)
    assert (result.exit_code, words in result.output, path.exists()) == (1, True, False)


def test_an_export_shows_no_judges_value(processes, path, tmp_path):
    row = {"trace_id": "t1", "evaluator": "j", "value": 4, "explanation": "Good", "answer": "42"}
    (sheet := tmp_path / "scores.jsonl").write_text(json.dumps(row))
    _, links, _ = start_label(processes, path, sheet, "ada")
    assert client_for(links["ada"]).get("/items/0").json()["cells"] == [["answer", "42"]]
