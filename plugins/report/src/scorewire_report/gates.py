"""Why a result should fail a build. Each function yields nothing if it passes."""

from collections.abc import Iterator

from scorewire.cli import counted
from scorewire_report import wording
from scorewire_report.data import ENOUGH_ITEMS, Data, compared_scores


def short_of_kappa(report: Data, least: float) -> Iterator[str]:
    """Looks at each judge's newest version, or at all those that a filter names."""
    judged = [
        (score, judge)
        for score in compared_scores(report)
        for judge in score["judges"]
        if judge["newest"] or "version" in report["filters"]
    ]
    if not judged:
        yield "No judge has given a score that could be compared, so kappa is undefined."
    for score, judge in judged:
        name, items = judge["headline"], judge["paired_items"]
        value, interval = judge[name], judge["intervals"].get(name)
        figure = f"the {wording.FIGURE_NAMES[name]} of {wording.judge_name(judge)}"
        start, unproven = (
            f"{wording.title(score)}: {figure} is",
            f"not shown yet to reach {least:g}",
        )
        if not items:
            yield f"{start} undefined: no person rated an item that it judged."
        elif judge["sampling"] == "untypical":
            yield f"{start} {unproven}: {judge['undefined'][name]}. Draw one with scorewire sample."
        elif value is None:
            yield f"{start} undefined: {judge['undefined'][name]}."
        elif items < ENOUGH_ITEMS or not interval:
            yield f"{start} {unproven}: it takes {ENOUGH_ITEMS} rated items, and has {items}."
        elif interval[1] < least:
            yield f"{start} {wording.with_interval(value, interval)}, shown to be below {least:g}."
        elif interval[0] < least:
            shown = wording.with_interval(value, interval)
            yield f"{start} {shown}, {unproven}. More ratings would narrow the interval."


def short_of_margin(result: Data, margin: float) -> Iterator[str]:
    """Looks at each judge's newest version, and at people where a score has no judge."""
    everything = result["comparisons"]
    judged = {wording.title(one) for one in everything if one["evaluator"]}
    gated = [
        one
        for one in everything
        if (one["newest"] or "version" in result["filters"])
        and (one["evaluator"] or wording.title(one) not in judged)
    ]
    if not gated:
        yield "Nothing matches: neither side has a score that could be compared."
    for one in gated:
        start = f"{wording.title(one)}, {wording.who(one)}:"
        if lacking := [side for side in ("baseline", "candidate") if one[side] is None]:
            yield f"{start} the {lacking[0]} has no score."
        elif not one["paired"] and (one["evaluator"] or one["has_subjects"]):
            yield f"{start} nothing matches. Give each example the same key= on both sides."
        elif one["paired"] and one["only_baseline"]:
            missing = counted(one["only_baseline"], "example")
            yield f"{start} the candidate lacks {missing} that the baseline has."
        elif not one["interval"]:
            yield f"{start} these scores give no interval for the difference."
        else:
            gains = sorted(-end if one["lower_is_better"] else end for end in one["interval"])
            how = (
                "shown to be worse by more than"
                if gains[1] < -margin
                else "not shown yet to be within"
            )
            if not gains[0] > -margin:
                yield f"{start} {wording.change(one)}, {how} the margin of {margin:g}."
