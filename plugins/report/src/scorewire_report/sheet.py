"""Drawing judged items for people to rate, as a sheet that `scorewire import` reads back."""

import csv
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from scorewire import InvalidValue
from scorewire_report.ids import IDS, SHEET_SESSION, id_cell, text_cell
from scorewire_report.items import Items
from scorewire_report.labels import Draw, labels_of
from scorewire_report.measures import Codes
from scorewire_report.ratings import ABSENT, Series
from scorewire_report.selection import Scored, Selection, newest
from scorewire_report.strata import draw, strata_of

MAX_COUNT = 20_000
"""A draw is recorded as one event, which has a limit of its own."""

_ID_HEADERS = ("trace_id", "span_id", "session_id", "key")


def drawn(
    selection: Selection, draws: Sequence[Draw], count: int, *, paired: bool, seed: int | None
) -> tuple[Series, list[int]]:
    """The judge whose items were drawn, and their places."""
    score, series = _judge(selection)
    labels = labels_of(selection, score, draws, chosen_by_judge=False)[series]
    judged = labels.judged.filter(pl.col("item") > ABSENT)
    # Ratings that are no fair sample do not count, and to skip their items would skew the draw.
    counted = labels.pairs.clear() if labels.sampling == "untypical" else labels.pairs
    had = np.flatnonzero(judged["item"].is_in(counted["item"].implode()).to_numpy())
    if judged.is_empty():
        raise InvalidValue(f"no score of {series.name} names a trace, a session or a subject")
    if len(had) == len(judged):
        raise InvalidValue(f"people have rated every judged item of {series.name} already")
    random = np.random.default_rng(seed)
    if paired:
        chosen = _whole_examples(judged["subject"].to_numpy(), had, count, random)
    else:
        strata = strata_of(judged["value"].to_numpy(), ordered=score.data_type != "CATEGORICAL")
        chosen = draw(strata, had, count, random)
    return series, judged["place"].gather(chosen).to_list()


def rows(
    selection: Selection, items: Items, series: Series, places: list[int], columns: Sequence[str]
) -> list[dict[str, str]]:
    kind, _, field = series.name.partition(".")
    field = field or kind
    fields = [s.name.partition(".")[2] for s in selection.tables if s.name.startswith(f"{kind}.")]
    # Import would read these as the rating, or as who gave it and when.
    taken = {_plain(header) for header in (*_ID_HEADERS, "actor", "timestamp", field, *fields)}
    headers = {name: f"item_{name}" if _plain(name) in taken else name for name in columns}
    found = []
    for place in places:
        item = items.describe([place])
        ids = {
            head: (item[name] or "").strip() for head, name in zip(_ID_HEADERS, IDS, strict=True)
        }
        if not (ids["trace_id"] or ids["session_id"]):
            ids["session_id"] = SHEET_SESSION
        cells = {header: item["item"].get(name, "") for name, header in headers.items()}
        found.append(ids | {field: ""} | cells)
    return found


def write(path: str | os.PathLike[str], rows: Sequence[dict[str, str]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(text_cell, rows[0]))
    for row in rows:
        writer.writerow((id_cell if h in _ID_HEADERS else text_cell)(c) for h, c in row.items())
    # Excel reads UTF-8 as such only after a BOM, which ASCII can do without.
    data = text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
    try:
        with Path(path).open("xb") as file:
            file.write(data)
    except FileExistsError:
        raise InvalidValue(
            f"{os.fspath(path)} exists, and may hold ratings; give another name, or delete it"
        ) from None


def _judge(selection: Selection) -> tuple[Scored, Series]:
    """Of the judges' newest versions on the scale that was used last, the one with most items."""
    scores = [score for score in selection.scores() if score.judges and score.data_type != "TEXT"]
    if not scores:
        raise InvalidValue(
            f"no judge has given {selection.filters['name']} a number, a category, or yes or no, "
            "so there is nothing to draw from; check the name and the filters"
        )
    score = max(scores, key=lambda one: max(table["row"][-1] for table in one.judges.values()))
    return score, max(newest(score.judges), key=lambda series: len(score.judges[series]))


def _whole_examples(subjects: Codes, had: Codes, count: int, random: np.random.Generator) -> Codes:
    """Subjects at random, each with all its outputs, as far as `count` allows."""
    known, codes, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    is_open = (sizes > 1)[codes] & (subjects != ABSENT)
    is_open[had] = False
    order = random.permutation(np.unique(codes[is_open]))
    fitting = order[np.cumsum(np.bincount(codes[is_open], minlength=len(known))[order]) <= count]
    if not len(fitting):
        raise InvalidValue(
            f"no subject has from 2 to {count:,} outputs to rate; "
            "judge each example's outputs with one key=, or raise the count"
        )
    return random.permutation(np.flatnonzero(is_open & np.isin(codes, fitting)))


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header).casefold()
