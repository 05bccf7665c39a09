"""How figures are written for people: in points out of 100, as detection papers give them."""

import math

from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.summary import LOWER_IS_BETTER

UNDEFINED = "-"
SIMULATED = "Simulated data: these figures say nothing about a real detector."
UPPER_BOUND = "Upper bound: the model reads the true objects, so it cannot be used in practice."
_VERDICTS = {
    "better": "AP rose by more than noise",
    "worse": "AP fell by more than noise",
    "": "The change in AP is within noise",
}


def points(value: float | None, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return UNDEFINED
    return format(100 * value, "+z.2f" if signed else ".2f")


def score(value: float | None) -> str:
    """A detection's score, on its own scale of 0 to 1."""
    if value is None or math.isnan(value):
        return UNDEFINED
    return format(value, ".2g" if value < 0.01 else ".3f" if value < 0.99 else ".4f")


def difference(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def direction(figure: str, change: float | None) -> str:
    """Either "better" or "worse", or "" for a change too small to be written."""
    if change is None or points(abs(change)) in (UNDEFINED, points(0)):
        return ""
    return "better" if (change < 0) == (figure in LOWER_IS_BETTER) else "worse"


def significance(interval: Interval) -> str:
    """As `direction`, and "" unless the interval leaves out zero."""
    return "better" if interval.low > 0 else "worse" if interval.high < 0 else ""


def verdict(interval: Interval) -> str:
    if not interval.has_ends:
        return "Too few independent images to tell a change from noise"
    if interval.low == interval.high == interval.change == 0:
        return "AP did not change"
    return _VERDICTS[significance(interval)]


def conclusion(interval: Interval) -> str:
    return f"{verdict(interval)}: {describe_interval(interval)}"


def describe_interval(interval: Interval) -> str:
    """As in "+0.73 AP (95% interval +0.41 to +1.02)"."""
    return f"{points(interval.change, signed=True)} AP ({describe_ends(interval)})"


def describe_ends(interval: Interval) -> str:
    low, high = points(interval.low, signed=True), points(interval.high, signed=True)
    return f"95% interval {low} to {high}" if interval.has_ends else "no interval"


def printable(text: str) -> str:
    """Users' text without line breaks or the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
