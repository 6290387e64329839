"""A report or a comparison as one HTML page."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import cycle

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from scorewire.cli import counted, harmless
from scorewire_report import wording
from scorewire_report.data import ENOUGH_ITEMS, JUDGE_COLOURS, Data, compared_scores

_MAX_OVERVIEW_ROWS = 600
_MAX_DETAIL_BYTES = 1_800_000
_MANY_SCORES = 12

_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")
_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RIGHT_TO_LEFT_RUN = re.compile(f"({_RIGHT_TO_LEFT}(?:[^A-Za-z]*{_RIGHT_TO_LEFT})?)")


def report_page(report: Data) -> str:
    compared = compared_scores(report)
    if worst_first := len(compared) > _MANY_SCORES:
        compared.sort(key=_agreement)
    rows = [
        (number, score, judge)
        for number, score in enumerate(compared)
        for judge in score["judges"][-len(JUDGE_COLOURS) :] or [None]
    ]
    colours = dict(zip(dict.fromkeys(_judge(one) for *_, one in rows if one), cycle(JUDGE_COLOURS)))
    sections = (_section(number, score, colours) for number, score in enumerate(compared))
    return _render(
        "report.html",
        result=report,
        compared=compared,
        worst_first=worst_first,
        texts=[score for score in report["scores"] if score["scale"] == "text"],
        rows=rows[:_MAX_OVERVIEW_ROWS],
        judges=len({_judge(one) for score in compared for one in score["judges"]}),
        colours=colours,
        axis_start=_axis_start(compared),
        sections=list(_fitting(sections)),
    )


def comparison_page(result: Data) -> str:
    scores: dict[str, list[Data]] = {}
    for one in result["comparisons"]:
        scores.setdefault(wording.title(one), []).append(one)
    groups = list(scores.values())
    if worst_first := len(groups) > _MANY_SCORES:
        order = ("worse", "no data", "no clear change", "better")
        groups.sort(key=lambda group: min(order.index(one["verdict"]) for one in group))
    judges = dict.fromkeys(_judge(one) for one in result["comparisons"] if one["evaluator"])
    colours = dict(zip(judges, cycle(JUDGE_COLOURS))) | {(None, None): "people"}
    sections = (
        _render("change.html", result=result, number=number, group=group, colours=colours)
        for number, group in enumerate(groups)
    )
    rows = [(number, one, _reach(group)) for number, group in enumerate(groups) for one in group]
    return _render(
        "comparison.html",
        result=result,
        compared=groups,
        worst_first=worst_first,
        rows=rows[:_MAX_OVERVIEW_ROWS],
        colours=colours,
        sections=list(_fitting(sections)),
    )


def _fitting(sections: Iterable[str]) -> Iterator[Markup]:
    """As many as fit the page's size."""
    room = _MAX_DETAIL_BYTES
    for section in sections:
        if (room := room - len(section.encode())) < 0:
            return
        yield Markup(section)


def _judge(judge: Data) -> tuple[str | None, str | None]:
    return judge["evaluator"], judge["version"]


def _section(number: int, score: Data, colours: dict[tuple[str | None, str | None], str]) -> str:
    judges = score["judges"][-len(JUDGE_COLOURS) :]
    sides = [("People", "people", score["people"])] if score["people"]["ratings"] else []
    sides += [(wording.judge_name(judge), colours[_judge(judge)], judge) for judge in judges]
    return _render(
        "score.html",
        number=number,
        score=score,
        judges=judges,
        sides=sides,
        colours=colours,
        trend=_trend(score, sides),
    )


def _trend(score: Data, sides: list[tuple[str, str, Data]]) -> Markup | None:
    if len({period["start"] for *_, side in sides for period in side["trend"]}) < 2:
        return None
    from scorewire_report import charts  # Matplotlib is slow to import

    lines = [(colour, side["trend"]) for _, colour, side in sides if side["trend"]]
    figure = "share" if score["scale"] == "categories" else "mean"
    shares = score["data_type"] != "NUMERIC"
    values = [part["value"] for part in score["people"]["distribution"] if "value" in part]
    return Markup(charts.trend(lines, figure, [0, 1] if shares else values, shares=shares))


def _scatter(points: list[Data], colour: str) -> Markup:
    from scorewire_report import charts

    return Markup(charts.scatter(points, colour))


def _agreement(score: Data) -> float:
    """Of the weakest judge's newest version, or else of people. What is unknown comes last."""
    people = score["people"]
    figures = [judge[judge["headline"]] for judge in score["judges"] if judge["newest"]]
    figures = figures or [wording.shown_alpha(people)]
    return float(min((figure for figure in figures if figure is not None), default=math.inf))


def _axis_start(scores: list[Data]) -> float:
    """The overview's axis ends at 1, and starts low enough for everything on it."""
    lowest = [0.0]
    for score in scores:
        people = score["people"]
        lowest += filter(None, people["alpha"].values())
        if not score["judges"]:
            lowest += people["intervals"].get(wording.alpha_level(people), [])
        for judge in score["judges"]:
            figure = judge["headline"]
            lowest += judge["intervals"].get(figure, [judge[figure] or 0])
    return max(math.floor(min(lowest) * 10 - 0.5) / 10, -1)


def _reach(group: list[Data]) -> float:
    """Half the width of a score's axis, which has no change in its middle."""
    ends = (end for one in group for end in one["interval"] or [one["difference"] or 0])
    return float(max(map(abs, ends)) * 1.1 or 1)


def _shown(value: object) -> object:
    """Control characters are spelt out, and line breaks kept.

    Marks of direction are dropped: the page isolates people's text, and one left open would
    reverse what follows it.
    """
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return "\n".join(map(harmless, _DIRECTION_MARKS.sub("", value).splitlines()))


def _sentence(text: str) -> Markup:
    """Isolates right-to-left names, which would otherwise take the figures beside them along."""
    parts = _RIGHT_TO_LEFT_RUN.split(str(_shown(text)))
    isolated = Markup("<bdi>{}</bdi>").format
    return Markup().join(isolated(part) if n % 2 else escape(part) for n, part in enumerate(parts))


def _label(value: bool | float | str | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e12 else f"{value:.4g}"
    return "(others)" if value is None else wording.short(value)


def _render(template: str, **context: object) -> str:
    return _templates().get_template(template).render(context)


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
    templates.filters |= {
        "counted": counted,
        "label": _label,
        "sentence": _sentence,
        "short": wording.short,
        "thousands": "{:,}".format,
    }
    templates.globals |= {"wording": wording, "scatter": _scatter, "enough": ENOUGH_ITEMS}
    return templates
