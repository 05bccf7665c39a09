"""How figures are written for people: in points out of 100, as detection papers give them."""

import math
from collections.abc import Mapping
from decimal import ROUND_FLOOR, Decimal

from lightning_ctx.metrics.bootstrap import FEWEST_RESAMPLES, Interval
from lightning_ctx.metrics.changes import Changes
from lightning_ctx.metrics.summary import LOWER_IS_BETTER, Evaluation
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, EqualRecall

UNDEFINED = "-"
SIMULATED = "Simulated data: these figures say nothing about a real detector."
UPPER_BOUND = "Upper bound: the model reads the true objects, so it cannot be used in practice."
# The figures that are counts for each image, and not points, with their titles.
COUNTS = {"false_alarms": "false alarms", AT_EQUAL_RECALL: "false alarms at equal recall"}
_VERDICTS = {
    "better": "AP rose by more than noise",
    "worse": "AP fell by more than noise",
    "": "The change in AP is within noise",
}


def title(figure: str) -> str:
    return COUNTS.get(figure, figure)


def points(value: float | None, signed: bool = False) -> str:
    return number(value, "AP", signed)


def number(value: float | None, figure: str, signed: bool = False) -> str:
    """A figure's value in the figure's own unit."""
    if value is None or math.isnan(value):
        return UNDEFINED
    sign, decimals = "+z" if signed else "", 3 if figure in COUNTS else 2
    return format(in_unit(value, figure), f"{sign}.{decimals}f")


def in_unit(value: float, figure: str) -> float:
    return value if figure in COUNTS else 100 * value


def threshold(value: float | None) -> str:
    """A score, rounded down, so that as a threshold it keeps the detection that it came from."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    exact = Decimal(str(float(value)))
    # Scores crowd at both ends of the scale, so two digits of the distance to the end are kept.
    distance = min(exact, 1 - exact)
    decimals = max(3, 1 - distance.adjusted()) if distance > 0 else 3
    return format(exact.quantize(Decimal(1).scaleb(-decimals), ROUND_FLOOR), "g")


def difference(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


def significance(interval: Interval | None, figure: str = "AP") -> str:
    """Either "better" or "worse" if the interval leaves out zero, else "". Colour shows this."""
    if interval is None or not (interval.low > 0 or interval.high < 0):
        return ""
    return "better" if (interval.high < 0) == (figure in LOWER_IS_BETTER) else "worse"


def verdict(changes: Changes) -> str:
    interval = changes.intervals.figures["AP"]
    if math.isnan(interval.change):
        return "There are no objects, so there is no AP"
    if not interval.has_ends:
        lacking = "resamples" if changes.resamples < FEWEST_RESAMPLES else "independent images"
        return f"Too few {lacking} to tell a change from noise"
    if interval.low == interval.high == interval.change == 0:
        return "AP did not change"
    return _VERDICTS[significance(interval)]


def conclusions(changes: Changes) -> list[str]:
    lines = [f"{verdict(changes)}: {describe_interval(changes.intervals.figures['AP'])}"]
    if changes.equal_recall and changes.equal_recall.recall > 0:
        lines.append(describe_equal_recall(changes.equal_recall))
    return lines


def describe_interval(interval: Interval) -> str:
    """As in "+0.73 AP (95% interval +0.41 to +1.02)"."""
    return f"{points(interval.change, signed=True)} AP ({describe_ends(interval)})"


def describe_ends(interval: Interval, figure: str = "AP") -> str:
    low, high = (number(end, figure, signed=True) for end in (interval.low, interval.high))
    return f"95% interval {low} to {high}" if interval.has_ends else "no interval"


def describe_equal_recall(equal: EqualRecall) -> str:
    recall = f"{points(equal.recall)}%"
    if math.isnan(equal.after):
        return f"No threshold reaches the baseline's recall of {recall}."
    before, after = (number(value, AT_EQUAL_RECALL) for value in (equal.before, equal.after))
    outcome = significance(equal.change, AT_EQUAL_RECALL)
    verb = {"better": "fall", "worse": "rise", "": "go"}[outcome]
    change = number(equal.change.change, AT_EQUAL_RECALL, signed=True)
    noise = ", which is within noise" if equal.change.has_ends and not outcome else ""
    return (
        f"At the baseline's recall ({recall}, now at a threshold of {threshold(equal.threshold)}), "
        f"false alarms {verb} from {before} to {after} an image{noise}: "
        f"{change} ({describe_ends(equal.change, AT_EQUAL_RECALL)})."
    )


def describe_cap(sides: Mapping[str, Evaluation], limit: int | None) -> str:
    """Empty unless the limit on detections changes a side's AP."""
    aps = {
        name: points(side.uncapped_ap)
        for name, side in sides.items()
        if side.uncapped_ap is not None
    }
    if not aps:
        return ""
    named = " and ".join(f"{ap} ({name})" if len(sides) > 1 else ap for name, ap in aps.items())
    return (
        f"The cap of {limit} detections for each class on an image binds: "
        f"over all detections, AP is {named}. --max-detections sets the cap."
    )


def printable(text: str) -> str:
    """Users' text without line breaks or the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
