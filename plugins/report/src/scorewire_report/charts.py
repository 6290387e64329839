"""Matplotlib's charts as inline SVG in the page's colours. No text of people's goes into them."""

import io
import re
from collections.abc import Callable, Sequence
from datetime import date

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from scorewire_report.data import JUDGE_COLOURS, Data
from scorewire_report.measures import Values

# Matplotlib takes no CSS variable for a colour, so it draws in stand-ins that are then replaced.
_STAND_INS = {
    name: f"#abcd{number:02x}"
    for number, name in enumerate(("muted", "line", "people", *JUDGE_COLOURS))
}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "scorewire",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _STAND_INS["muted"],
    "grid.color": _STAND_INS["line"],
    **{f"axes.spines.{side}": False for side in ("top", "right", "bottom", "left")},
    **{f"{axis}tick.color": _STAND_INS["muted"] for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_LARGEST = 1e100
_FEW_ITEMS = 5


def trend(
    lines: Sequence[tuple[str, list[Data]]], figure: str, scale: list[float], *, shares: bool
) -> str:
    """Each line is a colour and its periods. The axis takes in `scale`, lest noise look large."""
    starts = sorted({period["start"] for _, periods in lines for period in periods})
    days = {start: date.fromisoformat(start).toordinal() for start in starts}
    step = min(np.diff(list(days.values())))

    def draw(axes: Axes) -> None:
        bars = axes.inset_axes((0, -0.3, 1, 0.2), sharex=axes)
        for place, (colour, periods) in enumerate(lines):
            x = np.array([days[period["start"]] for period in periods])
            y = _drawable([period[figure] for period in periods])
            counts = np.array([period["items"] for period in periods])
            # A period of a few items is a ring off the line, so that one rating is no crash.
            firm, stand_in = counts >= _FEW_ITEMS, _STAND_INS[colour]
            ends = [period["interval"] or [None, None] for period in periods]
            low, high = (_drawable([both[end] for both in ends])[firm] for end in (0, 1))
            axes.fill_between(x[firm], low, high, color=stand_in, alpha=0.13, linewidth=0)
            look: Data = {"color": stand_in, "markersize": 2.5, "clip_on": False}
            axes.plot(x[firm], y[firm], "o--" if colour == "people" else "o-", lw=1.4, **look)
            axes.plot(x[~firm], y[~firm], "o", fillstyle="none", mew=0.6, alpha=0.7, **look)
            width = 0.8 * step / len(lines)
            left = x + (place - len(lines) / 2) * width
            # One outline for all the bars, which keeps the page small.
            edges, heights = (
                np.ravel([left, left + width], "F"),
                np.ravel([counts, 0 * counts], "F"),
            )
            bars.stairs(heights[:-1], edges, fill=True, color=stand_in, alpha=0.55)
        first, last = days[starts[0]], days[starts[-1]]
        axes.set_xlim(first - step / 2, last + step / 2)
        ticks = _spaced(days, (last - first) / 4.5)
        bars.set_xticks([days[start] for start in ticks], _dates(ticks, step))
        axes.tick_params(labelbottom=False)
        most = max(period["items"] for _, periods in lines for period in periods)
        bars.set(ylim=(0, most))
        bars.set_yticks([0, most], ["", f"{most:,}"], fontsize=7)
        for part in (axes, bars):
            part.xaxis.grid(visible=False)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.update_datalim([(first, value) for value in _drawable(scale)], updatex=False)
        axes.autoscale_view(scalex=False)
        if shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return _svg(draw, height=2.3, below=0.75)


def _spaced(days: dict[str, int], gap: float) -> list[str]:
    starts: list[str] = []
    for start, day in days.items():
        if not starts or day - days[starts[-1]] >= gap:
            starts.append(start)
    return starts


def _dates(starts: list[str], step: int) -> list[str]:
    """Each tick names its day, month or year, and the year wherever that changes."""
    labels, year = [], None
    for day in map(date.fromisoformat, starts):
        name = "" if step >= 365 else f"{day:%b}" if step >= 28 else f"{day.day} {day:%b}"
        labels.append(name if day.year == year else f"{name} {day.year}".strip())
        year = day.year
    return labels


def scatter(points: list[Data], colour: str) -> str:
    people, judge = (_drawable([point[side] for point in points]) for side in ("people", "judge"))
    pairs = np.array([point["pairs"] for point in points])
    # A few sizes, because the SVG repeats a marker's whole outline for each distinct one.
    sizes = 3 + 2 * np.round(4 * np.sqrt((pairs - 1) / max(pairs.max() - 1, 1)))

    def draw(axes: Axes) -> None:
        ends = [min(people.min(), judge.min()), max(people.max(), judge.max())]
        axes.plot(ends, ends, "--", color=_STAND_INS["muted"], linewidth=0.8)
        for size in np.unique(sizes):
            [dots] = axes.plot(people[sizes == size], judge[sizes == size], "o", markersize=size)
            dots.set(color=_STAND_INS[colour], alpha=0.6, markeredgewidth=0)
        axes.set(xlabel="People", ylabel="Judge")
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])

    return _svg(draw, height=3)


def _drawable(values: Sequence[float | None]) -> Values:
    return np.array(values, dtype=np.float64).clip(-_LARGEST, _LARGEST)


def _svg(draw: Callable[[Axes], None], height: float, below: float = 0.42) -> str:
    file = io.StringIO()
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.4, height))
        draw(figure.add_axes((0.13, below / height, 0.84, 1 - (below + 0.1) / height)))
        figure.savefig(file, format="svg", transparent=True)
    svg = file.getvalue()
    svg = svg[svg.index("<svg") :]
    # What only a file of its own needs, the ids that would repeat, and a font that few have.
    unwanted = r'<metadata>.*?</metadata>|<style.*?</style>| xmlns\S*"|(?<=<g) id="\w+"'
    svg = re.sub(rf"{unwanted}|font-family: [^;\"]*;?", "", svg, flags=re.DOTALL)
    for name, stand_in in _STAND_INS.items():
        svg = svg.replace(stand_in, f"var(--{name})")
    return " ".join(svg.split())
