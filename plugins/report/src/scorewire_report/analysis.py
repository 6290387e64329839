"""From a workspace to the report's data."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from tempfile import TemporaryFile

import numpy as np
import polars as pl

from scorewire import ScoreDataType, Workspace
from scorewire_report import agreement, pairing, wording
from scorewire_report.agreement import NUMBERS, Scale
from scorewire_report.disagreements import disagreements
from scorewire_report.links import TraceLinks
from scorewire_report.ratings import Ratings, Series
from scorewire_report.result import Data
from scorewire_report.selection import Selection
from scorewire_report.shapes import Shapes

_SCALES: dict[ScoreDataType, Scale] = {
    "BOOLEAN": "yes or no",
    "CATEGORICAL": "categories",
    "TEXT": "text",
}


def analyse(workspace: Workspace, selection: Selection, links: TraceLinks) -> Data:
    # Whatever overflows or divides by zero is reported as undefined.
    with TemporaryFile() as spool, np.errstate(all="ignore"):
        ratings = Ratings(selection.scores(workspace), spool)
        scores = [
            _score(ratings, people, judges, links)
            for people, judges in _judges_by_score([*ratings.tables], selection)
        ]
    _note_other_types(scores)
    return {
        "workspace_id": workspace.workspace_id,
        "filters": selection.filters,
        "scores": scores,
        "unattributed": ratings.unattributed,
    }


def _judges_by_score(
    everyone: Sequence[Series], selection: Selection
) -> list[tuple[Series, list[Series]]]:
    scores: dict[Series, list[Series]] = {series: [] for series in everyone if not series.judge}
    for judge in (series for series in everyone if series.judge):
        own = judge._replace(judge=None)
        names = [name for name, partners in selection.partners.items() if judge.name in partners]
        if not names or own in scores:
            names.append(judge.name)
        for name in dict.fromkeys(names):
            scores.setdefault(own._replace(name=name), []).append(judge)
    return sorted(scores.items(), key=lambda score: (_naturally(score[0].name), score[0].data_type))


def _naturally(name: str) -> str:
    """Puts q2 before q10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _score(ratings: Ratings, people: Series, judges: list[Series], links: TraceLinks) -> Data:
    tables = {series: ratings.table(series) for series in (people, *judges)}
    theirs = tables[people]
    scale = _scale(people.data_type, *tables.values())
    shapes = Shapes([*tables.values()], scale, partial(ratings.label, people.data_type))

    def side(series: Series) -> Data:
        return shapes.of(tables[series]) | {"repeated": ratings.repeated.get(series, 0)}

    own_scale = _scale(people.data_type, theirs)
    score: Data = {
        "name": people.name,
        "data_type": people.data_type,
        "summary": None,
        "scale": scale,
        "period": shapes.period,
        "trend_category": shapes.commonest,
        "people": {
            "raters": theirs["rater"].n_unique(),
            **side(people),
            **agreement.among_people(theirs, own_scale),
        },
        "judges": [],
        "comparisons": [],
    }
    previous: dict[tuple[str, str], tuple[str | None, pl.DataFrame]] = {}
    for series in sorted(judges, key=lambda series: _began(tables[series])):
        assert series.judge
        its, (evaluator, version) = tables[series], series.judge
        scale = _scale(people.data_type, theirs, its)
        pairs = pairing.pair(theirs, its)
        confusion = shapes.confusion(pairs, scale)
        judge = {
            "evaluator": evaluator,
            "version": version,
            "name": series.name,
            "scale": scale,
            "pairs": len(pairs),
            "paired_items": pairs["item"].n_unique(),
            **side(series),
            **agreement.against_people(pairs, its["value"].to_numpy(), scale),
            "confusion": confusion,
            "scatter": shapes.scatter(pairs) if scale in NUMBERS and not confusion else [],
            "disagreements": disagreements(ratings, people, series, pairs, scale, links),
            "unpaired": pairing.unpaired(theirs, its, pairs),
        }
        score["judges"].append(judge | wording.about_judge(judge, score["people"]))
        if scale != "text" and (earlier := previous.get((evaluator, series.name))):
            comparison = {"evaluator": evaluator, "old": earlier[0], "new": version}
            comparison |= agreement.between_versions(earlier[1], pairs, score["scale"])
            score["comparisons"].append(comparison | wording.about_versions(comparison))
        previous[evaluator, series.name] = version, pairs
    return score | {"summary": wording.about_score(score)}


def _scale(data_type: ScoreDataType, *tables: pl.DataFrame) -> Scale:
    if data_type in _SCALES:
        return _SCALES[data_type]
    is_whole = all((table["value"] == table["value"].floor()).all() for table in tables)
    return "whole numbers" if is_whole else "numbers"


def _began(table: pl.DataFrame) -> tuple[float, int]:
    """Versions are free text, so the newer is the one whose first score is later."""
    first = table.select(pl.col("time").fill_nan(math.inf).min(), pl.col("row").min()).row(0)
    return first[0], first[1]


def _note_other_types(scores: list[Data]) -> None:
    types = defaultdict(list)
    for score in scores:
        types[score["name"]].append(score["data_type"])
    for score in scores:
        score["other_types"] = [kind for kind in types[score["name"]] if kind != score["data_type"]]
