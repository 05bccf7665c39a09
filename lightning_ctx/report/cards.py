"""What to draw for one case of a gallery: its image before and after."""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.metrics.error_types import CORRECT, KINDS
from lightning_ctx.report.analysis import Analysis
from lightning_ctx.report.cases import Case, Side
from lightning_ctx.report.reasons import reason

MOST_BOXES = 40  # of each sort in a panel
ASPECT = 4 / 3
CLOSEST_VIEW = 0.4  # of the whole image's width


@dataclass(frozen=True)
class Mark:
    box: list[float]
    name: str
    score: float
    kind: str
    correct: bool
    rank: int  # in its class; 0 where it counts neither way
    shown: bool  # among its class's top N


@dataclass(frozen=True)
class Panel:
    subject: Mark | None
    others: list[Mark]


@dataclass(frozen=True)
class Card:
    image: int
    caption: str
    reason: str
    top: int  # the N of the case's class
    size: list[float]
    view: list[float]  # the part of the image to show, xywh
    objects: list[list[float]]
    panels: dict[str, Panel]
    neighbours: list[tuple[Mark, float]]  # with their effects


def make_card(analysis: Analysis, case: Case) -> Card:
    truth, images = analysis.annotations, analysis.annotations.images
    rows = {"before": case.before, "after": case.after}
    panels = {name: _panel(side, case, rows[name]) for name, side in analysis.sides.items()}
    before, explanation = analysis.sides["before"], analysis.explanations.get(case)
    influences = explanation.strongest if explanation else []
    neighbours = [(_mark(before, each.row), each.effect) for each in influences]
    subjects = [panel.subject for panel in panels.values() if panel.subject]
    focus = np.array([mark.box for mark in [*subjects, *(mark for mark, _ in neighbours)]])
    return Card(
        image=case.image,
        caption=str(images.file_names[case.image] or f"image {images.ids[case.image]}"),
        reason=reason(case, before, analysis.after, explanation),
        top=int(truth.objects_per_class()[case.label]),
        size=images.sizes[case.image].tolist(),
        view=_view(focus, images.sizes[case.image]),
        objects=truth.boxes[(truth.image == case.image) & ~truth.crowd][:MOST_BOXES]
        .round(2)
        .tolist(),
        panels=panels,
        neighbours=neighbours,
    )


def shown_rows(side: Side, image: int) -> list[int]:
    """An image's rows that are among their classes' top N, best first."""
    rows = np.flatnonzero(side.errors.top & (side.detections.image == image))
    return rows[np.argsort(-side.detections.scores[rows])][:MOST_BOXES].tolist()


def _panel(side: Side, case: Case, subject: int) -> Panel:
    others = [_mark(side, row) for row in shown_rows(side, case.image) if row != subject]
    return Panel(_mark(side, subject) if subject >= 0 else None, others)


def _mark(side: Side, row: int) -> Mark:
    rows, kind = side.detections, side.errors.kind[row]
    return Mark(
        box=rows.boxes[row].clip([-np.inf, -np.inf, 0, 0]).round(2).tolist(),
        name=rows.classes.names[rows.label[row]],
        score=float(rows.scores[row]),
        kind=KINDS[kind] if side.errors.rank[row] else "ignored",
        correct=bool(kind == CORRECT),
        rank=int(side.errors.rank[row]),
        shown=bool(side.errors.top[row]),
    )


def _view(focus: Array, size: Array) -> list[float]:
    """A window round the boxes in question, kept on the image where it fits."""
    corners = to_corners(focus)
    low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
    shape = np.array([1.0, 1 / ASPECT])
    whole = (size / shape).max()
    extent = shape * np.clip(1.5 * ((high - low) / shape).max(), CLOSEST_VIEW * whole, whole)
    slack = size - extent
    origin = np.where(slack > 0, np.clip((low + high - extent) / 2, 0, slack), slack / 2)
    return np.concatenate([origin, extent]).round(2).tolist()
