"""Ids and values in the forms that real code has in hand."""

from datetime import datetime
from types import SimpleNamespace
from typing import Any, Literal
from uuid import UUID, uuid5

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, create_model

from scorewire import InvalidValue, Score, Verdict, open_workspace, score_values, scores
from scorewire.mapping.score import STORED
from scorewire.mapping.stored import stored_value
from scorewire.toolkit.sinks import latest_by_id
from tests.support.samples import SPAN, TRACE, a_score

NAMESPACE = UUID("69722402-b499-5666-bdb4-19e55976bd06")
ZEROS = "0" * 32
PLACEHOLDERS = [ZEROS, 0, UUID(int=0), f"00-{ZEROS}-{'0' * 16}-00", "undefined", "null", "None"]


class Check(BaseModel):
    ok: bool = True


def a_verdict(**fields):
    return Verdict(value=Check(), evaluator="judge", version="1", **fields)


def judged(**arguments):
    [score] = scores(a_verdict(), **arguments)
    return score


def given(**target):
    with open_workspace(":memory:") as workspace:
        return workspace.give_sync(Check(), actor="ann", **target).event


def built(**target):
    return a_score(**{"trace_id": None} | target)


def target_of(thing):
    return thing.trace_id, thing.span_id, thing.session_id


def test_a_keys_id_never_changes():
    score = judged(key='é"', trace_id=TRACE, span_id=SPAN, session_id="s")
    about = f'["{TRACE}","{SPAN}",null,"é\\""]'
    assert score.id == str(uuid5(NAMESPACE, f"{about}|judge|1|check.ok"))
    assert (score.subject, score.session_id) == ('é"', "s")


def test_every_form_of_a_hex_span_id_names_the_same_score():
    forms = (SPAN, SPAN.upper(), int(SPAN, 16))
    assert len({judged(key="a", trace_id=TRACE, span_id=form).id for form in forms}) == 1


def test_other_span_ids_that_differ_in_case_are_different_spans():
    assert len({judged(key="a", trace_id=TRACE, span_id=span).id for span in ("aB", "ab")}) == 2


def test_a_key_names_a_thing_within_its_target():
    targets = [
        {},
        {"trace_id": TRACE},
        {"trace_id": TRACE, "span_id": SPAN},
        {"trace_id": "b" * 32},
        {"session_id": TRACE},
    ]
    ids = {judged(key=key, **target).id for key in ("a", "b") for target in targets}
    assert len(ids | {judged(subject="a").id, judged(trace_id=TRACE).id}) == 12


def test_a_key_and_a_subject_are_refused_together():
    with pytest.raises(InvalidValue, match="key or subject, not both"):
        judged(key="a", subject="b", trace_id=TRACE)


@pytest.mark.parametrize("make", [judged, given, built])
@pytest.mark.parametrize(
    ("target", "expected"),
    [
        *(
            ({"trace_id": trace, "span_id": span, "session_id": "s"}, (None, None, "s"))
            for trace, span in zip(PLACEHOLDERS, ["0" * 16, 0, SPAN, None] * 2, strict=False)
        ),
        ({"trace_id": TRACE, "span_id": "0" * 16, "session_id": "null"}, (TRACE, None, None)),
        ({"trace_id": 0xAB, "span_id": np.int64(0xC)}, ("0" * 30 + "ab", "0" * 15 + "c", None)),
        ({"trace_id": f"00-{TRACE.upper()}-{SPAN}-01"}, (TRACE, None, None)),
        ({"trace_id": UUID(TRACE)}, (str(UUID(TRACE)), None, None)),
        ({"session_id": UUID(TRACE)}, (None, None, str(UUID(TRACE)))),
        *(
            ({"trace_id": TRACE, "span_id": span}, (TRACE, read, None))
            for span, read in [
                (SPAN.upper(), SPAN),
                (UUID(TRACE), str(UUID(TRACE))),
                ("18446744073709551615", "18446744073709551615"),
                ("U3BhbjoxMg==", "U3BhbjoxMg=="),
                (UUID(int=0), None),
                ("0", None),
            ]
        ),
    ],
)
def test_every_write_reads_a_target_alike(make, target, expected):
    assert target_of(make(**target)) == expected


@pytest.mark.parametrize("make", [judged, given])
@pytest.mark.parametrize("trace_id", PLACEHOLDERS)
def test_a_placeholder_alone_is_refused_with_its_cause(make, trace_id):
    with pytest.raises(InvalidValue, match=r"there is no trace.*session_id"):
        make(trace_id=trace_id)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"session_id": "undefined"}, "there is no session"),
        ({"trace_id": -1}, r"trace_id as an int must be from 0 to 2\*\*128"),
        ({"trace_id": TRACE, "span_id": 2**64}, r"span_id as an int must be from 0 to 2\*\*64"),
        ({"trace_id": True}, "trace_id must be a string, an int or a UUID, not bool"),
        ({"trace_id": pd.NA}, "trace_id must be .* not <NA>; use None"),
        ({"session_id": float("nan")}, "session_id must be a string, not nan; use None"),
        ({"session_id": "s", "key": pd.NA}, "key must be a string, not <NA>"),
        ({"session_id": "s", "timestamp": pd.NaT}, "timestamp must be a datetime, not NaT"),
    ],
)
@pytest.mark.parametrize("make", [judged, given])
def test_what_is_no_id_is_refused(make, target, cause):
    with pytest.raises(InvalidValue, match=cause):
        make(**target)


def test_a_verdicts_own_trace_takes_the_same_forms():
    for form in (int(TRACE, 16), f"00-{TRACE}-{SPAN}-01"):
        assert scores(a_verdict(trace_id=form), trace_id=ZEROS) == [judged(trace_id=TRACE)]
    assert scores(a_verdict(trace_id=UUID(TRACE))) == [judged(trace_id=UUID(TRACE))]
    assert scores(a_verdict(trace_id=0), session_id="s") == [judged(session_id="s")]
    assert scores(a_verdict(trace_id=0), subject="x") == [judged(subject="x")]
    with pytest.raises(InvalidValue, match="no span is current"):
        scores(a_verdict(trace_id=ZEROS))


@pytest.mark.parametrize("trace_id", [ZEROS, "undefined", f"00-{TRACE}-{SPAN}-01"])
def test_a_stored_score_keeps_its_ids_as_given(trace_id):
    target = {"trace_id": trace_id, "span_id": "0" * 16, "session_id": "null"}
    text = a_score().model_copy(update=target).model_dump_json()
    score = Score.model_validate_json(text, context=STORED)
    held = create_model("Holder", score=(Score, ...))(score=score).score
    assert target_of(held) == tuple(target.values())


def test_another_librarys_score_needs_no_explanation_or_subject():
    old = a_score()
    del old.__dict__["explanation"], old.__dict__["subject"]
    assert list(latest_by_id([SimpleNamespace(**vars(old))])) == [a_score()]


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (bool, np.True_, True),
        (float, np.float32(0.5), 0.5),
        (int, np.int64(3), 3.0),
        (str, np.str_("a"), "a"),
        (Literal[1, 2], np.int8(2), "2"),
        (Literal[True, "maybe"], np.True_, "True"),
    ],
)
def test_numpys_values_give_plain_ones(annotation, value, expected):
    [(config, scored)] = score_values(create_model("M", x=(annotation, ...)), {"x": value})
    assert (scored, type(scored)) == (expected, type(expected))
    if config.data_type != "CATEGORICAL":
        assert type(a_score(value=value, data_type=config.data_type).value) is type(expected)


@pytest.mark.parametrize("annotation", [bool, float, str, Literal["a"]])
@pytest.mark.parametrize("value", [pd.NA, pd.NaT, np.float32("nan"), np.array([1, 2])])
def test_what_has_no_plain_value_is_refused_by_field(annotation, value):
    with pytest.raises(InvalidValue, match=r"^x must be"):
        score_values(create_model("M", x=(annotation, ...)), {"x": value})


def test_unscored_fields_are_stored_plain_or_refused_by_field():
    class Row(BaseModel):
        extra: Any = None
        seen: datetime | None = None

    row = Row(extra={"a": [np.True_, np.float32(0.5)]})
    assert stored_value(row) == {"extra": {"a": [True, 0.5]}, "seen": None}
    for field, value in (("extra", [pd.NA]), ("seen", pd.NaT)):
        with pytest.raises(InvalidValue, match=f"^{field} cannot be stored"):
            stored_value(Row(**{field: value}))


async def test_an_applications_event_takes_them_too():
    async with open_workspace(":memory:") as workspace:
        envelope = await workspace.append("seen", [np.True_, np.float32("nan")])
        assert envelope.event.data == [True, None]
        with pytest.raises(InvalidValue, match="holds NaT"):
            await workspace.append("seen", {"at": pd.NaT})
