import io
import json
import struct
import zipfile

import pytest


def log_of(*values, **more):
    samples = [{"id": n, "scores": {"grade": {"value": v}}, **more} for n, v in enumerate(values)]
    return {"eval": {"eval_id": "e1", "task": "quiz", "model": "m"}, "samples": samples}


def zipped(parts):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, json.dumps(data))
    return saved.getvalue()


@pytest.mark.parametrize("file", ["inspect.json", "inspect.eval"])
def test_a_log_in_either_format(read, file):
    imported = read("inspect", file)
    assert imported.of("france", epoch="1", model="mockllm/model", task="capitals") == {
        "includes": 1,
        "rubric.fluent": 1,
        "rubric.whole": 0.5,
        "rubric.tone": "warm",
        "rubric.safe": True,
        "moody": 0.25,
    }
    assert "moody" not in imported.of("france", epoch="2")
    peru = {"includes": 0, "rubric.fluent": 0, "rubric.tone": "curt", "rubric.safe": False}
    assert imported.of("peru", epoch="2") == peru
    assert [s.explanation for s in imported.scores if s.evaluator == "moody"] == ["Terse"]
    assert "samples that are errors: 2." in imported.err
    assert "left unscored: 3." in imported.err


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        (["C", "P", "I", "N", "Yes", "no", "0.25", True], [1, 0.5, 0, 0, 1, 0, 0.25, 1]),
        (["A", "B", "C"], ["A", "B", "C"]),
    ],
)
def test_the_scores_under_one_name_have_one_type(read, given, stored):
    scores = read("inspect", log_of(*given)).scores
    assert [score.value for score in scores] == stored
    assert len({(score.name, score.data_type) for score in scores}) == 1


def test_a_word_among_grades_is_a_label_and_not_zero(read):
    assert read("inspect", log_of("C", "I", "unsure")).of("2") == {"grade.label": "unsure"}


def test_what_is_invalidated_or_failed_to_grade_is_no_score(read):
    invalidated = read("inspect", log_of("C", invalidation={"author": "ann"}))
    assert (invalidated.scores, "invalidated: 1." in invalidated.err) == ([], True)
    log = log_of("I")
    log["samples"][0]["scores"]["grade"]["reason"] = "grader_failed"
    assert read("inspect", log).scores == []


def test_a_log_saved_without_its_samples_says_so(read):
    log = log_of()
    log["eval"]["dataset"] = {"samples": 100}
    assert "does not hold: 100." in read("inspect", log).err


def test_a_run_that_was_cancelled_gives_what_it_has(read):
    log = log_of("C")
    log["eval"]["dataset"] = {"sample_ids": [0, 1, 2]}
    parts = {"_journal/start.json": log, "samples/0_epoch_1.json": log.pop("samples")[0]}
    imported = read("inspect", zipped(parts))
    assert (imported.of("0"), "does not hold: 2." in imported.err) == ({"grade": 1}, True)


@pytest.mark.parametrize(
    ("size", "message"),
    [(260_000_000, "may hold 250 MB"), (4_000_000_000, "unpack to 10 GB"), (5, "damaged")],
)
def test_a_zip_past_a_limit_or_with_false_sizes_is_refused(read, size, message):
    archive = bytearray(zipped(dict.fromkeys(["header.json", "a", "b"], log_of())))
    entry = -1
    while (entry := archive.find(b"PK\x01\x02", entry + 1)) > 0:
        struct.pack_into("<I", archive, entry + 24, size)
    imported = read("inspect", bytes(archive))
    assert (imported.status, message in imported.err) == (1, True)
