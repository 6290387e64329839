"""Matplotlib's charts as inline SVG in the page's colours. No text of people's goes into them."""

import io
import re
from collections.abc import Callable, Sequence
from datetime import date

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from scorewire_report.measures import Values
from scorewire_report.result import Data

JUDGE_COLOURS = tuple(f"judge-{number}" for number in range(6))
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


def trend(
    lines: Sequence[tuple[str, list[Data]]], figure: str, scale: list[float], *, shares: bool
) -> str:
    """Each line is a colour and its periods. The axis takes in `scale`, lest noise look large."""

    def draw(axes: Axes) -> None:
        for colour, periods in lines:
            axes.plot(
                np.array([date.fromisoformat(period["start"]) for period in periods]),
                _drawable([period[figure] for period in periods]),
                "o--" if colour == "people" else "o-",
                color=_STAND_INS[colour],
                linewidth=1.4,
                markersize=2.5,
                clip_on=False,
            )
        axes.margins(x=0)  # a margin could reach past the first or last year that a date has
        days = AutoDateLocator(minticks=1, maxticks=7)  # type: ignore[no-untyped-call]
        dates = ConciseDateFormatter(days)  # type: ignore[no-untyped-call]
        axes.xaxis.set(major_locator=days, major_formatter=dates)
        axes.xaxis.grid(visible=False)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.update_datalim([(0, value) for value in _drawable(scale)], updatex=False)
        if shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return _svg(draw, height=1.9)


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


def _svg(draw: Callable[[Axes], None], height: float) -> str:
    file = io.StringIO()
    with style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.4, height))
        draw(figure.add_axes((0.13, 0.42 / height, 0.84, 1 - 0.52 / height)))
        figure.savefig(file, format="svg", transparent=True)
    svg = file.getvalue()
    svg = svg[svg.index("<svg") :]
    # What only a file of its own needs, the ids that would repeat, and a font that few have.
    unwanted = r'<metadata>.*?</metadata>|<style.*?</style>| xmlns\S*"|(?<=<g) id="\w+"'
    svg = re.sub(rf"{unwanted}|font-family: [^;\"]*;?", "", svg, flags=re.DOTALL)
    for name, stand_in in _STAND_INS.items():
        svg = svg.replace(stand_in, f"var(--{name})")
    return " ".join(svg.split())
