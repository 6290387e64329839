"""From a selection of scores to the report's data."""

import json
from collections.abc import Sequence
from functools import partial
from typing import IO

import polars as pl

from scorewire_report import agreement, pairing, wording
from scorewire_report.data import NO_BOUNDS, NUMBERS, Data, Scale
from scorewire_report.disagreements import Disagreements
from scorewire_report.intervals import MAX_UNRATED_SHARE, Estimate, as_data
from scorewire_report.items import Items
from scorewire_report.labels import Draw, Labels, labels_of, study_of
from scorewire_report.panel import among_people
from scorewire_report.ratings import Series
from scorewire_report.selection import Scored, Selection, latest, newest
from scorewire_report.shapes import Shapes
from scorewire_report.trends import Trends, first_times

_HEADLINES: dict[Scale, str] = {"whole numbers": "weighted_kappa", "numbers": "concordance"}


class Analysis:
    def __init__(
        self,
        selection: Selection,
        items: Items,
        draws: Sequence[Draw],
        *,
        chosen_by_judge: bool,
        disagreements: IO[str] | None,
    ) -> None:
        """Every disagreement is written to `disagreements`, as a line of JSON."""
        self._selection, self._items, self._file = selection, items, disagreements
        self._labels = partial(labels_of, selection, draws=draws, chosen_by_judge=chosen_by_judge)
        self._times = first_times(selection.frame)

    def scores(self) -> list[Data]:
        scores = self._selection.scores()
        return [self._score(score) | names_of(score, scores) for score in scores]

    def _score(self, score: Scored) -> Data:
        ratings, people = self._selection.ratings, latest(score.people)
        everyones = self._labels(score)
        judges = {series: everyones[series] for series in score.judges}
        tables = [people, *(labels.judged for labels in judges.values())]
        scale = score.scale(*(table["value"] for table in tables))
        shapes = Shapes(tables, scale, partial(ratings.label, score.data_type))
        category = shapes.commonest
        trends = Trends(self._times, pl.concat(table["item"] for table in tables), category)

        def side(table: pl.DataFrame, with_repeats: pl.DataFrame) -> Data:
            trend = trends.of(table, score.ends(*tables))
            return shapes.of(table) | trend | {"repeated": len(with_repeats) - len(table)}

        # All judges get one measure, and only paired values choose it.
        paired = [one.pairs[side] for one in judges.values() for side in ("person", "judge")]
        headline = _HEADLINES.get(score.scale(*paired), "kappa")
        found: Data = {
            "name": score.name,
            "data_type": score.data_type,
            "summary": None,
            "scale": scale,
            "period": trends.period,
            "trend_category": None if category is None else ratings.label("CATEGORICAL", category),
            "people": {
                "raters": people["rater"].n_unique(),
                **side(people, score.people),
                **among_people(people, score.scale(people["value"]), ratings.actors),
            },
            "judges": [],
            "comparisons": [],
        }
        previous: dict[tuple[str, str], tuple[str | None, Labels]] = {}
        for series, labels in judges.items():
            assert series.judge
            evaluator, version = series.judge
            judge = {
                "evaluator": evaluator,
                "version": version,
                "name": series.name,
                "newest": series in newest(judges),
                "headline": headline,
                **side(labels.judged, score.judges[series]),
                **self._against_people(score, people, series, labels, shapes),
            }
            found["judges"].append(judge | wording.about_judge(judge, found["people"]))
            if scale != "text" and (earlier := previous.get((evaluator, series.name))):
                versions = {"evaluator": evaluator, "old": earlier[0], "new": version}
                versions |= {"measure": headline, **_between(score, earlier[1], labels)}
                found["comparisons"].append(versions | wording.about_versions(versions))
            previous[evaluator, series.name] = version, labels
        return found | {"summary": wording.about_score(found)}

    def _against_people(
        self, score: Scored, people: pl.DataFrame, series: Series, labels: Labels, shapes: Shapes
    ) -> Data:
        pairs, judged = labels.pairs, labels.judged
        values = (pairs["person"], pairs["judge"]) if len(pairs) else (judged["value"],)
        scale = score.scale(*values)
        ends = score.ends(people, *([judged] if series.name == score.name else []))
        confusion = shapes.confusion(pairs, scale)
        differing = Disagreements(
            self._selection, self._items, score.name, series, labels.all_pairs
        )
        if self._file and series.judge:
            for one in differing.listed():
                line = {"name": score.name, **series.judge._asdict(), **one}
                print(json.dumps(line), file=self._file)
        unpaired = pairing.unpaired(people, judged, labels.all_pairs)
        if len(labels.left_out):
            reason = "they are outside the drawn sample, and not typical of all items"
            unpaired.append({"side": "people", "ratings": len(labels.left_out), "reason": reason})
        return {
            "scale": scale,
            "pairs": len(pairs),
            "paired_items": pairs["item"].n_unique(),
            "sampling": labels.sampling,
            "weighted": bool(labels.selectors),
            **_figures(labels, scale, ends, bounded=None not in score.bounds),
            "confusion": confusion,
            "scatter": shapes.scatter(pairs) if scale in NUMBERS and not confusion else [],
            **differing.widest(),
            "unpaired": unpaired,
        }


def names_of(score: Scored, scores: Sequence[Scored]) -> Data:
    """What tells a score from others of its name."""
    namesakes = [other for other in scores if other.name == score.name and other is not score]
    types = [other.data_type for other in namesakes if other.data_type != score.data_type]
    scales = [other.bounds for other in namesakes if other.data_type == score.data_type]
    return {
        "bounds": None if score.bounds == NO_BOUNDS else list(score.bounds),
        "other_types": list(dict.fromkeys(types)),
        "other_bounds": [None if bounds == NO_BOUNDS else list(bounds) for bounds in scales],
    }


def _figures(labels: Labels, scale: Scale, ends: tuple[float, float], *, bounded: bool) -> Data:
    if labels.pairs.is_empty() or scale == "text":
        return agreement.figures_as_data({})
    study = study_of([labels], scale != "categories")
    found = agreement.against_people(study, scale)
    if scale in NUMBERS:
        found |= agreement.rank_correlations(study)
    if scale != "categories":
        found["corrected_mean"] = agreement.corrected_mean(study, ends, bounded=bounded)
    withheld = {}
    if labels.sampling == "untypical":
        withheld = dict.fromkeys(agreement.NEED_A_FAIR_SAMPLE, "the rated items are no fair sample")
    elif len(study.strata) < (1 - MAX_UNRATED_SHARE) * len(labels.judged):
        withheld = {"corrected_mean": "many items were not there to be drawn; draw again"}
    withheld = {name: why for name, why in withheld.items() if name in found}
    data = agreement.figures_as_data(found | dict.fromkeys(withheld, Estimate()))
    return data | {"undefined": data["undefined"] | withheld}


def _between(score: Scored, old: Labels, new: Labels) -> Data:
    study = study_of([old, new], score.data_type != "CATEGORICAL")
    is_fair = "untypical" not in (old.sampling, new.sampling)
    found = dict.fromkeys(("before", "after", "change"), Estimate())
    if is_fair and len(study.rated):
        values = study.people, *(judged[study.rated] for judged in study.judged)
        found = agreement.between_versions(study, score.scale(*map(pl.Series, values)))
    counts = {"items": len(set(study.rated)), "pairs": len(study.rated)}
    return {**counts, "fair_sample": is_fair, **as_data(found)}
