"""Did my change help? One group of scores against another, example by example."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from scorewire import InvalidValue
from scorewire_report import wording
from scorewire_report.agreement import peoples_mean
from scorewire_report.analysis import names_of
from scorewire_report.data import ENOUGH_ITEMS, Data, finite
from scorewire_report.disagreements import SHOWN, comments, shortened, shortened_cells
from scorewire_report.intervals import Estimate, plain_mean, stratified_mean
from scorewire_report.items import Items
from scorewire_report.labels import Draw, Labels, labels_of, study_of
from scorewire_report.measures import Codes, Values, coded
from scorewire_report.ratings import ABSENT, Series
from scorewire_report.selection import Scored, Selection, check_spelling, latest, newest

_Ends = tuple[float, float]


class Change(NamedTuple):
    baseline: float
    candidate: float
    difference: Estimate


def paired_change(baseline: Values, candidate: Values, ends: _Ends) -> Change:
    """From each example's mean on each side."""
    mean = plain_mean(candidate - baseline, (ends[0] - ends[1], ends[1] - ends[0]))
    return Change(baseline.mean(), candidate.mean(), mean.estimate())


def unpaired_change(baseline: Values, candidate: Values, ends: _Ends) -> Change:
    before, after = (plain_mean(side, ends) for side in (baseline, candidate))
    return Change(before.value, after.value, after.less(before).estimate())


def corrected_change(
    judged: Values, rated: Codes, baseline: Values, candidate: Values, ends: _Ends
) -> Change:
    """From people's values for the `rated` examples, by the sign of the judge's difference."""
    strata = coded(np.sign(judged))
    sample = strata[rated], np.bincount(strata)
    before, after = (stratified_mean(side, *sample, ends).value for side in (baseline, candidate))
    mean = stratified_mean(candidate - baseline, *sample, (ends[0] - ends[1], ends[1] - ends[0]))
    return Change(before, after, mean.estimate())


class Comparing:
    def __init__(
        self,
        selection: Selection,
        items: Items,
        draws: Sequence[Draw],
        column: str,
        groups: tuple[str, str],
        *,
        chosen_by_judge: bool,
    ) -> None:
        self._selection, self._items, self._draws = selection, items, draws
        self._column, self._groups, self._chosen_by_judge = column, groups, chosen_by_judge
        found = selection.frame[column].drop_nulls().unique()
        cure = "check the spelling, and that one side's verdicts did not replace the other's"
        check_spelling(f"no score has a {column.removeprefix('source.')}", groups, found, cure)
        # A person who names no subject means the one that the target has, if it has only one.
        named = selection.frame.select("target", known="subject").unique()
        self._subjects = named.filter(pl.col("known") != ABSENT).filter(
            pl.col("target").is_unique(), pl.col("target") != ABSENT
        )

    def data(self, lower_is_better: Collection[str]) -> Data:
        scores = [self._narrowed(score) for score in self._selection.scores()]
        scores = [score for score in scores if score.judges or len(score.people)]
        check_spelling("there is no score", lower_is_better, (score.name for score in scores))
        ordered = [score for score in scores if score.data_type in ("NUMERIC", "BOOLEAN")]
        return {
            "comparisons": [
                one | names_of(score, ordered)
                for score in ordered
                for one in self._comparisons(score, score.name in lower_is_better)
            ],
            "categorical": [score.name for score in scores if score.data_type == "CATEGORICAL"],
        }

    def _narrowed(self, score: Scored) -> Scored:
        is_compared = pl.col(self._column).is_in(self._groups)
        judges = {series: table.filter(is_compared) for series, table in score.judges.items()}
        return score._replace(
            people=score.people.filter(is_compared),
            judges={series: table for series, table in judges.items() if len(table)},
        )

    def _comparisons(self, score: Scored, lower_is_better: bool) -> list[Data]:
        everyones = self._labels(score)
        found, stand_in = [], None
        for series, table in score.judges.items():
            counts, change, both = self._change(self._sides(table), score.ends(table), judged=True)
            ends = score.ends(score.people, *([table] if series.name == score.name else []))
            labels = everyones.get(series)
            corrected = self._corrected(labels, table, both, ends) if labels else None
            stand_in = corrected or stand_in
            found.append(
                _comparison(score, series, counts, corrected or change, lower_is_better)
                | {
                    "basis": "corrected" if corrected else "judge",
                    "by_judge": finite(change.difference.value),
                    "rated": labels.pairs["item"].n_unique() if labels else 0,
                    "sampling": labels.sampling if labels else None,
                    "newest": series in newest(score.judges),
                    "worst": self._worst(series, table, both, lower_is_better),
                }
            )
        if len(score.people):
            series = Series(*score[:3], None)
            table = pl.concat(map(latest, score.people.partition_by(self._column)))
            counts, change, both = self._change(self._sides(table), score.ends(table), judged=False)
            # Where a judge's values chose the rated items, their plain mean would mislead.
            chosen = [
                one for one in everyones.values() if one.sampling == "untypical" or one.selectors
            ]
            if chosen:
                change = stand_in or change._replace(difference=Estimate(change.difference.value))
            found.append(
                _comparison(score, series, counts, change, lower_is_better)
                | {
                    "basis": "people",
                    "by_judge": None,
                    "rated": table["item"].n_unique(),
                    "sampling": chosen[-1].sampling if chosen else None,
                    "newest": True,
                    "worst": self._worst(series, table, both, lower_is_better),
                }
            )
        return [one | {"summary": wording.about_change(one, *self._groups)} for one in found]

    def _labels(self, score: Scored) -> dict[Series, Labels]:
        if score.people.is_empty():
            return {}
        # The other groups' items must not make the rated ones look untypical.
        narrowed = self._selection.narrowed(pl.col(self._column).is_in(self._groups))
        found = labels_of(narrowed, score, self._draws, chosen_by_judge=self._chosen_by_judge)
        return {series: found[series] for series in score.judges}

    def _sides(self, table: pl.DataFrame) -> list[pl.DataFrame]:
        """The baseline's scores and the candidate's, each with its example."""
        table = table.join(self._subjects, on="target", how="left", maintain_order="left")
        subject = pl.when(subject=ABSENT).then("known").otherwise("subject")
        table = table.with_columns(example=subject).drop("known")
        # One subject on everything, such as "answer", names a part of a trace and no example.
        if table["example"].drop_nulls().n_unique() == 1:
            table = table.with_columns(example=pl.lit(None, pl.Int32))
        return [table.filter(pl.col(self._column) == group) for group in self._groups]

    def _change(
        self, sides: list[pl.DataFrame], ends: _Ends, *, judged: bool
    ) -> tuple[Data, Change, pl.DataFrame]:
        """Counts, the change, and the examples that are paired."""
        before, after = (_by_example(side, "value") for side in sides)
        both = _matched(before, after)
        # People often rate one side of an example only, and pairing would waste those ratings.
        if len(both) < (2 if judged else max(2, min(len(before), len(after)) / 2)):
            both = both.clear()
        values = before["value"].to_numpy(), after["value"].to_numpy()
        if len(both):
            change = paired_change(both["value"].to_numpy(), both["after"].to_numpy(), ends)
        elif len(before) and len(after):
            change = unpaired_change(*values, ends)
        else:
            means = (one.mean() if len(one) else np.nan for one in values)
            change = Change(next(means), next(means), Estimate())
        counts = {
            "paired": len(both),
            "only_baseline": len(before) - len(both),
            "only_candidate": len(after) - len(both),
            "has_subjects": any(side["example"].is_not_null().any() for side in (before, after)),
        }
        return counts, change, both

    def _corrected(
        self, labels: Labels, table: pl.DataFrame, both: pl.DataFrame, ends: _Ends
    ) -> Change | None:
        """None until people have rated enough of both sides, in a fair sample."""
        if labels.sampling == "untypical":
            return None
        sides = [side.unique("item") for side in self._sides(table)]
        if sides[0]["item"].is_in(sides[1]["item"].implode()).any():
            return None  # a label of an item that both sides have could be about either
        if len(both):
            sides = [side.join(both, on="example", how="semi") for side in sides]
        rated = [side.join(labels.pairs.select("item", "person"), on="item") for side in sides]
        before, after = (_by_example(side, "person") for side in rated)
        twice = _matched(before, after)
        # Outputs that were drawn one by one are no fair sample of examples, unless nearly all were.
        enough = 0.9 * len(both) if labels.selectors else min(len(before), len(after)) / 2
        if len(both) and len(twice) >= max(enough, ENOUGH_ITEMS):
            places = np.searchsorted(both["example"].to_numpy(), twice["example"].to_numpy())
            peoples = twice["value"].to_numpy(), twice["after"].to_numpy()
            change = corrected_change(
                (both["after"] - both["value"]).to_numpy(), places, *peoples, ends
            )
        elif min(len(before), len(after)) >= ENOUGH_ITEMS:
            old, new = (peoples_mean(study_of([labels], True, s["item"]), ends) for s in sides)
            change = Change(old.value, new.value, new.less(old).estimate())
        else:
            return None
        return change if change.difference.interval else None

    def _worst(
        self, series: Series, table: pl.DataFrame, both: pl.DataFrame, lower_is_better: bool
    ) -> list[Data]:
        """The examples that fell most, with the baseline's best run and the candidate's worst."""
        sign = -1 if lower_is_better else 1
        falls = both.with_columns(fall=(pl.col("value") - pl.col("after")) * sign)
        falls = falls.filter(pl.col("fall") > 0).sort(-pl.col("fall"), "example").head(SHOWN)
        if falls.is_empty():
            return []
        outputs = []
        for side, best in zip(self._sides(table), (sign, -sign), strict=True):
            runs = side.join(falls, on="example", how="semi").sort(pl.col("value") * best, "row")
            outputs.append(self._outputs(series, runs.unique("example", keep="last")))
        return [
            {
                "subject": outputs[0][example]["subject"] or outputs[1][example]["subject"],
                "baseline": finite(before),
                "candidate": finite(after),
                "difference": finite(after - before),
                "outputs": [side[example] for side in outputs],
            }
            for example, before, after in falls.select("example", "value", "after").iter_rows()
        ]

    def _outputs(self, series: Series, runs: pl.DataFrame) -> dict[int, Data]:
        texts = self._selection.ratings.texts(runs["row"])
        same_side = pl.col(self._column) == runs[self._column][0]
        said = comments(self._selection.narrowed(same_side), series, runs["item"])
        frame, found = self._selection.frame, {}
        for run in runs.iter_rows(named=True):
            places = [run["place"]]
            if run["subject"] == ABSENT:
                named = frame.filter(target=run["target"], subject=run["example"])
                places.append(named["place"][0])
            item = self._items.describe(places)
            explanation = texts[run["row"]] or said.get((run["item"], run["rater"]))
            found[run["example"]] = item | {
                "item": shortened_cells(item["item"]),
                "explanation": shortened(explanation),
            }
        return found


def column_for(by: str, groups: tuple[str, str]) -> str:
    if groups[0] == groups[1]:
        raise InvalidValue("the baseline and the candidate are the same; name two values")
    return by if by == "session_id" else f"source.{by.removeprefix('source.')}"


def _by_example(side: pl.DataFrame, column: str) -> pl.DataFrame:
    """Repeated runs of an example count once, as their mean. So do an item's several ratings."""
    items = side.group_by("item", "example").agg(value=pl.col(column).mean())
    alone = pl.when(pl.col("example").is_null()).then("item")
    means = items.group_by("example", alone=alone).agg(pl.col("value").mean())
    # Polars sums in parallel, and a last digit that differs must not pass for a change.
    return means.with_columns(pl.col("value").round_sig_figs(12)).sort("example", "alone")


def _matched(before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
    return before.join(after.select("example", after="value"), on="example").sort("example")


def _comparison(
    score: Scored, series: Series, counts: Data, change: Change, lower_is_better: bool
) -> Data:
    low, high = change.difference.interval or (0, 0)
    rose, fell = ("worse", "better") if lower_is_better else ("better", "worse")
    verdict = rose if low > 0 else fell if high < 0 else "no clear change"
    has_both = counts["paired"] or (counts["only_baseline"] and counts["only_candidate"])
    return {
        "name": score.name,
        "data_type": score.data_type,
        "evaluator": series.judge and series.judge.evaluator,
        "version": series.judge and series.judge.version,
        "lower_is_better": lower_is_better,
        **counts,
        "baseline": finite(change.baseline),
        "candidate": finite(change.candidate),
        "difference": finite(change.difference.value),
        "interval": change.difference.interval,
        "verdict": verdict if has_both else "no data",
    }
