"""One sentence on why a case's box entered or left its class's top N."""

from collections.abc import Iterator

import numpy as np

from lightning_ctx.core.geometry import iou
from lightning_ctx.metrics.error_types import CORRECT, KINDS, LOOSE
from lightning_ctx.report.cases import MOVED_BOX, Case, Side
from lightning_ctx.report.influence import Explanation
from lightning_ctx.report.wording import threshold as score


def reason(case: Case, before: Side, after: Side, explanation: Explanation | None) -> str:
    """`explanation` is None where the model was not at hand, and only the outputs can speak."""
    if case.before < 0:
        return f"The box is new: before, {_in_its_place(after, case.after, before, 'was')}."
    if case.after < 0:
        return f"The box is gone: now {_in_its_place(before, case.before, after, 'is')}."

    name = after.detections.classes.names[case.label]
    was_hit = before.errors.kind[case.before] == CORRECT
    is_hit = after.errors.kind[case.after] == CORRECT
    entered = after.errors.top[case.after]
    if entered == before.errors.top[case.before]:
        if is_hit:
            return f"It now ranks above another {name} box on its object, and takes the object."
        return f"Another {name} box now ranks above it and takes its object."

    old, new = before.detections.scores[case.before], after.detections.scores[case.after]
    old_cut, new_cut = before.errors.cut[case.label], after.errors.cut[case.label]
    moved = "entered the top N" if entered else "left the top N"
    if score(old) == score(new):
        others = "fell below it" if entered else "overtook it"
        return f"It {moved} with its score still at {score(old)}, as other {name} boxes {others}."
    for cause, without in _causes(before, case.before, explanation) if explanation else []:
        if (without >= new_cut) != entered:
            return (
                f"It {moved} because of {cause} it would score {score(without)}, "
                f"not {score(new)}, and the cut is {score(new_cut)}."
            )
    sentence = (
        f"It {moved} as its score went from {score(old)} to {score(new)}, "
        f"and the cut from {score(old_cut)} to {score(new_cut)}"
    )
    if was_hit != is_hit:
        sentence += "; it now finds its object" if is_hit else "; it no longer finds its object"
    if explanation and explanation.alone != explanation.score:
        alone = score(explanation.alone)
        sentence += f"; the box itself decides that, as alone in the image it would score {alone}"
    return f"{sentence}."


def _causes(side: Side, row: int, explanation: Explanation) -> Iterator[tuple[str, float]]:
    """What may have moved the box, each with the box's score without it."""
    for number, influence in enumerate(explanation.strongest, start=1):
        neighbour = _neighbour(side, row, influence.row, number)
        yield f"{neighbour}: without that", explanation.score - influence.effect
    yield "the other boxes together: alone in the image", explanation.alone


def _neighbour(side: Side, row: int, other: int, number: int) -> str:
    rows = side.detections
    rank = "higher" if rows.scores[other] > rows.scores[row] else "lower"
    overlap = float(iou(rows.boxes[row], rows.boxes[other]))
    place = f"that overlaps it at IoU {overlap:.2f}" if overlap >= LOOSE else "in the same image"
    return f"the {rank}-scored {rows.classes.names[rows.label[other]]} ({number}) {place}"


def _in_its_place(side: Side, row: int, other: Side, verb: str) -> str:
    """What the other side's top N hold where this side has the row."""
    ours, theirs = side.detections, other.detections
    rows = np.flatnonzero(other.errors.top & (theirs.image == ours.image[row]))
    overlaps = iou(theirs.boxes[rows], ours.boxes[row])
    if overlaps.max(initial=0) < MOVED_BOX:
        return f"nothing of the top N {verb} in its place"
    nearest = rows[overlaps.argmax()]
    name, kind = theirs.classes.names[theirs.label[nearest]], KINDS[other.errors.kind[nearest]]
    return f"the box in its place {verb} {name} {score(theirs.scores[nearest])} ({kind})"
