import pickle
from datetime import UTC, datetime
from hashlib import sha256
from uuid import UUID, uuid5

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from scorewire import Score, Verdict, scores
from tests.support.models import models_with_values
from tests.support.samples import SPAN, TRACE

NAMESPACE = UUID("69722402-b499-5666-bdb4-19e55976bd06")


class Helpfulness(BaseModel):
    rating: int = 4
    reason: str | None = None


def a_verdict(**fields):
    return Verdict(**{"value": Helpfulness(), "evaluator": "judge", "version": "1"} | fields)


def test_a_known_id():
    verdict = a_verdict(evaluator="helpfulness-decision", version="7cb26270254b", trace_id=TRACE)
    assert scores(verdict)[0].id == "0b964ce2-5e47-5f29-b0ac-e4a1c8c94664"


@pytest.mark.parametrize(
    ("own_trace", "arguments", "about"),
    [
        (TRACE, {"subject": "item-7", "session_id": "s"}, "item-7"),
        (TRACE, {"trace_id": "A" * 32}, "a" * 32),
        (TRACE, {"session_id": "s"}, TRACE),
        (None, {"session_id": "s"}, "s"),
        (None, {}, sha256(b'{"rating":4,"reason":null}').hexdigest()),
    ],
)
def test_the_id_is_about_the_first_thing_there_is(own_trace, arguments, about):
    [score] = scores(a_verdict(trace_id=own_trace), **arguments)
    assert score.id == str(uuid5(NAMESPACE, f"{about}|judge|1|helpfulness.rating"))


def test_each_score_has_the_evaluator_and_its_own_confidence():
    now = datetime.now(UTC)
    verdict = a_verdict(value=Helpfulness(reason="ok"), confidence={"rating": 0.9}, trace_id=TRACE)
    rating, reason = scores(verdict, span_id=SPAN, session_id="s", timestamp=now, type_name="h")
    assert rating.metadata == {"evaluator": "judge", "version": "1", "confidence": 0.9}
    assert reason.metadata == {"evaluator": "judge", "version": "1"}
    assert (reason.name, reason.span_id, reason.session_id) == ("h.reason", SPAN, "s")
    assert reason.timestamp == now


def test_a_lone_surrogate_is_replaced_before_hashing():
    odd, clean = (a_verdict(value=Helpfulness(reason=text)) for text in ("\ud800", "\ufffd"))
    assert scores(odd) == scores(clean)
    assert scores(odd, subject="\udfff") == scores(clean, subject="\ufffd")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"confidence": {"ratting": 0.5}}, "confidence names ratting"),
        ({"confidence": {"rating": 2}}, "less than or equal to 1"),
        ({"trace_id": "not hex"}, "32 hex digits"),
        ({"value": 4}, "value"),
        ({"value": {"rating": 4}}, "Pydantic model"),
    ],
)
def test_a_bad_verdict_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        a_verdict(**fields)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"span_id": SPAN}, "needs its trace_id"), ({"timestamp": datetime(2026, 1, 1)}, "naive")],
)
def test_scores_refuses_what_a_score_would(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        scores(a_verdict(), **arguments)


def test_a_verdict_survives_pickling_and_json():
    verdict = a_verdict(confidence={"rating": 0.5})
    assert pickle.loads(pickle.dumps(verdict)) == verdict
    assert Verdict[Helpfulness].model_validate_json(verdict.model_dump_json()) == verdict


@given(models_with_values(), st.text(min_size=1))
def test_any_verdict_gives_valid_scores_with_standard_uuids(value, subject):
    for score in scores(a_verdict(value=value), subject=subject):
        assert score == Score.model_validate(score.model_dump())
        assert score.id == str(uuid5(NAMESPACE, f"{subject}|judge|1|{score.name}"))
