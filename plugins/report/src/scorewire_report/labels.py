"""How the rated items were chosen, which decides what they can say about the other items."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from scorewire import Workspace
from scorewire_report import pairing
from scorewire_report.agreement import Study
from scorewire_report.intervals import MAX_UNRATED_SHARE
from scorewire_report.measures import Codes, Values, crossed
from scorewire_report.ratings import Series
from scorewire_report.selection import Scored, Selection, latest
from scorewire_report.strata import strata_of, untypicality

_DRAW_EVENT = "scorewire_report.sample"
Sampling = Literal["typical", "drawn", "chosen by the judge", "untypical"]


class Draw(NamedTuple):
    """What one run of `sample` drew."""

    name: str
    items: Sequence[int]
    selector: Series | None
    """The judge whose values made the strata. None for a plain random sample."""


class Labels(NamedTuple):
    """People's ratings of one judge's items."""

    judged: pl.DataFrame
    pairs: pl.DataFrame
    """Those that the figures rest on."""
    left_out: pl.DataFrame
    """Pairs outside a draw that are no fair sample."""
    sampling: Sampling
    selectors: Mapping[Series, pl.DataFrame] = {}
    """The judges whose values decided how likely an item was to be rated."""

    @property
    def all_pairs(self) -> pl.DataFrame:
        return pl.concat([self.pairs, self.left_out])


def record_draw(
    workspace: Workspace, series: Series, digests: Sequence[str], *, stratified: bool
) -> None:
    """The event holds digests and no ids, since `erase` does not reach such events."""
    data = {"name": series.name, "judge": series.judge if stratified else None, "items": digests}
    workspace.append_sync(_DRAW_EVENT, data)


def draws_in(workspace: Workspace, selection: Selection) -> list[Draw]:
    draws = []
    for envelope in workspace.read_sync(name=_DRAW_EVENT):
        data = envelope.event.model_dump()["data"]
        its = [s for s in selection.tables if s.name == data["name"] and s.judge]
        selector = next((s for s in its if s.judge == tuple(data["judge"] or ())), None)
        if selector or not data["judge"]:  # without its judge's scores, a draw cannot be weighed
            draws.append(Draw(data["name"], selection.ratings.items_of(data["items"]), selector))
    return draws


def labels_of(
    selection: Selection, score: Scored, draws: Sequence[Draw], *, chosen_by_judge: bool
) -> dict[Series, Labels]:
    """For each of the score's judges, including those that the filters leave out."""
    people, ordered = latest(score.people), score.data_type != "CATEGORICAL"
    names = {series[:3] for series in score.judges}
    everyone = {s: latest(t) for s, t in selection.tables.items() if s.judge and s[:3] in names}
    found = {}
    for series, judged in everyone.items():
        pairs = pairing.pair(people, judged)
        found[series] = Labels(judged, pairs, pairs.clear(), "typical")
    if score.data_type == "TEXT" or people.is_empty():
        return found

    # What one judge flagged is no fair sample for another, though the other's values may hide it.
    suspects = {
        series: one.judged
        for series, one in found.items()
        if _untypicality(one.judged, one.judged, one.pairs, ordered) > 1
    }
    for series in score.judges:
        labels = found[series]

        def suspicion(pairs: pl.DataFrame, own: Series = series) -> tuple[float, Series]:
            """The judge by which the pairs are least typical, and how untypical they are."""
            judges = {own: everyone[own]} | suspects
            tests = (
                (_untypicality(everyone[own], t, pairs, ordered), s) for s, t in judges.items()
            )
            return max(tests, key=lambda test: test[0])

        if labels.pairs["item"].n_unique() in (0, len(labels.judged)):
            continue
        if used := [draw for draw in draws if _is_rated(draw, series, labels)]:
            is_drawn = pl.col("item").is_in([item for draw in used for item in draw.items])
            if suspicion(others := labels.pairs.filter(~is_drawn))[0] > 1:
                labels = labels._replace(pairs=labels.pairs.filter(is_drawn), left_out=others)
            selectors = [d.selector for d in used if d.selector in selection.tables]
            tables = {one: latest(selection.tables[one]) for one in selectors if one}
            labels = labels._replace(sampling="drawn", selectors=tables)
        elif chosen_by_judge:
            selector = suspicion(labels.pairs)[1]
            labels = labels._replace(
                sampling="chosen by the judge", selectors={selector: everyone[selector]}
            )
        elif suspicion(labels.pairs)[0] > 1:
            labels = labels._replace(sampling="untypical")
        if labels.selectors and _unrated_share(study_of([labels], ordered)) > MAX_UNRATED_SHARE:
            labels = Labels(labels.judged, labels.all_pairs, labels.pairs.clear(), "untypical")
        found[series] = labels
    return found


def study_of(judges: Sequence[Labels], ordered: bool, among: pl.Series | None = None) -> Study:
    """The items that all these judges scored, or those of them that are `among` some."""
    first = judges[0]
    items, pairs = first.judged["item"].to_numpy(), first.pairs
    for other in judges[1:]:
        items = items[np.isin(items, other.judged["item"].to_numpy())]
        pairs = pairs.join(other.pairs, on="row", how="semi", maintain_order="left")
    if among is not None:
        items = items[np.isin(items, among.to_numpy())]
    pairs = pairs.filter(pl.col("item").is_in(pl.Series(items).implode()))
    selectors = {series: table for one in judges for series, table in one.selectors.items()}
    is_rated = np.isin(items, pairs["item"].to_numpy())
    if first.sampling == "untypical":  # such ratings describe the rated items, and no others
        items = items[is_rated]
    elif selectors:  # and a draw, only the items that it could have reached
        reached = np.concatenate([table["item"].to_numpy() for table in selectors.values()])
        items = items[is_rated | np.isin(items, reached)]

    judged = [_values_for(items, one.judged) for one in judges]
    strata = [
        strata_of(_values_for(items, table), ordered=series.data_type != "CATEGORICAL")
        for series, table in selectors.items()
    ] or [strata_of(values, ordered=ordered) for values in judged]
    return Study(
        judged,
        crossed(*strata) if len(items) else strata[0],
        np.searchsorted(items, pairs["item"].to_numpy()),
        pairs["person"].to_numpy(),
        reweight=bool(selectors),
    )


def _is_rated(draw: Draw, series: Series, labels: Labels) -> bool:
    """Whether people worked through the draw, rather than happening on some of its items."""
    if draw.name.partition(".")[0] != series.name.partition(".")[0]:
        return False
    rated = labels.pairs["item"].unique()
    both, drawn = (int(some.is_in(draw.items).sum()) for some in (rated, labels.judged["item"]))
    return both > 0 and both >= 0.8 * min(drawn, len(rated))


def _untypicality(
    judged: pl.DataFrame, by: pl.DataFrame, pairs: pl.DataFrame, ordered: bool
) -> float:
    """Of the rated items among those that were judged, by the values of the judge `by`."""
    if by is not judged:
        by = by.filter(pl.col("item").is_in(judged["item"].implode()))
    rated = np.flatnonzero(by["item"].is_in(pairs["item"].implode()).to_numpy())
    return untypicality(by["value"].to_numpy(), rated, ordered=ordered)


def _unrated_share(study: Study) -> float:
    return float(np.mean(~np.isin(study.strata, study.strata[study.rated])))


def _values_for(items: Codes, judged: pl.DataFrame) -> Values:
    """NaN where the judge has none."""
    known = judged["item"].to_numpy()
    places = np.searchsorted(known, items).clip(max=len(known) - 1)
    return np.where(known[places] == items, judged["value"].to_numpy()[places], np.nan)
