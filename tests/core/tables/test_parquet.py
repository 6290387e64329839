import io
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def parquet(**columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO())
    return saved.getvalue()


RATINGS = parquet(
    actor=pa.array(["ann", "bob"]).dictionary_encode(),
    session_id=[101, 102],
    timestamp=pa.array([datetime(2026, 3, 4, 10, tzinfo=UTC)] * 2, pa.timestamp("ns", "UTC")),
    marks=[{"stars": 4}, {"stars": 2}],
    share=pa.array([0.1, float("nan")], pa.float32()),
    cost=[Decimal("1.250"), None],
    image=[b"\xff", b"\xfe"],
)


@pytest.mark.parametrize("option", ["--column=rating=marks.stars", "--jq=.rating = .marks.stars"])
def test_parquet_gives_the_same_scores_as_csv(import_file, option):
    as_csv = (
        "actor,session_id,timestamp,rating,share,cost\n"
        "ann,101,2026-03-04T10:00Z,4,0.1,1.25\nbob,102,2026-03-04T10:00Z,2,,\n"
    )
    imported = import_file(RATINGS, option)
    assert imported.values == [4, 0.1, 1.25, 2]
    assert imported.scores == import_file(as_csv, workspace="csv.db").scores


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RATINGS[:-20], "this Parquet file is damaged"),
        (lambda: parquet(session_id=[b"\xff"], actor=["a"], rating=[1]), "it is binary"),
        (lambda: parquet(rating=pa.nulls(10_000_001)), "may have 10,000,000 rows"),
        (lambda: parquet(tags=[[0] * 100_001]), "100,000 values a row"),
        (lambda: parquet(reason=["", "x" * 8_000_001]), "row 2 is too long"),
    ],
)
def test_what_is_damaged_or_past_a_limit_is_named(import_file, make, message):
    imported = import_file(make())
    assert (message in imported.err, imported.status, imported.scores) == (True, 1, [])


def test_without_the_extra_it_says_what_to_install(import_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "pip install 'scorewire[parquet]'" in import_file(RATINGS).err
