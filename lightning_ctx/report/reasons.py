"""One sentence on why a case's box entered or left its class's top N."""

from lightning_ctx.core.geometry import iou
from lightning_ctx.metrics.error_types import CORRECT, LOOSE
from lightning_ctx.report.cases import Case, Side
from lightning_ctx.report.influence import Influence
from lightning_ctx.report.wording import threshold as score


def reason(case: Case, before: Side, after: Side, influences: list[Influence] | None) -> str:
    """`influences` is None where the model was not at hand, and only the outputs can speak."""
    name = after.detections.classes.names[case.label]
    if case.before < 0:
        return f"It is new: the baseline has no such {name} box here."
    if case.after < 0:
        return f"It is gone: there is no such {name} box here any more."

    was_hit = before.errors.kind[case.before] == CORRECT
    is_hit = after.errors.kind[case.after] == CORRECT
    was_top, is_top = before.errors.top[case.before], after.errors.top[case.after]
    if was_top == is_top:
        if is_hit:
            return f"It now ranks above another {name} box on its object, and takes the object."
        return f"Another {name} box now ranks above it and takes its object."

    old, new = before.detections.scores[case.before], after.detections.scores[case.after]
    old_cut, new_cut = before.errors.cut[case.label], after.errors.cut[case.label]
    if score(old) == score(new):
        others = "fell below it" if is_top else "overtook it"
        return f"Its score stayed at {score(old)}, and other {name} boxes {others}."
    movement = (
        f"Its score went from {score(old)} to {score(new)}, "
        f"and the top N's cut from {score(old_cut)} to {score(new_cut)}"
    )
    if influences is None:
        if was_hit == is_hit:
            return f"{movement}."
        return f"{movement}; it {'now finds' if is_hit else 'no longer finds'} the object."
    for number, influence in enumerate(influences, start=1):
        if (influence.effect > 0) == is_top:
            verb = "raises" if is_top else "lowers"
            neighbour = _neighbour(before, case.before, influence.row, number)
            return f"{movement}: {neighbour} {verb} it by {abs(influence.effect):.3f}."
    return f"{movement}: the model read this from the box itself, or from no one neighbour tried."


def _neighbour(side: Side, row: int, other: int, number: int) -> str:
    rows = side.detections
    rank = "higher" if rows.scores[other] > rows.scores[row] else "lower"
    overlap = float(iou(rows.boxes[row], rows.boxes[other]))
    place = f"that overlaps it at IoU {overlap:.2f}" if overlap >= LOOSE else "in the same image"
    return f"the {rank}-scored {rows.classes.names[rows.label[other]]} ({number}) {place}"
