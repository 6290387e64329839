"""Prints figures beside their targets. A measurement that failed is NaN."""

import math
import statistics
from collections import Counter
from typing import NamedTuple

CONTENDERS = ("ours", "release", "peer", "floor")
verdicts = Counter()


class Target(NamedTuple):
    """A bound on our figure or, with `against`, on how many times better than that one it is."""

    bound: float
    against: str | None = None


def heading(title, *columns):
    columns = columns or ("Scorewire", "Release", "Peer", "Floor", "x release", "x peer")
    print()
    _line(title, columns, "Must", "Aim")


def row(label, samples, must=None, aim=None, *, more_is_better=False):
    """`samples` is by contender, or ours alone. Each of ours is compared with its neighbour."""
    samples = samples if isinstance(samples, dict) else {"ours": samples}
    figures = {name: median(values) for name, values in samples.items()}
    ours = figures["ours"]
    times = {
        name: median(
            ratios(samples["ours"], theirs) if more_is_better else ratios(theirs, samples["ours"])
        )
        for name, theirs in samples.items()
        if name in ("release", "peer")
    }

    def judged(kind, target):
        if target is None:
            return ""
        bound, against = target
        if against:
            return _verdict(kind, f"{bound:g}x {against}", times[against] - bound)
        if more_is_better:
            return _verdict(kind, f"at least {bound:g}", ours - bound)
        return _verdict(kind, f"at most {bound:g}", bound - ours)

    cells = [*map(figures.get, CONTENDERS), times.get("release"), times.get("peer")]
    _line(f"  {label}", cells, judged("must", must), judged("aim", aim))


def ratios(above, below):
    return [a / b for a, b in zip(above, below, strict=False)]


def median(values):
    """One failed run fails the figure."""
    return math.nan if any(map(math.isnan, values)) else statistics.median(values)


def growth_row(label, small, large, most_growth=None):
    must = most_growth and _verdict("must", f"{most_growth:g}x growth", most_growth - large / small)
    _line(f"  {label}", [small, large, large / small], must or "", "")


def _verdict(kind, target, margin):
    verdict = "not measured" if math.isnan(margin) else "met" if margin >= 0 else "MISSED"
    verdicts[f"{kind} {verdict}"] += 1
    return f"{target}: {verdict}"


def _line(label, cells, must, aim):
    cells = "".join(f"{_text(cell):>10}" for cell in cells)
    print(f"{label:58}{cells:60}  {must:22}  {aim}".rstrip(), flush=True)


def _text(cell):
    if cell is None or isinstance(cell, str):
        return cell or "-"
    if math.isnan(cell):
        return "failed"
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
