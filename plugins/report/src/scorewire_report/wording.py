"""The plain sentences. Each rests on an interval, so that it claims no more than the numbers do."""

from bisect import bisect_right
from collections.abc import Callable

from scorewire.cli import counted
from scorewire_report.result import Data

ENOUGH_ITEMS = 30
FIGURE_NAMES = {
    "agreement": "agreement",
    "kappa": "kappa",
    "weighted_kappa": "weighted kappa",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "pearson": "Pearson's r",
    "spearman": "Spearman's rho",
    "kendall": "Kendall's tau-b",
    "mae": "mean absolute error",
    "rmse": "root mean square error",
    "bias": "bias",
}
_STRENGTHS = ("weak", "moderate", "good", "very good")
_STRENGTH_BOUNDS = (0.4, 0.6, 0.8)

# For each scale, the figure that sums a judge up, and the level of people's alpha that is like it.
_HEADLINES = {"whole numbers": ("weighted_kappa", "interval"), "numbers": ("pearson", "interval")}
_USUAL_HEADLINE = ("kappa", "nominal")


def number(value: float) -> str:
    """For a figure in the score's own units, which may be of any size."""
    if 0 < abs(value) < 0.0001 or abs(value) >= 1e12:
        return f"{value:.2g}"
    return (
        f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{4 if 0 < abs(value) < 0.01 else 2}f}"
    )


def decimal(value: float) -> str:
    return f"{value:z.2f}"


def percent(value: float) -> str:
    """Never 0% or 100% for what is not."""
    if 0 < value < 0.001 or 0.999 < value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:z.1%}" if 0 < abs(value) < 0.01 or 0.99 < value < 1 else f"{value:z.0%}"


def _points(value: float) -> str:
    return f"{value * 100:z.1f}"


def between(interval: list[float] | None, show: Callable[[float], str] = decimal) -> str:
    return " to ".join(map(show, interval)) if interval else ""


def with_interval(
    value: float, interval: list[float] | None, show: Callable[[float], str] = decimal
) -> str:
    return f"{show(value)} ({between(interval, show)})" if interval else show(value)


def judge_name(judge: Data) -> str:
    return " ".join(filter(None, (judge["evaluator"], judge["version"])))


def about_score(score: Data) -> str:
    people, judges = score["people"], score["judges"]
    if score["scale"] == "text":
        total = people["ratings"] + sum(judge["ratings"] for judge in judges)
        return f"Text is counted, not compared: {counted(total, 'score')}."
    if not judges:
        return f"No judge has scored this; {_about_people(people)}."
    newest = ([judge for judge in judges if judge["pairs"]] or judges)[-1]
    return str(newest["summary"])


def alpha_level(people: Data) -> str:
    return "nominal" if people["alpha"]["interval"] is None else "interval"


def _about_people(people: Data) -> str:
    items, level = people["shared_items"], alpha_level(people)
    if not items:
        return "no item has two people's ratings to compare"
    if items < ENOUGH_ITEMS:
        return f"with {counted(items, 'item')} rated twice, it is too early to say if people agree"
    if (alpha := people["alpha"][level]) is None:
        return "people all gave the same rating"
    figure = with_interval(alpha, people["intervals"].get(level))
    return f"among themselves, people reach an alpha of {figure} on {items:,} items"


def about_judge(judge: Data, people: Data) -> Data:
    figure, level = _HEADLINES.get(judge["scale"], _USUAL_HEADLINE)
    verdict, summary = _verdict(judge, people, figure, level)
    return {
        "headline": figure,
        "alpha_level": level,
        "verdict": verdict,
        "summary": summary,
        "correction": _correction(judge),
    }


def _verdict(judge: Data, people: Data, figure: str, level: str) -> tuple[str, str]:
    name, items, label = judge_name(judge), judge["paired_items"], FIGURE_NAMES[figure]
    if judge["scale"] == "text":
        return "not compared", "Text is counted, not compared."
    if not people["ratings"]:
        return "no people", f"No person has rated this, so nothing shows whether {name} is right."
    if not items:
        return "no pairs", f"People and {name} scored different items, so they cannot be compared."
    if items < ENOUGH_ITEMS:
        return "too few pairs", (
            f"There are too few pairs to tell whether {name} agrees with people: "
            f"they share {counted(items, 'item')}, and it takes at least {ENOUGH_ITEMS}."
        )
    if judge[figure] is None:
        why = judge["undefined"][figure]
        return "undefined", f"For {name}, {label} is undefined on {items:,} items: {why}."

    interval = judge["intervals"].get(figure)
    low, high = interval or (-1, 1)
    what = "correlation" if figure == "pearson" else "agreement"
    if not interval and abs(judge[figure]) > 1e-9:
        verdict, claim = "no interval", f"the pairs of {name} vary too little to give an interval"
    elif high < 0:
        verdict, claim = "worse than chance", f"{name} agrees with people less than chance would"
    elif low <= 0:
        verdict, claim = (
            "could be chance",
            f"{name} is not shown to agree with people beyond chance",
        )
    else:
        ends = (_STRENGTHS[bisect_right(_STRENGTH_BOUNDS, end)] for end in (low, high))
        verdict = " to ".join(dict.fromkeys(ends))
        claim = f"{name} shows {verdict} {what} with people"
    summary = f"On {items:,} items, {claim}: {label} is {with_interval(judge[figure], interval)}"
    # A correlation is blind to a judge that is always too kind or too harsh.
    bias_low, bias_high = judge["intervals"].get("bias", [judge["bias"] or 0] * 2)
    if figure == "pearson" and bias_low * bias_high > 0:
        direction = "higher" if judge["bias"] > 0 else "lower"
        summary += f" and it scores {number(abs(judge['bias']))} {direction} on average"
    if people["shared_items"] >= ENOUGH_ITEMS and (alpha := people["alpha"][level]) is not None:
        summary += f", while people reach an alpha of {decimal(alpha)} among themselves"
    return verdict, summary + "."


def _correction(judge: Data) -> str | None:
    if judge["corrected_mean"] is None or judge["mean"] is None:
        return None
    items, rated = judge["items"], judge["paired_items"]
    if judge["scale"] == "yes or no":
        show, says, truth = percent, "says yes to {} of", "people would say yes to"
    else:
        show, says, truth = number, "gives a mean of {} to", "people's mean would be"
    start = f"The judge {says.format(show(judge['mean']))} {counted(items, 'item')}"
    if rated < ENOUGH_ITEMS:
        return f"{start}; people rated {rated}, which is too few to correct that."
    ends = judge["intervals"].get("corrected_mean")
    reach = f", between {show(ends[0])} and {show(ends[1])}" if ends else ""
    return (
        f"{start}; from the {rated:,} that people rated, {truth} {show(judge['corrected_mean'])}"
        f"{reach}. This holds only if the rated items are a random sample, "
        "which thumbs from users are not."
    )


def about_versions(comparison: Data) -> Data:
    old, new = (comparison[which] or "the one with no version" for which in ("old", "new"))
    name, items = f"{comparison['evaluator']} {new}", comparison["items"]
    if items < ENOUGH_ITEMS or comparison["change"] is None:
        return {
            "verdict": "too few pairs",
            "summary": f"There are too few pairs to compare {name} with {old}: "
            f"people rated {counted(items, 'item')} that both judged.",
        }
    interval = comparison["intervals"].get("change")
    low, high = interval or [comparison["change"]] * 2
    if high < 0:
        verdict, claim = "closer", f"is closer to people than {old}, beyond chance"
    elif low > 0:
        verdict, claim = "further", f"is further from people than {old}, beyond chance"
    else:
        verdict, claim = "no clear change", f"is not shown to be closer or further than {old}"
    if comparison["measure"] == "mae":
        measure, show, show_change = "the mean absolute error", number, number
    else:
        measure, show, show_change = "disagreement", percent, _points
    unit = "" if comparison["measure"] == "mae" else " points"
    reach = f" ({between(interval, show_change)})" if interval else ""
    return {
        "verdict": verdict,
        "summary": f"On the {items:,} rated items that both judged, {name} {claim}: {measure} goes "
        f"from {show(comparison['before'])} to {show(comparison['after'])}, "
        f"a change of {show_change(comparison['change'])}{unit}{reach}.",
    }
