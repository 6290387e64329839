"""The items on which a judge and people differ, with what each side said."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import polars as pl

from scorewire_report.data import Data, finite
from scorewire_report.items import Items
from scorewire_report.ratings import Series
from scorewire_report.selection import Selection

SHOWN = 10
_SHOWN_PEOPLE = 4
_SHOWN_CHARACTERS = 600


class Disagreements:
    """By the mean gap. Of equal ones, those with more ratings come first, and then the newest."""

    def __init__(
        self, selection: Selection, items: Items, name: str, judge: Series, pairs: pl.DataFrame
    ) -> None:
        self._selection, self._items, self._judge = selection, items, judge
        self._people = judge._replace(name=name, judge=None)
        gap = (pl.col("judge") - pl.col("person")).abs()
        if judge.data_type != "NUMERIC":
            gap = (gap > 0).cast(pl.Float64)
        self._pairs = pairs.with_columns(gap=gap).filter(pl.col("gap").is_not_nan())
        self._worst = (
            self._pairs.group_by("item")
            .agg(pl.col("gap").mean().round(12), pl.col("judge_row").first(), ratings=pl.len())
            .filter(pl.col("gap") > 0)
            .sort("gap", "ratings", "judge_row", descending=True)
        )

    def widest(self) -> Data:
        """The first few, cut to fit a page, and counts of the rest."""
        gaps = self._worst["gap"]
        shown = [
            one
            | {
                "item": shortened_cells(one["item"]),
                "judge": _shortened(one["judge"]),
                "people": [*map(_shortened, one["people"][:_SHOWN_PEOPLE])],
            }
            for one in self.listed(SHOWN)
        ]
        tied = int((gaps[SHOWN:] == gaps[SHOWN - 1]).sum()) if len(gaps) > SHOWN else 0
        return {"disagreements": shown, "differing_items": len(gaps), "tied_items": tied}

    def listed(self, count: int | None = None) -> Iterator[Data]:
        worst = self._worst[:count].select("item", mean_gap="gap").with_row_index("rank")
        if worst.is_empty():
            return
        pairs = self._pairs.join(worst, on="item")
        pairs = pairs.sort("rank", "gap", "row", descending=[False, True, True])
        ratings = self._selection.ratings
        texts = ratings.texts([*pairs["row"], *pairs["judge_row"]])
        theirs = comments(self._selection, self._people, pairs["own_item"])
        its = comments(self._selection, self._judge, pairs["item"])
        for _, rows in groupby(pairs.iter_rows(named=True), itemgetter("rank")):
            first, *_ = rated = list(rows)
            yield {
                **self._items.describe([first["judge_place"], first["place"]]),
                "gap": finite(first["mean_gap"]),
                "ratings": len(rated),
                "judge": {
                    "value": ratings.label(self._judge.data_type, first["judge"]),
                    "explanation": texts[first["judge_row"]] or its.get((first["item"], -1)),
                },
                "people": [
                    {
                        "actor": ratings.actors[one["rater"]],
                        "value": ratings.label(self._judge.data_type, one["person"]),
                        "explanation": texts[one["row"]]
                        or theirs.get((one["own_item"], one["rater"])),
                    }
                    for one in rated
                ],
            }


def comments(selection: Selection, series: Series, items: pl.Series) -> dict[tuple[int, int], str]:
    """By item and rater, the TEXT scores of the same type that may explain a score.

    `tone_reason` belongs to `tone`, and to no other field. Of several texts, each is labelled.
    """
    kind, _, own = series.name.partition(".")
    fields = {
        s: s.name.partition(".")[2] for s in selection.tables if s.name.startswith(f"{kind}.")
    }
    scored = {field for other, field in fields.items() if other.data_type != "TEXT"}

    def owner(text: str) -> str | None:
        named = (field for field in scored if _words(field) in _words(text))
        return max(sorted(named), key=len, default=None)

    texts = [s for s in fields if s.data_type == "TEXT" and s.judge == series.judge]
    texts = [s for s in texts if owner(fields[s]) == own] or [
        s for s in texts if owner(fields[s]) is None
    ]
    found: dict[tuple[int, int], dict[str, str]] = {}
    for other in sorted(texts, key=lambda other: other.name):
        rows = selection.tables[other].filter(pl.col("item").is_in(items.implode()))
        said = selection.ratings.texts(rows["row"])
        label = f"{fields[other]}: " if len(texts) > 1 else ""
        for item, rater, row in rows.select("item", "rater", "row").iter_rows():
            found.setdefault((item, rater), {})[label] = f"{label}{said[row]}"
    return {key: "\n".join(lines.values()) for key, lines in found.items()}


def shortened(text: str | None) -> str | None:
    return text[: _SHOWN_CHARACTERS - 1] + "…" if text and len(text) > _SHOWN_CHARACTERS else text


def shortened_cells(cells: dict[str, str]) -> Data:
    return {header: shortened(cell) for header, cell in cells.items()}


def _shortened(opinion: Data) -> Data:
    return opinion | {"explanation": shortened(opinion["explanation"])}


def _words(field: str) -> str:
    return f"_{field.replace('.', '_')}_"
