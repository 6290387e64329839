ANN, BOB = {"actor": "ann@example.com"}, {"actor": "bob@example.com"}


def test_every_raters_answers_are_kept_by_the_controls_name(read):
    imported = read("label-studio", "label-studio.json")
    assert imported.of("1", **ANN) == {
        "stars": 5,
        "tone": "warm",
        "flaws.slow": True,
        "flaws.wrong": False,
        "why": "Kind\nbut late",
        "edits": 0,
        "better": "left",
        "topic": "shop > refund",
    }
    assert imported.of("1", **BOB) == {
        "stars": 2,
        "tone": "curt",
        "flaws.slow": True,
        "flaws.wrong": True,
    }
    types = {score.name: score.data_type for score in imported.scores}
    assert (types["tone"], types["why"]) == ("CATEGORICAL", "TEXT")
    assert {score.session_id for score in imported.scores} == {"label-studio-1"}


def test_a_prediction_is_its_models_score(read):
    [score] = [s for s in read("label-studio", "label-studio.json").scores if s.evaluator]
    assert (score.evaluator, score.value, score.confidence) == ("judge-1", 4, 0.5)
    assert "actor" not in score.source


def test_what_was_cancelled_or_marks_a_region_is_counted(read):
    imported = read("label-studio", "label-studio.json")
    assert imported.of("2") == {"stars": 3}
    assert "skipped or cancelled: 1." in imported.err
    assert "regions, relations and rankings: 1." in imported.err


def test_a_plain_export_names_raters_by_number_and_a_later_one_edits(read, saved):
    tasks = saved("label-studio.json")
    annotation = tasks[1]["annotations"][1] | {"completed_by": 2}
    tasks = [tasks[1] | {"annotations": [annotation], "predictions": [7]}]
    assert read("label-studio", tasks).of("2", actor="2") == {"stars": 3}
    annotation["result"][0]["value"]["rating"] = 4
    annotation["updated_at"] = "2030-01-01T00:00:00Z"
    assert read("label-studio", tasks).of("2") == {"stars": 4}


def test_a_tasks_data_is_kept_only_where_it_is_asked_for(read):
    assert "no 'modl' in its data" in read("label-studio", "label-studio.json", "-osource=modl").err
    imported = read("label-studio", "label-studio.json", "-osource=model")
    assert [s.source for s in imported.scores if s.subject == "2"] == [BOB | {"model": "b"}]
