import copy
import math
import pickle
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorewire import Score
from tests.support.samples import SPAN, TRACE, a_score


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"value": True}, "must be a number"),
        ({"value": "1"}, "must be a number"),
        ({"value": math.nan}, "NaN"),
        ({"value": -math.inf}, "infinity"),
        ({"value": 10**400}, "finite"),
        ({"value": 1, "data_type": "BOOLEAN"}, "True or False"),
        ({"value": 1, "data_type": "TEXT"}, "must be a string"),
        ({"value": True, "data_type": "CATEGORICAL"}, "must be a string"),
        ({"source": {"evaluator": "x"}}, "'evaluator' is reserved"),
        ({"source": {"version": "x"}}, "'version' is reserved"),
        ({"source": {"confidence": "x"}}, "'confidence' is reserved"),
        ({"source": {"a": 1}}, "string"),
        ({"span_id": SPAN, "trace_id": None}, "needs its trace_id"),
        ({"span_id": "my span"}, "without spaces"),
        ({"span_id": SPAN + "\n"}, "control characters"),
        ({"timestamp": datetime(2026, 1, 1)}, "timezone"),
        ({"confidence": 1.5}, "less than or equal to 1"),
        ({"confidence": math.nan}, "finite"),
        ({"id": ""}, "must not be empty"),
        ({"revision": -1}, "greater than or equal to 0"),
    ],
)
def test_a_bad_score_is_refused_with_its_cause(fields, cause):
    with pytest.raises(ValueError, match=cause):
        a_score(**fields)


def test_an_int_becomes_a_float():
    assert repr(a_score(value=4).value) == "4.0"


def test_hex_ids_are_lower_cased_and_other_trace_ids_kept():
    score = a_score(trace_id=TRACE.upper(), span_id=SPAN.upper())
    assert (score.trace_id, score.span_id) == (TRACE, SPAN)
    assert a_score(trace_id="My Trace").trace_id == "My Trace"


def test_metadata_is_the_source_and_then_the_evaluator():
    score = a_score(source={"z": "1"}, evaluator="judge", version="2", confidence=0)
    expected = [("z", "1"), ("evaluator", "judge"), ("version", "2"), ("confidence", 0.0)]
    assert list(score.metadata.items()) == expected
    assert a_score().metadata == {}


def test_a_score_and_its_source_cannot_be_changed():
    given_source = {"a": "b"}
    score = a_score(source=given_source)
    given_source["a"] = "changed"
    with pytest.raises(ValueError, match="frozen"):
        score.value = 1
    with pytest.raises(TypeError):
        score.source["a"] = "c"
    assert score.source == {"a": "b"}
    assert len({score, a_score(source={"a": "b"})}) == 1


def test_lone_surrogates_are_replaced_in_every_text():
    odd, clean = "a\ud83db\udc00", "a\ufffdb\ufffd"
    parts = ("id", "name", "value", "trace_id", "session_id", "evaluator", "version")
    score = Score(**dict.fromkeys(parts, odd), data_type="TEXT", source={odd: odd})
    assert [getattr(score, part) for part in parts] == [clean] * len(parts)
    assert score.source == {clean: clean}


any_text = st.text(st.characters(exclude_categories=()), min_size=1)


@given(
    typed_value=st.one_of(
        st.tuples(st.just("NUMERIC"), st.floats(allow_nan=False, allow_infinity=False)),
        st.tuples(st.just("BOOLEAN"), st.booleans()),
        st.tuples(st.sampled_from(["TEXT", "CATEGORICAL"]), any_text | st.just("1")),
    ),
    source=st.dictionaries(st.text(max_size=5), any_text, max_size=2),
    timestamp=st.none()
    | st.datetimes(datetime(1900, 1, 1), datetime(2900, 1, 1), timezones=st.just(UTC)),
)
def test_a_score_survives_pickling_and_json(typed_value, source, timestamp):
    data_type, value = typed_value
    score = a_score(value=value, data_type=data_type, source=source, timestamp=timestamp)
    for twin in (
        pickle.loads(pickle.dumps(score)),
        Score.model_validate_json(score.model_dump_json()),
        copy.deepcopy(score),
    ):
        assert twin == score
        assert type(twin.value) is type(score.value)
