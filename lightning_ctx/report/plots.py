"""Charts as SVG. Titles and legends are left to the page, so no user's text enters a drawing."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_ctx.core.detections import Array
from lightning_ctx.metrics.calibration import BIN_EDGES, Reliability
from lightning_ctx.metrics.error_types import CURVES
from lightning_ctx.metrics.ranking import RECALLS
from lightning_ctx.report.wording import points

GREY, BLUE = "#7b8494", "#1f63c6"
SERIES_COLOURS = (BLUE, "#e08a00", "#0d9467", "#c8402f", "#8257c5", "#2ba9cf", "#c9589b", "#7a5b2e")
KIND_COLOURS = {
    "correct": "#4fae84",
    "localisation": "#6f9fe0",
    "duplicate": "#3b5f9c",
    "similar": "#e8836f",
    "other": "#f0bd57",
    "background": "#a387d1",
    "missed": "#c9cfd9",
}
# Each band between two curves has the colour of the kind that it forgives.
_BANDS = ("correct", "localisation", "similar", "other", "background", "missed")
CURVE_COLOURS = ("#a9d8c1", *(KIND_COLOURS[kind] for kind in _BANDS))

STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lightning-ctx",
    "font.size": 9.5,
    "axes.edgecolor": "#b8bfca",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceef2",
}


@dataclass(frozen=True)
class Key:
    name: str
    colour: str
    dashed: bool = False


@dataclass(frozen=True)
class Line:
    key: Key
    x: Sequence[float] | Array
    y: Sequence[float] | Array
    band: tuple[Array, Array] | None = None
    marked: Sequence[int] = ()  # the places of the points that get a ring


@dataclass(frozen=True)
class Chart:
    title: str
    svg: bytes
    legend: list[Key]


@matplotlib.rc_context(STYLE)
def epoch_chart(title: str, lines: list[Line]) -> Chart:
    axes = _axes("epoch", "")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    for line in lines:
        _draw(axes, line)
    return _chart(title, axes, list(dict.fromkeys(line.key for line in lines)))


@matplotlib.rc_context(STYLE)
def precision_chart(title: str, curves: Array) -> Chart:
    axes = _axes("recall", "precision")
    for curve, colour in zip(curves[::-1], CURVE_COLOURS[::-1], strict=True):
        axes.fill_between(RECALLS, curve, facecolor=colour, edgecolor="white", linewidth=0.5)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    parts = zip(CURVES, curves.mean(axis=1), CURVE_COLOURS, strict=True)
    legend = [Key(f"{name} {points(area)}", colour) for name, area, colour in parts]
    return _chart(title, axes, legend)


@matplotlib.rc_context(STYLE)
def calibration_charts(sides: Mapping[str, Reliability]) -> list[Chart]:
    """The reliability plot, and how many detections stand behind each of its points."""
    plot, histogram = (
        _axes("score", "precision times the hits' mean IoU"),
        _axes("score", "percent"),
    )
    diagonal = Line(Key("calibrated", "#b8bfca", dashed=True), [0, 1], [0, 1])
    _draw(plot, diagonal)
    legend, names = [diagonal.key], []
    for (name, side), colour in zip(sides.items(), (GREY, BLUE)[-len(sides) :], strict=True):
        score, target = side.curve()
        legend.append(Key(f"{name}: LaECE {points(side.error())}", colour))
        _draw(plot, Line(legend[-1], score[~np.isnan(score)], target[~np.isnan(score)]))
        names.append(Key(name, colour))
        shares = 100 * side.count.sum(axis=0) / max(side.count.sum(), 1)
        histogram.stairs(shares, BIN_EDGES, color=colour, linewidth=1.5)
    plot.set(xlim=(0, 1), ylim=(0, 1))
    histogram.set(xlim=(0, 1))
    return [
        _chart("Reliability, all classes together", plot, legend),
        _chart("Detections in each bin", histogram, names),
    ]


def _axes(x: str, y: str) -> Axes:
    # Fixed margins: measuring the labels for a fitted layout would double the cost of a chart.
    axes = Figure(figsize=(4.8, 3.3)).add_axes((0.13, 0.14, 0.84, 0.83))
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.grid()
    return axes


def _draw(axes: Axes, line: Line) -> None:
    style = "--" if line.key.dashed else ".-"
    axes.plot(line.x, line.y, style, color=line.key.colour, linewidth=1.5, markersize=5)
    for place in line.marked:
        axes.plot(line.x[place], line.y[place], "o", color=line.key.colour, fillstyle="none", ms=9)
    if line.band is not None:
        axes.fill_between(line.x, *line.band, color=line.key.colour, alpha=0.15, linewidth=0)


def _chart(title: str, axes: Axes, legend: list[Key]) -> Chart:
    svg = io.BytesIO()
    cast(Figure, axes.figure).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, svg.getvalue(), legend)
