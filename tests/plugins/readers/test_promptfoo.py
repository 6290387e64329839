import json

ECHO = {"prompt": "short", "provider": "echo"}


def test_each_check_and_the_overall_result_is_a_score(read, saved):
    imported = read("promptfoo", "promptfoo.json")
    assert imported.of("france", **ECHO) == {
        "success": False,
        "score": 1.75 / 3,
        "icontains": 1,
        "icontains.passed": True,
        "icontains_2": 0,
        "icontains_2.passed": False,
        "tone": 0.75,
        "tone.passed": True,
    }
    assert imported.of("france", prompt="polite", provider="flaky")["success"] is True
    assert {score.session_id for score in imported.scores} == {saved("promptfoo.json")["evalId"]}
    tone = next(score for score in imported.scores if score.name == "tone")
    assert (tone.evaluator, tone.explanation) == ("tone", "Polite enough")


def test_a_metric_that_checks_share_keeps_promptfoos_total(read):
    values = read("promptfoo", "promptfoo.json").of("peru", **ECHO)
    wanted = {"form": 0.5, "topic": 0.5, "topic.check": 1, "topic.check_2": 0}
    assert {name: values[name] for name in wanted} == wanted


def test_errors_of_providers_judges_and_checks_are_counted_and_no_scores(read):
    imported = read("promptfoo", "promptfoo.json")
    assert imported.of("peru", provider="flaky") == imported.of("throws") == {}
    [chile] = {score.subject for score in imported.scores if score.name == "brevity"}
    assert imported.of(chile, **ECHO) == {
        "javascript": 0.5,
        "javascript.passed": True,
        "brevity": 0.25,
    }
    assert "results that are errors, or were not graded: 2." in imported.err
    assert "checks that could not run: 8." in imported.err


def test_subjects_hold_when_tests_move_and_repeats_are_all_kept(read, saved):
    first = read("promptfoo", "promptfoo.json").scores
    run = saved("promptfoo.json") | {"evalId": "second"}
    rows = run["results"]["results"]
    rows[:] = [row | {"testIdx": start - row["testIdx"]} for row in rows for start in (4, 9)]
    second = [score for score in read("promptfoo", run).scores if score.session_id == "second"]
    assert sorted(s.subject for s in second) == sorted(s.subject for s in first * 2)


def test_columns_with_the_same_labels_stay_apart(read, saved):
    run = saved("promptfoo.json")
    for row in run["results"]["results"]:
        row["provider"] = {"id": "echo"}
    scores = read("promptfoo", run).scores
    assert (len(scores), {score.source["column"] for score in scores}) == (70, set("0123"))


def test_json_lines(read, saved):
    lines = "\n".join(map(json.dumps, saved("promptfoo.json")["results"]["results"]))
    imported = read("promptfoo", lines.encode())
    assert (len(imported.scores), imported.of("france", **ECHO)["tone"]) == (70, 0.75)
