from datetime import UTC, datetime

import pytest

from scorewire import first_variable, pack_metadata, score_from_row, typed_value, unpack_metadata
from tests.support.samples import SPAN, a_score


def test_text_metadata_holds_all_but_the_name_value_and_explanation():
    score = a_score(
        "a/b",
        value="1",
        data_type="TEXT",
        span_id=SPAN,
        session_id="chat-7",
        timestamp=datetime(2026, 1, 2, 3, 4, 5, 678901, tzinfo=UTC),
        evaluator="judge",
        version="1",
        confidence=1 / 3,
        source={"id": "theirs"},
        subject="reply",
    )
    metadata = pack_metadata(score)
    assert {type(text) for text in metadata.values()} == {str}
    metadata, fields = unpack_metadata(metadata)
    assert score_from_row("Acme", metadata, name=score.name, value="1", **fields) == score


@pytest.mark.parametrize("packed", [None, "", "[]", '{"id": 1}', 5])
def test_metadata_that_is_not_ours_gives_no_fields(packed):
    assert unpack_metadata({"actor": "ann", "scorewire.score": packed}) == ({}, {})
    assert unpack_metadata({"actor": "ann"}) == ({}, {})


@pytest.mark.parametrize(
    ("value", "claimed", "data_type"),
    [
        (1, None, "NUMERIC"),
        (1, "BOOLEAN", "BOOLEAN"),
        (2, "BOOLEAN", "NUMERIC"),
        (True, "NUMERIC", "BOOLEAN"),
        ("yes", "NUMERIC", "CATEGORICAL"),
        ("word " * 13, None, "TEXT"),
        ("word " * 13, "CATEGORICAL", "CATEGORICAL"),
    ],
)
def test_the_value_decides_the_data_type_where_the_claim_does_not_fit(value, claimed, data_type):
    assert typed_value(value, claimed) == {"value": value, "data_type": data_type}
    assert type(typed_value(value, claimed)["value"]) is (
        bool if data_type == "BOOLEAN" else type(value)
    )


def test_a_blank_variable_counts_as_unset(monkeypatch):
    monkeypatch.setenv("ACME_A", " ")
    monkeypatch.setenv("ACME_B", "key\n")
    assert (first_variable("ACME_A", "ACME_B"), first_variable("ACME_A", "ACME_C")) == ("key", "")
