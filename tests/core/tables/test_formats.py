"""Each format's own ways to go wrong, and the limits."""

import gzip
import io
import json
import subprocess
import sys
import tracemalloc
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest

from tests.support.processes import environment

HEADER = ["actor", "session_id", "rating", "reason"]
ANN = {"actor": "ann", "session_id": "s1", "rating": 4}
BOB = {"actor": "bob", "session_id": "s2", "rating": 2}


def refused(imported):
    assert (imported.status, imported.scores) == (1, [])
    return imported.err


def delimited(*rows, delimiter="\t"):
    return "".join(delimiter.join(row) + "\n" for row in [HEADER, *rows])


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def with_sheet_xml(book, old, *new):
    """The workbook as another program would have written it."""
    with (
        zipfile.ZipFile(io.BytesIO(book)) as source,
        zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        for name in source.namelist():
            pieces = [source.read(name)]
            if name.endswith("sheet1.xml"):
                before, after = pieces[0].split(old)
                pieces = [before, *new, after]
            with copy.open(name, "w") as part:
                part.writelines(pieces)
    return saved.getvalue()


RATINGS = [HEADER, ["ann", "s1", 4], ["bob", "s2", 2]]


def test_a_quote_that_is_text_is_read_with_the_option_that_the_message_names(import_file):
    file = delimited(["ann", "s1", "4", '"Blue Moon" is the wrong song'])
    assert "--quoting none" in refused(import_file(file))
    assert import_file(file, "--quoting", "none").values == [4, '"Blue Moon" is the wrong song']


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("between", [[], [["bob", "s2", "2", "fine"]]])
def test_quotes_that_swallow_rows_are_ambiguous(import_file, delimiter, between):
    rows = [["ann", "s1", "4", '"so so'], *between, ["cy", "s3", "5", 'a nail of 2"']]
    file = delimited(*rows, delimiter=delimiter)
    assert f"lines 2 to {len(rows) + 1} may be several rows" in refused(import_file(file))
    apart = import_file(file, "--quoting", "none", workspace="none.db")
    assert apart.values == [value for row in rows for value in (int(row[2]), row[3])]
    assert len(import_file(file, "--quoting", "csv").values) == 2


def test_swallowed_rows_that_lack_their_last_cells_are_ambiguous_too(import_file):
    file = 'actor\tsession_id\treason\trating\tshare\nann\ts1\t"so\t1\nbob\ts2\t2"\t5\n'
    assert "--quoting" in refused(import_file(file))


@pytest.mark.parametrize(
    ("delimiter", "text"),
    [(",", "Well\nyes, no, maybe, so"), ("\t", "if x:\n\t\t\treturn\nend"), ("\t", "a\tb\nc")],
)
def test_prose_and_code_in_a_quoted_cell_are_no_rows(import_file, delimiter, text):
    file = delimited(["ann", "s1", "4", f'"{text}"'], delimiter=delimiter)
    assert import_file(file).values == [4, text]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ANN, BOB], indent=2),
        "\ufeff\r\n" + json.dumps([ANN, {}, BOB], indent="\t").replace("\n", "\r\n"),
        json.dumps(ANN, indent=2) + "\n" + json.dumps(BOB, indent=2),
        json.dumps([ANN | {"log": ['}]"\\' * 200_000, {}]}, BOB]),
    ],
    ids=["indented", "from Windows", "from jq", "brackets in a long text"],
)
def test_json_objects_over_several_lines(import_file, text):
    imported = import_file(text)
    assert (imported.status, imported.values) == (0, [4, 2])


def test_an_array_on_one_line_may_be_longer_than_a_row(import_file):
    items = [ANN | {"session_id": f"s{n}", "log": "x" * 900_000} for n in range(10)]
    assert import_file(json.dumps(items)).values == [4] * 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([ANN, BOB | {"rating": "x"}]), "item 2, column rating"),
        (json.dumps([ANN, BOB])[:-1], "breaks off at item 3"),
        (json.dumps([ANN, BOB])[:-9], "breaks off at item 2"),
        (f"```json\n{json.dumps(ANN)}\n```", "other text before its JSON"),
        (json.dumps([ANN, 5, BOB]), "item 2 is not a JSON object"),
        (json.dumps([ANN, [BOB]]), "item 2 is not a JSON object"),
        (json.dumps([ANN | {"log": "x" * 8_000_000}]), "item 1 is too long"),
        (json.dumps(ANN)[:-1] + ', "tags": ' + "[" * 300 + "]" * 300 + "}", "line 1: it is nested"),
        (json.dumps(ANN | {"tags": [{"\ud800": 1}]}), "line 1: it has a key with half"),
        (json.dumps(ANN | {"tags": "[" * 300 + "]" * 300}), "more than 100 levels"),
        (json.dumps(ANN | {"share": float("inf")}), "is not a number"),
        (delimited([""] * 100_002), "line 2: a row may have 100,000 cells"),
        (delimited(['"' + "x" * 900_000 + '\n"'] * 9), "the row on line 2 is too long"),
    ],
    ids=lambda value: value[-25:],
)
def test_what_is_broken_or_past_a_limit_is_named(import_file, text, message):
    assert message in refused(import_file(text))


@pytest.mark.parametrize(
    ("log", "status"), [([{}] * 1_950_000, 1), (["a, [b]" * 100] * 12_900, 0)], ids=["many", "long"]
)
def test_a_long_json_line_takes_a_few_times_its_size(import_file, log, status):
    line = json.dumps(ANN | {"log": log}).encode()
    tracemalloc.start()
    imported = import_file(line)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (imported.status, "100,000 values" in imported.err) == (status, bool(status))
    assert peak < 5 * len(line)


def test_nested_values_are_named_by_their_path(import_file):
    item = {"by": [{"id": 7}], "data": {"chat": "c1", "a.b": 4}, "id": 1}
    paths = ["actor=by.0.id", "session_id=data.chat", "rating=data.a.b"]
    imported = import_file(json.dumps([item]), *(f"--column={path}" for path in paths))
    [score] = imported.scores
    assert (score["metadata"]["actor"], score["session_id"], score["value"]) == ("7", "c1", 4)
    assert imported.err == "Ignored columns: id\n"


@pytest.mark.parametrize("option", ["--column=reason=coment", "--source=app=coment"])
def test_a_header_that_no_json_object_has_is_refused(import_file, option):
    file = json.dumps(BOB) + "\n" + json.dumps(ANN | {"comment": "fine"})
    assert import_file(file, "--column=reason=comment").values == [2, 4, "fine"]
    misspelt = import_file(file, option)
    assert "no column coment (it has: actor, session_id, rating, comment)" in misspelt.err
    assert (misspelt.status, misspelt.values) == (1, [2, 4, "fine"])


def test_a_bare_nan_is_null_in_any_field(import_file):
    gaps = dict.fromkeys(["reason", "share", "tone", "trace_id", "key", "tags"], float("nan"))
    imported = import_file(json.dumps(ANN | gaps))
    assert (imported.err, imported.values) == ("", [4])


def test_a_workbook_gives_the_same_scores_as_csv(import_file):
    rows = [
        ["Ratings for March"],
        [],
        [*HEADER, "resolved", "share", "timestamp"],
        [" ann ", 101, 4, "Good,\nbut long", True, 1.234, datetime(2026, 3, 4, 11)],
        [],
        ["bob", "007", 2, 5, False, 0, date(2026, 3, 5)],
    ]
    as_csv = (
        "actor,session_id,rating,reason,resolved,share,timestamp\n"
        'ann,101,4,"Good,\nbut long",yes,1.234,2026-03-04T10:00Z\nbob,007,2,5,no,0,2026-03-05\n'
    )
    zone = ("--timezone", "Europe/Berlin")
    imported = import_file(workbook(March=rows), *zone)
    assert (imported.err, len(imported.scores)) == ("", 8)
    assert imported.scores == import_file(as_csv, *zone, workspace="csv.db").scores
    assert "row 4, column timestamp" in import_file(workbook(March=rows)).err
    assert "row 6" not in import_file(workbook(March=rows)).err


def test_a_workbook_from_pandas(import_file):
    pd.DataFrame([ANN | {"share": 0.5}, BOB]).to_excel(saved := io.BytesIO())
    assert import_file(saved.getvalue()).values == [4, 0.5, 2]


def test_the_sheet_is_found_or_asked_for(import_file):
    book = workbook(Notes=[["Rating"], ["from 1 to 5"]], May=RATINGS[:2], June=RATINGS)
    assert "the sheets May, June have such columns" in refused(import_file(book))
    assert "one of Notes, May, June" in refused(import_file(book, "--sheet", "July"))
    assert "leave out --sheet" in refused(import_file(delimited(), "--sheet", "May"))
    assert import_file(book, "--sheet", "May").values == [4]
    found = import_file(workbook(Notes=[["Rating"]], June=RATINGS))
    assert (found.values, "only the sheet 'June'" in found.err) == ([4, 2], True)


def test_a_formula_gives_its_result_and_is_refused_without_one(import_file):
    book = workbook(May=[[*HEADER, "share"], ["ann", "s1", 4], ["bob", "s2", 2, None, "=1/2"]])
    assert "row 3, column share: it is a formula with no result" in refused(import_file(book))
    assert import_file(with_sheet_xml(book, b"</f><v", b"</f><v>0.5</v><x")).values == [4, 2, 0.5]


def test_rows_past_a_sheets_declared_size_are_read(import_file):
    book = with_sheet_xml(workbook(May=RATINGS), b'ref="A1:D3"', b'ref="A1:D2"')
    assert import_file(book).values == [4, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ([b"<row/>" * 200_000] * 210, "may unpack to 250 MB"),
        ([b"<row>", b"<c/>" * 2_500_000, b"</row>"], "is too long"),
        ([b'<row r="999999999"/>'], "may have 1,048,576 rows"),
        ([b"<row"], "the file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_workbook_that_is_damaged_or_past_a_limit(import_file, change, message):
    book = with_sheet_xml(workbook(May=RATINGS), b"</sheetData>", *change, b"</sheetData>")
    assert message in refused(import_file(book))


def test_what_a_workbook_cannot_give(import_file):
    rounded = workbook(May=[HEADER, ["ann", 1234567890123450000, 4]])
    assert "rounded as a number" in refused(import_file(rounded))
    assert "is .xls or has a password" in refused(import_file(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"))


def test_a_workbook_without_the_extra_says_what_to_install(import_file, monkeypatch):
    book = workbook(May=RATINGS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "pip install 'scorewire[xlsx]'" in refused(import_file(book))


def test_a_workbook_through_a_pipe(tmp_path):
    survey = ("--types", "tests.support.survey", "--type", "survey")
    command = [sys.executable, "-m", "scorewire", "import", "-", *survey]
    book = workbook(May=RATINGS)
    done = subprocess.run(command, input=book, cwd=tmp_path, env=environment(), capture_output=True)
    assert done.stdout.startswith(b"Imported 2 feedback"), done.stderr


QUESTIONS = "Who are you?,Which chat?,How was it?,Why?\n"
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(4)) + "\n"


@pytest.mark.parametrize(
    ("labels", "lines"),
    [
        (QUESTIONS + IMPORT_IDS, "line 2 and line 3"),
        (IMPORT_IDS, "line 2"),
    ],
)
def test_a_surveys_labels_are_skipped_with_a_note(import_file, labels, lines):
    export = delimited(delimiter=",") + labels + "ann,s1,4,\n"
    imported = import_file(export * 2)  # joined end to end
    assert (imported.status, imported.values) == (0, [4])
    assert imported.err.startswith(f"Skipped {lines}: a survey's labels")


def test_a_first_row_that_spells_its_headers_is_an_answer(import_file):
    file = "actor,session_id,rating,reason,Clear\nann,s1,4,Reason,Clear\nbob,s1,2,,\n"
    assert import_file(file).values == [4, "Reason", 2]


def zipped(name):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr(name, delimited())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (zipped("ratings.tsv"), "is a zip archive"),
        (zipped("mimetype"), "OpenDocument"),
        (gzip.compress(delimited().encode()), "is compressed"),
        (b"SQLite format 3\0", "SQLite database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(import_file, file, message):
    assert message in refused(import_file(file))
