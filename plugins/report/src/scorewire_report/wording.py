"""The plain sentences. Each rests on an interval, so that it claims no more than the numbers do."""

from bisect import bisect_right
from collections.abc import Callable

from scorewire.cli import counted
from scorewire_report.data import ENOUGH_ITEMS, Data

FIGURE_NAMES = {
    "agreement": "agreement",
    "kappa": "kappa",
    "weighted_kappa": "weighted kappa",
    "concordance": "concordance",
    "precision": "precision",
    "recall": "recall",
    "true_negative_rate": "true-negative rate",
    "f1": "F1",
    "pearson": "Pearson's r",
    "spearman": "Spearman's rho",
    "kendall": "Kendall's tau-b",
    "mae": "mean absolute error",
    "rmse": "root mean square error",
    "peoples_mean": "people's mean",
    "judges_mean": "the judge's mean",
    "bias": "bias, judge less people",
    "corrected_mean": "corrected mean",
}
_STRENGTHS = ("weak", "moderate", "good", "very good")
_STRENGTH_BOUNDS = (0.4, 0.6, 0.8)
_LONGEST_NAME = 40


def number(value: float) -> str:
    """For a figure in the score's own units, which may be of any size."""
    value = 0 if abs(value) < 1e-12 else value  # a rounding error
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


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value)


def points(value: float) -> str:
    """A difference between two shares."""
    return f"{value * 100:+z.1f}"


def between(interval: list[float] | None, show: Callable[[float], str] = decimal) -> str:
    return " to ".join(map(show, interval)) if interval else ""


def with_interval(
    value: float, interval: list[float] | None, show: Callable[[float], str] = decimal
) -> str:
    return f"{show(value)} ({between(interval, show)})" if interval else show(value)


def short(name: str, longest: int = _LONGEST_NAME) -> str:
    """Long names often differ only at the end, so the middle goes."""
    tail = longest // 3
    return name if len(name) <= longest else f"{name[: longest - tail - 1]}…{name[-tail:]}"


def judge_name(judge: Data) -> str:
    return " ".join(map(short, filter(None, (judge["evaluator"], judge["version"]))))


def rater_name(actor: str) -> str:
    """A bare number would read as a rating."""
    return f"rater {short(actor)}" if actor.isdigit() else short(actor)


def qualifier(score: Data) -> str:
    """What tells a score from others of its name, if there are any."""
    parts = [score["data_type"]] if score["other_types"] else []
    return ", ".join(parts + ([scale_name(score["bounds"])] if score["other_bounds"] else []))


def scale_name(bounds: list[float | None] | None) -> str:
    low, high = (None if end is None else f"{end:g}" for end in bounds or (None, None))
    if low and high:
        return f"{low} to {high}"
    return f"from {low}" if low else f"up to {high}" if high else "no stated scale"


def title(score: Data) -> str:
    return f"{score['name']} ({qualifier(score)})" if qualifier(score) else str(score["name"])


def about_score(score: Data) -> str:
    people, judges = score["people"], score["judges"]
    if score["scale"] == "text":
        total = people["ratings"] + sum(judge["ratings"] for judge in judges)
        return f"Text is counted, not compared: {counted(total, 'score')}."
    if not judges:
        about = _about_people(people)
        return f"{about[0].upper()}{about[1:]}."
    return str(([judge for judge in judges if judge["pairs"]] or judges)[-1]["summary"])


def alpha_level(people: Data) -> str:
    return "nominal" if people["alpha"]["interval"] is None else "interval"


def shown_alpha(people: Data, level: str | None = None) -> float | None:
    """None where too few items are shared for the bare figure to mean anything."""
    alpha: float | None = people["alpha"][level or alpha_level(people)]
    return alpha if people["shared_items"] >= ENOUGH_ITEMS else None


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


def strength(interval: list[float]) -> str:
    """Of kappa or alpha. It names both ends of the interval."""
    low, high = interval
    if low <= 0:
        return "worse than chance" if high < 0 else "could be chance"
    ends = (_STRENGTHS[bisect_right(_STRENGTH_BOUNDS, end)] for end in interval)
    return " to ".join(dict.fromkeys(ends))


def peoples_verdict(people: Data) -> str:
    if people["shared_items"] < ENOUGH_ITEMS:
        return "too few shared"
    interval = people["intervals"].get(alpha_level(people))
    return strength(interval) if interval else "undefined"


def about_judge(judge: Data, people: Data) -> Data:
    level = "nominal" if judge["headline"] == "kappa" else "interval"
    verdict, summary = _verdict(judge, people, level)
    return {
        "alpha_level": level,
        "verdict": verdict,
        "summary": summary,
        "direction": _direction(judge),
        "correction": _correction(judge),
    }


def _verdict(judge: Data, people: Data, level: str) -> tuple[str, str]:
    name, items, figure = judge_name(judge), judge["paired_items"], judge["headline"]
    if judge["scale"] == "text":
        return "not compared", "Text is counted, not compared."
    if not people["ratings"]:
        return "no people", (
            f"No person has rated this, so nothing shows whether {name} is right. "
            "Draw items to rate with scorewire sample."
        )
    if not items:
        return "no pairs", f"People and {name} scored different items, so they cannot be compared."
    if judge["sampling"] == "untypical":
        return "no fair sample", (
            f"What people rated ({counted(items, 'item')}) is not typical of the "
            f"{judge['items']:,} that {name} judged, so it cannot show whether it is right. "
            "Draw items to rate with scorewire sample."
        )
    if items < ENOUGH_ITEMS:
        return "too few pairs", (
            f"There are too few pairs to tell whether {name} agrees with people: "
            f"they share {counted(items, 'item')}, and it takes at least {ENOUGH_ITEMS}."
        )
    label, interval = FIGURE_NAMES[figure], judge["intervals"].get(figure)
    if not interval:
        why = judge["undefined"].get(figure, "the values are too large")
        return "undefined", f"For {name}, {label} is undefined on {items:,} items: {why}."

    verdict = strength(interval)
    claim = {
        "worse than chance": "agrees with people less than chance would",
        "could be chance": "is not shown to agree with people beyond chance",
    }.get(verdict, f"shows {verdict} agreement with people")
    summary = f"On {items:,} items, {name} {claim}: {label} is "
    summary += with_interval(judge[figure], interval)
    if (alpha := shown_alpha(people, level)) is not None:
        summary += f", while people reach an alpha of {decimal(alpha)} among themselves"
    return verdict, summary + "."


def _direction(judge: Data) -> str | None:
    """Which way the judge errs."""
    interval = judge["intervals"].get("bias")
    if not interval or judge["paired_items"] < ENOUGH_ITEMS or judge["sampling"] == "untypical":
        return None
    its, theirs, leans = judge["judges_mean"], judge["peoples_mean"], interval[0] * interval[1] > 0
    if judge["scale"] == "yes or no":
        means = f"the judge says yes to {percent(its)} and people to {percent(theirs)}"
        error = f"it says yes too {'often' if judge['bias'] > 0 else 'seldom'}"
    else:
        means = f"the judge's mean is {number(its)} and people's {number(theirs)}"
        error = (
            f"it scores {number(abs(judge['bias']))} too {'high' if judge['bias'] > 0 else 'low'}"
        )
    return f"On the same items {means}: {error if leans else 'the gap could be chance'}."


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
    condition = {
        "typical": "This holds only if the rated items are a random sample, "
        "which thumbs from users are not.",
        "drawn": "The rated items were drawn to stand for all.",
        "chosen by the judge": "This holds if only a judge's values chose the rated items.",
    }[judge["sampling"]]
    return (
        f"{start}; from the {rated:,} that people rated, {truth} {show(judge['corrected_mean'])}"
        f"{reach}. {condition}"
    )


def about_versions(comparison: Data) -> Data:
    old, new = (short(comparison[which] or "the one with no version") for which in ("old", "new"))
    name, items = f"{short(comparison['evaluator'])} {new}", comparison["items"]
    label, interval = FIGURE_NAMES[comparison["measure"]], comparison["intervals"].get("change")
    if not comparison["fair_sample"]:
        verdict = "no fair sample"
        summary = f"{name} cannot be compared with {old} on ratings that are no fair sample."
    elif items < ENOUGH_ITEMS:
        verdict = "too few pairs"
        summary = f"There are too few pairs to compare {name} with {old}: "
        summary += f"people rated {counted(items, 'item')} that both judged."
    elif not interval:
        verdict, summary = "undefined", f"For {name} or {old}, {label} is undefined."
    else:
        if interval[0] > 0:
            verdict, claim = "closer", f"is closer to people than {old}, beyond chance"
        elif interval[1] < 0:
            verdict, claim = "further", f"is further from people than {old}, beyond chance"
        else:
            verdict, claim = "no clear change", f"is not shown to be closer or further than {old}"
        summary = (
            f"On the {items:,} rated items that both judged, {name} {claim}: {label} goes "
            f"from {decimal(comparison['before'])} to {decimal(comparison['after'])}, "
            f"a change of {with_interval(comparison['change'], interval)}."
        )
    return {"verdict": verdict, "summary": summary}


def about_drift(drift: Data, *, shares: bool) -> str:
    show = percent if shares else number
    if drift["before"] is None or drift["after"] is None:
        return str(drift["verdict"])
    before, after = show(drift["before"]), show(drift["after"])
    return f"{drift['verdict']}, from {before} to {after} since {drift['since']}"


def who(comparison: Data) -> str:
    return judge_name(comparison) or "people"


def level(comparison: Data, side: str) -> str:
    show = percent if comparison["data_type"] == "BOOLEAN" else number
    return "-" if comparison[side] is None else show(comparison[side])


def change(comparison: Data) -> str:
    if comparison["difference"] is None:
        return "-"
    show, unit = (points, " points") if comparison["data_type"] == "BOOLEAN" else (signed, "")
    reach = f" ({between(comparison['interval'], show)})" if comparison["interval"] else ""
    return f"{show(comparison['difference'])}{unit}{reach}"


def about_change(comparison: Data, baseline: str, candidate: str) -> str:
    names = {"baseline": short(baseline), "candidate": short(candidate)}
    by = {
        "judge": f"By the judge {who(comparison)}",
        "corrected": f"By {who(comparison)}, corrected by people's ratings",
        "people": "By people",
    }[comparison["basis"]]
    if lacking := [name for side, name in names.items() if comparison[side] is None]:
        what = "ratings" if comparison["basis"] == "people" else "score"
        return f"{by}, {lacking[0]} has no {what} to compare."
    verdict = comparison["verdict"]
    claim = "shows no clear change from" if verdict == "no clear change" else f"is {verdict} than"
    on = counted(comparison["paired"], "example")
    if not comparison["paired"]:
        on = f"{comparison['only_candidate']:,} against {comparison['only_baseline']:,}, unpaired"
    summary = (
        f"{by}, {names['candidate']} {claim} {names['baseline']}: {level(comparison, 'candidate')} "
        f"against {level(comparison, 'baseline')}, a difference of {change(comparison)}, on {on}."
    )
    if comparison["sampling"] == "untypical":
        return f"{summary} What people rated is no fair sample; draw one with scorewire sample."
    if comparison["basis"] == "judge":
        return f"{summary} A judge may favour one side, and people have not rated enough to tell."
    if comparison["sampling"] and not comparison["interval"]:
        return f"{summary} People have not rated enough of the drawn items to weigh them."
    return summary
