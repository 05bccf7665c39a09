"""How figures are written for people: in points out of 100, as detection papers give them."""

import math

from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.summary import LOWER_IS_BETTER

UNDEFINED = "-"
SIMULATED = "Simulated data: these figures say nothing about a real detector."
UPPER_BOUND = "Upper bound: the model reads the true objects, so it cannot be used in practice."


def points(value: float | None, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return UNDEFINED
    return format(100 * value, "+z.2f" if signed else ".2f")


def difference(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def direction(figure: str, change: float | None) -> str:
    """Either "better" or "worse", or "" for a change too small to be written."""
    if change is None or points(abs(change)) in (UNDEFINED, points(0)):
        return ""
    return "better" if (change < 0) == (figure in LOWER_IS_BETTER) else "worse"


def verdict(interval: Interval) -> str:
    if math.isnan(interval.low):
        return "Too few independent images to tell a change from noise"
    if interval.low > 0:
        return "AP rose by more than noise"
    if interval.high < 0:
        return "AP fell by more than noise"
    if interval.low == interval.high == interval.change == 0:
        return "AP did not change"
    return "The change in AP is within noise"


def describe_interval(interval: Interval) -> str:
    """A 95% interval, as in "+0.73 AP (95% interval +0.41 to +1.02)"."""
    change, low, high = (
        points(end, True) for end in (interval.change, interval.low, interval.high)
    )
    return f"{change} AP" + ("" if low == UNDEFINED else f" (95% interval {low} to {high})")


def printable(text: str) -> str:
    """Users' text without line breaks or the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
