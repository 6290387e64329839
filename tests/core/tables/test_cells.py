"""Gaps, ids, times and lists as other programs write them."""

import json
from typing import Annotated, Literal

import pandas as pd
import pytest
from pydantic import BaseModel, Field

from scorewire import Explains, Feedback, Scored

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


class Style(BaseModel):
    clarity: Annotated[int, Field(le=5)]
    polite: bool | None


class Audit(Feedback):
    rating: int | float | None = None
    why: Annotated[str | None, Explains("rating")] = None
    region: Literal["EU", "NA"] | None = None
    problems: Annotated[set[Literal["wrong", "slow"]] | None, Scored()] = None
    style: Annotated[Style | None, Scored()] = None
    note: str | None = None


def table(**columns):
    length = max(len(cells) for cells in columns.values())
    usual = {"actor": [f"p{n}" for n in range(length)], "session_id": "s1", "rating": 1}
    return pd.DataFrame(usual | columns).to_csv(index=False)


@pytest.fixture
def audit(import_file):
    def audit(file, *options):
        imported = import_file(file, *options, kind=("tests.support.survey", "audit"))
        imported.named = {s["name"].removeprefix("audit."): s["value"] for s in imported.scores}
        return imported

    return audit


@pytest.mark.parametrize("gap", ["NA", "NaN", "#N/A", "<NA>", "NULL"])
def test_a_gap_is_empty_where_it_can_mean_nothing_else(import_file, gap):
    columns = ["share", "resolved", "tone", "grade", "timestamp"]
    imported = import_file(table(**{name: [gap] for name in columns}))
    assert (imported.err, imported.values) == ("", [1])
    assert "column actor" in import_file(table(actor=[gap])).err
    assert "is not a number" in import_file(table(rating=[gap])).err


def test_a_gap_stays_a_choice_or_text(audit):
    file = table(region=["NA"], note=["NA"], problems=["NA"], style=["NA"])
    kept = audit(file)
    assert kept.named == {"rating": 1, "region": "NA", "note": "NA"}
    assert "column note; if it stands for an empty cell, give --na NA" in kept.err
    assert json.loads(audit(file, "--json").out)["notes"] == [kept.err.strip()]
    dropped = audit(file, "--na", "NA")
    assert (dropped.err, dropped.named) == ("", {"rating": 1, "region": "NA"})


def test_na_names_more_gaps_in_any_column(import_file):
    file = table(share=[-99.0], reason=["-"], trace_id=["undefined"])
    assert "give --na undefined" in import_file(file).err
    imported = import_file(file, "--na=-99", "--na=-", "--na=undefined")
    assert [(s["value"], s["trace_id"]) for s in imported.scores] == [(1, None)]


@pytest.mark.parametrize("as_json", [False, True])
def test_ids_that_pandas_made_floats_are_whole_again(import_file, as_json):
    frame = pd.DataFrame({"actor": [7.0, 8.0, 9.0], "session_id": [101, 102, None], "rating": 1})
    frame["trace_id"] = [None, None, TRACE]
    imported = import_file(frame.to_json(orient="records") if as_json else frame.to_csv())
    found = [(s["metadata"]["actor"], s["session_id"]) for s in imported.scores]
    assert found == [("7", "101"), ("8", "102"), ("9", None)]
    assert "column session_id, such as 101.0 as 101" in imported.err


@pytest.mark.parametrize("ids", [["1.0", "1", "1.1"], ["v2", "2.0"]])
def test_ids_that_only_look_like_floats_stay(import_file, ids):
    imported = import_file(table(session_id=ids))
    assert ([s["session_id"] for s in imported.scores], imported.err) == (ids, "")


@pytest.mark.parametrize("rounded", ["9007199254740992.0", "1.2345678901234568e+18"])
def test_an_id_that_a_float_cannot_hold_is_refused(import_file, rounded):
    assert "rounded as a number" in import_file(table(session_id=[rounded])).err


def test_targets_follow_the_rules_of_give(import_file):
    traces = ["0" * 32, "0" * 32, f"00-{TRACE}-00f067aa0ba902b7-01"]
    file = table(actor=["ann"] * 3, trace_id=traces, session_id=["s1", "s2", ""])
    found = [(s["trace_id"], s["session_id"]) for s in import_file(file).scores]
    assert found == [(None, "s1"), (None, "s2"), (TRACE, None)]
    assert "no span is current" in import_file(table(trace_id=["0" * 32], session_id=[""])).err


def test_several_columns_make_one_key_and_others_the_source(import_file):
    file = table(actor=["ann"] * 3, turn=["a|b", "a", "a"], part=["c", "b|c", ""], App=[1, 2, ""])
    options = ["--column=key=turn", "--column=key=part", "--source=app=app", "--source=r=rating"]
    imported = import_file(file, *options)
    assert [s["metadata"].get("app") for s in imported.scores] == ["1", "2", None]
    assert (imported.err, imported.scores[0]["metadata"]["r"]) == ("", "1")
    assert "3 unchanged" in import_file(file, *options).out
    written_out = table(actor=["ann"], key=["a|"], rating=[2])
    assert "0 new, 1 edited" in import_file(written_out).out


def test_a_source_leaves_a_column_to_its_field(import_file):
    file = "actor,session_id,Rating\nann,s1,4\n"
    assert import_file(file, "--source=said=Rating").values == [4]


NAMED = "%d.%m.%Y %H:%M:%S %Z"
BERLIN, PACIFIC = "Europe/Berlin", "America/Los_Angeles"


def time_options(date_format, zone):
    options = {"--date-format": date_format, "--timezone": zone}
    return [f"{name}={value}" for name, value in options.items() if value]


@pytest.mark.parametrize(
    ("text", "date_format", "zone", "utc"),
    [
        ("2024-03-05 14:02:11 UTC", "%Y-%m-%d %H:%M:%S %Z", BERLIN, "2024-03-05T14:02:11"),
        ("05.03.2024 14:02:11 GMT", NAMED, None, "2024-03-05T14:02:11"),
        ("05.03.2024 14:02Z", "%d.%m.%Y %H:%MZ", BERLIN, "2024-03-05T14:02:00"),
        ("05.07.2024 14:02:11 PDT", NAMED, PACIFIC, "2024-07-05T21:02:11"),
        ("Fri Jul 5 14:02 PDT 2024", "%a %b %d %H:%M %Z %Y", PACIFIC, "2024-07-05T21:02:00"),
        ("2024-11-03 01:30 PDT", None, PACIFIC, "2024-11-03T08:30:00"),
        ("2024-11-03 01:30 PST", None, PACIFIC, "2024-11-03T09:30:00"),
        ("45356.58484953704", "excel", BERLIN, "2024-03-05T13:02:11"),
        ("45356", "excel", None, "2024-03-05T00:00:00"),
        ("20240305", "%Y%m%d", None, "2024-03-05T00:00:00"),
        ("2024/03/05 2:02:11 PM GMT+1", None, None, "2024-03-05T13:02:11"),
        ("2024/03/05 12:02:11 AM GMT-5:30", None, BERLIN, "2024-03-05T05:32:11"),
        ("05.03.2024 14:02:11 GMT+2", NAMED, BERLIN, "2024-03-05T12:02:11"),
        ("05.03.2024 14:02 UTC+2", "%d.%m.%Y %H:%M UTC%z", None, "2024-03-05T12:02:00"),
        ("Mar 05 2024 14:02 GMT+0100 (CET)", "%b %d %Y %H:%M", None, "2024-03-05T13:02:00"),
        ("1709647331", "unix", BERLIN, "2024-03-05T14:02:11"),
        ("1709647331.25", "unix", None, "2024-03-05T14:02:11.250000"),
        ("1709647331123", "unix-ms", None, "2024-03-05T14:02:11.123000"),
    ],
)
def test_a_time_is_read(import_file, text, date_format, zone, utc):
    imported = import_file(table(timestamp=[text]), *time_options(date_format, zone))
    assert [score["timestamp"] for score in imported.scores] == [f"{utc}+00:00"]


@pytest.mark.parametrize(
    ("text", "date_format", "zone", "message"),
    [
        ("05.07.2024 14:02:11 PDT", NAMED, BERLIN, "the zone PDT, which Europe/Berlin is not in"),
        ("05.07.2024 14:02:11 PDT", NAMED, None, "the zone PDT; name the place"),
        ("7/5/2024 2:02 PM", None, BERLIN, "--date-format"),
        ("1709647331", None, None, "if it is 2024-03-05, give --date-format unix\n"),
        ("1709647331123", "unix", None, "give --date-format unix-ms"),
        ("1709647331", "unix-ms", None, "give --date-format unix\n"),
        ("45356.5", None, None, "if it is 2024-03-05, give --date-format excel"),
        ("45356.5", "unix", "UTC", "give --date-format excel"),
        ("86400", "unix", None, "is not within 1980 to 2199 as unix"),
        ("45356.5", "excel", None, "has no time zone"),
        ("20240305", "unix", None, "such as %Y%m%d"),
        ("2024-03-05 14:02 Etc/GMT+1", None, None, "is not an ISO date"),
        ("1.70965E+12", "unix-ms", None, "rounded"),
    ],
)
def test_a_time_is_refused(import_file, text, date_format, zone, message):
    imported = import_file(table(timestamp=[text]), *time_options(date_format, zone))
    assert (message in imported.err, imported.scores) == (True, [])


@pytest.mark.parametrize(
    "cell",
    [
        '["slow", "wrong"]',
        "['slow', 'wrong']",
        "{'wrong', 'slow'}",
        "('slow', 'wrong')",
        "['slow' 'wrong']",
        "Slow, wrong",
        "slow;wrong;",
    ],
)
def test_a_set_of_choices(audit, cell):
    imported = audit(table(problems=[cell]))
    assert imported.named == {"rating": 1, "problems.slow": True, "problems.wrong": True}


def test_a_set_may_be_empty_but_holds_only_its_choices(audit):
    assert audit(table(problems=["set()"])).named["problems.slow"] is False
    assert "holds 'rude', which is not one of " in audit(table(problems=["rude"])).err


def test_a_python_list_is_the_same_as_a_json_one(import_file):
    tags = ["it's", 'a "b" ', "c"]
    import_file(table(tags=[json.dumps(tags)]))
    assert "1 unchanged" in import_file(table(tags=[repr(tags)])).out
    assert "column tags" in import_file(table(tags=["[print('x')]"])).err


@pytest.mark.parametrize(
    "columns",
    [
        {"style": ['{"clarity": "4,0", "polite": "Yes"}']},
        {"style": ["{'clarity': 4, 'polite': True}"]},
        {"style.clarity": [4.0], "Style.Polite": ["yes"]},
    ],
)
def test_a_scored_model_in_one_cell_or_in_columns(audit, columns):
    assert audit(table(**columns)).named == {"rating": 1, "style.clarity": 4, "style.polite": True}


def test_a_scored_models_columns_follow_the_rules_of_fields(audit):
    assert "column style.clarity: '9' is refused" in audit(table(**{"style.clarity": [9]})).err
    assert "column style: " in audit(table(style=['{"clarity": 9}'])).err
    assert "column style.clarity: it is empty" in audit(table(**{"style.polite": ["no"]})).err
    assert audit(table(**{"style.clarity": [2]})).named == {"rating": 1, "style.clarity": 2}


def test_a_union_of_numbers_and_an_explanation(audit):
    imported = audit(table(rating=["2,5"], why=["[1]"]))
    assert imported.named == {"rating": 2.5}
