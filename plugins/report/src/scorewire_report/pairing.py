"""Matching people's ratings with a judge's, and saying why the rest have no match."""

import polars as pl

from scorewire_report.data import Data
from scorewire_report.ratings import ABSENT

_WHY = {
    "nothing": "no trace, session or subject is named",
    "subject": "the same target was scored, but under another subject or several",
    "level": "the same trace or session was scored, but not the same span or trace of it",
}
_ALONE = {"people": "the judge did not score the item", "judge": "no person rated the item"}


def pair(people: pl.DataFrame, judge: pl.DataFrame) -> pl.DataFrame:
    """One row for each person's rating that has a match, in the order of the judge's items."""
    theirs = people.select("target", "rater", "row", "place", own_item="item", person="value")
    its = judge.select("target", "item", judge_row="row", judge_place="place", judge="value")
    pairs = theirs.join(its.drop("target"), left_on="own_item", right_on="item", coalesce=False)

    named = pl.concat(
        side.select("target", "subject").filter(pl.col("subject") != ABSENT)
        for side in (people, judge)
    )
    if not named.is_empty():
        # Where a target has one subject, leaving it out means that one, unless a rater did both.
        plain = named.unique().filter(pl.col("target").is_unique(), pl.col("target") != ABSENT)
        loose = (
            theirs.join(plain, on="target", how="semi")
            .filter(pl.struct("target", "rater").is_unique())
            .join(pairs, on="row", how="anti")
            .join(its, on="target")
        )
        pairs = pl.concat([pairs, loose.select(pairs.columns)])
    return pairs.drop("target").sort("item", "rater")


def unpaired(people: pl.DataFrame, judge: pl.DataFrame, pairs: pl.DataFrame) -> list[Data]:
    return [
        *_left_over("people", people, pairs["row"], judge),
        *_left_over("judge", judge, pairs["judge_row"], people),
    ]


def _left_over(side: str, own: pl.DataFrame, paired: pl.Series, other: pl.DataFrame) -> list[Data]:
    def is_among(column: str, others: str) -> pl.Expr:
        return (pl.col(column) != ABSENT) & pl.col(column).is_in(other[others].implode())

    # A session's code is its target's code too, where a score has no trace.
    near = (
        is_among("trace", "trace") | is_among("target", "session") | is_among("session", "target")
    )
    is_paired = pl.col("row").is_in(paired.implode())
    why = (
        pl.when(target=ABSENT, subject=ABSENT)
        .then(pl.lit("nothing"))
        # Where subjects of a target do pair, as in a run's session, the others are just unrated.
        .when(pl.col("target").is_in(own.filter(is_paired)["target"].implode()))
        .then(pl.lit("alone"))
        .when(is_among("target", "target"))
        .then(pl.lit("subject"))
        .when(near)
        .then(pl.lit("level"))
        .otherwise(pl.lit("alone"))
    )
    left = own.filter(~is_paired)
    counts = left.group_by(why=why).len().sort("len", "why", descending=True)
    return [
        {"side": side, "ratings": count, "reason": _WHY.get(kind, _ALONE[side])}
        for kind, count in counts.iter_rows()
    ]
