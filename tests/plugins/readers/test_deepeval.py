def test_metrics_that_share_a_name_are_both_kept(read):
    imported = read("deepeval", "deepeval.json")
    assert imported.of("right") == {
        "Exact Match": 1,
        "Exact Match.passed": True,
        "Pattern Match": 1,
        "Pattern Match.passed": True,
        "Pattern Match_2": 0,
        "Pattern Match_2.passed": False,
        "success": False,
    }
    score = next(score for score in imported.scores if score.name == "Pattern Match_2")
    assert (score.session_id, score.evaluator) == ("nightly", "Pattern Match")
    assert score.explanation == "The actual output does not match the pattern."
    assert score.source.items() >= {"model": "small", "setting_version": "3"}.items()


def test_a_metric_that_raised_is_no_failure(read):
    imported = read("deepeval", "deepeval.json")
    assert {name.partition(" ")[0] for name in imported.of("broken")} == {"Pattern"}
    assert "metrics that are errors: 1." in imported.err


def test_a_run_is_the_same_in_either_file_and_another_run_replaces_nothing(read, saved):
    run = saved("deepeval.json")["testRunData"]
    read("deepeval", "deepeval.json")
    assert len(read("deepeval", run).scores) == 18
    assert len(read("deepeval", run | {"runDuration": 9}).scores) == 36


def test_conversations_and_spans(read):
    metric = {"name": "Tone", "score": "0.5", "evaluationModel": "judge-2"}
    trace = {"metricsData": [metric], "llmSpans": [{"name": "draft", "metricsData": [metric]}]}
    run = {
        "testCases": [{"name": "agent", "metricsData": [metric], "trace": trace}],
        "conversationalTestCases": [{"name": "chat", "metricsData": [metric]}],
    }
    imported = read("deepeval", run)
    assert imported.of("agent") == {"Tone": 0.5, "draft.Tone": 0.5}
    assert imported.of("chat") == {"Tone": 0.5}
    assert {score.version for score in imported.scores} == {"judge-2"}
