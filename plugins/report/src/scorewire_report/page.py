"""The report as one HTML page."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from scorewire.cli import counted, harmless
from scorewire_report import charts, wording
from scorewire_report.result import Data, compared_scores

_MAX_OVERVIEW_ROWS = 600
_MAX_DETAIL_BYTES = 1_800_000
_MAX_JUDGES = len(charts.JUDGE_COLOURS)


def render(report: Data) -> str:
    compared = compared_scores(report)
    rows = [
        (number, score, judge)
        for number, score in enumerate(compared)
        for judge in score["judges"][-_MAX_JUDGES:] or [None]
    ]
    names = dict.fromkeys(wording.judge_name(judge) for *_, judge in rows if judge)
    colours = dict(zip(names, cycle(charts.JUDGE_COLOURS)))
    page = _templates().get_template("page.html")
    return page.render(
        report=report,
        compared=compared,
        texts=[score for score in report["scores"] if score["scale"] == "text"],
        rows=rows[:_MAX_OVERVIEW_ROWS],
        judges=len({wording.judge_name(j) for score in compared for j in score["judges"]}),
        colours=colours,
        axis_start=_axis_start(compared),
        sections=list(_sections(compared, colours)),
    )


def _sections(scores: list[Data], colours: dict[str, str]) -> Iterator[Markup]:
    """As many as fit the page's size."""
    room = _MAX_DETAIL_BYTES
    for number, score in enumerate(scores):
        judges = score["judges"][-_MAX_JUDGES:]
        sides = [("People", "people", score["people"])] if score["people"]["ratings"] else []
        sides += [(wording.judge_name(j), colours[wording.judge_name(j)], j) for j in judges]
        template = _templates().get_template("score.html")
        section = template.render(
            number=number,
            score=score,
            judges=judges,
            sides=sides,
            colours=colours,
            trend=_trend(score, sides),
        )
        if (room := room - len(section.encode())) < 0:
            return
        yield Markup(section)


def _trend(score: Data, sides: list[tuple[str, str, Data]]) -> Markup | None:
    if len({period["start"] for *_, side in sides for period in side["trend"]}) < 2:
        return None
    lines = [(colour, side["trend"]) for _, colour, side in sides if side["trend"]]
    figure = "share" if score["scale"] == "categories" else "mean"
    shares = score["data_type"] != "NUMERIC"
    values = [part["value"] for part in score["people"]["distribution"] if "value" in part]
    return Markup(charts.trend(lines, figure, [0, 1] if shares else values, shares=shares))


def _axis_start(scores: list[Data]) -> float:
    """The overview's axis ends at 1, and starts low enough for everything on it."""
    lowest = [0.0]
    for score in scores:
        lowest += filter(None, score["people"]["alpha"].values())
        for judge in score["judges"]:
            figure = judge["headline"]
            lowest += judge["intervals"].get(figure, [judge[figure] or 0])
    return max(math.floor(min(lowest) * 10 - 0.5) / 10, -1)


def _shown(value: object) -> object:
    """Control characters and marks that reverse text are spelt out; line breaks are kept."""
    is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
    return "\n".join(map(harmless, str(value).splitlines())) if is_plain_text else value


def _label(value: bool | float | str | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e12 else f"{value:.4g}"
    return "(others)" if value is None else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("scorewire_report"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "label": _label, "thousands": "{:,}".format}
    templates.globals |= {"wording": wording, "scatter": lambda *of: Markup(charts.scatter(*of))}
    return templates
