import json

import pytest

CLEAN = (
    "actor,session_id,timestamp,rating,share,resolved,tone,reason\n"
    'ann,s1,2026-03-04T10:00:00Z,4,0.5,true,warm,"Good, but\nlong"\n'
    "bob,s2,2026-03-05T00:00:00Z,2,1.25,false,kühl,\n"
)
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = (
    CLEAN.replace(",", ";").replace("Good;", "Good,").replace("0.5", "0,5").replace("1.25", "1,25")
)
AS_JSON = [
    {
        "actor": "ann",
        "Session ID": "s1",
        "timestamp": "2026-03-04T10:00:00Z",
        "rating": 4.0,
        "share": 0.5,
    }
    | {"resolved": True, "tone": "WARM", "reason": "Good, but\nlong"},
    {"actor": "bob", "session_id": "s2", "timestamp": "2026-03-05", "rating": "2", "share": 1.25}
    | {"resolved": 0, "tone": "kühl", "reason": None},
]
VARIANTS = {
    "BOM": ["\ufeff" + CLEAN],
    "CRLF": [CLEAN.replace("\n", "\r\n")],
    "CR": [CLEAN.replace("\n", "\r")],
    "no last newline": [CLEAN.rstrip()],
    "tabs": [CLEAN.replace(",", "\t").replace("Good\t", "Good,")],
    "semicolons and decimal commas": [SEMICOLONS],
    "a sep line": ["sep=;\n" + SEMICOLONS],
    "spaces after commas": [CLEAN.replace(",", ", ").replace("Good, ", "Good,")],
    "header case": [" Actor ,Session ID,TIMESTAMP,Rating,Share,Resolved,Tone,Reason\n" + BODY],
    "category case": [CLEAN.replace("warm", " Warm ").replace("kühl", "KU\u0308HL")],
    "enum names": [CLEAN.replace("kühl", "cold")],
    "yes and no": [CLEAN.replace("true", "Yes").replace("false", "NO")],
    "TRUE and 0": [CLEAN.replace("true", "TRUE").replace("false", "0")],
    "4.0": [CLEAN.replace(",4,", ",4.0,")],
    "empty rows": [f"\n{HEADER}\n\n,,,,,,,\n{BODY} \n,,,\n"],
    "trailing delimiters": [f"{HEADER},,\n{BODY}".replace("kühl,", "kühl,,,")],
    "short row": [CLEAN.replace("kühl,", "kühl")],
    "title": ['Rating, by actor\n"Exported; March\n\n' + CLEAN],
    "repeated header": [CLEAN.replace("bob", f"{HEADER}\nbob")],
    "ISO with a space": [CLEAN.replace("T10:00:00Z", " 12:00+02:00").replace("T00:00:00Z", "")],
    "no zone": [
        CLEAN.replace("T10:00:00Z", " 11:00").replace("00:00:00Z", "1:00"),
        "--timezone",
        "Europe/Berlin",
    ],
    "day first": [
        CLEAN.replace("2026-03-04T10:00:00Z", "04/03/2026 10:00").replace(
            "2026-03-05T00:00:00Z", "5/3/2026 0:00"
        ),
        *("--date-format", "%d/%m/%Y %H:%M", "--timezone", "UTC"),
    ],
    "cp1252": [CLEAN.encode("cp1252"), "--encoding", "cp1252"],
    "UTF-16": [CLEAN.encode("utf-16"), "--encoding", "utf-16"],
    "JSON Lines": ["\ufeff" + "\r\n\r\n".join(map(json.dumps, AS_JSON))],
    "a JSON array": [json.dumps(AS_JSON)],
}


def test_a_clean_file(import_file):
    imported = import_file(CLEAN)
    assert imported.values == [4, 0.5, True, "warm", "Good, but\nlong", 2, 1.25, False, "kühl"]
    assert imported.scores[0]["timestamp"] == "2026-03-04T10:00:00+00:00"
    assert imported.out.startswith("Imported 2 feedback responses with 9 scores")


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_same_scores(import_file, variant):
    imported = import_file(*VARIANTS[variant])
    assert (imported.status, imported.err) == (0, "")
    assert imported.scores == import_file(CLEAN, workspace="clean.db").scores


def one_cell(column, text, delimiter=","):
    cells = {"actor": "ann", "session_id": "s1", "rating": "1", column: f'"{text}"'}
    return f"{delimiter.join(cells)}\n{delimiter.join(cells.values())}\n"


@pytest.mark.parametrize(
    ("file", "options", "value"),
    [
        (one_cell("share", "1.234"), [], 1.234),
        (one_cell("share", "1,234", ";"), [], 1.234),
        (one_cell("share", "0,125"), [], 0.125),
        (one_cell("share", "1,234.5"), [], 1234.5),
        (one_cell("share", "1.234,5", ";"), [], 1234.5),
        (one_cell("share", "\u22121\u202f234,5", ";"), [], -1234.5),
        (one_cell("share", "1.5E-3"), [], 0.0015),
        (one_cell("share", "1,234"), ["--decimal", "point"], 1234),
        (one_cell("share", "1,234"), ["--decimal", "comma"], 1.234),
        (one_cell("share", "１２．５"), [], 12.5),
        (one_cell("cost", ".10"), [], 0.1),
        (one_cell("grade", "a-"), [], "A-"),
        (one_cell("grade", "4.0"), [], "4"),
        (one_cell("reason", "007"), [], "007"),
        (one_cell("tags", '[""a""]'), [], 1),
    ],
)
def test_a_cell_gives_its_value(import_file, file, options, value):
    assert import_file(file, *options).values[-1] == value


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (
            one_cell("timestamp", "03/04/2026"),
            "line 2, column timestamp: '03/04/2026' is not an ISO",
        ),
        (one_cell("timestamp", "1772618400"), "--date-format"),
        (one_cell("timestamp", "2026-03-04 10:00"), "--timezone"),
        (one_cell("timestamp", "2026-02-30"), "not a date and time that exists"),
        (one_cell("share", "1,234"), "--decimal"),
        (one_cell("share", "1.234", ";"), "--decimal"),
        (one_cell("rating", "1,000", ";"), "--decimal"),
        (one_cell("rating", "NaN"), "is not a number"),
        (one_cell("share", "1e999"), "is not a number"),
        (one_cell("share", "50%"), "is not a number"),
        (one_cell("share", "4 5"), "is not a number"),
        (one_cell("rating", "4.5"), "is not a whole number"),
        (one_cell("rating", "0"), "column rating: '0' is refused: Input should be greater"),
        (one_cell("rating", ""), "the type requires it"),
        (one_cell("resolved", "maybe"), "neither yes nor no"),
        (one_cell("tone", "tepid"), "is not one of warm, kühl"),
        (one_cell("actor", ""), "--actor"),
        (one_cell("session_id", " "), "needs a target"),
        (one_cell("session_id", "1.23457E+15"), "save the column as text"),
        *(
            (one_cell(target, gap), f"column {target}: {gap!r} stands for a missing value")
            for target in ("trace_id", "span_id", "session_id")
            for gap in ("N/A", "#N/A", "#REF!", "null", "NaN", "-")
        ),
        (b"PK\x03\x04\x14\x00\x06\x00\x08\x00\x00\x00!\x00b\xee\x9dh", "workbook (.xlsx)"),
        (one_cell("span_id", "a b"), "column span_id: span_id must be an id"),
        (one_cell("reason", "語" * 400_000), "1 MB"),
        (one_cell("reason", "x" * 1_000_001), "line 2: a cell is over 1 MB"),
        (one_cell("reason", "x" * 9_000_000), "line 2 is too long"),
        (one_cell("Rating", "2"), "are both rating"),
        (CLEAN + 'cy,s3,,1,,,,"never closed\ndi,s4,,1,,,,\n', "line 5: a quote is out of place"),
        (CLEAN + "cy,s3,,1,,,,fine, really\n", "line 5: it has 9 cells, but the header has 8"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace("ü", "u").encode("utf-16-le"), "--encoding"),
        (CLEAN.replace("rating", "stars"), "no column rating (it has: actor, session_id"),
        (CLEAN.replace("actor", "who"), "--column actor=HEADER, or give --actor NAME"),
        (CLEAN.replace("session_id", "chat"), "no column trace_id or session_id"),
        (BODY, "no header was found"),
        ("\n", "the file is empty"),
        ('{"actor": "a", "session_id": "s", "rating": true}', "is not a number"),
        ('{"actor": "a", "session_id": "s", "rating": 1, "rating": 2}', "a key is repeated"),
        ('{"actor": "a", "session_id": "s", "rating": 1}\n{"actor"', "line 2: it is not one JSON"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_wrong_or_ambiguous_is_explained_and_nothing_stored(import_file, file, message):
    imported = import_file(file)
    assert message in imported.err
    assert (imported.status, imported.scores) == (1, [])


def test_a_time_that_the_clocks_repeat_is_refused(import_file):
    imported = import_file(one_cell("timestamp", "2026-10-25 02:30"), "--timezone", "Europe/Berlin")
    assert "when the clocks change" in imported.err


@pytest.mark.parametrize(
    "option",
    [
        ["--timezone", "Mars/Olympus"],
        ["--encoding", "klingon"],
        ["--date-format", "DD/MM/YYYY"],
        ["--column", "stars=rating"],
        ["--column", "rating"],
        ["--type", "surveys"],
        ["--types", "missing.py"],
    ],
)
def test_a_bad_option_is_bad_usage(import_file, option):
    imported = import_file(CLEAN, *option)
    assert (imported.status, option[0] in imported.err) == (2, True)
