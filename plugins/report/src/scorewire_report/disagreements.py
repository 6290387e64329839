"""The items on which a judge and people differ most."""

import polars as pl

from scorewire_report.agreement import Scale, gap
from scorewire_report.intervals import finite
from scorewire_report.links import TraceLinks
from scorewire_report.ratings import ABSENT, Ratings, Series
from scorewire_report.result import Data

_ITEMS = 10
_PEOPLE = 4


def disagreements(
    ratings: Ratings,
    people: Series,
    judge: Series,
    pairs: pl.DataFrame,
    scale: Scale,
    links: TraceLinks,
) -> list[Data]:
    """By the mean gap. Of equal ones, those with more ratings come first, and then the newest."""
    if scale == "text":
        return []
    pairs = pairs.with_columns(gap=gap("judge", scale))
    worst = (
        pairs.group_by("item")
        .agg(pl.col("gap").mean(), pl.col("judge", "judge_row").first(), ratings=pl.len())
        .filter(pl.col("gap") > 0)
        .sort("gap", "ratings", "judge_row", descending=True)
        .head(_ITEMS)
    )
    pairs = pairs.join(worst, on="item", how="semi").sort("gap", "row", descending=True)
    comments = ratings.comments(people, pairs["own_item"]) | ratings.comments(judge, worst["item"])

    def opinion(value: float, row: int, item: int, rater: int) -> Data:
        return {
            "value": ratings.label(judge.data_type, value),
            "explanation": ratings.text(row).explanation or comments.get((item, rater)),
        }

    def describe(item: Data) -> Data:
        rated = pairs.filter(item=pl.lit(item["item"], pl.UInt64)).head(_PEOPLE).to_dicts()
        its, theirs = ratings.text(item["judge_row"]), ratings.text(rated[0]["row"])
        ids = {
            name: getattr(its, name) or getattr(theirs, name)
            for name in ("trace_id", "span_id", "session_id", "subject")
        }
        return {
            **ids,
            "url": links.to(ids),
            "gap": finite(item["gap"]),
            "ratings": item["ratings"],
            "judge": opinion(item["judge"], item["judge_row"], item["item"], ABSENT),
            "people": [
                {"actor": ratings.text(one["row"]).actor}
                | opinion(one["person"], one["row"], one["own_item"], one["rater"])
                for one in rated
            ],
        }

    return [describe(item) for item in worst.to_dicts()]
